"""CGNet (Yu, Wang and Zhang, 2021): a CNN, k-NN reconstruction of its features, and GNet."""

from pneumojax.recipes.base import Preset, Recipe
from pneumojax.recipes.tuned import DECISION, FINE_TUNING, TEMPERATURE, UNFROZEN

SCRATCH = {
    "network.frozen": False,
    "network.dropout": 0.0,
    "train.batch_size": 32,
    "train.learning_rate": 5e-3,
}
# Left alone, GNet undoes the head's dropout, and fails on images of another contrast or framing.
GNET = {
    "gnet.optimizer": "sgd",
    "gnet.learning_rate": 3e-3,
    "gnet.weight_decay": 0.02,
}
# Table 3 of the paper, which trains the network and GNet alike.
TABLE_3 = {
    "batch_size": 8,
    "optimizer": "sgd",
    "learning_rate": 1e-4,
    "schedule": "step",
    "balance": False,
}

CGNET = Recipe(
    "k-NN graph reconstruction of CNN features",
    {
        "quick": Preset(
            "a frozen backbone",
            GNET
            | TEMPERATURE
            | {"network.frozen": True, "network.image_size": 224, "train.epochs": 30},
            from_scratch=SCRATCH | {"network.image_size": 64, "train.epochs": 10},
        ),
        "standard": Preset(
            "a fine-tuned backbone",
            FINE_TUNING | DECISION | GNET,
            from_scratch=SCRATCH | UNFROZEN,
        ),
        "paper": Preset(
            "the paper's training and batches, on Xception",
            {
                f"{part}.{name}": value
                for part in ("train", "gnet")
                for name, value in TABLE_3.items()
            }
            | {
                "network.backbone": "xception",
                "network.image_size": 299,
                "train.epochs": 20,
                "gnet.scaling": "none",
                "graph.scope": "batch",
                "graph.batch_size": 128,
                "graph.k": 96,
            },
        ),
    },
)
