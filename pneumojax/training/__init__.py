"""The one training step, with its loops, losses, optimisers, device mesh and checkpoints."""

from pneumojax.training.config import NetworkTraining, TrainConfig
from pneumojax.training.inference import in_batches, probabilities
from pneumojax.training.loop import Examples, History, fit
from pneumojax.training.supervision import Supervision, class_mean_objective
from pneumojax.training.together import fit_together

__all__ = [
    "Examples",
    "History",
    "NetworkTraining",
    "Supervision",
    "TrainConfig",
    "class_mean_objective",
    "fit",
    "fit_together",
    "in_batches",
    "probabilities",
]
