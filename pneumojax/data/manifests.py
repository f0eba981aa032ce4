"""Tables that list images with their labels, splits, sites and patients."""

import csv
import io
import re
from pathlib import Path

import charset_normalizer

from pneumojax.core.errors import InputError
from pneumojax.data.annotations import Annotations

SUFFIXES = {".csv", ".tsv", ".txt"}
HEADERS = {
    "ids": ("path", "filepath", "imagepath", "filename", "file", "image"),
    "labels": ("label", "class"),
    "splits": ("split",),
    "sites": ("site",),
    "patients": ("patient", "patientid", "subject", "subjectid"),
}


def read_manifest(path: Path) -> Annotations:
    """Every cell is text. Ids are the paths as written, with forward slashes."""
    text = charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    try:
        rows = _table(path, str(text or ""))
    except csv.Error as error:
        raise InputError(f"{path} is not a readable table: {error}.") from error
    (_, header), *body = rows
    keys = [_key(cell) for cell in header]
    for line, row in body:
        if any(row[len(header) :]):
            raise InputError(
                f"Line {line} of {path} has more cells than the header. Quote any cell that "
                "holds the separator."
            )
    annotations = {}
    for column, names in HEADERS.items():
        if name := next((name for name in names if name in keys), None):
            if keys.count(name) > 1:
                raise InputError(f"{path} has two columns named {name!r}. Remove one.")
            at = keys.index(name)
            annotations[column] = [row[at] if at < len(row) else "" for _, row in body]
    if not body:
        raise InputError(f"{path} lists no images.")
    if "" in annotations["ids"]:
        raise InputError(f"Line {body[annotations['ids'].index('')][0]} of {path} has no path.")
    return annotations | {"ids": [cell.replace("\\", "/") for cell in annotations["ids"]]}


def _key(header: str) -> str:
    return re.sub(r"[\W_]", "", header.lower())


def _table(path: Path, text: str) -> list[tuple[int, list[str]]]:
    """The numbered, non-blank rows from the header on. The header is the row with a path column."""
    for delimiter in ",;\t|":
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True
        )
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        rows = [(line, row) for line, row in rows if any(row)]
        for start, (_, row) in enumerate(rows[:20]):
            if any(_key(cell) in HEADERS["ids"] for cell in row):
                return rows[start:]
    first = text.strip().partition("\n")[0].strip()[:100]
    raise InputError(f"{path} needs a header row with a `path` column. It begins with {first!r}.")
