"""Folders of `<class>/image` or `<split>/<class>/image`."""

import collections
import filecmp
import re
from pathlib import Path

from pneumojax.core.errors import InputError, listing
from pneumojax.data.annotations import Listing, split_name, tidy
from pneumojax.data.classes import MAX_CLASSES, is_telling
from pneumojax.data.config import DataConfig
from pneumojax.data.readers import class_folders, covid_ct, split_lists, walking
from pneumojax.data.readers.grouping import CROWD
from pneumojax.data.readers.patient_folders import DATED, SHELF


def read_folder(root: Path, config: DataConfig) -> Listing:
    """Labels and splits from the folder names. Ids are paths relative to `root`."""
    files, unread, others = walking.files_below(root)
    if not (files := files or unread):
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
    lost = {file.relative_to(root).parts for file in unread}
    paths = sorted(
        {*paths, *(p for p in lost if len(p) > at + 1 and p[:depth] == paths[0][:depth])}
    )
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
    annotations = {
        "ids": ["/".join(p) for p in paths],
        "labels": labels,
        # `<class>/<split>/image` states a split too.
        "splits": [split_name(p[depth + (not has_splits)]) for p in paths],
    }
    inside = {path[: at + 1] for path in paths}
    beside = [file for file in others if file.relative_to(root).parts[: at + 1] in inside]
    notes = walking.passed_over(root, beside, " in the class folders")
    listed = Listing([root.joinpath(*path) for path in paths], annotations, notes, "classes")
    if config.folder_patients is None:
        _check_level(root, labels, [path[at + 1 : -1] for path in paths])
    listed = split_lists.applied(root, listed, others, config)
    class_folders.check(root, listed, others, config)
    return listed


def _without_nested_copy(
    root: Path, paths: list[tuple[str, ...]], depth: int
) -> list[tuple[str, ...]]:
    """Kaggle's archive holds a second copy of the whole tree, one folder down."""
    known = set(paths)

    def is_copy(path: tuple[str, ...]) -> bool:
        outer = path[:depth] + path[depth + 1 :]
        return outer in known and filecmp.cmp(root.joinpath(*path), root.joinpath(*outer), False)

    return [path for path in paths if not is_copy(path)]


def _check_level(root: Path, labels: list[str], inner: list[tuple[str, ...]]) -> None:
    """A few words that recur as folders inside the classes may be the real classes."""
    pairs = set()
    for label, folders in set(zip(labels, inner, strict=True)):
        names = (n for n in map(tidy, folders) if not (SHELF.fullmatch(n) or split_name(n)))
        names = (n for n in names if not DATED.fullmatch(n))
        pairs |= {(tidy(label), name) for name in list(names)[:1]}
    per_class = collections.Counter(label for label, _ in pairs)
    counts = collections.Counter(name for label, name in pairs if per_class[label] < CROWD)
    numbered = any(map(is_telling, per_class))  # Each class may number its patients from 1.
    shared = sorted(
        n for n, c in counts.items() if c > 1 and not (numbered and re.search(r"\d", n))
    )
    if shared:
        raise InputError(
            f"In {root}, the classes could be {', '.join(sorted(per_class))} or the folders "
            f"inside them ({', '.join(shared)}). Give --data the folder that holds the classes "
            "or, if those inside are patients, add --set data.folder_patients=true."
        )
