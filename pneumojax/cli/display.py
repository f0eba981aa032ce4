"""Results in the terminal."""

from collections.abc import Mapping, Sequence
from typing import Any


def print_table(title: str, rows: Sequence[Mapping[str, str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    columns = [Column(name, overflow="fold", no_wrap=not i) for i, name in enumerate(rows[0])]
    table = Table(*columns, title=title.capitalize(), title_justify="left", box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*row.values())
    Console(markup=False, highlight=False, emoji=False).print(table)


def headline(name: str, figures: Mapping[str, Any]) -> dict[str, str]:
    """A row of a table, with 95% intervals."""

    def cell(metric: str) -> str:
        if figures[metric] is None:
            return "undefined"
        return "{:.3f} ({:.3f}-{:.3f})".format(figures[metric], *figures["intervals"][metric])

    return {"": name, "n": str(figures["n"]), "accuracy": cell("accuracy"), "AUC": cell("auc")}


def show_results(results: Any) -> None:
    metrics = results.metrics
    splits = [split for split in ("validation", "test") if metrics[split]]
    if not splits:
        print(results.report.absolute())
        return
    rows = [headline(split, metrics[split]) for split in splits]
    if patients := metrics[splits[-1]].get("by_patient"):
        rows.append(headline("  by patient", patients))
    rows += [headline(f"  seed {one['seed']}", one) for one in metrics[splits[-1]].get("seeds", ())]
    if over := metrics[splits[-1]].get("over_seeds"):
        spreads = [
            "undefined" if own["sd"] is None else "{mean:.3f} (sd {sd:.3f})".format(**own)
            for own in (over["accuracy"], over["auc"])
        ]
        rows.append(dict(zip(rows[0], ["  their mean", "", *spreads], strict=True)))
    for name, control in metrics["controls"].items():
        rows.append(headline(f"  {name}{' LEAKS' * control['leaks_labels']}", control))
    print_table(f"results{' on synthetic data' * metrics['synthetic']}, with 95% intervals", rows)
    if "adaptation" in metrics:
        print(f"Against the stored run, on held-out patients: {metrics['adaptation']['verdict']}.")
    print(results.report.absolute())
