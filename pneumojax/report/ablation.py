"""The page and the tables of an ablation. Validation figures come first."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pneumojax.core.settings import as_text
from pneumojax.report import html, tables
from pneumojax.report.names import data_name, paired_with, plain, setting_name, titled

FILES = ("table.md", "table.tex", "report.html", "figures")
FIGURE_FILES = tuple(
    f"figures/{name}.{suffix}"
    for name in ("heat_map-*", "gain_map-*", "curves-*", "k_over_n")
    for suffix in ("png", "pdf")
)
NO_WINNER = (
    "The cells are scored on different rows or classes, so none is the winner: the highest may "
    "only have the easiest. To choose settings, keep the data and the split fixed."
)
HEADLINE = {"auc": "AUC", "accuracy": "accuracy"}


def describe(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={as_text(value)}" for key, value in values.items())


def _rows(summary: Mapping[str, Any], split: str, typed: bool) -> list[dict[str, tables.Cell]]:
    """`typed` keeps the settings as a user would type them."""
    name, text = (str, as_text) if typed else (setting_name, plain)

    def figures(of: Mapping[str, Any], mark: str = "") -> dict[str, tables.Cell]:
        return {f"{split.capitalize()} {n}{mark}": (of[split], m) for m, n in HEADLINE.items()}

    def gains(of: Mapping[str, Any]) -> dict[str, tables.Cell]:
        key, words = paired_with(of)
        shown = HEADLINE.items() if key else ()
        return {words.format(name): (of[split][key], m, tables.SIGNED) for m, name in shown}

    return [
        {name(key): text(value) for key, value in cell["values"].items()}
        | figures(cell)
        | gains(cell)
        | (figures(cell["sorted_batches"], ", sorted (leaks)") if "sorted_batches" in cell else {})
        for cell in summary["cells"]
    ]


def write(folder: Path, summary: Mapping[str, Any]) -> None:
    from pneumojax.report import ablation_figures, drawing

    best, seeds = summary["cells"][summary["winner"] or 0], len(summary["seeds"])
    splits = [split for split in ("validation", "test") if split in best]
    data = data_name(summary["dataset"])
    over = f"mean of {seeds} seeds" if seeds > 1 else "one seed"
    values = (f"{setting_name(key)}: {plain(value)}" for key, value in best["values"].items())
    choice = f"The best on validation has {'; '.join(values)}."
    if summary["winner"] is None:
        choice = NO_WINNER
    elif "test" in splits and not summary["test_is_unseen"]:
        choice += " Those rows include test rows, so its test figures are optimistic."
    if summary["nested"]:
        auc = tables.with_interval(summary["nested"]["test"], "auc")
        choice += f" With each fold choosing its own cell, the test AUC is {auc}."
    title = f"{plain(summary['recipe'])}, preset {summary['preset']}, on {data}"
    words = f"{title}: {over}, with 95% intervals by patient. {choice}"
    each = (tables.Table(_rows(summary, split, typed=False), words) for split in splits)
    tables.write(folder / "table", *each)
    sizes = sorted({cell["validation"]["n"] for cell in summary["cells"]})
    count = f"{sizes[0]}" + f" to {sizes[-1]}" * (len(sizes) > 1)
    caption = f"{data}, validation split, n = {count}, {over}"
    (folder / "figures").mkdir()
    synthetic = summary["dataset"]["synthetic"]
    with drawing.style():
        pictures = [
            (words, drawing.save(figure, folder / "figures" / name, caption, synthetic))
            for name, words, figure in ablation_figures.draw(summary)
        ]
    html.write(
        folder / "report.html",
        "ablation",
        summary=summary,
        best=best,
        data=data,
        over=over,
        rows={split: _rows(summary, split, typed=True) for split in splits},
        pictures=pictures,
        names=titled(summary["controls"]),
        no_winner=NO_WINNER,
        describe=describe,
    )
