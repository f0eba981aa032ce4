"""Folders of `<class>/image` or `<split>/<class>/image`."""

from collections.abc import Iterator
from pathlib import Path

from pneumojax.core.errors import InputError, listing
from pneumojax.data.annotations import SPLIT_NAMES, Annotations, tidy
from pneumojax.data.images import SUFFIXES


def image_files(folder: Path) -> list[Path]:
    """Every image below a folder, less hidden files, archive litter and masks."""
    return list(_walk(folder, ()))


def _walk(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    if folder.resolve() in above:  # A link back to a folder that holds it.
        return
    entries = sorted(p for p in folder.iterdir() if p.name[0] != "." and p.name != "__MACOSX")
    names = {entry.name.lower() for entry in entries}
    for entry in entries:
        if not entry.is_dir():
            if entry.suffix.lower() in SUFFIXES:
                yield entry
        elif not (entry.name.lower() == "masks" and "images" in names):
            yield from _walk(entry, (*above, folder.resolve()))


def read_folder(root: Path) -> Annotations:
    """Labels and splits from the folder names. Ids are paths relative to `root`."""
    paths = [path.relative_to(root).parts for path in image_files(root)]
    if not paths:
        raise InputError(f"{root} holds no images, and no manifest.csv.")
    depth = 0
    # An unpacked archive wraps the data in folders of its own.
    while all(len(p) > depth + 2 and p[depth] == paths[0][depth] for p in paths):
        if tidy(paths[0][depth]) in SPLIT_NAMES:
            break
        depth += 1
    has_splits = any(tidy(p[depth]) in SPLIT_NAMES for p in paths)
    if has_splits:
        # Kaggle's archive holds a second copy of the whole tree, one folder down.
        known = {p[depth:] for p in paths}
        paths = [p for p in paths if p[depth + 1 :] not in known]
    stray = [
        "/".join(p)
        for p in paths
        if len(p) < depth + has_splits + 2 or (has_splits and tidy(p[depth]) not in SPLIT_NAMES)
    ]
    if stray:
        layout = "<split>/<class>/" if has_splits else "<class>/"
        raise InputError(
            f"{len(stray)} images in {root} are not in a {layout} folder. Move them, or list "
            f"the images in a manifest:{listing(stray, 10)}"
        )
    labels = [p[depth + has_splits] for p in paths]
    if has_splits:
        splits = [p[depth] for p in paths]
    else:  # `<class>/<split>/image` states a split too.
        splits = [p[depth + 1] if tidy(p[depth + 1]) in SPLIT_NAMES else "" for p in paths]
    return {"ids": ["/".join(p) for p in paths], "labels": labels, "splits": splits}
