"""Folders of `<class>/image` or `<split>/<class>/image`."""

import collections
import filecmp
import warnings
from collections.abc import Iterator
from pathlib import Path

from pneumojax.core.errors import InputError, listing
from pneumojax.data import covid_ct
from pneumojax.data.annotations import Listing, printable, split_name, tidy
from pneumojax.data.classes import MAX_CLASSES
from pneumojax.data.decoding import is_image

# With this many folders inside a class, each is taken to hold one patient.
PATIENT_FOLDERS = 5
LITTER = {"__macosx", "thumbs.db", "desktop.ini", "dicomdir"}


def image_files(folder: Path) -> list[Path]:
    """Every image below a folder, less hidden files, archive litter, masks and our own figures."""
    return _sorted_out(folder)[0]


def _sorted_out(folder: Path) -> tuple[list[Path], list[Path]]:
    """The images, and the other files."""
    found: tuple[list[Path], list[Path]] = [], []
    with warnings.catch_warnings(action="ignore"):
        for file in _walk(folder, ()):
            found[not is_image(file)].append(file)
    return found


def _walk(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    entries = sorted(
        p for p in folder.iterdir() if p.name[0] != "." and p.name.lower() not in LITTER
    )
    names = {entry.name.lower() for entry in entries}
    if above and "audit.json" in names and "report.html" in names:
        return
    passed_over = {"masks": "images" in names, "figures": {"metrics.json", "report.html"} <= names}
    above = (*above, folder.resolve())
    for entry in entries:
        if not entry.is_dir():
            yield entry
        elif not passed_over.get(entry.name.lower()) and entry.resolve() not in above:
            yield from _walk(entry, above)


def read_folder(root: Path) -> Listing:
    """Labels, splits and any patients from the folder names. Ids are paths relative to `root`."""
    files, others = _sorted_out(root)
    if not files:
        raise InputError(f"{root} holds no images, and no manifest.csv.")
    if published := covid_ct.read(root, files):
        return published
    paths = [path.relative_to(root).parts for path in files]
    depth = 0
    # An unpacked archive wraps the data in folders of its own.
    while all(len(p) > depth + 2 and p[depth] == paths[0][depth] for p in paths):
        if split_name(paths[0][depth]):
            break
        depth += 1
    has_splits = any(split_name(p[depth]) for p in paths)
    if has_splits:
        paths = _without_nested_copy(root, paths, depth)
    at = depth + has_splits
    stray = [
        "/".join(p) for p in paths if len(p) < at + 2 or (has_splits and not split_name(p[depth]))
    ]
    if stray:
        layout = "<split>/<class>/" if has_splits else "<class>/"
        raise InputError(
            f"{len(stray)} images in {root} are not in a {layout} folder. Move them, or list "
            f"the images in a manifest:{listing(stray, 10)}"
        )
    labels = [p[at] for p in paths]
    if len(set(labels)) > MAX_CLASSES:
        raise InputError(
            f"{root} has {len(set(labels))} folders where the classes should be, such as "
            f"{labels[0]}, and the limit is {MAX_CLASSES}. If a table holds the labels, give that."
        )
    inner = [
        next((tidy(f) for f in p[at + 1 : -1] if tidy(f) != "images" and not split_name(f)), "")
        for p in paths
    ]
    annotations = {
        "ids": ["/".join(p) for p in paths],
        "labels": labels,
        # `<class>/<split>/image` states a split too.
        "splits": [split_name(p[depth + (not has_splits)]) for p in paths],
        "patients": _patients(root, labels, inner),
    }
    files = [root.joinpath(*path) for path in paths]
    class_folders = {path[: at + 1] for path in paths}
    beside = [
        p for file in others if (p := file.relative_to(root)).parts[: at + 1] in class_folders
    ]
    names = ", ".join(printable(path.as_posix()) for path in beside[:3]) + ", …" * (len(beside) > 3)
    note = f"Passed over {len(beside)} files in the class folders that are not images: {names}."
    return Listing(files, annotations, (note,) * bool(beside))


def _without_nested_copy(
    root: Path, paths: list[tuple[str, ...]], depth: int
) -> list[tuple[str, ...]]:
    """Kaggle's archive holds a second copy of the whole tree, one folder down."""
    known = set(paths)

    def is_copy(path: tuple[str, ...]) -> bool:
        outer = path[:depth] + path[depth + 1 :]
        return outer in known and filecmp.cmp(root.joinpath(*path), root.joinpath(*outer), False)

    return [path for path in paths if not is_copy(path)]


def _patients(root: Path, labels: list[str], inner: list[str]) -> list[str]:
    """Read the folders inside the classes. A few that recur may be the real classes."""
    pairs = {(tidy(label), name) for label, name in zip(labels, inner, strict=True) if name}
    per_class = collections.Counter(label for label, _ in pairs)
    many = {label for label, count in per_class.items() if count >= PATIENT_FOLDERS}
    counts = collections.Counter(name for label, name in pairs if label not in many)
    if shared := sorted(name for name, count in counts.items() if count > 1):
        raise InputError(
            f"In {root}, the classes could be {', '.join(sorted(per_class))} or the folders "
            f"inside them ({', '.join(shared)}). Give --data the folder that holds the classes, "
            "or list the images in a manifest."
        )
    return [name if tidy(label) in many else "" for label, name in zip(labels, inner, strict=True)]
