"""The commands that train and compare."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pneumojax.cli.base import (
    Classes,
    Data,
    Finding,
    Merge,
    Out,
    Overwrite,
    Plugins,
    Sites,
    app,
    as_keywords,
    command_line,
    load_api,
    pairs,
)
from pneumojax.cli.display import headline, print_table, show_results

Recipe = Annotated[str, Argument(help="A recipe, or the config.json of a run.")]
Preset = Annotated[str | None, Option(help="quick, standard (the default) or paper.")]
Backbone = Annotated[
    str | None, Option(help="A name from `pneumojax list`, hf:OWNER/NAME or a folder.")
]
ImageSize = Annotated[int | None, Option(help="Side of the network's input.")]
Epochs = Annotated[int | None, Option(help="Epochs of the network.")]
Seed = Annotated[int | None, Option(help="Seed of training. The split has its own.")]
Split = Annotated[str | None, Option(help="official, holdout, kfold:5 or leave-site-out.")]
Positive = Annotated[str | None, Option(metavar="CLASS", help="The disease class.")]
Changes = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any setting; repeatable.")
]
NoTest = Annotated[bool, Option("--no-test", help="Leave the test split unscored.")]


@app.command(
    epilog="Example: pneumojax run foundation --data chest_xray --preset quick --out runs/first"
)
def run(
    recipe: Recipe,
    data: Data,
    out: Annotated[Path, Option(help="The run folder.")],
    seeds: Annotated[int | None, Option(help="Train this many models, and average them.")] = None,
    preset: Preset = None,
    backbone: Backbone = None,
    image_size: ImageSize = None,
    epochs: Epochs = None,
    seed: Seed = None,
    split: Split = None,
    classes: Classes = None,
    merge: Merge = None,
    positive: Positive = None,
    finding: Finding = None,
    sites: Sites = None,
    settings: Changes = None,
    no_test: NoTest = False,
    overwrite: Overwrite = False,
    plugins: Plugins = None,
) -> None:
    """Train a recipe and write its model, predictions and report."""
    keywords = as_keywords(locals()) | {"command": command_line()}
    show_results(load_api().run(**keywords))


@app.command(
    epilog="Example: pneumojax ablate cgnet --data features.npz --vary graph.k=2,4,8,16 "
    "--seeds 3 --no-test --out runs/k"
)
def ablate(
    recipe: Recipe,
    data: Data,
    out: Out,
    vary: Annotated[
        list[str] | None, Option(metavar="KEY=V1,V2", help="A setting's values; repeatable.")
    ] = None,
    cells: Annotated[Path | None, Option(help="A .csv or .json file that lists cells.")] = None,
    seeds: Annotated[int | None, Option(help="How many seeds each cell is run with.")] = None,
    sorted_control: Annotated[
        bool, Option("--sorted-control", help="Also show class-sorted batches, which leak labels.")
    ] = False,
    part: Annotated[
        str | None, Option(metavar="I/N", help="Fit share I of N, from 0. Run without it to merge.")
    ] = None,
    preset: Preset = None,
    backbone: Backbone = None,
    image_size: ImageSize = None,
    epochs: Epochs = None,
    seed: Seed = None,
    split: Split = None,
    classes: Classes = None,
    merge: Merge = None,
    positive: Positive = None,
    finding: Finding = None,
    sites: Sites = None,
    settings: Changes = None,
    no_test: NoTest = False,
    overwrite: Overwrite = False,
    plugins: Plugins = None,
) -> None:
    """Score a grid of settings, and choose among them on validation rows."""
    keywords = as_keywords(locals()) | {"command": command_line()}
    keywords["vary"] = pairs("--vary", "KEY=V1,V2, such as graph.k=2,4,8", vary)
    if (found := load_api().ablate(**keywords)) is None:
        return
    from pneumojax.report.ablation import NO_WINNER, describe

    summary = found.summary
    if summary["winner"] is None:
        print(NO_WINNER)
        rows = [headline(describe(c["values"]), c["validation"]) for c in summary["cells"][:20]]
    else:
        best = summary["cells"][summary["winner"]]
        print(f"Best of {len(summary['cells'])} cells on validation: {describe(best['values'])}")
        rows = [headline("winner", best["validation"])]
    rows += [headline(f"  {name}", c["validation"]) for name, c in summary["controls"].items()]
    synthetic = " on synthetic data" * summary["dataset"]["synthetic"]
    print_table(f"validation{synthetic}, with 95% intervals", rows)
    print(found.report.absolute())


@app.command(epilog="Example: pneumojax compare runs/first runs/second --out runs/compared")
def compare(
    runs: Annotated[list[Path], Argument(help="Folders of runs or of evaluations.")],
    out: Out,
    split: Annotated[
        str | None, Option(help="test (the default, if scored) or validation.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Test the differences between runs on the same images."""
    found = load_api().compare(runs, out, split=split, overwrite=overwrite)
    summary = found.summary
    rows = [headline(name, figures) for name, figures in summary["runs"].items()]
    synthetic = " on synthetic data" * summary["synthetic"]
    print_table(f"{summary['split']}{synthetic}, with 95% intervals", rows)
    print(found.report.absolute())
