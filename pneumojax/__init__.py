"""Leak-free classification of chest X-rays and CT with graph methods, in JAX.

Each command of the command line is a function here. They load on first use, because importing
JAX takes longer than `pneumojax --help` should.
"""

import importlib
from typing import Any

__version__ = "0.4.0"
__all__ = [
    *("run", "predict", "evaluate", "explain", "ablate", "compare", "features", "bench"),
    *("audit", "export", "cache", "load", "register", "distribute", "InputError", "kernels"),
]

_MODULES = {"InputError": "core.errors"}


def __getattr__(name: str) -> Any:
    if name == "kernels":
        return importlib.import_module("pneumojax.kernels")
    if name not in (*__all__, "list"):  # `list` stays out of `import *`, where it would shadow.
        raise AttributeError(f"module 'pneumojax' has no attribute {name!r}")
    module = importlib.import_module(f"pneumojax.{_MODULES.get(name, 'api')}")
    return getattr(module, "catalogue" if name == "list" else name)
