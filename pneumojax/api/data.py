"""Checking a source, exporting it, and looking after the cache."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from pneumojax.api.options import Location, as_path, with_finding
from pneumojax.auditing import Audit
from pneumojax.auditing import audit as audited
from pneumojax.core import cache_entries, processes
from pneumojax.core import settings as keyed
from pneumojax.core.errors import InputError, unknown
from pneumojax.data import classes, sources
from pneumojax.data.config import DataConfig
from pneumojax.data.dataset import THUMBNAIL
from pneumojax.data.readers import tfds_export
from pneumojax.pipeline.experiment import defaults


def audit(
    data: sources.Source,
    out: Location,
    *,
    finding: str | None = None,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> Audit:
    """Find a source's unreadable files, copies, shared patients and shortcuts, and clean it.

    Args:
        out: The folder for `report.html`, `audit.json` and the cleaned source.
        settings: How the source is read, such as `{"data.columns": "label=Diagnosis"}`.
    """
    return audited(data, as_path(out), _config(with_finding(settings, finding)), overwrite)


def export(
    data: sources.Source,
    out: Location,
    *,
    name: str | None = None,
    finding: str | None = None,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> Path:
    """Write a source as a TFDS data set, and return its folder.

    Args:
        out: The TFDS data folder, which may hold other data sets.
        name: The data set's name; by default the source's.
        settings: How the source is read, as for `audit`.
    """
    processes.require_one("export")
    config = _config(with_finding(settings, finding))
    dataset = classes.select(sources.read(data, THUMBNAIL, config), config)
    return tfds_export.export(dataset, as_path(out), name, overwrite)


def cache(
    action: Literal["list", "clear"] = "list", stages: Sequence[str] = ()
) -> list[cache_entries.Usage]:
    """What the cache holds of each stage or, for `clear`, what was removed.

    Args:
        stages: Only these, such as `["networks"]`.
    """
    chosen = [stages] if isinstance(stages, str) else stages
    if action == "clear":
        return cache_entries.clear(chosen)
    if action != "list":
        raise unknown("action", action, ("list", "clear"))
    return [usage for usage in cache_entries.usage() if not chosen or usage.stage in chosen]


def _config(changes: Mapping[str, Any]) -> DataConfig:
    experiment = keyed.override(defaults(), changes)
    if others := [key for key in changes if not key.startswith("data.")]:
        raise InputError(f"Only data.* settings apply here. Drop {', '.join(others)}.")
    return experiment.data
