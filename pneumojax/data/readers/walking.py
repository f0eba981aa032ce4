"""The files below a folder, sorted into images and others."""

import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pneumojax.core.cache import CHECKSUMS
from pneumojax.data.annotations import printable
from pneumojax.data.imaging import decoding
from pneumojax.data.readers import tables

LITTER = {"__macosx", "thumbs.db", "desktop.ini", "dicomdir", "icon\r"}
DOCUMENTS = {*tables.SUFFIXES, ".md", ".json", ".xml", ".yaml", ".yml", ".log", ".py", ".html"}
# A file that marks a command's output, and the folders of pictures that the command puts there.
OUTPUTS = {
    "explanations.csv": ("overlays", "averages", "inner"),
    "audit.json": ("cleaned_images",),
    "metrics.json": ("figures", "model"),
    "ablation.json": ("figures",),
    "comparison.json": ("figures",),
}
OUTPUT_SUFFIXES = (".csv", ".json", ".html", ".md", ".tex", ".npz")


class Files(NamedTuple):
    """
    Attributes:
        unread: Empty files, and pictures in forms that are not read. Where a row could stand they
            count as one, so that reading them fails by name.
    """

    images: list[Path]
    unread: list[Path]
    others: list[Path]


def files_below(folder: Path) -> Files:
    """All but hidden files, archive litter, masks, and what pneumojax itself has written."""
    found = Files([], [], [])
    with warnings.catch_warnings(action="ignore"):
        for file in map(folder.joinpath, walk(folder)):
            if file.suffix.lower() in DOCUMENTS and file.is_file() and not file.stat().st_size:
                found.others.append(file)
            elif decoding.is_image(file):
                found.images.append(file)
            elif decoding.unread_kind(file) or not file.is_file() or not file.stat().st_size:
                found.unread.append(file)
            else:
                found.others.append(file)
    return found


def walk(folder: Path) -> Iterator[str]:
    """The paths of those files below `folder`, as text, which is quick for a million of them."""
    return _walk(os.fspath(folder), "", (os.path.realpath(folder),))


def _walk(folder: str, prefix: str, above: tuple[str, ...]) -> Iterator[str]:
    with os.scandir(folder) as found:
        entries = {e.name: e for e in found if e.name[0] != "." and e.name.lower() not in LITTER}
    names = set(map(str.lower, entries))
    if CHECKSUMS in names:
        return
    markers = names & OUTPUTS.keys()
    ours = {inner for m in markers for inner in OUTPUTS[m] if _is_ours(Path(folder))}
    masks = {name for name in names if name.endswith("masks")} if "images" in names else set()
    for name in sorted(entries):
        if not (entry := entries[name]).is_dir():
            # The tables of an output folder list the images too, and are not the user's.
            if not (ours and name.endswith(OUTPUT_SUFFIXES)):
                yield prefix + name
        elif name.lower() not in ours | masks:
            real = os.path.realpath(entry) if entry.is_symlink() else above[-1] + os.sep + name
            if real not in above:
                yield from _walk(entry.path, f"{prefix}{name}/", (*above, real))


def _is_ours(folder: Path) -> bool:
    """Anyone may have a `metrics.json`. Ours lies beside a page that names its maker."""
    page = folder / "report.html"
    return page.is_file() and b"pneumojax" in page.read_bytes()


def passed_over(root: Path, files: list[Path], where: str = "") -> tuple[str, ...]:
    """A note on the files that are not images, if there are any."""
    names = ", ".join(printable(file.relative_to(root).as_posix()) for file in files[:3])
    note = f"Passed over {len(files)} files{where} that are not images: {names}"
    return (note + (", …" if len(files) > 3 else "."),) * bool(files)
