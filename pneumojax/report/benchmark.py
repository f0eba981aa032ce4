"""What `bench` writes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pneumojax.core import outputs
from pneumojax.report import html

FILES = ("bench.json", "report.html")
GOAL = 2
Row = Mapping[str, Any]


def duration(seconds: float) -> str:
    value, unit = (seconds, "s") if seconds >= 1 else (1e3 * seconds, "ms")
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def sides(row: Row) -> list[dict[str, str]]:
    """A case's table: our side, then the peers from the fastest."""
    times = {"pneumojax": row["seconds"], **dict(sorted(row["peers"].items(), key=lambda p: p[1]))}
    return [
        {
            "Side": name,
            "Time": duration(seconds)
            + (f" ({how})" if (how := row["estimated"].get(name)) else ""),
            "Our speedup": f"{seconds / row['seconds']:,.2f}×" if name in row["peers"] else "",
            "Peak memory": f"{peak / 1e9:.2f} GB" if (peak := row["peak_bytes"][name]) else "",
            "Device": row["devices"][name],
        }
        for name, seconds in times.items()
    ]


def limits(row: Row) -> str:
    if not row["limit_seconds"]:
        return "This case has no limit in products or bytes."
    times, cold = row["seconds"] / row["limit_seconds"], row["seconds"] + row["compile_seconds"]
    text = (
        f"Limit {duration(row['limit_seconds'])}; we take {times:,.1f} times that. "
        f"Compilation adds {row['compile_seconds']:.1f} s"
    )
    if row["whole_job"] and row["peer"]:
        return f"{text}, which leaves a first run at {row['peer_seconds'] / cold:.2f}×."
    return f"{text}."


def curves(rows: Sequence[Row]) -> list[str]:
    """A picture of time against size, for each set of cases that differ in one size alone."""
    series: dict[tuple[Any, ...], list[Row]] = {}
    for row in rows:
        for size in row["sizes"]:
            others = [item for item in row["sizes"].items() if item[0] != size]
            series.setdefault((size, row["family"], *others), []).append(row)
    return [_curve(key[0], own) for key, own in series.items() if len(own) > 1]


def _curve(size: str, rows: list[Row]) -> str:
    from pneumojax.report import drawing, figures

    rows = sorted(rows, key=lambda row: row["sizes"][size])
    times = {"pneumojax": [row["seconds"] for row in rows]}
    times |= {peer: [row["peers"][peer] for row in rows] for peer in rows[0]["peers"]}
    with drawing.style():
        limit = [row["limit_seconds"] for row in rows]
        drawn = figures.scaling(size, [row["sizes"][size] for row in rows], times, limit)
        drawn.suptitle(f"From {rows[0]['case']}", fontsize=8, color=drawing.GREY)
        return drawing.for_page(drawn)


def write(folder: Path, rows: Sequence[Row]) -> None:
    outputs.write_json(folder / "bench.json", rows)
    html.write(
        folder / "report.html",
        "benchmark",
        rows=rows,
        curves=curves(rows),
        goal=GOAL,
        longest=1.1 * max(GOAL, *(row["speedup"] or 0 for row in rows)),
        duration=duration,
        sides=sides,
        limits=limits,
    )
