"""The page and the tables of an ablation. Validation figures come first."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pneumojax.core.settings import as_text
from pneumojax.report import html, tables
from pneumojax.report.names import titled

FILES = ("table.md", "table.tex", "report.html", "figures")
FIGURE_FILES = tuple(
    f"figures/{name}.{suffix}"
    for name in ("heat_map-*", "curves-*", "k_over_n")
    for suffix in ("png", "pdf")
)
NO_WINNER = (
    "The cells are scored on different rows or classes, so none is the winner: the highest may "
    "only have the easiest. To choose settings, keep the data and the split fixed."
)
HEADLINE = {"auc": "AUC", "accuracy": "accuracy"}


def describe(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={as_text(value)}" for key, value in values.items())


def _rows(summary: Mapping[str, Any], splits: list[str]) -> list[dict[str, tables.Cell]]:
    def figures(of: Mapping[str, Any], mark: str = "") -> dict[str, tables.Cell]:
        return {
            f"{split.capitalize()} {name}{mark}": (of[split], metric)
            for split in splits
            for metric, name in HEADLINE.items()
        }

    return [
        {key: as_text(value) for key, value in cell["values"].items()}
        | figures(cell)
        | (figures(cell["sorted_batches"], ", sorted (leaks)") if "sorted_batches" in cell else {})
        for cell in summary["cells"]
    ]


def write(folder: Path, summary: Mapping[str, Any]) -> None:
    from pneumojax.report import ablation_figures, figures

    best, seeds = summary["cells"][summary["winner"] or 0], len(summary["seeds"])
    splits = [split for split in ("validation", "test") if split in best]
    data = f"{summary['dataset']['name'][:30]}{' (synthetic)' * summary['dataset']['synthetic']}"
    over = f"mean of {seeds} seeds" if seeds > 1 else "one seed"
    choice = f"Best on validation: {describe(best['values'])}."
    if summary["winner"] is None:
        choice = NO_WINNER
    elif "test" in splits and not summary["test_is_unseen"]:
        choice += " Those rows include test rows, so its test figures are optimistic."
    if summary["nested"]:
        auc = tables.with_interval(summary["nested"]["test"], "auc")
        choice += f" With each fold choosing its own cell, the test AUC is {auc}."
    tables.write(
        folder / "table",
        tables.as_text(_rows(summary, splits)),
        f"{summary['recipe']}, preset {summary['preset']}, on {data}: {over}, with 95% intervals "
        f"by patient. {choice}",
    )
    sizes = sorted({cell["validation"]["n"] for cell in summary["cells"]})
    count = f"{sizes[0]}" + f" to {sizes[-1]}" * (len(sizes) > 1)
    caption = f"{data}, validation split, n = {count}, {over}"
    (folder / "figures").mkdir()
    with figures.style():
        pictures = [
            (words, html.embed(figures.save(figure, folder / "figures" / name, caption)))
            for name, words, figure in ablation_figures.draw(summary)
        ]
    html.write(
        folder / "report.html",
        "ablation",
        summary=summary,
        best=best,
        data=data,
        over=over,
        rows={split: _rows(summary, [split]) for split in splits},
        pictures=pictures,
        names=titled(summary["controls"]),
        no_winner=NO_WINNER,
        describe=describe,
    )
