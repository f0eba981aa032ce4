"""Figures of scores, of training and of times."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator
from scipy import special

from pneumojax.metrics import Scored
from pneumojax.metrics.intervals import roc_band
from pneumojax.metrics.scores import forecasts, operating_points
from pneumojax.report.drawing import BLUE, GREY, ORANGE, PALETTE, RED, short
from pneumojax.report.tables import with_interval
from pneumojax.training import History

UNIT = (-0.02, 1.02)
HEADLINES = {"accuracy": "Accuracy", "auc": "AUC"}
DASHES = ("-", "--", "-.", ":")  # So that lines differ in a grey print too.
BOXED: Any = {"fontsize": 7, "title_fontsize": 7, "frameon": True, "edgecolor": "none"}
MOST_SITES = 40


class Curve(NamedTuple):
    """Rows of two classes, and their `figures` as metrics.json has them."""

    name: str
    rows: Scored
    figures: Mapping[str, Any]
    banded: bool


def _square(x: str, y: str) -> tuple[Figure, Axes]:
    figure = Figure((3.8, 3.7))
    axes = figure.subplots()
    axes.set(xlabel=x, ylabel=y)
    return figure, axes


def curves(lines: Sequence[Curve]) -> dict[str, Figure]:
    """ROC and precision-recall curves, each with a dot at its operating point."""
    roc, roc_axes = _square("1 − specificity", "Sensitivity")
    recall, recall_axes = _square("Recall (sensitivity)", "Precision")
    roc_axes.plot([0, 1], [0, 1], ":", color=GREY, lw=0.8)
    lines = [line for line in lines if line.figures["auc"] is not None]
    marks = []
    for position, (_, rows, _, banded) in enumerate(lines):
        truth, called = rows.labels == rows.positive, rows.predicted == rows.positive
        score, each = rows.probabilities[:, rows.positive], np.ones((1, len(truth)))
        found, false = (np.r_[0, own[0]] for own in operating_points(truth, score, each))
        look: Any = {"color": PALETTE[position % len(PALETTE)], "zorder": 4 - position / 100}
        line: Any = look | {"lw": 1.4, "ls": DASHES[position % len(DASHES)]}
        dot: Any = look | {"marker": "o", "ms": 5.5, "mec": "white", "zorder": look["zorder"] + 0.5}
        marks += roc_axes.plot(false / false[-1], found / found[-1], **line)
        roc_axes.plot(called[~truth].mean(), called[truth].mean(), **dot)
        if banded:
            rates = np.linspace(0, 1, 201) ** 2
            band = roc_band(rows, rates)
            roc_axes.fill_between(rates, *band, color=look["color"], alpha=0.17, lw=0)
        precision = found[1:] / (found + false)[1:]
        recall_axes.step(found / found[-1], np.r_[precision[0], precision], **line)
        if called.any():
            recall_axes.plot(called[truth].mean(), truth[called].mean(), **dot)
    for axes in (roc_axes, recall_axes):
        axes.set(xlim=UNIT, ylim=UNIT)
        if not lines:
            axes.text(0.5, 0.6, "One class: no curve", ha="center")
    if lines:
        marks.append(Line2D([], [], ls="", marker="o", ms=4.5, color=GREY))
        names = [short(line.name) for line in lines]
        aucs = [with_interval(line.figures, "auc") for line in lines]
        labels = [*map("{}: {}".format, names, aucs), "Operating point"]
        roc_axes.legend(marks, labels, title="AUC (95% interval)", loc="lower right", **BOXED)
        recall_axes.legend(marks, [*names, "Operating point"], loc="lower left", **BOXED)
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


def intervals(rows: Sequence[tuple[str, Mapping[str, Any]]]) -> Figure:
    """Accuracy and AUC with their intervals. Controls are grey, and red if they leak labels."""
    figure = Figure((7.8, 0.9 + 0.3 * len(rows)))
    panels = figure.subplots(1, 2, sharey=True)
    for axes, (metric, title) in zip(panels, HEADLINES.items(), strict=True):
        for y, (_, figures) in enumerate(rows):
            if figures[metric] is not None:
                colour = {None: BLUE, False: GREY, True: RED}[figures.get("leaks_labels")]
                axes.plot(figures["intervals"][metric], [y, y], color=colour)
                fill = "white" if figures.get("small") else colour
                axes.plot(figures[metric], y, "o", color=colour, mfc=fill)
        axes.set(xlabel=title, ylim=(len(rows) - 0.5, -0.5))
        axes.grid(axis="x", alpha=0.25)
        axes.locator_params("x", nbins=5)
    panels[0].set_yticks(range(len(rows)), [short(name, 48) for name, _ in rows])
    return figure


def _forest(
    groups: Sequence[Sequence[tuple[str, Mapping[str, Any]]]], everyone: Mapping[str, Any]
) -> Figure:
    rows = [*itertools.chain(*groups), ("All", everyone)]
    figure = intervals([(f"{name} (n = {own['n']:,})", own) for name, own in rows])
    for axes, metric in zip(figure.axes, HEADLINES, strict=True):
        if everyone[metric] is not None:
            axes.axvline(everyone[metric], color=GREY, ls=":", lw=1, zorder=0)
        for end in np.cumsum([len(group) for group in groups]):
            axes.axhline(end - 0.5, color=GREY, lw=0.4)
    return figure


def subgroups(groups: Mapping[str, Mapping[str, Any]], everyone: Mapping[str, Any]) -> Figure:
    """A forest plot of each value of each attribute."""
    named = [
        [(f"{short(name.capitalize(), 12)}: {short(value, 16)}", own) for value, own in of.items()]
        for name, of in groups.items()
    ]
    return _forest(named, everyone)


def sites(each: Mapping[str, Mapping[str, Any]], everyone: Mapping[str, Any]) -> Figure:
    """A forest plot of the largest sites."""
    largest = sorted(each, key=lambda site: -each[site]["n"])[:MOST_SITES]
    return _forest([[(short(site or "No site", 30), each[site]) for site in largest]], everyone)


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
