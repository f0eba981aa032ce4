"""Tables and text for a paper, in Markdown and LaTeX. Every cell stays text."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

Cell = Any  # Text, or the arguments of `with_interval`.
SIGNED = "%+.3f"
LONG_LINE, LONG_CELL = 90, 28  # Characters.
LATEX = {
    **{sign: "\\" + sign for sign in "&%$#_{}"},
    **{sign: "{" + sign + "}" for sign in "[*"},  # A row's end would take them as its own.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "σ": r"$\sigma$",
    "−": "$-$",
    "≥": r"$\geq$",
}


class Table(NamedTuple):
    """A row may lack a column."""

    rows: Sequence[Mapping[str, Cell]]
    caption: str


def with_interval(figures: Mapping[str, Any], metric: str, form: str = "%.3f") -> str:
    if figures[metric] is None:
        return "undefined"
    return f"{form} ({form} to {form})" % (figures[metric], *figures["intervals"][metric])


def spread(over: Mapping[str, Any]) -> str:
    return "undefined" if over["sd"] is None else "{mean:.3f} ± {sd:.3f}".format(**over)


def columns(rows: Sequence[Mapping[str, Cell]]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def _lines(table: Table) -> list[list[str]]:
    head = columns(table.rows)
    cells = [head, *([row.get(name, "") for name in head] for row in table.rows)]
    return [[c if isinstance(c, str) else with_interval(*c) for c in line] for line in cells]


def as_markdown(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))


def _as_latex(text: str) -> str:
    return " ".join(text.split()).translate(str.maketrans(LATEX))


def markdown(table: Table) -> str:
    lines = _lines(table)
    head, *body = ("| " + " | ".join(map(as_markdown, line)) + " |" for line in lines)
    rule = "|---" * len(lines[0]) + "|"
    return "\n".join([as_markdown(table.caption), "", head, rule, *body, ""])


def _wrapped(column: Sequence[str]) -> list[str]:
    """Intervals go below their values, and long text takes several lines."""
    cells = [re.sub(r"\(\S+ to \S+\)$", r"\\mbox{\g<0>}", _as_latex(cell)) for cell in column]
    parts = (part for cell in column[1:] for part in cell.split(" ("))
    longest = max(map(len, [*column[0].split(), *parts]), default=0)
    if max(map(len, column)) <= longest <= LONG_CELL:
        return cells
    width = 0.52 * min(longest, LONG_CELL) + 0.5
    return [rf"\parbox[t]{{{width:.1f}em}}{{\raggedright {cell}\strut}}" for cell in cells]


def latex(table: Table) -> str:
    """It needs no package. A table that is still too wide is scaled down if graphicx is loaded."""
    lines = _lines(table)
    each = list(zip(*lines, strict=True))
    wide = sum(max(map(len, column)) + 2 for column in each) > LONG_LINE
    cells = [_wrapped(column) if wide else [*map(_as_latex, column)] for column in each]
    head, *body = (" & ".join(line) + r" \\" for line in zip(*cells, strict=True))
    head, *body = (re.sub(r"(?<![^ (])-(?=\d)", "$-$", line) for line in (head, *body))
    return "\n".join(
        [
            r"\begin{table}",
            rf"\caption{{{_as_latex(table.caption)}}}",
            rf"\smallskip\centering\small\sbox0{{\begin{{tabular}}{{{'l' * len(lines[0])}}}",
            *(r"\hline", head, r"\hline", *body, r"\hline"),
            r"\end{tabular}}",
            r"\ifdefined\resizebox\ifdim\wd0>\linewidth",
            r"\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi\usebox0",
            "\\end{table}\n",
        ]
    )


def _write(stem: Path, **texts: str) -> None:
    for suffix, text in texts.items():
        stem.with_suffix(f".{suffix}").write_text(text, encoding="utf-8", errors="backslashreplace")


def write(stem: Path, *tables: Table) -> None:
    _write(stem, md="\n".join(map(markdown, tables)), tex="\n".join(map(latex, tables)))


def write_text(stem: Path, paragraph: str) -> None:
    _write(stem, md=as_markdown(paragraph) + "\n", tex=_as_latex(paragraph) + "\n")
