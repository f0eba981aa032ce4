"""Telling a user's own class from ours, and one version of it from another."""

import inspect
import secrets
from pathlib import Path

from pneumojax.core.cache import fingerprint

_TOKENS: dict[type, str] = {}


def module_of(kind: type) -> str | None:
    """Where a user's class is defined. Ours give `None`."""
    return None if kind.__module__.partition(".")[0] == "pneumojax" else kind.__module__


def code_of(kind: type) -> str:
    """What a cache key takes from a class. For a user's class, that is the file that defines it.

    One with no file, as in a notebook, matches only itself, in this process.
    """
    file = getattr(inspect.getmodule(kind), "__file__", None)
    if module_of(kind) is None:
        return kind.__qualname__
    if file is None:
        return _TOKENS.setdefault(kind, secrets.token_hex())
    # The first version seen stays in use, since editing the file does not change a loaded class.
    return _TOKENS.setdefault(kind, fingerprint(kind.__qualname__, Path(file).read_bytes()))
