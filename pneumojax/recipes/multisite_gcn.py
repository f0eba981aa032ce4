"""The multi-site GCN (Song et al.): a supervised CNN, feature elimination, and a graph by site."""

from pneumojax.recipes.base import Preset, Recipe
from pneumojax.recipes.tuned import DECISION, FINE_TUNING, TEMPERATURE, UNFROZEN

METHOD = {
    "network.hidden": "60",
    "network.activation": "relu",
    "network.dropout": 0.0,
    "supervision.weight": 0.2,
    "transforms": "rfe",
    "graph.k": None,
    "classifier": "site_gcn",
    # The paper's other classifiers.
    "mlp.epochs": 200,
    "mlp.batch_size": 65_536,
    "mlp.learning_rate": 5e-3,
    "mlp.schedule": "constant",
    "mlp.weight_decay": 5e-4,
    "mlp.dropout": 0.1,
    "mlp.scaling": "each",
    "forest.trees": 500,
    "forest.depth": 3,
}
# The status term tells the GCN each training row's label through its edges. Held-out rows have no
# such edges, so a GCN that has learnt to read them fails.
OURS = METHOD | {"graph.status": False}
SCRATCH = {
    "network.frozen": False,
    "network.dropout": 0.0,
    "network.image_size": 64,
    "train.batch_size": 32,
    "train.learning_rate": 1e-3,
}

MULTISITE_GCN = Recipe(
    "a Chebyshev GCN over each site's images, on supervised CNN features",
    {
        "quick": Preset(
            "a supervised head on a frozen ResNet-18",
            OURS
            | TEMPERATURE
            | {
                "network.frozen": True,
                "network.image_size": 160,
                "network.dropout": 0.3,
                "train.epochs": 30,
            },
            from_scratch=SCRATCH | {"train.epochs": 6},
        ),
        "standard": Preset(
            "a fine-tuned ResNet-18",
            OURS | FINE_TUNING | DECISION | {"supervision.epochs": 2},
            from_scratch=SCRATCH | UNFROZEN | {"train.epochs": 20, "supervision.epochs": None},
        ),
        "paper": Preset(
            "the paper's VGG, for 200 epochs in each stage",
            METHOD
            | {f"{part}.balance": False for part in ("train", "gcn", "mlp", "forest")}
            | {
                "network.backbone": "multisite_vgg",
                "network.image_size": 128,
                "network.features": "pooled",
                "train.epochs": 200,
                "train.batch_size": 32,
                "train.learning_rate": 1e-4,
                "train.schedule": "constant",
            },
        ),
    },
)
