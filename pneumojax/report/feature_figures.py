"""Figures of the rows themselves: their features, their graph and their images."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pneumojax.report.about import GraphSample
from pneumojax.report.drawing import GREY, PALETTE, short

MOST_POINTS = 1500


def _projected(axes: Axes, vectors: np.ndarray) -> np.ndarray:
    """The rows on their first two principal components, which become the axes' labels."""
    x = vectors - vectors.mean(0, np.float64)
    u, spread, _ = np.linalg.svd(np.pad(x, ((0, 1), (0, 1))), full_matrices=False)
    share = spread**2 / max((spread**2).sum(), 1e-300)
    x_name, y_name = (f"Component {i + 1} ({share[i]:.0%} of variance)" for i in range(2))
    axes.set(xlabel=x_name, ylabel=y_name)
    return u[:-1, :2] * spread[:2]


def _class_marks(classes: Sequence[str]) -> list[Line2D]:
    return [
        Line2D([], [], ls="", marker="o", color=colour, label=short(name))
        for name, colour in zip(classes, PALETTE, strict=False)
    ]


def scatter(
    features: Mapping[str, np.ndarray], labels: np.ndarray, classes: Sequence[str]
) -> Figure:
    """The same rows under each set of features."""
    figure = Figure((7.8, 3.6))
    panels = figure.subplots(1, len(features), squeeze=False)[0]
    rows = np.random.default_rng(0).permutation(len(labels))[:MOST_POINTS]
    colours = np.resize(PALETTE, len(classes))[labels[rows]]
    for axes, (title, vectors) in zip(panels, features.items(), strict=True):
        axes.scatter(*_projected(axes, vectors[rows]).T, s=9, c=colours, alpha=0.6, lw=0)
        axes.set(title=title * (len(features) > 1))
    marks = _class_marks(classes)
    figure.legend(marks, [str(mark.get_label()) for mark in marks], loc="outside right center")
    return figure


def graph(sample: GraphSample, classes: Sequence[str]) -> Figure:
    """Some held-out rows with their strongest edges, of which those across classes stand out."""
    figure = Figure((7.8, 4.4))
    axes = figure.subplots()
    points, ends = _projected(axes, sample.vectors), sample.labels[sample.edges]
    known, same = (ends >= 0).all(1), ends[:, 0] == ends[:, 1]
    marks = _class_marks(classes)
    for name, chosen, colour, dashes in (
        ("Within a class", known & same, "#B5B5B5", "-"),
        ("Across classes", known & ~same, "black", "-"),
        ("To a row with no label", ~known, "#B5B5B5", ":"),
    ):
        if chosen.any():
            lines = LineCollection(points[sample.edges[chosen]], colors=colour, lw=0.6, ls=dashes)
            axes.add_collection(lines)
            label = f"{name} ({chosen.mean():.0%})"
            marks.append(Line2D([], [], color=colour, lw=1, ls=dashes, label=label))
    colours = np.append(np.resize(PALETTE, len(classes)), GREY)[sample.labels]
    for name, rows, size in (
        ("Held-out row", slice(sample.held_out), 26),
        (sample.others, slice(sample.held_out, None), 6),
    ):
        axes.scatter(points[rows, 0], points[rows, 1], size, c=colours[rows], lw=0, zorder=3)
        if len(points[rows]):
            marks.append(Line2D([], [], ls="", marker="o", ms=size**0.5, color=GREY, label=name))
    figure.legend(marks, [str(mark.get_label()) for mark in marks], loc="outside right center")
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
        axes.imshow(image, cmap="gray", vmin=0, vmax=255, interpolation="none")
        called = f"called {short(predicted, 18)}, p = {p:.3f}"
        axes.set_title(f"{short(Path(name).name, 28)}\nlabel {short(label)}\n{called}", fontsize=7)
    return figure
