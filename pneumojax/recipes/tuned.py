"""What the `standard` presets share. It was chosen on hard validation; see docs/results.md."""

# Without these, a network fails on images of another contrast, framing or resolution.
ROBUSTNESS = {
    "enhance.standardize": True,
    "augment.flip": True,
    "augment.rotation": 15,
    "augment.zoom": 0.3,
    "augment.stretch": 0.2,
    "augment.shift": 0.1,
    "augment.brightness": 0.12,
    "augment.contrast": 0.3,
    "augment.gamma": 0.5,
    "augment.sharpness": 1.0,
    "augment.noise": 0.01,
}
FINE_TUNING = ROBUSTNESS | {
    "network.image_size": 160,
    "network.precision": "auto",
    "train.epochs": None,
    "train.freeze": 4,
    "train.batch_size": 32,
    "train.learning_rate": 1e-3,
    "train.weight_decay": 0.05,
}
UNFROZEN = {"train.freeze": 0}  # Random layers must all learn.
DECISION = {"decision.calibrate": True, "decision.point": "balanced"}
# A bias that is fitted on easy validation rows fails at another hospital. This changes no call.
TEMPERATURE = {"decision.calibrate": True, "decision.bias": False}


def gentle(blocks: int, rate: float, head_rate: float) -> dict[str, object]:
    """How any preset fine-tunes the last blocks of a pretrained transformer or ConvNeXt."""
    return {
        "train.freeze": 0,
        "train.blocks": blocks,
        "train.backbone_factor": round(min(1, rate / head_rate), 6),
        "train.clip": 1.0,
    }
