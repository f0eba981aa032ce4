"""What `compare` writes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from pneumojax.core import outputs
from pneumojax.metrics import Scored
from pneumojax.report import html, tables

FILES = ("comparison.json", "comparison.csv", "table.md", "table.tex", "report.html", "figures")
FIGURE_FILES = tuple(
    f"figures/{name}.{suffix}" for name in ("runs", "roc") for suffix in ("png", "pdf")
)
OF_MODELS = {"DeLong p": "delong_p", "McNemar p": "mcnemar_p"}
OVER_SEEDS = {"p of AUC": "auc_seeds_p", "p of accuracy": "accuracy_seeds_p"}


def _p(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.2g}"


def write(folder: Path, summary: Mapping[str, Any], scored: Mapping[str, Scored]) -> pd.DataFrame:
    """Write `FILES`, and return the table of pairs."""
    from pneumojax.report import figures

    one = next(iter(summary["runs"].values()))
    data = f"{one['dataset']['name'][:30]}{' (synthetic)' * summary['synthetic']}"
    caption = f"{data}, {summary['split']} split, n = {one['n']}"
    several = any(run["seeds"] > 1 for run in summary["runs"].values())
    tests = OF_MODELS | (OVER_SEEDS if several else {})
    of_auc, of_accuracy = list(tests)[-2:]
    rows, shown = [], []
    for pair in summary["pairs"]:
        gap = pair["difference"]
        rows.append({name: pair[name] for name in ("first", "second")})
        for metric, (low, high) in ((m, i or (None, None)) for m, i in gap["intervals"].items()):
            rows[-1] |= {f"{metric}_difference": gap[metric], f"{metric}_low": low}
            rows[-1] |= {f"{metric}_high": high}
        rows[-1] |= {key: pair[key] for test in tests.values() for key in (test, f"{test}_holm")}
        shown.append(
            {
                "First": pair["first"],
                "Second": pair["second"],
                "Difference in AUC": (gap, "auc", "%+.3f"),
                of_auc: _p(pair[f"{tests[of_auc]}_holm"]),
                "Difference in accuracy": (gap, "accuracy", "%+.3f"),
                of_accuracy: _p(pair[f"{tests[of_accuracy]}_holm"]),
            }
        )
    outputs.write_json(folder / "comparison.json", summary)
    outputs.write_csv(folder / "comparison.csv", table := pd.DataFrame(rows))
    over = "patients and seeds" if several else "patients"
    method = f"First less second, with 95% intervals over {over} and Holm-adjusted p-values."
    tables.write(folder / "table", tables.as_text(shown), f"{caption}. {method}")
    with figures.style():
        drawn = {"runs": figures.intervals(summary["runs"])}
        if len(summary["classes"]) == 2:
            lines = [(name, rows, rows.positive) for name, rows in scored.items()]
            drawn["roc"] = figures.curves(lines[: len(figures.PALETTE)])["roc"]
        pictures = {
            name: html.embed(figures.save(figure, folder / "figures" / name, caption))
            for name, figure in drawn.items()
        }
    html.write(
        folder / "report.html",
        "comparison",
        summary=summary,
        data=data,
        one=one,
        several=several,
        pairs=shown,
        pictures=pictures,
    )
    return table
