"""Whose each row is. Every sign of a patient links rows, and none overrides another.

A sign is a column, a DICOM header, a folder or a file's name. The last two are guesses, so one
that the others show to be shared by a crowd, such as a series number, is set aside.
"""

import collections
import dataclasses
import re
from collections.abc import Sequence
from pathlib import PurePosixPath

import numpy as np

from pneumojax.core.errors import InputError
from pneumojax.data.annotations import KERMANY_PATIENT, Layout, split_name, tidy
from pneumojax.data.config import DataConfig
from pneumojax.data.dataset import Dataset
from pneumojax.data.linking import components, sharing, spread
from pneumojax.data.readers import columns

CROWD = 5
NAMED = re.compile(
    rf"(?<![a-z])({columns.PERSON}|sub|pid|mrn)[ _.-]?(?:(?:id|no|nr)[ _.-]?)?"
    r"([a-z]{0,3}\d+[a-z]?|(?<=patient)[a-z]|(?<=[ _-])[a-z])(?![a-z\d])"
)
# Folders that sort images by something other than the person.
SHELF = re.compile(
    r"(images?|imgs?|data|files?|scans?|dicoms?|dcm|png|jpe?g|tiff?|x-?rays?|cxr|ct|raw|originals?"
    r"|resized|processed|augmented|aug|batch|part|chunk|shard|disk|fold|bacteria|bacterial|virus"
    r"|viral|ap|pa|frontal|lateral|mild|moderate|severe)[ _-]?\d*|(19|20)\d\d"
)


def identified(
    dataset: Dataset, headers: np.ndarray, config: DataConfig, layout: Layout
) -> Dataset:
    """The rows with every sign in `aliases`, and one name for each person in `patients`.

    Args:
        headers: Each row's DICOM pseudonyms for the patient's id, the study and the name.
    """
    if layout == "known":
        config = dataclasses.replace(config, name_patients=False, folder_patients=False)
    column, blank, notes = dataset.patients, np.full(len(dataset), ""), []
    number, study, name = headers.T if config.dicom_patients else (blank,) * 3
    number = np.where(_crowded(number, column, share=0.5), "", number)
    stated = np.where(column == "", number, column)

    def guess(sign: np.ndarray, people: np.ndarray) -> np.ndarray:
        return np.where(_crowded(sign, column) | _crowded(sign, people, share=0.25), "", sign)

    paths = [PurePosixPath(path.lower()) for path in dataset.ids.tolist()]
    named = guess(_from_names(paths), stated) if config.name_patients else blank
    known = np.where(stated == "", named, stated)
    folder = guess(_from_folders(dataset, paths, known, config, layout == "classes"), known)
    study = guess(study, known)
    name = np.where(_crowded(name, np.where(study == "", dataset.digests, study), 0.5), "", name)
    signs = [column, folder, named, number, name, study]
    unsigned = np.flatnonzero((np.array(signs) == "").all(0) & config.name_patients)
    signs.append(_from_stems(paths, dataset.labels, unsigned))

    for sign, what, mend in (
        (folder, "folders", "data.folder_patients"),
        (np.where(named == "", signs[-1], named), "file names", "data.name_patients"),
        (np.where(number == "", np.where(name == "", study, name), number), "DICOM headers", ""),
    ):
        # A sign that only repeats the column is not worth a note, and nor are Kermany's names.
        rows = sign != ""
        usual = all(KERMANY_PATIENT.match(paths[row].name) for row in np.flatnonzero(rows))
        usual &= what == "file names"
        if not usual and (rows & ((column == "") | (spread(column, sign) > 1))).any():
            like = f", such as {str(sign[rows][0])!r}" * bool(mend)
            notes.append(
                f"The {what} of {rows.sum()} images name {len(set(sign[rows]))} patients{like}. If "
                f"they do not tell people apart, set {mend or 'data.dicom_patients'}=false."
            )
    rows = zip(*(sign.tolist() for sign in signs), dataset.aliases.tolist(), strict=True)
    aliases = ["\t".join(dict.fromkeys(filter(None, "\t".join(row).split("\t")))) for row in rows]
    first = [names.partition("\t")[0] for names in aliases]
    dataset = dataclasses.replace(
        dataset, patients=np.array(first, str), aliases=np.array(aliases, str)
    )
    return merged(dataset, preferred=column != "").noting(*notes)


def every_name(dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Each of the rows' patient names and aliases, and the row that it belongs to."""
    both = zip(dataset.patients.tolist(), dataset.aliases.tolist(), strict=True)
    found = [(n, row) for row, (a, b) in enumerate(both) for n in {a, *b.split("\t")} if n]
    return np.array([name for name, _ in found], str), np.array([row for _, row in found], int)


def merged(dataset: Dataset, preferred: np.ndarray | None = None) -> Dataset:
    """Give rows that share an alias one name: the least, of the `preferred` rows if any."""
    people = components(len(dataset), sharing(*every_name(dataset)))
    order = np.lexsort((dataset.patients, *([] if preferred is None else [~preferred])))
    _, least = np.unique(people[order], return_index=True)
    return dataclasses.replace(dataset, patients=dataset.patients[order[least]][people])


def _crowded(sign: np.ndarray, people: np.ndarray, share: float = 0) -> np.ndarray:
    """The rows whose sign is borne by `CROWD` or more people, and by over a share of them all."""
    counts, everyone = spread(people, sign), len(set(people[sign != ""].tolist()) - {""})
    return (counts >= CROWD) & (counts > share * everyone)


def _from_names(paths: list[PurePosixPath]) -> np.ndarray:
    """Kermany's names, and any part of a path such as `patient12` or `sub-012`."""
    # An export calls the first image of every study IM-0001-0001, and then names say nothing.
    reused = collections.Counter(path.name for path in paths)
    exported = {
        m[0] for n, count in reused.items() if count > 2 and (m := KERMANY_PATIENT.match(n))
    }

    def patient(path: PurePosixPath) -> str:
        found = KERMANY_PATIENT.match(path.name)
        if found and not (found[0].startswith("im-") and found[0] in exported):
            return found[0]
        found = NAMED.search(str(path.with_suffix("")) if path.name else "")
        return found[1] + found[2] if found else ""

    return np.array([patient(path) for path in paths], str)


def _from_stems(paths: list[PurePosixPath], labels: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The numbered start that names share, as `00000013` of `00000013_005.png`.

    It counts in a class where it makes many groups, and where two files of one folder share it.
    """
    found = [""] * len(paths)
    for label in np.unique(labels[rows]):
        own = rows[labels[rows] == label].tolist()
        starts = [_starts(paths[row].stem) for row in own]
        for level in range(3):
            names = [start[level] if level < len(start) else "" for start in starts]
            sizes = collections.Counter(filter(None, names))
            beside = [(paths[row].parent, n) for row, n in zip(own, names, strict=True) if n]
            if len(sizes) >= 4 and max(sizes.values()) <= 0.4 * len(own):
                if len(set(beside)) < len(beside):
                    for row, name in zip(own, names, strict=True):
                        found[row] = name
                break
    return np.array(found, str)


def _starts(stem: str) -> list[str]:
    """A name up to the end of each of its numbers, dates and slice numbers apart."""
    stem = re.sub(rf"(?<!\d)({columns.DATE})(?!\d)", "", stem)
    starts = [stem[: number.end()] for number in re.finditer(r"\d[^\s_%(),-]*", stem)]
    return [start for start in starts if not re.search(r"(slice|frame|^z)[ _-]?\d+$", start)]


def _from_folders(
    dataset: Dataset,
    paths: list[PurePosixPath],
    known: np.ndarray,
    config: DataConfig,
    nested: bool,
) -> np.ndarray:
    """Each row's first folder that stands for no class, split, site or mere shelf.

    Args:
        nested: Whether the source is a tree of class folders. In a table's paths, only folders
            that look like patients count.
    """
    if config.folder_patients is False:
        return np.full(len(dataset), "")
    parents = [tuple(map(tidy, path.parts[:-1])) for path in paths]
    wrappers = set(dataset.labels.tolist()) | set(dataset.sites.tolist()) | {"..", "/"}
    for column in (dataset.labels, dataset.sites):
        for value in np.unique(column):
            own = {parents[row] for row in np.flatnonzero(column == value)}
            wrappers |= set.intersection(*map(set, own))

    def first(folders: Sequence[str]) -> str:
        free = (f for f in folders if f not in wrappers and not split_name(f))
        return next((f for f in free if config.folder_patients or not SHELF.fullmatch(f)), "")

    chosen = {folders: first(folders) for folders in set(parents)}
    names = np.array([chosen[folders] for folders in parents], str)
    if config.folder_patients:
        return names
    if not nested:
        given = {"labels": dataset.labels.tolist(), "sites": dataset.sites.tolist()}
        return np.where(columns.groups_people("", names.tolist(), given), names, "")
    for label in np.unique(dataset.labels).tolist():
        rows = (dataset.labels == label) & (names != "")
        few = sorted(set(names[rows].tolist()))
        if len(few) < CROWD and not all(re.search(r"\d", name) for name in few):
            if len(few) > 1 and (known[rows] == "").any():
                raise InputError(
                    f"The class {label!r} of {dataset.name} holds the folders {', '.join(few)}. If "
                    "each is one patient's, add --set data.folder_patients=true. If they sort the "
                    "images in some other way, add --set data.folder_patients=false."
                )
            names[rows & _crowded(names, known)] = ""
    return names
