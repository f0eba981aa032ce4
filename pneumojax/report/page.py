"""report.html: one page that needs no other file, no script and no network."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from pneumojax.data import Dataset
from pneumojax.metrics import METRICS, Scored
from pneumojax.report import html, methods, tables
from pneumojax.report.about import About
from pneumojax.report.names import data_name, plain, titled

WORST_ERRORS = 8
HEAT_MAPS = 8
FIGURES = (
    *("roc", "precision_recall", "confusion", "calibration", "controls", "learning"),
    *("features", "errors", "heat_maps", "labels", "subgroups", "sites", "graph"),
)
FOR_A_PAPER = ("table.md", "table.tex", "methods.md", "methods.tex")
WITH_A_CURVE = ("result", "unadapted", "no_graph", "random_graph", "site_only")
FIGURE_FILES = tuple(f"figures/{name}.{suffix}" for name in FIGURES for suffix in ("png", "pdf"))


def write(
    folder: Path,
    about: About,
    summary: Mapping[str, Any],
    reported: str,
    scored: Mapping[str, Scored],
    rows: Dataset,
    settings: Mapping[str, Any],
    counts: Mapping[str, np.ndarray],
    site_counts: Mapping[str, np.ndarray],
    heat_maps: Callable[[np.ndarray], Sequence[np.ndarray]] | None,
) -> None:
    """Write `report.html`, `figures/` and `FOR_A_PAPER` for the `rows` of the split `reported`.

    Args:
        counts, site_counts: The source's rows of each class in each split, and at each site.
        heat_maps: From positions in `rows` to their pictures.
    """
    # These are slow to import, and `predict` never draws.
    from pneumojax.report import drawing, feature_figures

    classes, result = summary["classes"], scored["result"]
    names = titled(["result", *summary["controls"]])
    compared = {name: summary["controls"].get(name, summary[reported]) for name in names}
    wrong = result.predicted != result.labels
    truth = result.probabilities[np.arange(len(rows)), result.labels]
    worst = _from_each_class(result.labels, wrong, truth, WORST_ERRORS)
    mistakes = _captions(result, rows, classes, worst)
    best = _from_each_class(result.labels, ~wrong, -truth, HEAT_MAPS // 2)
    shown = np.r_[best, _from_each_class(result.labels, wrong, truth, HEAT_MAPS // 2)]
    which = about.scored or f"{about.source_split or reported} split"
    data = f"{data_name(about.record['dataset'])}, {which}, n = {len(rows)}"
    # The heat maps compile and run on one core while the other draws.
    with ThreadPoolExecutor(1) as thread, drawing.style():
        heat = thread.submit(heat_maps, shown) if heat_maps else None
        drawn = _of_scores(about, compared, scored, classes)
        if about.features:
            count = len(next(iter(about.features.values())))
            labels = result.labels[:count]
            drawn["features"] = feature_figures.scatter(about.features, labels, classes)
        if about.graph:
            drawn["graph"] = feature_figures.graph(about.graph, classes)
        if mistakes and rows.inputs.are_images:
            drawn["errors"] = feature_figures.gallery(list(rows.inputs[worst]), mistakes)
        pictures = drawing.save_all(drawn, folder, data, rows.synthetic)
        if heat:
            maps = feature_figures.gallery(heat.result(), _captions(result, rows, classes, shown))
            pictures |= drawing.save_all({"heat_maps": maps}, folder, data, rows.synthetic)
    paragraph = methods.paragraph(about, summary, settings, counts, rows)
    tables.write_text(folder / "methods", paragraph)
    tables.write(folder / "table", *_main_tables(about, summary, compared, data))
    html.write(
        folder / "report.html",
        "report",
        about=about,
        record=about.record,
        summary=summary,
        reported=reported,
        compared=compared,
        mistakes=mistakes,
        pictures=pictures,
        settings=settings,
        counts=counts,
        site_counts=site_counts,
        names=names,
        paragraph=paragraph,
        metric_names=METRICS,
    )


def _main_tables(
    about: About, summary: Mapping[str, Any], compared: Mapping[str, Any], data: str
) -> list[tables.Table]:
    """The run's metrics, and then any controls. Each is narrow enough for a printed page."""
    own, names = compared["result"], titled(compared)
    spreads = {"folds": summary.get("over_folds"), "seeds": own.get("over_seeds")}
    rows = [
        {"Metric": name, "Value (95% interval)": (own, metric)}
        | {f"Over {kind} (SD)": tables.spread(of[metric]) for kind, of in spreads.items() if of}
        for metric, name in METRICS.items()
    ]
    beside: list[dict[str, tables.Cell]] = []
    for name, figures in compared.items():
        beside.append({"": names[name], "Accuracy": (figures, "accuracy"), "AUC": (figures, "auc")})
        if name != "result" and not figures["leaks_labels"]:
            beside[-1]["Gain in AUC"] = (figures["result_minus_control"], "auc", tables.SIGNED)
    caption = f"{plain(about.record['recipe'])} on {data}. {methods.scoring(summary)}"
    gain = "The same beside its controls. A gain is the first row less that control, paired."
    return [tables.Table(rows, caption), *[tables.Table(beside, gain)] * (len(beside) > 1)]


def _of_scores(
    about: About, compared: Mapping[str, Any], scored: Mapping[str, Scored], classes: Sequence[str]
) -> dict[str, Any]:
    from pneumojax.report import figures

    own, result, names = compared["result"], scored["result"], titled(compared)
    if len(classes) > 2:
        each = enumerate(own["against_the_rest"].items())
        lines = [
            figures.Curve(name, result.against_the_rest(number), auc, len(classes) <= 4)
            for number, (name, auc) in each
        ]
    else:
        lines = [
            figures.Curve(names[name], scored[name], compared[name], name == "result")
            for name in WITH_A_CURVE
            if name in scored
        ]
    drawn = figures.curves(lines)
    drawn["confusion"] = figures.confusion(np.array(own["confusion"]), classes)
    drawn["calibration"] = figures.calibration(result, classes)
    if len(compared) > 1:
        drawn["controls"] = figures.intervals([(names[name], compared[name]) for name in names])
    if len(own.get("sites", ())) > 1:
        drawn["sites"] = figures.sites(own["sites"], own)
    if subgroups := own.get("subgroups"):
        drawn["subgroups"] = figures.subgroups(subgroups, own)
    if about.adaptation and about.adaptation["curve"]:
        drawn["labels"] = figures.by_labels(about.adaptation["curve"])
    if any(about.histories):
        drawn["learning"] = figures.learning(about.histories)
    return drawn


def _from_each_class(
    labels: np.ndarray, among: np.ndarray, rank: np.ndarray, count: int
) -> np.ndarray:
    """The rows of least `rank`, taken from each class in turn so that none hides another."""
    order = np.argsort(rank, kind="stable")
    rows = order[among[order]]
    place = np.zeros(len(rows), int)
    for label in np.unique(labels):
        of_class = labels[rows] == label
        place[of_class] = np.arange(of_class.sum())
    return rows[np.sort(np.argsort(place, kind="stable")[:count])]


def _captions(
    scored: Scored, rows: Dataset, classes: Sequence[str], chosen: np.ndarray
) -> list[tuple[str, str, str, float]]:
    """Each chosen row's id, label, prediction and its probability."""
    return [
        (
            str(rows.ids[at]),
            classes[scored.labels[at]],
            classes[called],
            scored.probabilities[at, called],
        )
        for at, called in zip(chosen, scored.predicted[chosen], strict=True)
    ]
