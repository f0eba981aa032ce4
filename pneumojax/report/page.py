"""report.html: one page that needs no other file, no script and no network."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from pneumojax.data import Dataset
from pneumojax.metrics import METRICS, Scored
from pneumojax.report import html
from pneumojax.report.names import NAMES, titled
from pneumojax.training import History

WORST_ERRORS = 8
HEAT_MAPS = 8
FIGURES = (
    *("roc", "precision_recall", "confusion", "calibration", "controls", "learning"),
    *("features", "errors", "heat_maps", "labels", "subgroups"),
)
FIGURE_FILES = tuple(f"figures/{name}.{suffix}" for name in FIGURES for suffix in ("png", "pdf"))


@dataclasses.dataclass(frozen=True)
class About:
    """What was run on what.

    Attributes:
        record: The recipe, preset, command, data set, versions and hardware.
        method: The steps, in words.
        rows: The labelled rows of each split, in the first fold.
        fold_names: The site that each fold leaves out.
        histories: Of each fold's stages of training.
        features: Of the first fold's rows in the leading split, under the title of their plot.
        paper_batches: The batch size and `k` of the two batch controls.
        adaptation: What `adapt` changed, and its curve over the number of labels.
    """

    record: Mapping[str, Any]
    method: Mapping[str, str]
    rows: Mapping[str, np.ndarray]
    notes: list[str]
    fold_names: Sequence[str] = ()
    histories: Sequence[Sequence[History]] = ()
    features: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    paper_batches: tuple[int, int] | None = None
    adaptation: dict[str, Any] | None = None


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
    """Write `report.html` and `figures/` for the `rows` of the split `reported`.

    Args:
        counts, site_counts: The source's rows of each class in each split, and at each site.
        heat_maps: From positions in `rows` to their pictures.
    """
    from pneumojax.report import figures  # Slow to import, and `predict` never draws.

    classes, result = summary["classes"], scored["result"]
    controls = summary["controls"]
    compared = {"result": summary[reported]} | {name: controls[name] for name in titled(controls)}
    wrong = result.predicted != result.labels
    truth = result.probabilities[np.arange(len(rows)), result.labels]
    worst = _from_each_class(result.labels, wrong, truth, WORST_ERRORS)
    mistakes = _captions(result, rows, classes, worst)
    data = f"{rows.name[:30]}{' (synthetic)' * rows.synthetic}"
    best = _from_each_class(result.labels, ~wrong, -truth, HEAT_MAPS // 2)
    shown = np.r_[best, _from_each_class(result.labels, wrong, truth, HEAT_MAPS // 2)]
    # The heat maps compile and run on one core while the other draws.
    with ThreadPoolExecutor(1) as thread, figures.style():
        heat = thread.submit(heat_maps, shown) if heat_maps else None
        drawn = figures.curves(_lines(scored, classes))
        drawn["confusion"] = figures.confusion(np.array(summary[reported]["confusion"]), classes)
        drawn["calibration"] = figures.calibration(result, classes)
        if controls:
            drawn["controls"] = figures.intervals(compared)
        if subgroups := summary[reported].get("subgroups"):
            drawn["subgroups"] = figures.forest(subgroups, summary[reported])
        if about.adaptation and about.adaptation["curve"]:
            drawn["labels"] = figures.by_labels(about.adaptation["curve"])
        if any(about.histories):
            drawn["learning"] = figures.learning(about.histories)
        captions = dict.fromkeys(FIGURES, f"{data}, {reported} split, n = {len(rows)}")
        captions["learning"], captions["labels"] = data, f"{data}, cross-validated"
        if about.features:
            count = len(next(iter(about.features.values())))
            drawn["features"] = figures.scatter(about.features, result.labels[:count], classes)
            captions["features"] = f"{data}, {reported} split, n = {count}"
        if mistakes and rows.inputs.are_images:
            drawn["errors"] = figures.gallery(list(rows.inputs[worst]), mistakes)

        def saved(name: str, figure: Any) -> str:
            return html.embed(figures.save(figure, folder / "figures" / name, captions[name]))

        pictures = {name: saved(name, figure) for name, figure in drawn.items()}
        if heat:
            gallery = figures.gallery(heat.result(), _captions(result, rows, classes, shown))
            pictures["heat_maps"] = saved("heat_maps", gallery)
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
        names=titled(compared),
        metric_names=METRICS,
    )


def _lines(scored: Mapping[str, Scored], classes: Sequence[str]) -> list[tuple[str, Scored, int]]:
    """The run and its graph's controls or, with more than two classes, each class."""
    result = scored["result"]
    if len(classes) > 2:
        return [(name, result, number) for number, name in enumerate(classes)]
    shown = ("result", "unadapted", "no_graph", "random_graph", "site_only")
    return [(NAMES[name], scored[name], result.positive) for name in shown if name in scored]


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
