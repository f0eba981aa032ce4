"""The one training step and loop, for any loss and Optax optimiser, and what the pipeline adds."""

from pneumojax.core import registry
from pneumojax.training.classification import CrossEntropy, Examples, fit_classifier, on_logits
from pneumojax.training.config import NetworkTraining, TrainConfig
from pneumojax.training.inference import in_batches, probabilities
from pneumojax.training.loop import History, fit
from pneumojax.training.stepping import State, start, step
from pneumojax.training.supervision import Supervision, class_mean_objective
from pneumojax.training.together import fit_together

__all__ = [
    "CrossEntropy",
    "Examples",
    "History",
    "NetworkTraining",
    "State",
    "Supervision",
    "TrainConfig",
    "class_mean_objective",
    "fit",
    "fit_classifier",
    "fit_together",
    "in_batches",
    "on_logits",
    "probabilities",
    "start",
    "step",
]

registry.add("loss", "cross_entropy", CrossEntropy, built_in=True)
