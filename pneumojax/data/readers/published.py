"""The field's public sets, as they are shipped. Each turns its own tables into a manifest.

Beside a manifest's columns, the result may have `findings`, joined by a bar, and `boxes`.
"""

import collections
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from pneumojax.core.errors import InputError
from pneumojax.data.annotations import BLANKS, bare, split_name, tidy
from pneumojax.data.config import DataConfig
from pneumojax.data.readers import box_tables, columns, finding_labels, tables
from pneumojax.data.readers.locating import Tree

COVIDX = re.compile(
    r"([^/\\]+?)[\s,;]+([^\s,;]+\.(?:png|jpe?g|dcm))[\s,;]+"
    r"(positive|negative|normal|pneumonia|covid-19)(?:[\s,;]+([^\s,;]+))?[\s,;]*",
    re.IGNORECASE,
)
COVIDX_COLUMNS = ("patient", "path", "label", "site")
RSNA_CLASSES = {"normal": "normal", "lungopacity": "opacity", "nolungopacitynotnormal": "other"}


class Shipped(NamedTuple):
    """A set's table, and what lies beside it. Columns go by their names without punctuation."""

    table: pd.DataFrame
    path: Path
    tree: Tree
    config: DataConfig
    notes: list[str]

    def __call__(self, name: str) -> pd.Series:
        return tables.column(self.table, name)

    def beside(self, stem: str) -> Path | None:
        return next(iter(tables_in(self.path.parent, stem, self.config)), None)

    def joined(self, stem: str, key: str, name: str, keys: Iterable[str]) -> pd.Series | None:
        """For each of `keys`, a column of a table beside this one, if that is there."""
        if not (path := self.beside(stem)):
            return None
        other = tables.read_table(path, lambda cell: bare(cell) in (key, name))
        if not {key, name} <= set(map(bare, other.columns)):
            raise InputError(f"{path} needs the columns {key} and {name}, as it is published.")
        known = dict(zip(tables.column(other, key), tables.column(other, name), strict=True))
        return pd.Series([known.get(one, "") for one in keys], dtype=object)

    def only(self, table: pd.DataFrame, keep: Iterable[bool], others: str) -> pd.DataFrame:
        kept = table[list(keep)]
        if count := len(table) - len(kept):
            self.notes.append(f"Left out {count} {others}.")
        return kept


class Published(NamedTuple):
    """
    Attributes:
        stems: The names of its tables, without their suffix.
        header: Columns that only its table has together.
        frame: The side of the images on which its boxes were drawn.
        tail: The end of a path by which its file is found, if the start is often renamed.
    """

    stems: str
    header: tuple[str, ...]
    manifest: Callable[[Shipped], pd.DataFrame]
    frame: int | None = None
    tail: str = ""


def _with(table: pd.DataFrame, *dropped: str, **given: object) -> pd.DataFrame:
    """The table with some columns in place of others. Paths or a split that a user added stay."""
    kept = table.loc[:, [bare(name) not in dropped for name in table.columns]]
    for ours in ("path", "split"):
        if any(columns.holds(columns.OURS[ours], name) for name in kept.columns):
            given.pop(ours, None)
    found = {name: np.asarray(v, object) for name, v in given.items() if v is not None}
    return kept.loc[:, [bare(name) not in found for name in kept.columns]].assign(**found)


def _rsna(of: Shipped) -> pd.DataFrame:
    for line in of.table.index[of("target").map(tidy).isin(BLANKS)]:
        raise InputError(f"Line {line} of {of.path} has no Target. Give it 0 or 1, or remove it.")
    ids, boxes = of("patientid"), box_tables.by_image(of.table, of("patientid"), of.path)
    kinds = of.joined(r"stage_\d_detailed_class_info", "patientid", "class", ids)
    subtypes = None if kinds is None else [RSNA_CLASSES.get(bare(kind), kind) for kind in kinds]
    given = {"path": ids, "subtype": subtypes, "boxes": [boxes.get(name, "") for name in ids]}
    dropped = ("x", "y", "width", "height", "target", "class")
    return _with(of.table, *dropped, pneumonia=of("target"), **given).drop_duplicates()


def _nih(of: Shipped) -> pd.DataFrame:
    names, split, boxes = of("imageindex"), None, None
    if path := of.beside("test_list"):
        listed = set(re.findall(r"\d{8}_\d{3}", tables.text_of(path)))
        split = np.where(names.str.extract(r"(\d{8}_\d{3})")[0].isin(listed), "test", "train")
    if path := of.beside(r"bbox_list_2017"):
        drawn = tables.read_table(path, lambda cell: bare(cell) in ("imageindex", "findinglabel"))
        wanted = bare(of.config.finding or finding_labels.DEFAULT)
        kinds = tables.column(drawn, "findinglabel").map(bare).replace("infiltrate", "infiltration")
        drawn = drawn[kinds == wanted]
        found = box_tables.by_image(drawn, tables.column(drawn, "imageindex"), path)
        boxes = [found.get(name, "") for name in names]
    # Its file names pad the patient's number, and so do other sets that hold its images.
    patients = [number and tidy(number).zfill(8) for number in of("patientid")]
    given = {"path": names, "patient": patients, "findings": of("findinglabels")}
    dropped = ("imageindex", "patientid", "findinglabels")
    return _with(of.table, *dropped, **given, split=split, boxes=boxes)


def _covidx(of: Shipped) -> pd.DataFrame:
    side = side_of(of.path)
    folder = {"validation": "val"}.get(side, side)  # A name may recur in another split's folder.
    paths = [f"{folder}/{n}" if of.tree.fitting(f"{folder}/{n}") else n for n in of("path")]
    return _with(of.table, "path", path=paths, split=[side] * len(paths))


def _cohen(of: Shipped) -> pd.DataFrame:
    """Also Figure 1's and Actualmed's, which copy its columns."""
    names = of("patientid")
    for column in ("imagename", "filename"):
        names = of(column).mask(of(column).map(tidy).isin(BLANKS), names)
    findings = of("finding").map(tidy).replace([*BLANKS, "todo"], "").str.replace("/", "|")
    # Earlier tables name only the kind of pneumonia, such as COVID-19.
    kinds = ~findings.isin(["", "no finding", "normal", "tuberculosis"])
    paths = (of("folder") + "/" + names).str.lstrip("/")
    table = _with(
        of.table,
        *("filename", "imagename", "patientid", "finding"),
        path=paths,
        patient=of("patientid").str.replace(r"(?<=\d)[a-z]$", "", regex=True),
        findings=findings.mask(kinds, findings + "|pneumonia"),
    )
    x_rays = of("modality").map(bare).isin(["xray", *map(bare, BLANKS)])
    table = of.only(table, x_rays, "rows that are not X-rays")
    return of.only(table, map(bool, map(of.tree.fitting, paths[x_rays])), "rows with no file")


def _mimic(of: Shipped) -> pd.DataFrame:
    """Joined with its metadata, as users often keep it, the table has a row for each image."""
    names = [bare(name) for name in of.table.columns]
    if naming := [name for name in names if columns.holds("ids", name) or name == "dicomid"]:
        table, paths = of.table, of("dicomid" if "dicomid" in naming else naming[0]).tolist()
    else:
        table, paths = _mimic_images(of)
    images = [path.replace("\\", "/").rpartition("/")[2].partition(".")[0] for path in paths]
    views: pd.Series | None
    if "viewposition" in names:
        views = tables.column(table, "viewposition")
    elif (views := of.joined("mimic-cxr-.*-metadata", "dicomid", "viewposition", images)) is None:
        of.notes.append("MIMIC's table of metadata is not there, so lateral views are kept.")
    split = of.joined("mimic-cxr-.*-split", "dicomid", "split", images)
    return _with(table, "studyid", "dicomid", "viewposition", path=paths, view=views, split=split)


def _mimic_images(of: Shipped) -> tuple[pd.DataFrame, list[str]]:
    """Each study's row, repeated for each of its files, and those."""
    studies = collections.defaultdict(list)
    for file in of.tree.files:
        if found := re.search(r"(?:^|/)s(\d+)/[^/]+\.(?:jpe?g|png|dcm)$", file, re.IGNORECASE):
            studies[found[1]].append(file)
    numbers = zip(of("subjectid").map(tidy), of("studyid").map(tidy), strict=True)
    files = [studies.get(s) or [f"files/p{p[:2]}/p{p}/s{s}"] for p, s in numbers]
    table = of.table.iloc[np.arange(len(files)).repeat([len(own) for own in files])]
    return table, [file for own in files for file in own]


def _chexpert(of: Shipped) -> pd.DataFrame:
    paths = of("path").str.replace("\\", "/")
    patients = paths.str.extract(r"(?i)(?:^|/)(patient\d+)/")[0]
    if any(columns.holds("patients", name) for name in of.table.columns):
        patients = None  # type: ignore[assignment]
    elif len(wrong := paths[patients.isna()]):
        raise InputError(
            f"The path {wrong.iloc[0]} names no patient, as CheXpert's do (…/patient00001/…). Add "
            "a `patient` column."
        )
    lateral = (of("frontallateral").map(bare) == "lateral") | paths.str.contains(r"(?i)_lateral\.")
    views = of("appa").where(of("appa") != "", "frontal").mask(lateral, "lateral")
    return _with(of.table, "frontallateral", "appa", patient=patients, view=views)


CHEXPERT = Published(
    r"train(_\w+)?|val(id)?|(val|test)_labels|test",
    ("path", "frontallateral"),
    _chexpert,
    tail=r"(?i)patient\d+/.*",
)
SETS = (
    Published(r"stage_\d_train_labels", ("patientid", "x", "y", "width", "target"), _rsna, 1024),
    Published(
        r"data_entry_2017(_v\d+)?|sample_labels",
        ("imageindex", "findinglabels", "patientid"),
        _nih,
        1024,
    ),
    Published("metadata", ("patientid", "offset", "finding", "view", "modality"), _cohen),
    Published(r"mimic-cxr-.*-chexpert", ("subjectid", "studyid", "nofinding"), _mimic),
    CHEXPERT,
    CHEXPERT._replace(header=("path", "enlargedcardiomediastinum", "supportdevices")),
)
LISTS = Published(r"(train|val(id)?|test)(_(covidx|split).*)?", COVIDX_COLUMNS, _covidx)


def is_named(cell: str) -> bool:
    return bare(cell) in _NAMES


_NAMES = {name for one in SETS for name in one.header}


def of_table(table: pd.DataFrame, config: DataConfig) -> Published | None:
    """The set whose columns these are. A table that a user has made a manifest of is not one."""
    names = set(map(bare, table.columns))
    named = {kind for kind, name in columns.chosen_names(config).items() if bare(name) in names}
    usual = all(any(columns.holds(kind, name) for name in names) for kind in ("ids", "labels"))
    is_manifest = usual or bool(named & {"ids", "labels"})
    for one in SETS:
        if names >= {*one.header} and ("path" in one.header or not is_manifest):
            return one
    return None


def is_named_as_list(path: Path) -> bool:
    return bool(re.fullmatch(LISTS.stems, tables.stem(path))) and path.suffix.lower() == ".txt"


def is_list(path: Path) -> bool:
    """Whether this begins as one of COVIDx's lists does."""
    first = next(iter(_lines(path).values()), "") if is_named_as_list(path) else ""
    return bool(COVIDX.fullmatch(first))


def _lines(path: Path) -> dict[int, str]:
    lines = (line.replace('"', "").strip() for line in tables.text_of(path).splitlines())
    return {number: line for number, line in enumerate(lines, 1) if line}


def read_list(path: Path) -> pd.DataFrame:
    """One of COVIDx's lists, which have no header, and spaces both between and within cells."""
    lines = _lines(path)
    rows = {n: COVIDX.fullmatch(line) for n, line in lines.items()}
    for number in (number for number, row in rows.items() if not row):
        raise InputError(
            f"Line {number} of {path} reads {lines[number][:80]!r}. COVIDx's lines hold a patient, "
            "a file, a label and a source, with no header."
        )
    cells = [row.groups("") for row in rows.values() if row]
    return pd.DataFrame(cells, list(rows), list(COVIDX_COLUMNS), object)


def side_of(path: Path) -> str:
    """The split that a table's name begins with, if any."""
    return split_name(re.split(r"[\W_]", path.name)[0])


def tables_in(folder: Path, stems: str, config: DataConfig) -> list[Path]:
    return sorted(
        path
        for path in folder.iterdir()
        if re.fullmatch(stems, tables.stem(path))
        and tables.is_table(path)
        and not columns.is_ignored(path.name, config)
    )
