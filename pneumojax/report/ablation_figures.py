"""Heat maps and curves of an ablation's validation figures."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from pneumojax.core.settings import as_text
from pneumojax.report.figures import GREY, PALETTE, short

Cell = Mapping[str, Any]
PANELS = {"auc": "Validation AUC", "accuracy": "Validation accuracy"}
MOST_KEYS = 4
MOST_LINES = 10


def draw(summary: Mapping[str, Any]) -> Iterator[tuple[str, str, Figure]]:
    """Each figure with its file's name and its caption.

    Settings that a figure has no room for are held at the winner's values, or the first cell's.
    """
    cells, best = summary["cells"], summary["cells"][summary["winner"] or 0]
    won = summary["winner"] is not None
    whose = "the winner's" if won else "the first cell's"
    keys = [key for key in best["values"] if len(_levels(cells, key)) > 1]
    no_graph = summary["controls"].get("no_graph", {}).get("validation")

    def through_winner(*free: str) -> tuple[list[Cell], str]:
        held = [key for key in keys if key not in free]
        kept = [c for c in cells if all(c["values"][key] == best["values"][key] for key in held)]
        return kept, f" Held at {whose} value: {', '.join(held)}." * bool(held)

    for number, pair in enumerate(itertools.combinations(keys[:MOST_KEYS], 2)):
        shown, held = through_winner(*pair)
        if all(len(_levels(shown, key)) > 1 for key in pair):
            words = "The winner is boxed." if won else "Each cell's own rows."
            yield f"heat_map-{number}", words + held, _heat_map(shown, best if won else None, *pair)
    bars = "Bars are 95% intervals." + " The dashed line is the winner with no graph." * bool(
        no_graph
    )
    batched, held = through_winner("graph.k", "graph.k_fraction", "graph.batch_size")
    if len(batched := [cell for cell in batched if "batch" in cell]) > 1:
        lines = _split(batched, lambda cell: f"N = {cell['batch']['size']}")
        figure = _curves(lines, lambda c: c["batch"]["k"] / c["batch"]["size"], "k / N", no_graph)
        yield "k_over_n", bars + held, figure
    for number, key in enumerate(keys[:MOST_KEYS]):
        others = [k for k in keys if k != key and len(_levels(cells, k)) <= MOST_LINES][:1]
        shown, held = through_winner(key, *others)
        lines = _split(shown, lambda c, k=others: "".join(as_text(c["values"][o]) for o in k))  # type: ignore[misc]
        if max(map(len, lines.values())) > 1 and (others or len(keys) != 2):
            figure = _curves(lines, lambda c, k=key: c["values"][k], key, no_graph, *others)  # type: ignore[misc]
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
    return [short(as_text(value), 16) for value in values]


def _heat_map(cells: Sequence[Cell], best: Cell | None, *keys: str) -> Figure:
    down, across = sorted(keys, key=lambda key: len(_levels(cells, key)))
    rows, columns = _levels(cells, down), _levels(cells, across)
    wide = len(columns) > 7
    height = min(max(2.4, 0.9 + 0.3 * len(rows)), 5)
    figure = Figure((7.8, 0.3 + height * (1 + wide)))
    panels = figure.subplots(*((2, 1) if wide else (1, 2)))

    def place(cell: Cell) -> tuple[int, int]:
        return rows.index(cell["values"][down]), columns.index(cell["values"][across])

    for axes, (metric, title) in zip(panels, PANELS.items(), strict=True):
        grid = np.full((len(rows), len(columns)), np.nan)
        for cell in cells:
            grid[place(cell)] = cell["validation"][metric]
        image = axes.imshow(grid, cmap="viridis", aspect="auto")
        figure.colorbar(image, pad=0.02, use_gridspec=False)
        axes.set(title=title, xlabel=across, ylabel=down)
        for axis, levels in ((axes.xaxis, columns), (axes.yaxis, rows)):
            step = -(-len(levels) // 20)
            axis.set_ticks(range(0, len(levels), step), _labels(levels[::step]))
        if not _numeric(columns):
            axes.tick_params("x", labelrotation=30)
        for (y, x), value in np.ndenumerate(grid if len(columns) <= 20 >= len(rows) else grid[:0]):
            if not np.isnan(value):
                colour = "black" if image.norm(value) > 0.6 else "white"
                text = f"{value:.3f}".removeprefix("0")
                axes.text(x, y, text, ha="center", va="center", color=colour, size=6.5)
        if best is None:
            continue
        y, x = place(best)
        box = (x + np.array([-1, 1, 1, -1, -1]) / 2, y + np.array([-1, -1, 1, 1, -1]) / 2)
        axes.plot(*box, color="red", lw=1.5, clip_on=False, scalex=False, scaley=False, zorder=5)
    return figure


def _curves(
    lines: Mapping[str, Sequence[Cell]],
    x_of: Callable[[Cell], Any],
    x_name: str,
    no_graph: Mapping[str, Any] | None,
    legend: str = "",
) -> Figure:
    levels = _ordered([x_of(cell) for cells in lines.values() for cell in cells])
    numeric = _numeric(levels)
    logarithmic = numeric and len(levels) > 2 and 0 < 30 * levels[0] < levels[-1]
    figure = Figure((7.8, 3.2))
    panels = figure.subplots(1, 2)
    many = colormaps["viridis"](np.linspace(0, 0.9, len(lines)))
    colours: Any = PALETTE if len(lines) <= len(PALETTE) else many
    for axes, (metric, title) in zip(panels, PANELS.items(), strict=True):
        for number, cells in enumerate(lines.values()):
            known = [c for c in cells if c["validation"][metric] is not None]
            known.sort(key=lambda cell: levels.index(x_of(cell)))
            # Lines are moved apart a little, or their bars would hide each other.
            nudge = (number - (len(lines) - 1) / 2) / len(lines)
            x = np.array([x_of(c) if numeric else levels.index(x_of(c)) for c in known], float)
            x += nudge * (0.1 * x if logarithmic else 0.02 * np.ptp(levels) if numeric else 0.5)
            y = [cell["validation"][metric] for cell in known]
            bounds = np.reshape([c["validation"]["intervals"][metric] for c in known], (-1, 2))
            axes.plot(x, y, "o-" if numeric else "o", color=colours[number], ms=3.5, lw=1.2)
            axes.vlines(x, *bounds.T, color=colours[number], lw=1, alpha=0.45)
        if no_graph and no_graph[metric] is not None:
            axes.axhline(no_graph[metric], ls="--", color=GREY, lw=1)
        axes.set(xlabel=x_name, ylabel=title, xscale="log" if logarithmic else "linear")
        if logarithmic:  # Its own labels are mathematical text, which the style turns off.
            axes.xaxis.set_major_formatter("{x:g}")
            axes.xaxis.set_minor_formatter("")
        if not numeric or (len(levels) <= 8 and x_name != "k / N"):
            ticks = levels if numeric else range(len(levels))
            axes.set_xticks(ticks, _labels(levels), rotation=0 if numeric else 30)
            axes.set_xticks([], minor=True)
    if len(lines) > 1:
        handles = panels[0].get_lines()[: len(lines)]
        figure.legend(handles, _labels(list(lines)), title=legend, loc="outside right center")
    return figure
