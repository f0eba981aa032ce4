"""report.html: one page that needs no other file, no script and no network."""

import base64
import dataclasses
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from pneumojax.data import Dataset
from pneumojax.metrics import METRICS, Scored
from pneumojax.training import History

WORST_ERRORS = 8
FIGURES = ("roc", "precision_recall", "confusion", "calibration", "controls", "learning", "errors")
FIGURE_FILES = tuple(f"figures/{name}.{suffix}" for name in FIGURES for suffix in ("png", "pdf"))


@dataclasses.dataclass(frozen=True)
class About:
    """What was run on what.

    Attributes:
        record: The recipe, preset, command, data set, versions and hardware.
        method: The steps, in words.
        counts: The rows of each class in each split.
        paper_batches: The batch size and `k` of the two batch controls.
    """

    record: Mapping[str, Any]
    method: Mapping[str, str]
    counts: Mapping[str, np.ndarray]
    notes: list[str]
    histories: Sequence[History] = ()
    paper_batches: tuple[int, int] | None = None


def write(
    folder: Path,
    about: About,
    summary: Mapping[str, Any],
    lead: str,
    scored: Mapping[str, Scored],
    rows: Dataset,
    settings: Mapping[str, Any],
) -> None:
    """Write `report.html` and `figures/` for the `rows` of the split `lead`."""
    import matplotlib.style  # Slow to import, and `predict` never draws.

    from pneumojax.report import figures

    classes, result = summary["classes"], scored["result"]
    compared = {"result": summary[lead], **summary["controls"]}
    worst, mistakes = _worst_errors(result, rows, classes)
    data = f"{rows.name[:30]}{' (synthetic)' * rows.synthetic}"
    (folder / "figures").mkdir()
    with matplotlib.style.context(["default", figures.STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The page's own text has them.
        drawn = figures.curves(scored, classes)
        drawn["confusion"] = figures.confusion(np.array(summary[lead]["confusion"]), classes)
        drawn["calibration"] = figures.calibration(result, classes)
        if summary["controls"]:
            drawn["controls"] = figures.controls(compared)
        if about.histories:
            drawn["learning"] = figures.learning(about.histories)
        if mistakes and rows.inputs.are_images:
            drawn["errors"] = figures.errors(rows.inputs[worst], mistakes)
        pictures = {}
        for name, figure in drawn.items():
            caption = data if name == "learning" else f"{data}, {lead} split, n = {len(rows)}"
            png = figures.save(figure, folder / "figures" / name, caption)
            pictures[name] = "data:image/png;base64," + base64.b64encode(png).decode()
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    )
    page = environment.get_template("report.html.jinja").render(
        about=about,
        record=about.record,
        summary=summary,
        lead=lead,
        compared=compared,
        mistakes=mistakes,
        pictures=pictures,
        settings=settings,
        names=figures.NAMES,
        metric_names=METRICS,
    )
    (folder / "report.html").write_text(page, encoding="utf-8", errors="backslashreplace")


def _worst_errors(
    scored: Scored, rows: Dataset, classes: Sequence[str]
) -> tuple[np.ndarray, list[tuple[str, str, str, float]]]:
    """The most confident errors, taken from each true class in turn so that none hides another."""
    predicted = scored.probabilities.argmax(1)
    order = np.argsort(scored.probabilities[np.arange(len(rows)), scored.labels], kind="stable")
    wrong = order[(predicted != scored.labels)[order]]
    place = np.zeros(len(wrong), int)
    for label in range(len(classes)):
        of_class = scored.labels[wrong] == label
        place[of_class] = np.arange(of_class.sum())
    worst = wrong[np.sort(np.argsort(place, kind="stable")[:WORST_ERRORS])]
    return worst, [
        (
            str(rows.ids[at]),
            classes[scored.labels[at]],
            classes[predicted[at]],
            scored.probabilities[at].max(),
        )
        for at in worst
    ]
