"""From the settings that a user varies to the cells of an ablation."""

import dataclasses
import itertools
import json
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pneumojax.core import settings
from pneumojax.core.errors import InputError
from pneumojax.data.readers import tables
from pneumojax.graphs.neighborhood import Neighborhood
from pneumojax.pipeline import effects
from pneumojax.pipeline.experiment import Experiment, defaults

MOST_RUNS = 20_000
Cells = Path | Sequence[Mapping[str, Any]]


class Cell(NamedTuple):
    values: dict[str, Any]  # Of every varied setting.
    experiment: Experiment

    def with_seed(self, seed: int) -> Experiment:
        return dataclasses.replace(self.experiment, seed=seed, seeds=1)


class Grid(NamedTuple):
    cells: list[Cell]
    seeds: list[int]

    def check_effects(self, images: bool) -> None:
        """Refuse a varied setting that no cell uses."""
        idle = [effects.idle(cell.experiment, images) for cell in self.cells]
        for key in self.cells[0].values:
            if all(key in reasons for reasons in idle):
                raise InputError(f"Varying {key} has no effect, because {idle[0][key]}.")


def make_grid(
    resolve: Callable[[Mapping[str, Any]], Experiment],
    vary: Mapping[str, Iterable[Any]],
    cells: Cells | None,
    seeds: int | None,
) -> Grid:
    """Each listed cell with each combination of the varied values.

    Args:
        resolve: From a cell's changes to its experiment.
        seeds: How many, counting up from the experiment's own. By default, its `seeds`.
    """
    listed = [{}] if cells is None else _read(cells) if isinstance(cells, Path) else list(cells)
    listed = [settings.flatten(cell) for cell in listed]
    options = {key: _values(key, values) for key, values in vary.items()}
    keys = list(dict.fromkeys(itertools.chain(*listed)))
    if twice := options.keys() & keys:
        raise InputError(f"{', '.join(twice)} is both varied and set by the cells. Drop one.")
    if not (keys := keys + list(options)) or not listed:
        raise InputError("Nothing is varied. Add --vary KEY=V1,V2 or --cells FILE.")
    if {"seed", "seeds"} & {*keys}:
        raise InputError("Give the number of seeds with --seeds, and the first with --seed.")
    if seeds is None:
        seeds = resolve({key: values[0] for key, values in options.items()} | dict(listed[0])).seeds
    count = len(listed) * math.prod(map(len, options.values())) * seeds
    if not 1 <= count <= MOST_RUNS:
        raise InputError(f"Cells times seeds must be from 1 to {MOST_RUNS:,}; got {count:,}.")
    found: dict[object, Cell] = {}
    for cell, combination in itertools.product(listed, itertools.product(*options.values())):
        experiment = resolve(cell | dict(zip(options, combination, strict=True)))
        # An image that is too small for one backbone only makes its cell impossible.
        settings.override(experiment, {"network.image_size": 1024}).check()
        known = {entry.key: entry.value for entry in settings.walk(experiment)}
        known |= {"graph.k": _neighborhood(known).degree}
        found.setdefault(tuple(known.items()), Cell({k: known[k] for k in keys}, experiment))
    return Grid(list(found.values()), list(range(experiment.seed, experiment.seed + seeds)))


def _neighborhood(known: Mapping[str, Any]) -> Neighborhood:
    return Neighborhood(
        **{f.name: known[f.metadata["key"]] for f in dataclasses.fields(Neighborhood)}
    )


def _values(key: str, given: Iterable[Any]) -> list[Any]:
    """Text is split at commas."""
    if not isinstance(given, str):
        values = list(given) if isinstance(given, Iterable) else [given]
    else:
        values = [_joined(key, value.strip()) for value in given.split(",") if value.strip()]
        if any(v.count("[") + v.count("(") != v.count("]") + v.count(")") for v in values):
            raise InputError(f"Commas part the values of {key}. Join a list's items by +: A+B,C.")
    if not values:
        raise InputError(f"{key} is given no value to vary over.")
    return values


def _joined(key: str, value: str) -> str:
    """Inside one value, `+` joins the items of a list. In a merge, it joins classes."""
    if "+" not in value or key == "data.merge":
        return value
    lists = {entry.key for entry in settings.walk(defaults()) if isinstance(entry.value, tuple)}
    return re.sub(r"\+(?=[^+])", ",", value) if key in lists else value


def _read(path: Path) -> list[Mapping[str, Any]]:
    """A JSON list of objects, or a table with a setting in each column. Blanks change nothing."""
    if not path.is_file():
        raise InputError(f"The file of cells, {path}, does not exist.")
    if path.suffix.lower() != ".json":
        known = {entry.key for entry in settings.walk(defaults())}
        table = tables.read_table(path, lambda name: name.lower() in known)
        keys = [key.lower() for key in table.columns]
        if len(set(keys)) < len(keys):
            raise InputError(f"{path} names a setting twice in its header.")
        rows = (zip(keys, row, strict=True) for row in table.to_numpy())
        return [{key: _joined(key, value) for key, value in row if value} for row in rows]
    try:
        listed = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from error
    if not (isinstance(listed, list) and all(isinstance(cell, dict) for cell in listed)):
        raise InputError(f'{path} must hold a list of cells, such as [{{"graph.k": 4}}].')
    return listed
