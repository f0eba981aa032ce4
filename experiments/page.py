"""What a script writes: one page, the same in Markdown, and each table as CSV and LaTeX."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import claims
import pandas as pd
from PIL import Image

from pneumojax.core import outputs
from pneumojax.core.settings import as_text
from pneumojax.report import drawing, html, names, tables

FINISHED = "results.md"
# A cell is text, a `Setting`, a number with its form, or the arguments of `with_interval`.
Row = Mapping[str, Any]


class Setting(NamedTuple):
    """The value of the setting that names its column."""

    value: Any


class Picture(NamedTuple):
    source: str
    wide: bool


@dataclasses.dataclass
class Section:
    """
    Attributes:
        name: That of its table's files.
        figures: PNG files, from the output folder.
        folder: The run or grid behind it.
        about: Its rows and seeds, if they are not the page's.
    """

    name: str
    title: str
    rows: Sequence[Row] = ()
    figures: Sequence[str] = ()
    folder: str = ""
    about: str = ""


def _shown(row: Row) -> dict[str, tables.Cell]:
    found = {}
    for name, cell in row.items():
        match cell:
            case Setting(value):
                found[names.setting_name(name)] = names.plain(value)
            case (int() | float() as number, form):
                found[name] = "" if math.isnan(number) else form % number
            case _:
                found[name] = cell
    return found


def _numbers(row: Row) -> dict[str, Any]:
    """An interval takes two further columns."""
    found: dict[str, Any] = {}
    for name, cell in row.items():
        match cell:
            case Setting(value):
                found[name] = as_text(value)
            case (int() | float() as number, _):
                found[name] = number
            case (figures, metric, *_):
                low, high = figures["intervals"][metric] or (None, None)
                found |= {name: figures[metric], f"{name}, low": low, f"{name}, high": high}
            case _:
                found[name] = None if cell == "not run" else cell
    return found


def _picture(path: Path) -> Picture:
    with Image.open(path) as picture:
        return Picture(drawing.embedded(picture.reduce(2)), picture.width > 5 * drawing.DPI)


def write(out: Path, sections: Sequence[Section], left_out: Sequence[str], **head: Any) -> None:
    """The first section is the claims.

    Args:
        head: The page's `title`, `about`, `command` and `is_synthetic`.
    """
    (out / "tables").mkdir(exist_ok=True)
    lines, shown = [f"# {tables.as_markdown(head['title'])}\n", f"    {head['command']}\n"], []
    for section in sections:
        rows = [_shown(row) for row in section.rows]
        lines += [
            f"## {tables.as_markdown(section.title)}\n",
            *(f"![]({file})\n" for file in section.figures),
        ]
        if rows:
            stem = out / "tables" / section.name
            outputs.write_csv(stem.with_suffix(".csv"), pd.DataFrame(map(_numbers, section.rows)))
            tables.write(
                stem, tables.Table(rows, f"{section.title}. {section.about or head['about']}")
            )
            words = f"{head['about']} {claims.RULE}" if section is sections[0] else section.about
            lines.append(tables.markdown(tables.Table(rows, words)).lstrip())
        pictures = {file: _picture(out / file) for file in section.figures}
        shown.append(vars(section) | {"rows": rows, "pictures": pictures})
    html.write(
        out / "report.html",
        Path(__file__).with_name("page.html.jinja"),
        **head,
        claims=shown[0]["rows"],
        rule=claims.RULE,
        sections=shown[1:],
        left_out=left_out,
    )
    lines += ["## Left out\n", *(f"- {tables.as_markdown(line)}" for line in left_out), ""] * bool(
        left_out
    )
    with outputs.output_file(out / FINISHED) as path:
        path.write_text("\n".join(lines), encoding="utf-8")
