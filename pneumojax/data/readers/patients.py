"""Whose each row is. Every sign of a patient links rows, and none overrides another.

A sign is a column, a DICOM header, a folder or a file's name. The last two are guesses, so one
that the others show to be shared by a crowd, such as a series number, is set aside.
"""

import dataclasses
import re
from pathlib import PurePosixPath

import numpy as np

from pneumojax.data.annotations import KERMANY_PATIENT, Layout
from pneumojax.data.config import DataConfig
from pneumojax.data.dataset import Dataset
from pneumojax.data.linking import components, named_by_first, sharing, spread
from pneumojax.data.readers import grouping, names, patient_folders


def identified(
    dataset: Dataset, headers: np.ndarray, config: DataConfig, layout: Layout
) -> Dataset:
    """The rows with every sign in `aliases`, and one name for each person in `patients`.

    Args:
        headers: Each row's DICOM pseudonyms for the patient's id, study, series and name.
    """
    if layout == "known":
        config = dataclasses.replace(config, name_patients=False, folder_patients=False)
    column, blank, notes = dataset.patients, np.full(len(dataset), ""), []
    number, study, series, name = headers.T if config.dicom_patients else (blank,) * 4
    number = np.where(_crowded(number, column, share=0.5), "", number)
    # An anonymiser may give one name and birth date to everyone.
    visits = _first(number, study, dataset.digests)
    crowd = _crowded(name, visits, 0.5) | _crowded(name, number, 0.2) | _crowded(name, column)
    name = np.where(crowd, "", name)
    stated = _first(column, number)

    def guess(sign: np.ndarray, people: np.ndarray) -> np.ndarray:
        return np.where(_crowded(sign, column) | _crowded(sign, people, share=0.25), "", sign)

    paths = [PurePosixPath(path.lower()) for path in dataset.ids.tolist()]
    folders = patient_folders.free_folders(dataset, paths)
    by_name, named, folder, shared = config.name_patients is not False, blank, blank, blank
    if by_name:
        named = guess(names.from_words(paths), stated)
        own = names.within_splits(named, dataset, config.name_patients)
        named = np.where([names.NAMED.search(str(p.parent)) is None for p in paths], own, named)
    known = _first(stated, named)
    if config.folder_patients is not False:
        sure, nested = bool(config.folder_patients), layout == "classes"
        folder = guess(patient_folders.from_folders(dataset, folders, known, sure, nested), known)
    study, series = guess(study, known), guess(series, _first(known, study))
    if by_name:
        shared = _from_stems(dataset, folders, _first(known, name), folder, config)
    signs = [column, folder, named, number, name, shared, study, series]

    for sign, what, mend in (
        (folder, "folders", "data.folder_patients"),
        (_first(named, shared), "file names", "data.name_patients"),
        (_first(name, number, study, series), "DICOM headers", ""),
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
    first = [own.partition("\t")[0] for own in aliases]
    dataset = dataclasses.replace(
        dataset, patients=np.array(first, str), aliases=np.array(aliases, str)
    )
    return merged(dataset, preferred=column != "").noting(*notes)


def of_scans(
    dataset: Dataset,
    headers: np.ndarray,
    config: DataConfig,
    layout: Layout,
    scans: np.ndarray,
    listed: np.ndarray,
) -> Dataset:
    """`identified`, where some rows are slices. A scan is one person's, and is judged as one file.

    Args:
        scans: A name for each row's volume or folder, or a blank.
        listed: Each row's id as the source lists it, which for a slice is its scan's.
    """
    files = [re.sub(r"(?i)(\.gz)?(#\d+)?/?$", "", name) for name in listed.tolist()]
    signs = np.c_[files, dataset.patients, dataset.aliases, dataset.labels, headers]
    _, first, back = np.unique(signs, axis=0, return_index=True, return_inverse=True)
    aliases = np.char.add(np.char.add(dataset.aliases, "\t"), scans)
    whole = dataclasses.replace(dataset, ids=np.array(files), aliases=aliases).take(first)
    found = identified(whole, headers[first], config, layout)
    return dataclasses.replace(
        dataset, patients=found.patients[back], aliases=found.aliases[back], notes=found.notes
    )


def every_name(dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Each of the rows' patient names and aliases, and the row that it belongs to."""
    both = zip(dataset.patients.tolist(), dataset.aliases.tolist(), strict=True)
    found = [(n, row) for row, (a, b) in enumerate(both) for n in {a, *b.split("\t")} if n]
    return np.array([name for name, _ in found], str), np.array([row for _, row in found], int)


def possible_names(dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """`every_name`, and what the file name of a row might call its patient, if nothing else does.

    A lone follow-up image shares its name's start with no other, and yet a model may know it.
    """
    known, owners = every_name(dataset)
    rows = enumerate(zip(names.stems_of(dataset), dataset.patients.tolist(), strict=True))
    found = [
        (name, row) for row, (stem, own) in rows if own in stem for name in names.possible(stem)
    ]
    more, theirs = np.array([name for name, _ in found], str), np.array([r for _, r in found], int)
    return np.r_[known, more], np.r_[owners, theirs]


def merged(dataset: Dataset, preferred: np.ndarray | None = None) -> Dataset:
    """Give rows that share an alias one name: the least, of the `preferred` rows if any."""
    people = components(len(dataset), sharing(*every_name(dataset)))
    order = np.lexsort((dataset.patients, *([] if preferred is None else [~preferred])))
    return dataclasses.replace(dataset, patients=named_by_first(dataset.patients, people, order))


def _crowded(sign: np.ndarray, people: np.ndarray, share: float = 0) -> np.ndarray:
    """The rows whose sign is borne by a crowd of people, and by over a share of them all."""
    counts, everyone = spread(people, sign), len(set(people[sign != ""].tolist()) - {""})
    return (counts >= grouping.CROWD) & (counts > share * everyone)


def _first(*signs: np.ndarray) -> np.ndarray:
    """Each row's first sign that is not blank."""
    return np.select([sign != "" for sign in signs], signs, "")


def _from_stems(
    dataset: Dataset,
    folders: list[patient_folders.Folders],
    known: np.ndarray,
    folder: np.ndarray,
    config: DataConfig,
) -> np.ndarray:
    """What the names of rows with no `known` patient share."""
    stems, found = np.array(names.stems_of(dataset), str), np.full(len(dataset), "", object)
    if len(rows := np.flatnonzero((known == "") & (folder == ""))):
        own = [folders[row] for row in rows]
        found[rows] = _first(
            names.from_parts(dataset.take(rows), config.name_patients),
            patient_folders.from_twins(stems[rows], own, dataset.labels[rows]),
        )
    # A folder may be one study of several. Names that only count its images fill every folder.
    if len(rows := np.flatnonzero((known == "") & (folder != ""))):
        parts = names.from_parts(dataset.take(rows), False)
        if not _crowded(parts, folder[rows], 0.25)[parts != ""].any():
            found[rows] = np.where(spread(parts, folder[rows]) == 1, parts, "")
    return names.within_splits(found.astype(str), dataset, config.name_patients)
