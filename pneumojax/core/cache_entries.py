"""Listing and clearing the cache. The folder may be a user's own, so only our entries count."""

import collections
import contextlib
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import filelock

from pneumojax.core import cache
from pneumojax.core.errors import unknown

COMPILED = "compiled"
STAGES = ("volumes", "images", "copies", "joined", "features", "networks", "cells", COMPILED)


class Usage(NamedTuple):
    """
    Attributes:
        unfinished: Entries that a run is building, or left to resume from.
    """

    stage: str
    entries: int
    unfinished: int
    bytes: int


def usage() -> list[Usage]:
    return _totals([(entry, _size(entry)) for entry in _entries()])


def clear(stages: Sequence[str] = ()) -> list[Usage]:
    """Remove the entries of some stages or of all, less those being built. Returns what went."""
    entries, removed = list(_entries()), []
    known = sorted({*STAGES, *(entry.parent.name for entry in entries)})
    for stage in set(stages) - set(known):
        raise unknown("stage", stage, known)
    for entry in (e for e in entries if not stages or e.parent.name in stages):
        size = _size(entry)
        with contextlib.suppress(filelock.Timeout, FileNotFoundError):
            if entry.is_dir():
                with filelock.FileLock(lock := entry.with_suffix(".lock"), timeout=0):
                    shutil.rmtree(entry)
                    lock.unlink(missing_ok=True)
            else:
                entry.unlink()
            removed.append((entry, size))
    return _totals(removed)


def forget_compiled(function: str) -> None:
    """Remove JAX's compiled forms of a function. JAX never replaces one that it cannot read."""
    for entry in _compiled():
        if entry.name.startswith(f"{function}-"):
            entry.unlink(missing_ok=True)


def _compiled() -> Iterator[Path]:
    found = (cache.root() / COMPILED).glob("*-cache")
    return (file for file in found if re.fullmatch(r".+-[0-9a-f]{64}-cache", file.name))


def _entries() -> Iterator[Path]:
    yield from _compiled()
    for entry in cache.root().glob("*/*"):
        marked = (entry / cache.CHECKSUMS, entry.with_suffix(".lock"))
        named = re.fullmatch(r"[0-9a-f]{32}(\.partial)?", entry.name)
        if named and entry.is_dir() and not entry.is_symlink() and any(p.exists() for p in marked):
            yield entry


def _size(entry: Path) -> int:
    total = 0
    with contextlib.suppress(FileNotFoundError):  # Another run may be at work in it.
        for file in (entry, *entry.rglob("*")):
            total += file.stat().st_size * file.is_file()
    return total


def _totals(sized: list[tuple[Path, int]]) -> list[Usage]:
    stages = collections.defaultdict(list)
    for entry, size in sized:
        stages[entry.parent.name].append((entry.suffix == ".partial", size))
    return [
        Usage(stage, len(found), *map(sum, zip(*found, strict=True)))
        for stage, found in sorted(stages.items())
    ]
