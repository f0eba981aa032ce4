"""Tables for a paper, in Markdown and LaTeX. Every cell stays text."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

Cell = Any  # Text, or the arguments of `with_interval`.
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
}


def with_interval(figures: Mapping[str, Any], metric: str, form: str = "%.3f") -> str:
    if figures[metric] is None:
        return "undefined"
    return f"{form} ({form} to {form})" % (figures[metric], *figures["intervals"][metric])


def as_text(rows: Iterable[Mapping[str, Cell]]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            name: cell if isinstance(cell, str) else with_interval(*cell)
            for name, cell in row.items()
        }
        for row in rows
    )


def _rows(table: pd.DataFrame) -> list[list[str]]:
    rows: list[Any] = [table.columns, *table.fillna("").itertuples(index=False)]
    return [[" ".join(str(cell).split()) for cell in row] for row in rows]


def markdown(table: pd.DataFrame, caption: str) -> str:
    def plain(text: str) -> str:
        return re.sub(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)

    head, *body = ("| " + " | ".join(map(plain, row)) + " |" for row in _rows(table))
    return "\n".join([plain(caption), "", head, "|---" * table.shape[1] + "|", *body, ""])


def latex(table: pd.DataFrame, caption: str) -> str:
    """It needs no package."""
    signs = str.maketrans(LATEX)
    head, *body = (" & ".join(c.translate(signs) for c in row) + r" \\" for row in _rows(table))
    return "\n".join(
        [
            r"\begin{table}",
            rf"\caption{{{' '.join(caption.split()).translate(signs)}}}",
            rf"\begin{{tabular}}{{{'l' * table.shape[1]}}}",
            *(r"\hline", head, r"\hline", *body, r"\hline"),
            r"\end{tabular}",
            "\\end{table}\n",
        ]
    )


def write(stem: Path, table: pd.DataFrame, caption: str) -> None:
    for suffix, form in ((".md", markdown), (".tex", latex)):
        text = form(table, caption)
        stem.with_suffix(suffix).write_text(text, encoding="utf-8", errors="backslashreplace")
