"""The three papers that use no graph: PneumoniaNet, the hybrid classifiers and the dilated CNN."""

from pneumojax.recipes.base import Preset, Recipe
from pneumojax.recipes.tuned import DECISION, ROBUSTNESS, TEMPERATURE

PLAIN = {
    "network.hidden": "",
    "network.dropout": 0.0,
    "train.batch_size": 32,
    "transforms": "",
    "classifier": "softmax",
}
AS_PUBLISHED = {"train.schedule": "constant", "train.balance": False}
# Without these, a network trained from scratch fails on images of another contrast or framing.
FRAMING = {
    "augment.rotation": 10,
    "augment.zoom": 0.2,
    "augment.shift": 0.08,
    "augment.brightness": 0.12,
    "augment.contrast": 0.3,
    "train.learning_rate": 3e-3,
}

PNEUMONIA = PLAIN | {
    "data.subtypes": True,
    "network.backbone": "pneumonianet",
    "augment.noise": 0.02,
    "augment.flip": True,
    "augment.shear": 8,
    "augment.rotation": 10,
}
PNEUMONIANET = Recipe(
    "normal, bacterial or viral, by a small CNN of x-blocks",
    {
        "quick": Preset(
            "one split, small images",
            PNEUMONIA | FRAMING | TEMPERATURE | {"network.image_size": 48, "train.epochs": 6},
        ),
        "standard": Preset(
            "five folds, small images",
            PNEUMONIA
            | FRAMING
            | ROBUSTNESS
            | DECISION
            | {"split.kind": "kfold:5", "network.image_size": 48, "train.epochs": 10},
        ),
        "paper": Preset(
            "five folds of 100 epochs at 256 px",
            PNEUMONIA
            | AS_PUBLISHED
            | {"split.kind": "kfold:5", "network.image_size": 256, "train.epochs": 100},
        ),
    },
)

LIGHT = PLAIN | {
    "network.backbone": "mobilenet_v2",
    "network.image_size": 128,
    "network.features": "logits",
    "classifier": "svm",
}
MOVES = {"augment.flip": True, "augment.rotation": 10, "augment.shift": 0.06, "augment.zoom": 0.1}
LIGHT_SCRATCH = MOVES | {
    "network.frozen": False,
    "network.image_size": 64,
    "train.learning_rate": 3e-3,
}
HYBRID = Recipe(
    "a light CNN's outputs under an SVM, k-NN or a random forest",
    {
        "quick": Preset(
            "a frozen MobileNetV2",
            LIGHT
            | TEMPERATURE
            | {
                "network.frozen": True,
                "network.image_size": 160,
                "network.dropout": 0.3,
                "train.epochs": 30,
            },
            from_scratch=LIGHT_SCRATCH | {"network.dropout": 0.0, "train.epochs": 8},
        ),
        "standard": Preset(
            "a fine-tuned MobileNetV2",
            LIGHT | ROBUSTNESS | DECISION | {"train.epochs": 12, "train.learning_rate": 5e-4},
            from_scratch=LIGHT_SCRATCH | {"network.image_size": 128, "train.epochs": 25},
        ),
        "paper": Preset(
            "the paper's classifiers, with Hamming distance for k-NN",
            LIGHT
            | MOVES
            | AS_PUBLISHED
            | {
                "train.epochs": 100,
                "train.learning_rate": 3e-4,
                "svm.balance": False,
                "forest.balance": False,
                "knn.metric": "hamming",
            },
        ),
    },
)

DILATED = PLAIN | {
    "enhance.brightness": 0.02,
    "enhance.contrast": 1.1,
    "enhance.expansion": 0.1,
    "network.backbone": "dilated_cnn",
    "network.image_size": 128,
    "network.hidden": "256",
    "network.activation": "relu",
    "network.dropout": 0.5,
    "train.weight_decay": 5e-4,
}
SHORT = DILATED | FRAMING | {"network.dropout": 0.2}
DILATED_CNN = Recipe(
    "a residual CNN of parallel dilated convolutions, with activation maps",
    {
        "quick": Preset("a few epochs", SHORT | TEMPERATURE | {"train.epochs": 6}),
        "standard": Preset("40 epochs", SHORT | DECISION | {"train.epochs": 40}),
        "paper": Preset(
            "300 epochs, with the rate cut on a plateau",
            DILATED
            | AS_PUBLISHED
            | {"train.epochs": 300, "train.batch_size": 256, "train.schedule": "plateau"},
        ),
    },
)
