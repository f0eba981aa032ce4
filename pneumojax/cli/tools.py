"""The commands that need no run."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pneumojax.cli.base import app, load_api
from pneumojax.cli.display import print_table


@app.command(epilog="Example: pneumojax bench kernels --out runs/bench")
def bench(
    suite: Annotated[str, Argument(help="The suite to time.")] = "kernels",
    out: Annotated[Path | None, Option(help="The folder for bench.json.")] = None,
    scale: Annotated[float, Option(help="Multiplies the number of rows in every case.")] = 1.0,
    peers: Annotated[list[str] | None, Option("--peer", help="Only this peer; repeatable.")] = None,
    rounds: Annotated[int, Option(help="Processes that time each side.")] = 3,
) -> None:
    """Time the kernels beside the installed peers."""

    for row in load_api().bench(suite, out, scale=scale, peers=peers, rounds=rounds):
        print(f"{row['case']} ({row['devices']['pneumojax']})")
        limit = f"limit {row['limit_seconds'] * 1e3:.2f} ms, compile {row['compile_seconds']:.1f} s"
        print(f"  {'pneumojax':14}{row['seconds'] * 1e3:10.2f} ms   {limit}")
        for name, seconds in sorted(row["peers"].items(), key=lambda peer: peer[1]):
            print(f"  {name:14}{seconds * 1e3:10.2f} ms   speedup {seconds / row['seconds']:.2f}×")


@app.command("list", epilog="Example: pneumojax list")
def catalogue() -> None:
    """Show the recipes, presets, backbones and settings."""
    for title, rows in load_api().catalogue().items():
        print_table(title, rows)
