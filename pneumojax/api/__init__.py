"""One function for each command. A user's mistake raises `InputError`."""

from pneumojax.api.data import audit, cache, export
from pneumojax.api.experiments import ablate, compare, run
from pneumojax.api.models import adapt, evaluate, explain, features, load, predict
from pneumojax.api.parts import load_plugin, register
from pneumojax.api.tools import bench, catalogue, distribute

__all__ = [
    "ablate",
    "adapt",
    "audit",
    "bench",
    "cache",
    "catalogue",
    "compare",
    "distribute",
    "evaluate",
    "explain",
    "export",
    "features",
    "load",
    "load_plugin",
    "predict",
    "register",
    "run",
]
