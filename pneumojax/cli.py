"""The command line. It imports JAX only once a command runs, so that `--help` is instant."""

import gc
import logging
import os
import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import pneumojax
from pneumojax.core.errors import InputError

if TYPE_CHECKING:
    from pneumojax.pipeline.results import Results

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

SOURCE = "A folder, a manifest, an .npz file, pneumoniamnist or phantom."
Data = Annotated[str, Option(metavar="SOURCE", help=SOURCE)]
Run = Annotated[Path, Argument(help="A run folder.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is at --out.")]


def _version(asked: bool) -> None:
    if asked:
        print(pneumojax.__version__)
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, Option("--version", callback=_version, help="Show the version.")
    ] = False,
) -> None:
    """Leak-free classification of chest X-rays and CT with graph methods. Not a medical device."""


@app.command(
    epilog="Example: pneumojax run cgnet --data chest_xray --preset quick --out runs/first"
)
def run(
    recipe: Annotated[str, Argument(help="A recipe, or the config.json of a run.")],
    data: Data,
    out: Annotated[Path, Option(help="The run folder.")],
    preset: Annotated[str | None, Option(help="quick, standard (the default) or paper.")] = None,
    backbone: Annotated[str | None, Option(help="See `pneumojax list`.")] = None,
    image_size: Annotated[int | None, Option(help="Side of the network's input.")] = None,
    epochs: Annotated[int | None, Option(help="Epochs of the network.")] = None,
    seed: Annotated[int | None, Option(help="Seed of training. The split has its own.")] = None,
    split: Annotated[str | None, Option(help="official, holdout or kfold:5.")] = None,
    positive: Annotated[str | None, Option(metavar="CLASS", help="The disease class.")] = None,
    changes: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any setting; repeatable.")
    ] = None,
    no_test: Annotated[bool, Option("--no-test", help="Leave the test split unscored.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Train a recipe and write its model, predictions and report."""
    settings: dict[str, str] = {}
    for change in changes or ():
        key, equals, value = change.partition("=")
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, such as graph.k=8; got {change!r}.")
        settings[key.strip()] = value
    results = _api().run(
        recipe,
        data,
        out,
        preset=preset,
        backbone=backbone,
        image_size=image_size,
        epochs=epochs,
        seed=seed,
        split=split,
        positive=positive,
        settings=settings,
        no_test=no_test,
        overwrite=overwrite,
        command=_command(),
    )
    _show(results)


@app.command(epilog="Example: pneumojax predict runs/first new_images/ --out predictions.csv")
def predict(
    run: Run,
    paths: Annotated[list[str], Argument(help="Images, folders, a manifest or an .npz file.")],
    out: Annotated[Path, Option(help="The .csv file to write.")],
    fold: Annotated[
        int | None, Option(help="One fold's model, from 0, and not their mean.")
    ] = None,
    site: Annotated[str | None, Option(help="The images' site. CGNet does not use it.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Classify images that need no labels."""
    _api().predict(run, paths, out, fold=fold, site=site, overwrite=overwrite)
    print(out)


@app.command(epilog="Example: pneumojax evaluate runs/first --data other.csv --out runs/external")
def evaluate(
    run: Run,
    data: Data,
    out: Annotated[Path, Option(help="The folder to write.")],
    other_patients: Annotated[
        bool, Option("--other-patients", help="Ids shared with the training data are other people.")
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Score a run on an external set, less any rows that it was fitted on."""
    _show(
        _api().evaluate(
            run, data, out, other_patients=other_patients, overwrite=overwrite, command=_command()
        )
    )


@app.command(epilog="Example: pneumojax features chest_xray --backbone resnet18 --out features.npz")
def features(
    source: Annotated[str, Argument(help=SOURCE)],
    out: Annotated[Path, Option(help="The .npz file to write.")],
    backbone: Annotated[str, Option(help="See `pneumojax list`.")] = "resnet18",
    image_size: Annotated[int, Option(help="Side of the network's input.")] = 224,
    weights: Annotated[str, Option(help="imagenet, random or a .safetensors file.")] = "imagenet",
    seed: Annotated[int, Option(help="Seed of random weights.")] = 0,
    overwrite: Overwrite = False,
) -> None:
    """Save a backbone's features as a source for later runs."""
    _api().features(
        source,
        out,
        backbone=backbone,
        image_size=image_size,
        weights=weights,
        seed=seed,
        overwrite=overwrite,
    )
    print(out)


@app.command(epilog="Example: pneumojax bench kernels --out runs/bench")
def bench(
    suite: Annotated[str, Argument(help="The suite to time.")] = "kernels",
    out: Annotated[Path | None, Option(help="The folder for bench.json.")] = None,
    scale: Annotated[float, Option(help="Multiplies the number of rows in every case.")] = 1.0,
    peers: Annotated[list[str] | None, Option("--peer", help="Only this peer; repeatable.")] = None,
    rounds: Annotated[int, Option(help="Processes that time each side.")] = 3,
) -> None:
    """Time the kernels beside the installed peers."""

    for row in _api().bench(suite, out, scale=scale, peers=peers, rounds=rounds):
        print(f"{row['case']} ({row['devices']['pneumojax']})")
        limit = f"limit {row['limit_seconds'] * 1e3:.2f} ms, compile {row['compile_seconds']:.1f} s"
        print(f"  {'pneumojax':14}{row['seconds'] * 1e3:10.2f} ms   {limit}")
        for name, seconds in sorted(row["peers"].items(), key=lambda peer: peer[1]):
            print(f"  {name:14}{seconds * 1e3:10.2f} ms   speedup {seconds / row['seconds']:.2f}×")


@app.command("list", epilog="Example: pneumojax list")
def catalogue() -> None:
    """Show the recipes, presets, backbones and settings."""
    for title, rows in _api().catalogue().items():
        _print_table(title, rows)


def _api() -> Any:
    """The API, set up as only a program that owns its process may: progress and compile cache."""
    import jax

    from pneumojax import api
    from pneumojax.core import cache, progress

    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        jax.config.update("jax_compilation_cache_dir", str(cache.root() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    progress.log.handlers = [logging.StreamHandler()]
    progress.log.propagate = False
    progress.log.setLevel(logging.INFO)
    return api


def _command() -> str:
    return shlex.join(["pneumojax", *sys.argv[1:]])


def _print_table(title: str, rows: Sequence[Mapping[str, str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    columns = [Column(name, overflow="fold", no_wrap=not i) for i, name in enumerate(rows[0])]
    table = Table(*columns, title=title.capitalize(), title_justify="left", box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*row.values())
    Console(markup=False, highlight=False, emoji=False).print(table)


def _show(results: "Results") -> None:
    def cell(figures: Mapping[str, Any], metric: str) -> str:
        if figures[metric] is None:
            return "undefined"
        return "{:.3f} ({:.3f}-{:.3f})".format(figures[metric], *figures["intervals"][metric])

    metrics = results.metrics
    rows = {split: metrics[split] for split in ("validation", "test") if metrics[split]}
    rows |= {
        f"  {name}{' LEAKS' * c['leaks_labels']}": c for name, c in metrics["controls"].items()
    }
    table = [
        {"": name, "n": str(row["n"]), "accuracy": cell(row, "accuracy"), "AUC": cell(row, "auc")}
        for name, row in rows.items()
    ]
    _print_table(f"results{' on synthetic data' * metrics['synthetic']}, with 95% intervals", table)
    print(results.report.absolute())


def main() -> None:
    gc.set_threshold(100_000)  # Importing and tracing make millions of objects, and little garbage.
    try:
        app(prog_name="pneumojax")
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
