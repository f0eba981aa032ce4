"""Tables that list images with their labels, splits, sites and patients."""

import csv
import io
import re
from pathlib import Path

from pneumojax.core.errors import InputError
from pneumojax.data import images
from pneumojax.data.annotations import NAMES, Annotations, find_column

SUFFIXES = {".csv", ".tsv", ".txt"}
SWALLOWED_ROW = re.compile(f"[\r\n].*({'|'.join(map(re.escape, images.SUFFIXES))})", re.IGNORECASE)


def find_manifest(path: Path) -> Path | None:
    """The manifest that a path names: itself, or the one in its folder."""
    if not path.is_dir():
        return path if path.suffix.lower() in SUFFIXES and path.exists() else None
    found = sorted(p for p in path.iterdir() if p.name.lower() in ("manifest.csv", "manifest.tsv"))
    if len(found) > 1:
        raise InputError(f"{path} holds {found[0].name} and {found[1].name}. Name the one to use.")
    return found[0] if found else None


def read_manifest(path: Path) -> Annotations:
    """Every cell is text. Ids are the paths as written, with forward slashes."""
    from bs4 import UnicodeDammit  # Slow to import.

    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"]).unicode_markup
    try:
        (_, header), *body = _table(path, text or "")
    except csv.Error as error:
        raise InputError(
            f"{path} is not a readable table: {error}. Is a quote unclosed?"
        ) from error
    if not body:
        raise InputError(f"{path} lists no images.")
    for line, row in body:
        if any(SWALLOWED_ROW.search(cell) for cell in row):
            raise InputError(f"A quote in {path}, before line {line}, is not closed on its row.")
        if any(row[len(header) :]):
            raise InputError(
                f"Line {line} of {path} has more cells than the header. Quote any cell that "
                "holds the separator."
            )
    annotations = {
        column: [row[at] if at < len(row) else "" for _, row in body]
        for column in NAMES
        if (at := find_column(column, header, path)) is not None
    }
    if "" in annotations["ids"]:
        raise InputError(f"Line {body[annotations['ids'].index('')][0]} of {path} has no path.")
    return annotations | {"ids": [cell.replace("\\", "/") for cell in annotations["ids"]]}


def _table(path: Path, text: str) -> list[tuple[int, list[str]]]:
    """The numbered, non-blank rows from the header on. The header is the row with a path column."""
    for delimiter in ",;\t|":
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True
        )
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        rows = [(line, row) for line, row in rows if any(row)]
        for start, (_, row) in enumerate(rows[:20]):
            if find_column("ids", row, path) is not None:
                return rows[start:]
    first = text.strip().partition("\n")[0].strip()[:100]
    raise InputError(f"{path} needs a header row with a `path` column. It begins with {first!r}.")
