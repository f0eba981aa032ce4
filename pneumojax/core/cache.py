"""The stage cache: a folder for each distinct configuration, input and code."""

import functools
import hashlib
import os
from collections.abc import Callable
from pathlib import Path

import filelock
import numpy as np

PACKAGE = Path(__file__).parent.parent


def root() -> Path:
    if chosen := os.environ.get("PNEUMOJAX_CACHE"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_cache_path("pneumojax")


def fingerprint(*parts: object) -> str:
    """A hash of arrays, by content, and of other values, by `repr`."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray) and part.dtype.kind in "biuf":
            digest.update(repr((part.dtype.str, part.shape)).encode())
            digest.update(np.ascontiguousarray(part).data)
        else:
            digest.update(repr(part.tolist() if isinstance(part, np.ndarray) else part).encode())
        digest.update(b"\0")
    return digest.hexdigest()[:32]


@functools.cache
def code(*patterns: str) -> str:
    """A hash of the package's source files that match the glob patterns."""
    return fingerprint(*(f.read_bytes() for p in patterns for f in sorted(PACKAGE.glob(p))))


def stage(name: str, key: str, build: Callable[[Path], None]) -> Path:
    """The folder of a finished stage, built first if need be.

    `build` works in a folder that outlives a kill, so it can resume from what it left there.
    The folder gets its final name only once it is whole.
    """
    folder = root() / name / key
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                partial = folder.with_suffix(".partial")
                partial.mkdir(exist_ok=True)
                build(partial)
                partial.rename(folder)
    return folder
