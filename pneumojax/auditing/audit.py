"""Read a source, check it, and write the page, the facts and a cleaned source."""

import collections
import dataclasses
import os
from pathlib import Path
from typing import Any

from pneumojax.auditing import cleaning, overlap, page, probes, summary
from pneumojax.core.errors import InputError
from pneumojax.core.outputs import OutputFolder, write_json
from pneumojax.data import classes, sources
from pneumojax.data.config import DataConfig
from pneumojax.data.dataset import THUMBNAIL

CLEANED = (cleaning.MANIFEST, cleaning.ARRAYS, cleaning.IMAGES)
FILES = ("audit.json", "report.html", *CLEANED)


@dataclasses.dataclass(frozen=True)
class Audit:
    """
    Attributes:
        facts: The content of `audit.json`.
        cleaned: The cleaned source, unless no row is left.
    """

    report: Path
    cleaned: Path | None
    facts: dict[str, Any] = dataclasses.field(repr=False)


def audit(source: sources.Source, out: Path, config: DataConfig, overwrite: bool) -> Audit:
    given = source if isinstance(source, list | tuple) else [source]
    if out.resolve() in (
        Path(s).expanduser().resolve() for s in given if isinstance(s, str | os.PathLike)
    ):
        raise InputError(f"A manifest in {out} would change how it is read. Choose another --out.")
    target = OutputFolder(out, FILES, (f"{cleaning.IMAGES}/*.png",), CLEANED)
    target.check(overwrite)
    dataset = sources.read_any(source, THUMBNAIL, dataclasses.replace(config, skip_unreadable=True))
    dataset = classes.select(dataset, config)
    counts = collections.Counter(sorted(dataset.labels.tolist()))
    facts: dict[str, Any] = {
        "source": dataset.name,
        "synthetic": dataset.synthetic,
        "rows": len(dataset),
        "unlabelled": counts.pop("", 0),
        "classes": dict(counts),
        "notes": list(dataset.notes),
        "unreadable": [{"id": name, "reason": why} for name, why in dataset.skipped],
        "near_copies_sought": config.near_copies and dataset.inputs.are_images,
        "duplicates": overlap.duplicates(dataset),
        "patients": overlap.patients(dataset),
        "balance": overlap.balance(dataset),
        "shortcuts": probes.shortcuts(dataset),
    }
    kept, removed = cleaning.clean(dataset)
    gone = [*((name, "unreadable") for name, _ in dataset.skipped), *removed]
    with target.write(overwrite) as folder:
        name = cleaning.write(kept, folder, out) if len(kept) else None
        listed = [{"id": row, "reason": why} for row, why in gone]
        facts["cleaned"] = {"file": name, "rows": len(kept), "removed": listed}
        facts = {"findings": summary.findings(facts), **facts}
        write_json(folder / "audit.json", facts)
        page.write(folder / "report.html", dataset, facts)
    return Audit(out / "report.html", out / name if name else None, facts)
