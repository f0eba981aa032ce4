"""The report's figures. None touches pyplot, so drawing changes no global state."""

import contextlib
import io
import itertools
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator
from scipy import special

from pneumojax.metrics import Scored
from pneumojax.metrics.scores import forecasts, operating_points
from pneumojax.report.names import CONTROLS, NAMES
from pneumojax.training import History

# The Okabe-Ito palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED, GREY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#777777"
PALETTE = (BLUE, ORANGE, GREEN, "#CC79A7", "#56B4E9", RED)
STYLE: Any = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9,
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "text.parse_math": False,  # A class may be called `$x$`.
    "text.usetex": False,
}
UNIT = (-0.02, 1.02)
MOST_POINTS = 1500
HEADLINES = {"accuracy": "Accuracy", "auc": "AUC"}


@contextlib.contextmanager
def style() -> Iterator[None]:
    """Figures are made and saved inside this."""
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The page's own text has them.
        yield


def png(figure: Figure, caption: str) -> bytes:
    figure.suptitle(caption, fontsize=8, color=GREY)
    # An engine that is set on the figure would draw it a second time for each format.
    ConstrainedLayoutEngine().execute(figure)
    figure.savefig(file := io.BytesIO(), format="png", dpi=170, pil_kwargs={"compress_level": 3})
    return file.getvalue()


def save(figure: Figure, stem: Path, caption: str) -> bytes:
    """Write a PNG and a PDF that say what they show, and return the PNG."""
    stem.parent.mkdir(exist_ok=True)
    stem.with_suffix(".png").write_bytes(picture := png(figure, caption))
    figure.savefig(stem.with_suffix(".pdf"), metadata={"CreationDate": None})
    return picture


def _square(x: str, y: str) -> tuple[Figure, Axes]:
    figure = Figure((3.8, 3.7))
    axes = figure.subplots()
    axes.set(xlabel=x, ylabel=y)
    return figure, axes


def short(name: str, most: int = 24) -> str:
    return name if len(name) <= most else "…" + name[1 - most :]


def curves(lines: Sequence[tuple[str, Scored, int]]) -> dict[str, Figure]:
    """ROC and precision-recall curves, each from a name, its rows and a class."""
    roc, roc_axes = _square("1 − specificity", "Sensitivity")
    recall, recall_axes = _square("Recall (sensitivity)", "Precision")
    names = []
    for position, (name, rows, target) in enumerate(lines):
        truth = rows.labels == target
        if 0 < truth.sum() < len(truth):
            points = operating_points(
                truth, rows.probabilities[:, target], np.ones((1, len(truth)))
            )
            found, false = points[0][0], points[1][0]
            look: Any = {
                "color": PALETTE[position % len(PALETTE)],
                "zorder": 9 - position,
                "lw": 1.4,
            }
            roc_axes.plot(np.r_[0, false] / false[-1], np.r_[0, found] / found[-1], **look)
            precision = found / (found + false)
            recall_axes.step(np.r_[0, found] / found[-1], np.r_[precision[0], precision], **look)
            names.append(short(name))
    for axes in (roc_axes, recall_axes):
        axes.set(xlim=UNIT, ylim=UNIT)
        if names:
            axes.legend(axes.get_lines(), names, loc="lower right" if axes is roc_axes else "best")
        else:
            axes.text(0.5, 0.6, "One class: no curve", ha="center")
    roc_axes.plot([0, 1], [0, 1], ":", color=GREY, lw=0.8)
    return {"roc": roc, "precision_recall": recall}


def confusion(table: np.ndarray, classes: Sequence[str]) -> Figure:
    figure, axes = _square("Predicted", "Label")
    shares = table / np.maximum(table.sum(1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    names = [short(name, 14) for name in classes]
    axes.set_xticks(range(len(names)), names, rotation=0 if len(names) < 4 else 90)
    axes.set_yticks(range(len(names)), names, rotation=90 if len(names) < 4 else 0, va="center")
    for (row, column), count in np.ndenumerate(table if len(names) <= 12 else table[:0]):
        text = f"{count}\n{shares[row, column]:.0%}" if len(names) < 6 else str(count)
        colour = "white" if shares[row, column] > 0.55 else "black"
        axes.text(column, row, text, ha="center", va="center", color=colour)
    return figure


def calibration(scored: Scored, classes: Sequence[str]) -> Figure:
    forecast, event, bins = forecasts(scored.labels, scored.probabilities, scored.positive)
    what = short(classes[scored.positive]) if len(classes) == 2 else "the top class"
    figure, axes = _square(f"Predicted probability of {what}", "Observed share")
    counts = np.bincount(bins)
    filled = counts > 0
    n, hits = counts[filled], np.bincount(bins, event)[filled]
    mean, share = np.bincount(bins, forecast)[filled] / n, hits / n
    low, high = (special.betaincinv(hits + 0.5, n - hits + 0.5, q) for q in (0.025, 0.975))
    axes.plot([0, 1], [0, 1], ":", color=GREY, lw=0.8)
    axes.vlines(
        mean, np.minimum(low, share), np.maximum(high, share), color=BLUE, lw=0.8, alpha=0.6
    )
    axes.scatter(mean, share, s=10 + 200 * n / n.sum(), color=BLUE, clip_on=False)
    axes.set(xlim=UNIT, ylim=UNIT)
    return figure


def intervals(rows: Mapping[str, Mapping[str, Any]]) -> Figure:
    """Accuracy and AUC, with their intervals, for a run and its controls or for several runs."""
    figure = Figure((7.8, 0.9 + 0.3 * len(rows)))
    panels = figure.subplots(1, 2, sharey=True)
    for axes, (metric, title) in zip(panels, HEADLINES.items(), strict=True):
        for y, (name, figures) in enumerate(rows.items()):
            if figures[metric] is not None:
                colour = RED if figures.get("leaks_labels") else GREY if name in CONTROLS else BLUE
                axes.plot(figures["intervals"][metric], [y, y], color=colour)
                fill = "white" if figures.get("small") else colour
                axes.plot(figures[metric], y, "o", color=colour, mfc=fill)
        axes.set(xlabel=title, ylim=(len(rows) - 0.5, -0.5))
        axes.grid(axis="x", alpha=0.25)
        axes.locator_params("x", nbins=5)
    panels[0].set_yticks(range(len(rows)), [short(NAMES.get(name, name), 40) for name in rows])
    return figure


def forest(groups: Mapping[str, Mapping[str, Any]], everyone: Mapping[str, Any]) -> Figure:
    """`intervals` for each value of each attribute, beside the figure of all the rows."""
    rows = {
        f"{short(name.capitalize(), 12)}: {short(value, 16)} ({figures['n']})": figures
        for name, values in groups.items()
        for value, figures in values.items()
    }
    figure = intervals(rows)
    for axes, metric in zip(figure.axes, HEADLINES, strict=True):
        if everyone[metric] is not None:
            axes.axvline(everyone[metric], color=GREY, ls=":", lw=1, zorder=0)
        for end in np.cumsum([len(values) for values in groups.values()])[:-1]:
            axes.axhline(end - 0.5, color=GREY, lw=0.4)
    return figure


def by_labels(points: Sequence[Mapping[str, Any]]) -> Figure:
    """An adaptation's accuracy and AUC over the number of its labels, which doubles each time."""
    figure = Figure((7.8, 2.8))
    for axes, (metric, title) in zip(figure.subplots(1, 2), HEADLINES.items(), strict=True):
        low, high = np.transpose([point["intervals"][metric] for point in points])
        axes.fill_between(range(len(points)), low, high, color=BLUE, alpha=0.15, lw=0)
        axes.plot([point[metric] for point in points], "o-", color=BLUE, ms=4)
        axes.set_xticks(range(len(points)), [str(point["labels"]) for point in points])
        axes.set(xlabel="Local labels", ylabel=title)
    return figure


def learning(folds: Sequence[Sequence[History]]) -> Figure:
    """Each fold's curves. A second stage of training follows the first."""
    figure = Figure((7.8, 2.8))
    loss, accuracy = figure.subplots(1, 2)
    for stage, history in itertools.chain(*map(enumerate, folds)):
        count, earlier = (len(one.train["loss"]) for one in (history, folds[0][0]))
        epochs, kept = np.arange(1, count + 1) + stage * earlier, history.kept_epoch - 1
        for axes, name in ((loss, "loss"), (accuracy, "accuracy")):
            train, validation = history.train[name], history.validation[name]
            axes.plot(epochs, train, ".-", color=GREY, lw=1, ms=3)
            axes.plot(epochs, validation, ".-", color=BLUE, lw=1, ms=3)
            axes.plot(epochs[kept], validation[kept], "o", color=ORANGE)
    for axes, title in ((loss, "Loss"), (accuracy, "Accuracy")):
        axes.set(xlabel="Epoch", ylabel=title)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    loss.legend(loss.get_lines()[:3], ["Training", "Validation", "Epoch kept"])
    return figure


def scatter(
    features: Mapping[str, np.ndarray], labels: np.ndarray, classes: Sequence[str]
) -> Figure:
    """The same rows under each set of features, on that set's first two principal components."""
    figure = Figure((7.8, 3.6))
    panels = figure.subplots(1, len(features), squeeze=False)[0]
    rows = np.random.default_rng(0).permutation(len(labels))[:MOST_POINTS]
    colours = np.resize(PALETTE, len(classes))
    for axes, (title, vectors) in zip(panels, features.items(), strict=True):
        x = vectors[rows] - vectors[rows].mean(0, np.float64)
        u, spread, _ = np.linalg.svd(np.pad(x, ((0, 1), (0, 1))), full_matrices=False)
        share = spread**2 / max((spread**2).sum(), 1e-300)
        axes.scatter(*(u[:-1, :2] * spread[:2]).T, s=9, c=colours[labels[rows]], alpha=0.6, lw=0)
        x_name, y_name = (f"Component {i + 1} ({share[i]:.0%} of variance)" for i in range(2))
        axes.set(title=title * (len(features) > 1), xlabel=x_name, ylabel=y_name)
    dots = [Line2D([], [], ls="", marker="o", color=colour) for colour in colours[: len(PALETTE)]]
    figure.legend(dots, [short(name) for name in classes[: len(dots)]], loc="outside right center")
    return figure


def gallery(
    images: Sequence[np.ndarray], captions: Sequence[tuple[str, str, str, float]]
) -> Figure:
    """Images in rows of four, each with its id, label, prediction and probability."""
    rows = -(-len(images) // 4)
    figure = Figure((7.8, 2.4 * rows + 0.2))
    panels = figure.subplots(rows, 4, squeeze=False).ravel()
    for axes in panels:
        axes.set_axis_off()
    for axes, image, (name, label, predicted, p) in zip(panels, images, captions, strict=False):
        axes.imshow(image, cmap="gray", vmin=0, vmax=255)
        called = f"called {short(predicted, 18)}, p = {p:.3f}"
        axes.set_title(f"{short(Path(name).name, 28)}\nlabel {short(label)}\n{called}", fontsize=7)
    return figure


def scaling(
    name: str, sizes: Sequence[int], times: Mapping[str, Sequence[float]], limit: Sequence[float]
) -> Figure:
    figure = Figure((7.8, 3.2))
    axes = figure.subplots(subplot_kw={"xlabel": name, "ylabel": "Seconds"})
    for (side, seconds), colour in zip(times.items(), itertools.cycle(PALETTE)):
        axes.loglog(sizes, seconds, "o-", color=colour, ms=4, label=side)
    if all(limit):
        axes.loglog(sizes, limit, ":", color=GREY, label="limit")
    axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
    axes.set_xticks([], minor=True)
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter("")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return figure
