"""Patients in the folders of a path, at whichever depth they stand."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

import numpy as np

from pneumojax.core.errors import InputError
from pneumojax.data.annotations import split_name, tidy
from pneumojax.data.dataset import Dataset
from pneumojax.data.linking import spread
from pneumojax.data.readers import columns, grouping
from pneumojax.data.readers.grouping import CROWD, FEWEST, MANY
from pneumojax.data.readers.names import MARKED

# Folders that hold the same people again, and all that sort images by something but the person.
AGAIN = (
    r"(ap|pa|frontal|lateral|lat|view|visit|ses|session|timepoint|day|week|month|baseline"
    r"|follow[ _-]?up|before|after|pre|post|raw|originals?|resized|processed|augmented|aug)"
    r"[ _-]?\d*"
)
SHELF = re.compile(
    rf"{AGAIN}|(images?|imgs?|data|files?|scans?|dicoms?|dcm|png|jpe?g|tiff?|x-?rays?|cxr|ct"
    r"|batch|part|chunk|shard|disk|fold|bacteria|bacterial|virus|viral|mild|moderate|severe"
    r"|hospital|site|cent(er|re))[ _-]?\d*"
)
DATED = re.compile(rf"(19|20)\d\d([-_.]?[01]\d)?|{columns.DATE}")
STUDY = re.compile(rf"(study|series|exam|acc|s[te]?)[ _-]?\d+|[\d.]{{12,}}|{columns.DATE}")

Folders = tuple[str, ...]


def free_folders(dataset: Dataset, paths: Sequence[PurePosixPath]) -> list[Folders]:
    """Each row's folders, less those that stand for its class, split or site, or wrap them."""
    tidied = {parent: tuple(map(tidy, parent)) for parent in {path.parts[:-1] for path in paths}}
    parents = [tidied[path.parts[:-1]] for path in paths]
    words = {*dataset.labels.tolist(), *dataset.sites.tolist(), "..", "/"}
    common = {}
    for kind, column in enumerate((dataset.labels, dataset.sites)):
        for value in set(column.tolist()):
            own = {parents[row] for row in np.flatnonzero(column == value)}
            common[kind, value] = set.intersection(*map(set, own))
    words = {word for word in words.union(*common.values()) if not word.isdecimal()}

    def free(folders: Folders, label: str, site: str) -> Folders:
        left = [folder for folder in folders if folder not in words and not split_name(folder)]
        for number in (common[0, label] | common[1, site]) & set(left):
            left.remove(number)  # Once, as the class 1 may have a patient 1.
        return tuple(left)

    rows = list(zip(parents, dataset.labels.tolist(), dataset.sites.tolist(), strict=True))
    found = {row: free(*row) for row in set(rows)}
    return [found[row] for row in rows]


def from_folders(
    dataset: Dataset, folders: list[Folders], known: np.ndarray, sure: bool, nested: bool
) -> np.ndarray:
    """Each row's outermost folder that does not merely sort the folders or images inside it.

    Args:
        known: The patients that other signs give.
        sure: Whether the user has said that folders are patients.
        nested: Whether the source is a tree of class folders. In a table's paths, only folders
            that look like patients count.
    """
    kept = [tuple(f for f in own if not SHELF.fullmatch(f)) or own * sure for own in folders]
    names = _level(kept, 0)
    for depth in range(1, max(map(len, kept))):
        inner = _level(kept, depth)
        rows = inner != ""
        if 2 * rows.sum() <= (names != "").sum():
            break
        if not _only_sorts(*(column[rows].tolist() for column in (names, inner, dataset.labels))):
            break
        names = np.where(rows, inner, names)
    own, labels = names[names != ""].tolist(), dataset.labels[names != ""].tolist()
    if sure or not own:
        return names
    count, mixed = len(set(own)), grouping.is_mixed(own, labels)
    # Patients may be numbered from 2001, but not from 2001-03.
    dated = count < CROWD or (mixed and (count < MANY or not own[0].isdecimal()))
    if dated and all(map(DATED.fullmatch, set(own))):
        return np.full(len(names), "")
    if not nested:
        given = {"labels": dataset.labels.tolist(), "sites": dataset.sites.tolist()}
        people = grouping.are_many(own) and count < len(own)
        return np.where(people or columns.groups_people("", names.tolist(), given), names, "")
    for label in np.unique(dataset.labels).tolist():
        rows = (dataset.labels == label) & (names != "")
        few = sorted(set(names[rows].tolist()))
        plain = all(name.isdecimal() or MARKED.match(name) for name in few)
        worded = len(few) < CROWD and not all(re.search(r"\d", name) for name in few)
        if worded or (mixed and count < MANY and not plain):
            if len(few) > 1 and (known[rows] == "").any():
                raise InputError(
                    f"The class {label!r} of {dataset.name} holds the folders {', '.join(few)}. If "
                    "each is one patient's, add --set data.folder_patients=true. If they sort the "
                    "images in some other way, add --set data.folder_patients=false."
                )
            names[rows & (spread(known, names) >= CROWD)] = ""
    return names


def _level(folders: list[Folders], depth: int) -> np.ndarray:
    return np.array([own[depth] if depth < len(own) else "" for own in folders], str)


def _only_sorts(outer: list[str], inner: list[str], labels: list[str]) -> bool:
    """Whether the inner folders are the people, and the outer ones dates, places or the like."""
    outers, inners = set(outer), set(inner)
    if len(inners) < FEWEST or all(map(STUDY.fullmatch, inners)):
        return False
    if all(map(MARKED.match, outers)):  # MIMIC keeps p10000032 in p10.
        return all(b != a and b.startswith(a) for a, b in zip(outer, inner, strict=True))
    pure, more = grouping.is_pure(inner, labels), len(inners) > len(outers)
    if all(map(MARKED.match, inners)):
        return pure or more
    if all(map(DATED.fullmatch, outers)) and not all(len(name) == 4 for name in outers):
        return True
    recur = len(set(zip(outer, inner, strict=True))) > len(inners)
    places = all(map(DATED.fullmatch, outers)) or not any(map(str.isdecimal, outers))
    few = places and len(outers) < MANY <= len(inners)
    return grouping.is_mixed(outer, labels) and ((pure and recur) or few)


def from_twins(stems: np.ndarray, folders: list[Folders], labels: np.ndarray) -> np.ndarray:
    """Names that recur in folders that are no patients, as in `ap/0001.png` and `pa/0001.png`."""
    rows = spread(np.array(["/".join(own) for own in folders], str), stems) > 1
    shelves = {name for row in np.flatnonzero(rows) for name in folders[row]}
    again = sum(bool(re.fullmatch(AGAIN, name) or DATED.fullmatch(name)) for name in shelves) > 1
    twins = stems[rows].tolist()
    people = len(set(twins)) >= FEWEST and (again or grouping.is_pure(twins, labels[rows].tolist()))
    return np.where(people & np.array([bool(own) for own in folders]), stems, "")
