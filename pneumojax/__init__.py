"""Leak-free classification of chest X-rays and CT with graph methods, in JAX.

Each command of the command line is a function here: `run`, `predict`, `evaluate`, `adapt`,
`explain`, `ablate`, `compare`, `audit`, `features`, `export`, `cache`, `bench` and `list`. Their
parts are in `kernels`, `graphs`, `backbones`, `training` and `saliency`, and `register` adds
your own. All load on first use, because importing JAX takes longer than `pneumojax --help` should.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pneumojax import backbones, classifiers, graphs, kernels, saliency, training, transforms
    from pneumojax.api import (
        ablate,
        adapt,
        audit,
        bench,
        cache,
        compare,
        distribute,
        evaluate,
        explain,
        export,
        features,
        load,
        predict,
        register,
        run,
    )
    from pneumojax.api.estimator import RecipeClassifier
    from pneumojax.core.errors import InputError
    from pneumojax.recipes import Preset, Recipe

__version__ = "0.4.0"
__all__ = [
    "InputError",
    "Preset",
    "Recipe",
    "RecipeClassifier",
    "ablate",
    "adapt",
    "audit",
    "backbones",
    "bench",
    "cache",
    "classifiers",
    "compare",
    "distribute",
    "evaluate",
    "explain",
    "export",
    "features",
    "graphs",
    "kernels",
    "load",
    "predict",
    "register",
    "run",
    "saliency",
    "training",
    "transforms",
]

_PACKAGES = ("backbones", "classifiers", "graphs", "kernels", "saliency", "training", "transforms")
_HOMES = {
    "InputError": "core.errors",
    "RecipeClassifier": "api.estimator",
    "Recipe": "recipes",
    "Preset": "recipes",
}


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return importlib.import_module(f"pneumojax.{name}")
    if name not in (*__all__, "list"):  # `list` stays out of `import *`, where it would shadow.
        raise AttributeError(f"module 'pneumojax' has no attribute {name!r}")
    module = importlib.import_module(f"pneumojax.{_HOMES.get(name, 'api')}")
    return getattr(module, "catalogue" if name == "list" else name)


def __dir__() -> Any:
    return sorted({*__all__, "list", *(name for name in globals() if name.startswith("__"))})
