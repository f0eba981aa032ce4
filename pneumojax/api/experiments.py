"""Running a recipe, a grid of them, and comparing the results."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypedDict, Unpack

from pneumojax import recipes
from pneumojax.api.options import Location, Merge, Names, as_path, merges
from pneumojax.core import processes
from pneumojax.core import settings as keyed
from pneumojax.core.errors import InputError
from pneumojax.core.progress import log
from pneumojax.data.sources import Source
from pneumojax.pipeline import ablation, storage
from pneumojax.pipeline.commands import compare as comparing
from pneumojax.pipeline.commands import run as running
from pneumojax.pipeline.commands.results import Results
from pneumojax.pipeline.experiment import Experiment


class Options(TypedDict, total=False):
    """What `run` and `ablate` change in a recipe.

    Attributes:
        preset: `quick`, `standard` (the default) or `paper`.
        split: `official`, `holdout`, `kfold:5` or `leave-site-out`.
        classes, sites: Keep only these.
        merge: Such as `{"rest": ["normal", "pneumonia"]}`, or `"rest=normal+pneumonia"`.
        settings: Any others, such as `{"graph.k": 8}`.
    """

    preset: str | None
    backbone: str | None
    image_size: int | None
    epochs: int | None
    seed: int | None
    split: str | None
    classes: Names
    merge: Merge
    positive: str | None
    finding: str | None
    sites: Names
    settings: Mapping[str, Any] | None


KEYS = {
    "backbone": "network.backbone",
    "image_size": "network.image_size",
    "epochs": "train.epochs",
    "seed": "seed",
    "seeds": "seeds",
    "split": "split.kind",
    **{name: f"data.{name}" for name in ("classes", "merge", "positive", "finding", "sites")},
}


def run(
    recipe: Location,
    data: Source,
    out: Location,
    *,
    seeds: int | None = None,
    no_test: bool = False,
    overwrite: bool = False,
    command: str = "pneumojax.run, from Python",
    **options: Unpack[Options],
) -> Results:
    """Train a recipe on a source, score it beside its controls, and write a run folder.

    Args:
        recipe: A recipe's name, or the path of a `config.json`.
        data: A folder, a manifest or a DataFrame, an .npz file, `phantom`, `pneumoniamnist`, or a
            mapping with
            `images` or `features`, `labels`, and any of `ids`, `splits`, `sites` and `patients`.
            A list of sources is joined, each as a site.
        out: The run folder.
        seeds: Train this many models on one split, and average them. By default, one.
        no_test: Leave the test split unscored, for tuning.
        overwrite: Replace a finished run in `out`.
        command: What the run records as having started it.
        options: `preset`, `backbone`, `image_size`, `epochs`, `seed`, `split`, `classes`, `merge`,
            `positive`, `finding` and `sites`, as on the command line, and `settings` for `--set`.
    """
    resolve, record, typed = _resolver(recipe, options, command, seeds)
    return running.run(
        resolve({}),
        data,
        as_path(out),
        record=record,
        typed=typed,
        test=not no_test,
        overwrite=overwrite,
    )


def ablate(
    recipe: Location,
    data: Source,
    out: Location,
    *,
    vary: Mapping[str, Iterable[Any]] | None = None,
    cells: Location | Sequence[Mapping[str, Any]] | None = None,
    seeds: int | None = None,
    sorted_control: bool = False,
    part: str | None = None,
    no_test: bool = False,
    overwrite: bool = False,
    command: str = "pneumojax.ablate, from Python",
    **options: Unpack[Options],
) -> ablation.Ablation | None:
    """Score a grid of settings, and choose among them on validation rows. The rest is as `run`.

    Args:
        vary: The values of each setting, such as `{"graph.k": [2, 4, 8]}`.
        cells: Settings that go together, as a list of mappings or as a .csv or .json file.
        seeds: How many seeds each cell is run with. By default, one.
        sorted_control: Also score each cell with its batches sorted by class, which leaks labels.
        part: `I/N`, with `I` from 0: fit only that share of the grid into the cache, and return
            `None`. The same call without `part` then merges the shares.
    """
    processes.require_one("ablate", "Split its grid over jobs with --part.")
    resolve, record, typed = _resolver(recipe, options, command)
    listed = as_path(cells) if isinstance(cells, str | os.PathLike) else cells
    grid = ablation.make_grid(resolve, vary or {}, listed, seeds)
    if part is not None:
        found = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", str(part))
        if not found or int(found[1]) >= int(found[2]):
            raise InputError(f"--part takes I/N with I from 0 to N - 1, such as 0/4; got {part}.")
        own, count = int(found[1]), int(found[2])
        ablation.fit_part(grid, data, own, count, test=not no_test, sorted_control=sorted_control)
        return None
    return ablation.ablate(
        grid,
        data,
        as_path(out),
        record=record,
        typed=typed,
        test=not no_test,
        sorted_control=sorted_control,
        overwrite=overwrite,
    )


def compare(
    runs: Sequence[Location], out: Location, *, split: str | None = None, overwrite: bool = False
) -> comparing.Comparison:
    """Test the differences between runs, or evaluations, that were scored on the same images.

    A run and its evaluations on other images are set side by side.

    Args:
        split: `test` or `validation`. By default it is `test`, if that was scored.
    """
    folders = [runs] if isinstance(runs, str | os.PathLike) else runs
    return comparing.compare([as_path(run) for run in folders], as_path(out), split, overwrite)


def _resolver(
    recipe: Location, options: Options, command: str, seeds: int | None = None
) -> tuple[Callable[[Mapping[str, Any]], Experiment], dict[str, str], list[str]]:
    """A function from further changes to the experiment, what the output records of it, and the
    keys that the user set."""
    if strange := options.keys() - Options.__annotations__:
        raise TypeError(f"Unexpected keyword argument {strange.pop()!r}.")
    named: dict[str, Any] = {**options, "merge": merges(options.get("merge")), "seeds": seeds}
    changes = keyed.flatten(options.get("settings") or {})
    for option, key in KEYS.items():
        value = named.get(option)
        if value is not None and str(changes.setdefault(key, value)) != str(value):
            raise InputError(f"{key} is given twice, as {value} and as {changes[key]}.")
    name, preset, stored = str(recipe), options.get("preset"), dict[str, Any]()
    if name.lower().endswith(".json"):
        record, stored = storage.read_config(as_path(name))
        if "recipe" not in record or preset is not None:
            raise InputError(f'{name} must name its "recipe" and any "preset", without --preset.')
        if "trained_on" in record:
            log.warning(
                "%s is of an adapted run. This trains its recipe, with no adaptation.", name
            )
        storage.require_plugins(as_path(name), record)
        name, preset = str(record["recipe"]), record.get("preset")
    chosen = str(preset or recipes.DEFAULT_PRESET)

    def resolve(varied: Mapping[str, Any]) -> Experiment:
        if both := varied.keys() & changes:
            raise InputError(f"{', '.join(both)} is both varied and fixed. Drop one.")
        return recipes.resolve(name, chosen, {**changes, **varied}, stored)

    return resolve, {"recipe": name, "preset": chosen, "command": command}, list(changes)
