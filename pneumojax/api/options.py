"""Options as users give them."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pneumojax.core import settings
from pneumojax.core.errors import InputError
from pneumojax.data.config import is_reading

Location = str | os.PathLike[str]
Names = str | Sequence[str] | None
Merge = Names | Mapping[str, Sequence[str]]


def as_path(location: Location) -> Path:
    return Path(location).expanduser()


def merges(merge: Merge) -> Names:
    if isinstance(merge, Mapping):
        joined = (parts if isinstance(parts, str) else "+".join(parts) for parts in merge.values())
        return [f"{name}={parts}" for name, parts in zip(merge, joined, strict=True)]
    return merge


def with_finding(given: Mapping[str, Any] | None, finding: str | None) -> dict[str, Any]:
    changes = settings.flatten(given or {})
    if finding is not None and changes.setdefault("data.finding", finding) != finding:
        raise InputError(
            f"data.finding is given twice, as {finding} and {changes['data.finding']}."
        )
    return changes


def reading(given: Mapping[str, Any] | None, finding: str | None = None) -> dict[str, Any]:
    """Settings that say how files are read. The others belong to a run, and cannot change after."""
    changes = with_finding(given, finding)
    for key in changes:
        if not is_reading(key):
            raise InputError(
                f"{key} cannot be set here. Only how files are read can, as with data.columns."
            )
    return changes
