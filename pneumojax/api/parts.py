"""Adding parts of one's own."""

import dataclasses
import importlib
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

from pneumojax.backbones import Backbone, register_backbone
from pneumojax.core import registry
from pneumojax.core.errors import InputError, unknown
from pneumojax.pipeline.experiment import Experiment
from pneumojax.recipes import Recipe


def register(name: str, part: Any, *, kind: Literal["graph", "loss"] | None = None) -> None:
    """Add a part of your own, to be chosen by `name`.

    Args:
        part: A subclass of `Backbone`, a `Recipe`, or a frozen dataclass whose fields become the
            settings `name.field`. Its methods say what that is: `fit` and `apply` a transform,
            `fit` and `predict` a classifier, `graph` a graph builder, and `loss` a loss.
        kind: For a plain function, which of the last two methods it stands for.
    """
    if isinstance(part, type) and issubclass(part, Backbone):
        return register_backbone(name, part)
    if isinstance(part, Recipe):
        return registry.add("recipe", name, part)
    if kind is not None and not dataclasses.is_dataclass(part):
        part = _as_dataclass(part, kind)
    if (found := registry.kind_of(part)) is None:
        raise InputError(
            f"{name} must be a frozen dataclass with `fit` and `apply` (a transform), `fit` and "
            "`predict` (a classifier), `graph` or `loss`. A function needs kind='graph' or 'loss'."
        )
    if hasattr(Experiment, name):
        raise InputError(f"{name!r} is taken. Choose another name.")
    return registry.add(found, name, part)


def _as_dataclass(function: Callable[..., Any], kind: str) -> type:
    if kind not in ("graph", "loss"):
        raise unknown("kind", kind, ("graph", "loss"))
    made = dataclasses.make_dataclass(
        getattr(function, "__name__", kind),
        (),
        namespace={kind: staticmethod(function)},
        frozen=True,
    )
    # The cache knows code by its module, which says nothing of what a closure, a partial or a
    # method's object holds.
    is_plain = inspect.isfunction(function) and not function.__closure__
    is_plain = is_plain and "<" not in function.__qualname__
    made.__module__ = function.__module__ if is_plain else "<function>"
    return made


def load_function(place: str) -> Callable[..., Any]:
    """`module:function`, or `file.py:function`."""
    module, _, name = place.rpartition(":")
    found = {key: value for key, value in vars(load_plugin(module)).items() if callable(value)}
    if name not in found:
        raise unknown(f"function of {module}", name, found)
    return found[name]


def load_plugin(place: str) -> ModuleType:
    """Import a module, or a .py file, which registers its parts as it runs."""
    file = Path(place).expanduser()
    is_file = file.suffix == ".py"
    name, folder = (file.stem, file.absolute().parent) if is_file else (place, Path.cwd())
    if is_file and not file.is_file():
        raise InputError(f"The plug-in {place} does not exist.")
    if not name or name.startswith("."):
        raise InputError(f"The plug-in {place!r} must be a module's name or a .py file.")
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    try:
        module = importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise InputError(
            f"The plug-in {place} cannot be imported: there is no module {error.name!r}."
        ) from error
    if is_file and Path(module.__file__ or "").resolve() != file.resolve():
        raise InputError(f"Another module is called {name!r} already. Rename {place}.")
    return module
