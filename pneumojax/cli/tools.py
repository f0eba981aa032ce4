"""The commands that need no run."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pneumojax.cli.base import Plugins, app, load_api, pairs
from pneumojax.cli.display import print_table
from pneumojax.core.errors import InputError


@app.command(epilog="Example: pneumojax bench kernels --out runs/bench")
def bench(
    suite: Annotated[
        str, Argument(help="kernels, graph, ablation, convolutions, backbones or pipeline.")
    ] = "kernels",
    out: Annotated[Path | None, Option(help="The folder for bench.json and report.html.")] = None,
    scale: Annotated[float, Option(help="Multiplies the rows or images of every case.")] = 1.0,
    cases: Annotated[
        list[str] | None, Option("--case", help="Only cases with this in their name; repeatable.")
    ] = None,
    sizes: Annotated[
        list[str] | None,
        Option("--size", metavar="NAME=N,N", help="Your own, such as rows=5000; repeatable."),
    ] = None,
    peers: Annotated[
        list[str] | None,
        Option("--peer", help="Only this peer, or your module:function; repeatable."),
    ] = None,
    rounds: Annotated[int | None, Option(help="Processes that time each side.")] = None,
) -> None:
    """Time a suite beside the installed peers."""
    form = "NAME=N,N with whole numbers, such as rows=1000,5000"
    given = pairs("--size", form, sizes)
    try:
        numbers = {name: [int(n) for n in text.split(",")] for name, text in given.items()}
    except ValueError:
        raise InputError(f"--size takes {form}.") from None
    rows = load_api().bench(
        suite, out, scale=scale, cases=cases or (), sizes=numbers, peers=peers, rounds=rounds
    )
    from pneumojax.report import benchmark as page

    for row in rows:
        print(f"{row['case']}\n{page.limits(row)}")
        print_table("", page.sides(row))


@app.command("list", epilog="Example: pneumojax list")
def catalogue(plugins: Plugins = None) -> None:
    """Show the recipes, presets, backbones and settings."""
    for title, rows in load_api().catalogue().items():
        print_table(title, rows)
