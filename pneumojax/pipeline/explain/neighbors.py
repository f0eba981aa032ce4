"""The rows that a graph joined each input to."""

import contextlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pneumojax.core import outputs
from pneumojax.core.errors import InputError
from pneumojax.data import Dataset, Features, sources
from pneumojax.data.config import Use
from pneumojax.pipeline.model import FoldModel, Model
from pneumojax.pipeline.seen import image_names, names_of
from pneumojax.pipeline.stages.chain import RESULT, TRAINING_ROWS, own_chain

MOST = 8
COLUMNS = ("id", "fold", "rank", "share", "neighbor", "among", "label", "site")


def known(model: Model, run: Path) -> bool:
    """Whether the folder says which image each stored row is."""
    return TRAINING_ROWS in model.folds[0].states[RESULT] and (run / "rows.csv").is_file()


def table(
    model: Model, run: Path, dataset: Dataset, fold: int | None, features: list[Features]
) -> pd.DataFrame | None:
    """`COLUMNS`, then the input's `row`, and the neighbour's `image` and `file`.

    Of an ensemble, it shows the first seed's graph.
    """
    seeds, chain = model.experiment.seeds, own_chain(model.experiment)
    models, features = model.chosen(fold)[::seeds], features[::seeds]
    given = pd.DataFrame(
        {"id": dataset.ids, "label": "", "site": dataset.sites, "image": image_names(dataset)}
    ).assign(file=pd.Series(dataset.files.tolist(), dtype=object))  # A path need not be UTF-8.
    parts = []
    each = zip(models, _training_rows(run, models), features, strict=True)
    for number, (fitted, bank, rows) in enumerate(each, fold or 0):
        if (near := chain.neighbors(fitted.states[RESULT], rows, MOST)) is None:
            return None
        found, shares, in_bank = near
        row, rank = np.nonzero(shares > 0)
        others = (bank if in_bank else given).iloc[found[row, rank]]
        columns: Any = {"id": dataset.ids[row], "fold": number, "rank": rank + 1, "row": row}
        parts.append(
            others.rename(columns={"id": "neighbor"}).assign(
                **columns, share=shares[row, rank], among="training" if in_bank else "inputs"
            )
        )
    joined = pd.concat(parts).sort_values(["row", "fold", "rank"], ignore_index=True)
    return joined[[*COLUMNS, "row", "image", "file"]]


def _training_rows(run: Path, models: tuple[FoldModel, ...]) -> list[pd.DataFrame]:
    places = [model.states[RESULT][TRAINING_ROWS] for model in models]
    with contextlib.suppress(KeyError, IndexError, ValueError):
        rows = outputs.read_csv(run / "rows.csv")
        found = [rows.iloc[place["rows"]] for place in places]
        if all(
            list(f["image"]) == names_of(p["images"]) for f, p in zip(found, places, strict=True)
        ):
            return found
    raise InputError(f"The run folder {run} is damaged: its rows.csv was cut, sorted or changed.")


def pictures(
    model: Model, shown: pd.DataFrame, dataset: Dataset, source: sources.Source | None
) -> dict[str, np.ndarray]:
    """The neighbours' images by name, where they can still be found with the same pixels."""
    size, pools = model.experiment.network.image_size, [dataset]
    if source is not None:
        pools.append(sources.read(source, size, model.experiment.data, use=Use.PREDICT))
    elif files := [name for name in shown["file"].unique() if Path(name).is_file()]:
        with contextlib.suppress(InputError):  # The page says which pictures it lacks.
            pools.append(sources.read_unlabelled(files, size))
    found = {}
    for pool in pools:
        names = np.array(image_names(pool))
        for row in np.flatnonzero(np.isin(names, shown["image"]) & pool.inputs.are_images):
            found[str(names[row])] = pool.inputs[int(row)]
    return found
