"""A user's table, however it was saved, as text."""

import csv
import gzip
import io
import itertools
import re
import sys
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

import pandas as pd

from pneumojax.core.errors import InputError
from pneumojax.core.outputs import FORMULA
from pneumojax.data.annotations import bare

SUFFIXES = {".csv", ".tsv", ".txt", ".xlsx", ".xlsm"}
MAX_BYTES = 256 * 2**20
MAX_CELLS = 20_000_000
TITLE_ROWS = 20

Line = tuple[int, list[str]]


def is_table(path: Path) -> bool:
    return Path(path.name.lower().removesuffix(".gz")).suffix in SUFFIXES


def stem(path: Path) -> str:
    return path.name.lower().removesuffix(".gz").rpartition(".")[0]


def column(table: pd.DataFrame, name: str) -> pd.Series:
    """The first column that has this name without its case and punctuation, or blanks."""
    at = [number for number, own in enumerate(table.columns) if bare(own) == name]
    return table.iloc[:, at[0]] if at else pd.Series("", table.index, object)


def read_table(
    path: Path, known: Callable[[str], object] | None = None, rows: int | None = None
) -> pd.DataFrame:
    """A CSV, TSV or xlsx file as stripped text, indexed by line, less blank rows and columns.

    Args:
        known: Whether a cell is the name of an expected column. The header is then the row with
            most of them, and may stand below a title. Without it, the header is the first row.
        rows: Read no more of a text file than these.
    """
    if not path.is_file():
        raise InputError(f"The table {path} does not exist.")
    _check_size(path, path.stat().st_size)
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        lines = _sheet(path, known)
    else:
        lines = _delimited(path, known, rows)
    if not lines:
        raise InputError(f"{path} is empty. It needs a header row.")
    (_, header), *body = lines[_header(lines, known)[1] :]
    named = [at for at, name in enumerate(header) if name]
    for line, row in body:
        if any(row[named[-1] + 1 :]):
            raise InputError(
                f"Line {line} of {path} has more cells than the header. Name every column, and "
                "quote any cell that holds the separator."
            )
    cells = [[row[at] if at < len(row) else "" for at in named] for _, row in body]
    return pd.DataFrame(cells, [line for line, _ in body], [header[at] for at in named], object)


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{path} holds {size / 2**20:,.0f} MiB or more, and a table may hold "
            f"{MAX_BYTES // 2**20}. "
            "Remove the columns or rows that are not needed."
        )


def _header(lines: list[Line], known: Callable[[str], object] | None) -> tuple[int, int]:
    """How many names the likeliest header has, and its position."""
    counts = [
        len({cell for cell in row if cell and (known is None or known(cell))})
        for _, row in lines[: TITLE_ROWS if known else 1]
    ]
    return (max(counts), counts.index(max(counts))) if counts else (0, 0)


def _cleaned(cell: str) -> str:
    """Without spaces, and without the apostrophe that `write_csv` puts before a formula."""
    cell = sys.intern(cell.strip())  # A large table repeats most of its cells.
    return cell[1:] if cell[:1] == "'" and re.match(FORMULA, cell[1:]) else cell


def text_of(path: Path) -> str:
    from bs4 import UnicodeDammit  # Slow to import.

    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            content = file.read(MAX_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is truncated or damaged: {error}. Get it again.") from error
    _check_size(path, len(content))
    if not content:
        return ""
    return UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


def _delimited(path: Path, known: Callable[[str], object] | None, rows: int | None) -> list[Line]:
    text = text_of(path)

    def lines(delimiter: str) -> Iterator[Line]:
        file = io.StringIO(text, newline="")
        reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True)
        for row in reader:
            if any(cells := [_cleaned(cell) for cell in row]):
                yield reader.line_num, cells

    def names(delimiter: str) -> int:
        top = zip(range(TITLE_ROWS), lines(delimiter), strict=False)
        return _header([line for _, line in top], known)[0]

    try:
        return list(itertools.islice(lines(max(",;\t|", key=names)), rows))
    except csv.Error as error:
        raise InputError(
            f"{path} is not a readable table: {error}. Is a quote unclosed?"
        ) from error


def _sheet(path: Path, known: Callable[[str], object] | None) -> list[Line]:
    """The one sheet of a workbook that holds the table."""
    try:
        sheets = _workbook(path)
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise.
        raise InputError(
            f"{path} cannot be read as an .xlsx file ({error}). Save it again, or as CSV."
        ) from error
    names = {title: _header(lines, known)[0] for title, lines in sheets.items() if lines}
    best = [title for title, count in names.items() if count == max(names.values())]
    if len(best) > 1:
        raise InputError(
            f"{path} has tables on the sheets {', '.join(best)}. Keep one, or join them."
        )
    return sheets[best[0]] if best else []


def _workbook(path: Path) -> dict[str, list[Line]]:
    import openpyxl  # Slow to import.

    with zipfile.ZipFile(path) as archive:
        _check_size(path, sum(member.file_size for member in archive.infolist()))
    with warnings.catch_warnings(action="ignore"):  # Of styles and extensions that it drops.
        book = openpyxl.load_workbook(path, data_only=True)
    sheets = {}
    for sheet in book.worksheets:
        if sheet.max_row * sheet.max_column > MAX_CELLS:
            raise InputError(f"A sheet of {path} spans over {MAX_CELLS:,} cells. Save it as CSV.")
        rows = [["" if v is None else _cleaned(str(v)) for v in row] for row in sheet.values]
        # A cell that is merged downwards, such as a patient's, holds for each of its rows.
        for area in sheet.merged_cells.ranges:
            for row in rows[area.min_row : area.max_row]:
                row[area.min_col - 1] = rows[area.min_row - 1][area.min_col - 1]
        sheets[sheet.title] = [(line, row) for line, row in enumerate(rows, 1) if any(row)]
    return sheets
