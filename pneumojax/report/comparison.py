"""What `compare` writes."""

import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from pneumojax.core import outputs
from pneumojax.metrics import METRICS, Scored
from pneumojax.report import html, methods, tables
from pneumojax.report.names import data_name

FILES = ("comparison.json", "comparison.csv", "table.md", "table.tex", "report.html", "figures")
FIGURE_FILES = tuple(
    f"figures/{name}.{suffix}"
    for name in ("runs", "roc", "roc-[0-9]*")
    for suffix in ("png", "pdf")
)
OF_MODELS = {"DeLong p": "delong_p", "McNemar p": "mcnemar_p"}
OVER_SEEDS = {"p of AUC": "auc_seeds_p", "p of accuracy": "accuracy_seeds_p"}
SHOWN = ("auc", "accuracy", "sensitivity", "specificity")
Rows = list[dict[str, tables.Cell]]


def _p(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.2g}"


def _set_name(summary: Mapping[str, Any], number: int, kind: str = "") -> str:
    def name(folders: list[str]) -> str:
        run = summary["runs"][folders[0]]
        return f"{data_name(run['dataset'])} ({kind}n = {run['n']:,})"

    names = [name(folders) for folders in summary["sets"]]
    return names[number] + f", set {number + 1}" * (names.count(names[number]) > 1)


def _one_set(summary: Mapping[str, Any]) -> Rows:
    each = summary["runs"].items()
    return [{"Model": name} | {METRICS[m]: (run, m) for m in SHOWN} for name, run in each]


def _side_by_side(summary: Mapping[str, Any]) -> Rows:
    """A row for each model and metric. A set that is external to only some has two columns."""
    rows: Rows = []
    for model, metric in itertools.product(summary["models"], SHOWN):
        rows.append({"Model": model["name"] * (metric == SHOWN[0]), "Metric": METRICS[metric]})
        for number, folder in enumerate(model["folders"]):
            if run := summary["runs"].get(folder):
                kind = "external, " if run["external"] else "internal, "
                rows[-1][_set_name(summary, number, kind)] = (run, metric)
    return rows


def _pairs(summary: Mapping[str, Any], several: bool) -> tuple[pd.DataFrame, Rows]:
    """As numbers, and as they are shown."""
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
                "Difference in AUC": (gap, "auc", tables.SIGNED),
                of_auc: _p(pair[f"{tests[of_auc]}_holm"]),
                "Difference in accuracy": (gap, "accuracy", tables.SIGNED),
                of_accuracy: _p(pair[f"{tests[of_accuracy]}_holm"]),
            }
        )
    return pd.DataFrame(rows, columns=None if rows else ["first", "second"]), shown


def _figures(summary: Mapping[str, Any], scored: Mapping[str, Scored]) -> dict[str, Any]:
    """With one set, a line is named after its folder. With more, after its model."""
    from pneumojax.report import drawing, figures

    runs, sets = summary["runs"], summary["sets"]
    names = {f: m["name"] if len(sets) > 1 else f for m in summary["models"] for f in m["folders"]}
    where = {f: f" on {data_name(runs[f]['dataset'])}" * (len(sets) > 1) for f in runs}
    drawn = {
        "runs": figures.intervals([(names[f] + where[f], runs[f]) for own in sets for f in own])
    }
    for number, own in enumerate(sets if len(summary["classes"]) == 2 else ()):
        lines = [figures.Curve(names[f], scored[f], runs[f], len(own) <= 3) for f in own]
        name = f"roc-{number}" if number else "roc"
        drawn[name] = figures.curves(lines[: len(drawing.PALETTE)])["roc"]
    return drawn


def write(folder: Path, summary: Mapping[str, Any], scored: Mapping[str, Scored]) -> pd.DataFrame:
    """Write `FILES`, and return the table of pairs."""
    from pneumojax.report import drawing

    sets = [_set_name(summary, number) for number in range(len(summary["sets"]))]
    caption = f"{'Validation results' if summary['split'] == 'validation' else 'Results'} on "
    caption += methods.listed(sets)
    several = any(run["seeds"] > 1 for run in summary["runs"].values())
    numbers, pairs = _pairs(summary, several)
    outputs.write_json(folder / "comparison.json", summary)
    outputs.write_csv(folder / "comparison.csv", numbers)
    main = _one_set(summary) if len(sets) == 1 else _side_by_side(summary)
    over = "patients and seeds" if several else "patients"
    method = f"First less second, with 95% intervals over {over} and Holm-adjusted p-values."
    paired = [tables.Table(pairs, f"Pairs on the same rows. {method}")] * bool(pairs)
    tables.write(
        folder / "table", tables.Table(main, f"{caption}. {methods.scoring(summary)}"), *paired
    )
    with drawing.style():
        drawn = _figures(summary, scored)
        pictures = drawing.save_all(drawn, folder, caption, summary["synthetic"])
    html.write(
        folder / "report.html",
        "comparison",
        summary=summary,
        sets=sets,
        main=main,
        several=several,
        pairs=pairs,
        pictures=pictures,
    )
    return numbers
