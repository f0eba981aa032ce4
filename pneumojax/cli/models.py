"""The commands that use a stored run, or a backbone alone."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pneumojax.cli.base import (
    SOURCE,
    Classes,
    Data,
    Finding,
    Merge,
    Out,
    Overwrite,
    Plugins,
    Run,
    Sites,
    app,
    as_keywords,
    command_line,
    load_api,
)
from pneumojax.cli.display import show_results

Paths = Annotated[
    list[str], Argument(metavar="PATH...", help="Images, folders, a manifest or an .npz file.")
]
Fold = Annotated[int | None, Option(help="One fold's model, from 0, and not their mean.")]
Site = Annotated[str | None, Option(help="The images' site, for the multi-site GCN.")]
OtherPatients = Annotated[
    bool, Option("--other-patients", help="Ids shared with the training data are other people.")
]
Reading = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="How files are read, as data.columns=path=File."),
]


@app.command(epilog="Example: pneumojax predict runs/first new_images/ --out predictions.csv")
def predict(
    run: Run,
    inputs: Paths,
    out: Annotated[Path, Option(help="The .csv file to write.")],
    fold: Fold = None,
    site: Site = None,
    by_patient: Annotated[
        bool, Option("--by-patient", help="One row for each patient or volume.")
    ] = False,
    settings: Reading = None,
    overwrite: Overwrite = False,
    plugins: Plugins = None,
) -> None:
    """Classify images that need no labels."""
    load_api().predict(**as_keywords(locals()))
    print(out)


@app.command(epilog="Example: pneumojax evaluate runs/first --data other.csv --out runs/external")
def evaluate(
    run: Run,
    data: Data,
    out: Out,
    classes: Classes = None,
    merge: Merge = None,
    sites: Sites = None,
    finding: Finding = None,
    split: Annotated[
        str | None, Option(help="Score only this split of the source, such as test.")
    ] = None,
    other_patients: OtherPatients = False,
    settings: Reading = None,
    overwrite: Overwrite = False,
    plugins: Plugins = None,
) -> None:
    """Score a run on an external set, less any rows that it was fitted on."""
    show_results(load_api().evaluate(**as_keywords(locals()), command=command_line()))


@app.command(epilog="Example: pneumojax adapt runs/first --data local.csv --out runs/local")
def adapt(
    run: Run,
    data: Data,
    out: Out,
    classes: Classes = None,
    merge: Merge = None,
    sites: Sites = None,
    finding: Finding = None,
    other_patients: OtherPatients = False,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="decision.sensitivity, adapt.* or data.*"),
    ] = None,
    overwrite: Overwrite = False,
    plugins: Plugins = None,
) -> None:
    """Fit a run to a new site, whose images may be all, partly or not at all labelled."""
    show_results(load_api().adapt(**as_keywords(locals()), command=command_line()))


@app.command(epilog="Example: pneumojax explain runs/first new_images/ --out runs/why")
def explain(
    run: Run,
    inputs: Paths,
    out: Out,
    method: Annotated[str, Option(help="gradcam, gradcam++ or cam.")] = "gradcam",
    layer: Annotated[str | None, Option(help="The feature maps to use, if not the last.")] = None,
    target: Annotated[
        str | None, Option(metavar="CLASS", help="Explain this class, not the predicted one.")
    ] = None,
    inner: Annotated[bool, Option("--inner", help="Also draw inner feature maps.")] = False,
    fold: Fold = None,
    site: Site = None,
    data: Annotated[
        list[str] | None,
        Option(metavar="SOURCE", help="The run's source, for pictures of its training rows."),
    ] = None,
    finding: Finding = None,
    settings: Reading = None,
    overwrite: Overwrite = False,
    plugins: Plugins = None,
) -> None:
    """Lay heat maps over images, and show the neighbours that a graph drew on."""
    print(load_api().explain(**as_keywords(locals())).report.absolute())


@app.command(epilog="Example: pneumojax features chest_xray --backbone resnet18 --out features.npz")
def features(
    data: Annotated[str, Argument(metavar="SOURCE", help=SOURCE)],
    out: Annotated[Path, Option(help="The .npz file to write.")],
    backbone: Annotated[
        str | None, Option(help="A name (resnet18), hf:OWNER/NAME or a folder.")
    ] = None,
    image_size: Annotated[int | None, Option(help="By default 224, or its own.")] = None,
    weights: Annotated[
        str | None, Option(help="pretrained (the default), random or a .safetensors file.")
    ] = None,
    seed: Annotated[int | None, Option(help="Seed of random weights, or which of a run's.")] = None,
    run: Annotated[Path | None, Option(help="A trained run, in place of a backbone.")] = None,
    fold: Annotated[int | None, Option(help="Which of that run's folds, from 0.")] = None,
    finding: Finding = None,
    settings: Reading = None,
    overwrite: Overwrite = False,
    plugins: Plugins = None,
) -> None:
    """Save a backbone's features, or a trained run's, as a source for later runs."""
    load_api().features(**as_keywords(locals()))
    print(out)
