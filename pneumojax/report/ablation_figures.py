"""Heat maps and curves of an ablation's validation figures."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps, colors
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from pneumojax.report.drawing import GREY, PALETTE, short
from pneumojax.report.names import paired_with, plain, setting_name

Cell = Mapping[str, Any]
PANELS = {"auc": "AUC", "accuracy": "accuracy"}
MOST_KEYS = 4
MOST_LINES = 10


def draw(summary: Mapping[str, Any]) -> Iterator[tuple[str, str, Figure]]:
    """Each figure with its file's name and its caption.

    Settings that a figure has no room for are held at the winner's values, or the first cell's.
    """
    cells, best = summary["cells"], summary["cells"][summary["winner"] or 0]
    winner = None if summary["winner"] is None else best
    whose = "the winner's" if winner else "the first cell's"
    keys = [key for key in best["values"] if len(_levels(cells, key)) > 1]
    paired, _ = paired_with(best)

    def through_winner(*free: str) -> tuple[list[Cell], str]:
        held = [key for key in keys if key not in free]
        kept = [c for c in cells if all(c["values"][key] == best["values"][key] for key in held)]
        return kept, f" Held at {whose} value: {', '.join(held)}." * bool(held)

    for number, pair in enumerate(itertools.combinations(keys[:MOST_KEYS], 2)):
        shown, held = through_winner(*pair)
        if all(len(_levels(shown, key)) > 1 for key in pair):
            words = "The winner is boxed." if winner else "Each cell's own rows."
            yield f"heat_map-{number}", words + held, _heat_map(shown, winner, pair, gains=False)
            if paired == "less_no_graph":
                words = "A star marks a paired gain whose 95% interval excludes zero."
                yield f"gain_map-{number}", words + held, _heat_map(shown, winner, pair, gains=True)
    bars = f"Bars are {'paired ' * bool(paired)}95% intervals."
    if len(summary["seeds"]) > 1:
        bars += " Small dots are single seeds."
        bars += " A thick bar covers the patients, and a thin one also the seeds." * bool(paired)
    batched, held = through_winner("graph.k", "graph.k_fraction", "graph.batch_size")
    if len(batched := [cell for cell in batched if "batch" in cell]) > 1:
        lines = _split(batched, lambda cell: f"N = {cell['batch']['size']}")
        figure = _curves(lines, lambda c: c["batch"]["k"] / c["batch"]["size"], "k / N")
        yield "k_over_n", bars + held, figure
    for number, key in enumerate(keys[:MOST_KEYS]):
        others = [k for k in keys if k != key and len(_levels(cells, k)) <= MOST_LINES][:1]
        shown, held = through_winner(key, *others)
        lines = _split(shown, lambda c, k=others: "".join(plain(c["values"][o]) for o in k))  # type: ignore[misc]
        if max(map(len, lines.values())) > 1 and (others or len(keys) != 2):
            names = map(setting_name, (key, *others))
            figure = _curves(lines, lambda c, k=key: c["values"][k], *names)  # type: ignore[misc]
            yield f"curves-{number}", bars + held, figure


def _numeric(values: Sequence[Any]) -> bool:
    return all(isinstance(value, int | float) and not isinstance(value, bool) for value in values)


def _ordered(values: Sequence[Any]) -> list[Any]:
    distinct = list(dict.fromkeys(values))
    return sorted(distinct) if _numeric(distinct) else distinct


def _levels(cells: Sequence[Cell], key: str) -> list[Any]:
    return _ordered([cell["values"][key] for cell in cells])


def _split(cells: Sequence[Cell], name: Callable[[Cell], str]) -> dict[str, list[Cell]]:
    lines: dict[str, list[Cell]] = {}
    for cell in cells:
        lines.setdefault(name(cell), []).append(cell)
    return lines


def _labels(values: Sequence[Any]) -> list[str]:
    return [short(plain(value), 18) for value in values]


def _heat_map(cells: Sequence[Cell], best: Cell | None, keys: Sequence[str], gains: bool) -> Figure:
    down, across = sorted(keys, key=lambda key: len(_levels(cells, key)))
    rows, columns = _levels(cells, down), _levels(cells, across)
    wide = len(columns) > 6
    height = min(max(2.4, 0.9 + 0.3 * len(rows)), 5)
    figure = Figure((7.8, 0.3 + height * (1 + wide)))
    panels = figure.subplots(*((2, 1) if wide else (1, 2)))
    paired, title = paired_with(cells[0]) if gains else ("", "Validation {}")

    def place(cell: Cell) -> tuple[int, int]:
        return rows.index(cell["values"][down]), columns.index(cell["values"][across])

    for axes, (metric, name) in zip(panels, PANELS.items(), strict=True):
        grid, texts = np.full((len(rows), len(columns)), np.nan), {}
        for cell in cells:
            own = cell["validation"].get(paired, cell["validation"])
            if (value := own[metric]) is not None:
                star = "*" * bool(gains and np.prod(own["intervals"][metric]) > 0)
                grid[place(cell)] = value
                texts[place(cell)] = f"{value:{'+' * gains}.3f}".replace("0.", ".") + star
        look: Any = {"cmap": "RdBu", "norm": colors.CenteredNorm()} if gains else {}
        image = axes.imshow(grid, aspect="auto", interpolation="none", **look)
        figure.colorbar(image, pad=0.02, use_gridspec=False)
        axes.set(title=title.format(name), xlabel=setting_name(across), ylabel=setting_name(down))
        for axis, levels in ((axes.xaxis, columns), (axes.yaxis, rows)):
            step = -(-len(levels) // 20)
            axis.set_ticks(range(0, len(levels), step), _labels(levels[::step]))
        if not _numeric(columns):
            _slant(axes)
        for (y, x), text in texts.items() if len(columns) <= 20 >= len(rows) else ():
            light = np.dot(image.cmap(image.norm(grid[y, x]))[:3], (0.3, 0.59, 0.11)) > 0.5
            look = {"color": "black" if light else "white", "size": 6.5 - (len(columns) > 14)}
            axes.text(x, y, text, ha="center", va="center", **look)
        if best is None:
            continue
        y, x = place(best)
        box = (x + np.array([-1, 1, 1, -1, -1]) / 2, y + np.array([-1, -1, 1, 1, -1]) / 2)
        colour = "black" if gains else "red"
        axes.plot(*box, color=colour, lw=1.5, clip_on=False, scalex=False, scaley=False, zorder=5)
    return figure


def _slant(axes: Axes) -> None:
    for label in axes.get_xticklabels():
        label.set(rotation=30, ha="right", rotation_mode="anchor")


def _curves(
    lines: Mapping[str, Sequence[Cell]], x_of: Callable[[Cell], Any], x_name: str, legend: str = ""
) -> Figure:
    """Each metric, and below it each cell's paired difference if there is one."""
    levels = _ordered([x_of(cell) for cells in lines.values() for cell in cells])
    numeric = _numeric(levels)
    logarithmic = numeric and len(levels) > 2 and 0 < 30 * levels[0] < levels[-1]
    paired, words = paired_with(next(iter(lines.values()))[0])
    figure = Figure((7.8, 5.4 if paired else 3.2))
    panels = figure.subplots(1 + bool(paired), 2, sharex=True, squeeze=False)
    many = colormaps["viridis"](np.linspace(0, 0.9, len(lines)))
    colours: Any = PALETTE if len(lines) <= len(PALETTE) else many
    for (top, *below), (metric, name) in zip(panels.T, PANELS.items(), strict=True):
        for number, cells in enumerate(lines.values()):
            known = [c for c in cells if c["validation"][metric] is not None]
            known.sort(key=lambda cell: levels.index(x_of(cell)))
            # Lines are moved apart a little, or their bars would hide each other.
            nudge = (number - (len(lines) - 1) / 2) / len(lines)
            x = np.array([x_of(c) if numeric else levels.index(x_of(c)) for c in known], float)
            x += nudge * (0.1 * x if logarithmic else 0.02 * np.ptp(levels) if numeric else 0.5)
            own, colour = [cell["validation"] for cell in known], colours[number]
            layers = [(top, own), *((axes, [one[paired] for one in own]) for axes in below)]
            for axes, figures in layers:
                y = [one[metric] for one in figures]
                axes.plot(x, y, "o-" if numeric else "o", color=colour, ms=3.5, lw=1.2)
            axes, figures = layers[-1]
            thin, thick = (
                np.reshape([one.get(kind, one["intervals"])[metric] for one in figures], (-1, 2))
                for kind in ("intervals", "for_these_seeds")
            )
            axes.vlines(x, *thick.T, color=colour, lw=1.6, alpha=0.6)
            # That of few seeds is so long that it must not set the scale.
            bars = np.stack([np.c_[x, x], thin], 2)
            axes.add_collection(LineCollection(list(bars), colors=colour, lw=0.4), autolim=False)
            if own and (seeds := np.array([one["seeds"][metric] for one in own])).shape[1] > 1:
                top.scatter(x.repeat(seeds.shape[1]), seeds, 7, color=colour, alpha=0.5, lw=0)
        top.set(ylabel=f"Validation {name}", xscale="log" if logarithmic else "linear")
        for axes in below:
            axes.axhline(0, ls="--", color=GREY, lw=1, zorder=0)
            axes.set_ylabel(
                words.format(name).replace(" over", "\nover").replace(" from", "\nfrom")
            )
    for axes in panels[-1]:
        axes.set_xlabel(x_name)
        if logarithmic:  # Its own labels are mathematical text, which the style turns off.
            axes.xaxis.set_major_formatter("{x:g}")
            axes.xaxis.set_minor_formatter("")
        if not numeric or (len(levels) <= 8 and x_name != "k / N"):
            axes.set_xticks(levels if numeric else range(len(levels)), _labels(levels))
            axes.set_xticks([], minor=True)
        if not numeric:
            axes.set_xlim(-0.5, len(levels) - 0.5)
            _slant(axes)
    if len(lines) > 1:
        handles = panels[0, 0].get_lines()[: len(lines)]
        figure.legend(handles, _labels(list(lines)), title=legend, loc="outside right center")
    return figure
