"""Our own method: a backbone that was pretrained at scale, under a linear head."""

from pneumojax.recipes.base import Preset, Recipe
from pneumojax.recipes.cgnet import SCRATCH
from pneumojax.recipes.tuned import ROBUSTNESS, TEMPERATURE, UNFROZEN

LINEAR_HEAD = {
    "network.backbone": "dinov2_small",
    "network.hidden": (),
    "network.dropout": 0.0,
    "network.zero_head": True,
    "enhance.standardize": True,
    "transforms": (),
    "classifier": "softmax",
}
TUNED = (
    LINEAR_HEAD
    | ROBUSTNESS
    | {
        "network.precision": "auto",
        "train.epochs": None,
        # Augmentation shifts the logits, so the loss on plain images favours no round reliably.
        "train.keep": "last",
        "train.freeze": 4,
        "train.batch_size": 16,
        "train.weight_decay": 0.05,
    }
)

FOUNDATION = Recipe(
    "a pretrained transformer or ConvNeXt, frozen or partly trained",
    {
        "quick": Preset(
            "a frozen DINOv2",
            LINEAR_HEAD
            | TEMPERATURE
            | {"network.frozen": True, "network.image_size": 140, "train.epochs": 30},
            from_scratch=SCRATCH | {"network.image_size": 56, "train.epochs": 10},
        ),
        "standard": Preset(
            "the last two stages of ConvNeXt, fine-tuned",
            TUNED
            | TEMPERATURE
            | {
                "network.backbone": "convnext_tiny",
                "network.image_size": 160,
                "train.images": 9600,
            },
            from_scratch=UNFROZEN,
        ),
        "paper": Preset(
            "the later half of DINOv2-base, for longer; it needs a GPU",
            TUNED | {"network.backbone": "dinov2_base", "train.images": 48_000},
            from_scratch=UNFROZEN,
        ),
    },
)
