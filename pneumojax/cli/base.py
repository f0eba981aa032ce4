"""What the commands share."""

import logging
import os
import shlex
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import pneumojax
from pneumojax.core import memory
from pneumojax.core.errors import InputError
from pneumojax.core.processes import leads

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

SOURCE = "A folder, a manifest, an .npz file, tfds:NAME, pneumoniamnist or phantom."
Data = Annotated[
    list[str], Option(metavar="SOURCE", help=f"{SOURCE} Repeat it as NAME=SOURCE to join sites.")
]
Out = Annotated[Path, Option(help="The folder to write.")]
Run = Annotated[Path, Argument(help="A run folder.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is at --out.")]
Classes = Annotated[list[str] | None, Option(metavar="A,B", help="Keep only these classes.")]
Merge = Annotated[
    list[str] | None, Option(metavar="NEW=A+B", help="Make one class of several; repeatable.")
]
Finding = Annotated[
    str | None, Option(metavar="NAME", help="Of a table with several; by default pneumonia.")
]
Sites = Annotated[list[str] | None, Option(metavar="A,B", help="Keep only these sites.")]


def _load_plugins(context: typer.Context, places: list[str] | None) -> list[str] | None:
    """A command's are loaded as they are parsed. The root's wait until processes have joined."""
    for place in places or () if context.parent and not context.resilient_parsing else ():
        load_api().load_plugin(place)
    return places


Plugins = Annotated[
    list[str] | None,
    Option(
        "--plugin",
        metavar="MODULE",
        help="A module or a .py file that registers your own parts; repeatable.",
        callback=_load_plugins,
    ),
]


def _version(asked: bool) -> None:
    if asked:
        print(pneumojax.__version__)
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, Option("--version", callback=_version, help="Show the version.")
    ] = False,
    distributed: Annotated[
        bool, Option("--distributed", help="Join the other processes that srun or mpirun started.")
    ] = False,
    coordinator: Annotated[
        str | None, Option(metavar="HOST:PORT", help="With no scheduler: the first process.")
    ] = None,
    processes: Annotated[int | None, Option(help="How many processes take part.")] = None,
    process: Annotated[int | None, Option(help="This one's number, from 0.")] = None,
    plugins: Plugins = None,
) -> None:
    """Leak-free classification of chest X-rays and CT with graph methods. Not a medical device."""
    if distributed or (coordinator, processes, process) != (None, None, None):
        load_api().distribute(coordinator, processes, process)
    for place in plugins or ():
        load_api().load_plugin(place)


def load_api() -> Any:
    """The API, set up as only a program that owns its process may: progress and compile cache."""
    memory.keep_freed_memory()
    with memory.lasting():
        import jax

        from pneumojax import api
        from pneumojax.core import cache, cache_entries, progress

    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        jax.config.update("jax_compilation_cache_dir", str(cache.root() / cache_entries.COMPILED))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    progress.log.handlers = [logging.StreamHandler()]
    progress.log.propagate = False
    progress.log.setLevel(logging.INFO if leads() else logging.ERROR)
    return api


def command_line() -> str:
    return shlex.join(["pneumojax", *sys.argv[1:]])


def pairs(option: str, form: str, given: Iterable[str] | None) -> dict[str, str]:
    """The keys and values of a repeated `KEY=VALUE` option."""
    found: dict[str, str] = {}
    for item in given or ():
        key, equals, value = item.partition("=")
        if not equals:
            raise InputError(f"{option} takes {form}; got {item!r}.")
        if found.setdefault(key.strip(), value) != value:
            raise InputError(f"{option} gives {key} twice. Give it once; commas join its items.")
    return found


def as_keywords(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """A command's parameters as those of its function."""
    given: dict[str, Any] = {
        name: None if value == [] else value
        for name, value in parameters.items()
        if name != "plugins"
    }
    given["settings"] = pairs("--set", "KEY=VALUE, such as graph.k=8", given["settings"])
    return given | {name: ",".join(given[name]) for name in ("classes", "sites") if given.get(name)}
