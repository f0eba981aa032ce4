"""The commands on data and on the cache."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pneumojax.cli.base import SOURCE, Finding, Out, Overwrite, app, load_api, pairs
from pneumojax.cli.display import print_table
from pneumojax.cli.models import Reading

Sources = Annotated[
    list[str], Argument(metavar="SOURCE...", help=f"{SOURCE} Several are joined as sites.")
]


@app.command(epilog="Example: pneumojax audit chest_xray --out runs/audit")
def audit(
    data: Sources,
    out: Out,
    finding: Finding = None,
    settings: Reading = None,
    overwrite: Overwrite = False,
) -> None:
    """Find unreadable files, copies, shared patients and shortcuts, and write a clean manifest."""
    changes = pairs("--set", "KEY=VALUE", settings)
    found = load_api().audit(data, out, finding=finding, settings=changes, overwrite=overwrite)
    for finding in found.facts["findings"]:
        print("!" if finding["problem"] else " ", finding["text"])
    if found.cleaned:
        print(f"{found.cleaned} keeps {found.facts['cleaned']['rows']:,} rows.")
    print(found.report.absolute())


@app.command(epilog="Example: pneumojax export chest_xray --out ~/tensorflow_datasets")
def export(
    data: Sources,
    out: Annotated[Path, Option(help="The TFDS data folder.")],
    name: Annotated[
        str | None, Option(help="The data set's name; by default the source's.")
    ] = None,
    finding: Finding = None,
    settings: Reading = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a source as a TensorFlow Datasets data set."""
    changes = pairs("--set", "KEY=VALUE", settings)
    print(
        load_api().export(
            data, out, name=name, finding=finding, settings=changes, overwrite=overwrite
        )
    )


@app.command(epilog="Example: pneumojax cache clear networks")
def cache(
    action: Annotated[str, Argument(metavar="[list|clear]")] = "list",
    stages: Annotated[
        list[str] | None, Argument(metavar="[STAGE]...", help="Only these stages.")
    ] = None,
) -> None:
    """Show or clear the cache of decoded images, networks, features and compiled code."""
    from pneumojax.core.cache import root

    rows = [
        {
            "stage": usage.stage,
            "entries": f"{usage.entries:,}",
            "unfinished": f"{usage.unfinished:,}",
            "size": f"{usage.bytes / 2**20:,.1f} MiB",
        }
        for usage in load_api().cache(action, stages or ())
    ]
    if rows:
        print_table("removed" if action == "clear" else "cached", rows)
    else:
        print("Nothing was removed." if action == "clear" else "Nothing is cached.")
    print(root())
