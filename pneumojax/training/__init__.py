"""The one training loop, with its optimisers, device mesh and checkpoints."""

from pneumojax.training.config import TrainConfig
from pneumojax.training.inference import in_batches, probabilities
from pneumojax.training.loop import Examples, History, fit

__all__ = ["Examples", "History", "TrainConfig", "fit", "in_batches", "probabilities"]
