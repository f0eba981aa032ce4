"""Read a source, check it, and write the page, the facts and a cleaned source."""

import collections
import dataclasses
import json
from pathlib import Path
from typing import Any

from pneumojax.auditing import cleaning, overlap, page, probes, summary
from pneumojax.core.errors import InputError
from pneumojax.core.hashing import file_hash
from pneumojax.core.outputs import OutputFolder, write_json
from pneumojax.data import boxes, classes, sources
from pneumojax.data.config import DataConfig
from pneumojax.data.dataset import THUMBNAIL
from pneumojax.data.readers import discovery

CLEANED = (cleaning.MANIFEST, cleaning.ARRAYS, cleaning.IMAGES, boxes.FILE)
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
    target = OutputFolder(out, FILES, (f"{cleaning.IMAGES}/[0-9]*.png",), CLEANED)
    places = [place.resolve() for place in sources.places(source) if place.exists()]
    tables = [place for place in places if discovery.find_manifest(place) == place]
    _check_apart(out, [*places, *(table.parent for table in tables)])
    target.check(overwrite)
    _check_own(out)
    dataset = sources.read(
        source, THUMBNAIL, dataclasses.replace(config, skip_unreadable=True), loose=True
    )
    files = [file for file in dataset.files.tolist() if file]
    target.check_inputs([*places, *files])
    if any(out.resolve().is_relative_to(place) for place in places):
        folders = [folder.resolve() for folder in {Path(file).parent for file in files}]
        _check_apart(out, [above for folder in folders for above in (folder, *folder.parents)])
    dataset = classes.select(dataset, config)
    counts = collections.Counter(sorted(dataset.labels.tolist()))
    drawn = boxes.counts(dataset.boxes)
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
        "attributes": overlap.by_attribute(dataset),
        "boxes": {"count": int(drawn.sum()), "images": int((drawn > 0).sum())},
        "shortcuts": probes.shortcuts(dataset),
    }
    kept, removed = cleaning.clean(dataset)
    gone = [*((name, "unreadable") for name, _ in dataset.skipped), *removed]
    with target.write(overwrite) as folder:
        name = cleaning.write(kept, folder, out) if len(kept) else None
        listed = [{"id": row, "reason": why} for row, why in gone]
        facts["cleaned"] = {"file": name, "rows": len(kept), "removed": listed}
        facts["cleaned"]["sha256"] = file_hash(folder / name) if name else None
        facts = {"findings": summary.findings(facts), **facts}
        write_json(folder / "audit.json", facts)
        page.write(folder / "report.html", dataset, facts)
    return Audit(out / "report.html", out / name if name else None, facts)


def _check_apart(out: Path, folders: list[Path]) -> None:
    if out.resolve() in folders:
        raise InputError(
            f"{out} is part of the source, and a manifest there would change how it is read. "
            "Choose another --out."
        )


def _check_own(out: Path) -> None:
    """Refuse to replace a cleaned source that the user has written or edited."""
    if not (out / FILES[0]).is_file():
        return
    try:
        earlier = dict(json.loads((out / FILES[0]).read_bytes())["cleaned"])
    except (ValueError, KeyError, TypeError):
        earlier = {}
    for name in (cleaning.MANIFEST, cleaning.ARRAYS):
        if not (path := out / name).is_file():
            continue
        if "sha256" in earlier:
            ours = earlier["sha256"] == file_hash(path)
        else:  # Earlier versions kept no hash, and wrote audit.json after the cleaned source.
            written = (out / FILES[0]).stat().st_mtime
            ours = earlier.get("file") == name and path.stat().st_mtime <= written
            ours &= name != cleaning.MANIFEST or b",source_id\n" in path.read_bytes()
        if not ours:
            raise InputError(
                f"{path} is not as an audit wrote it, so it may be your own work. Move it away, "
                "or choose another --out."
            )
