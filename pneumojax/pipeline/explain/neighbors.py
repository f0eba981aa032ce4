"""The rows that a graph joined each input to."""

import contextlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pneumojax.core import outputs
from pneumojax.core.errors import InputError
from pneumojax.core.steps import Arrays, Neighbors
from pneumojax.data import Dataset, sources
from pneumojax.data.config import Use
from pneumojax.data.readers.expansion import file_and_slice
from pneumojax.pipeline.encoders import Encoded
from pneumojax.pipeline.model import Model
from pneumojax.pipeline.seen import image_hashes, image_names, names_of
from pneumojax.pipeline.stages.chain import RESULT, TRAINING_ROWS, own_chain

MOST = 8
COLUMNS = ("id", "fold", "rank", "share", "neighbor", "among", "label", "site")


def known(model: Model, run: Path) -> bool:
    """Whether the folder says which image each stored row is."""
    stored = model.adaptation or TRAINING_ROWS in model.folds[0].states[RESULT]
    return bool(stored) and (run / "rows.csv").is_file()


def table(
    model: Model, run: Path, dataset: Dataset, fold: int | None, encoded: Encoded
) -> pd.DataFrame | None:
    """`COLUMNS`, then the input's `row`, and the neighbour's `image` and `file`.

    Of an ensemble, it shows the first seed's graph, and of an adapted run the local graph.
    """
    seeds, chain = model.experiment.seeds, own_chain(model.experiment)
    models = model.chosen(fold)[::seeds]
    given = pd.DataFrame(
        {"id": dataset.ids, "label": "", "site": dataset.sites, "image": image_names(dataset)}
    ).assign(file=pd.Series(dataset.files.tolist(), dtype=object))  # A path need not be UTF-8.
    parts = []
    if own := model.adaptation:
        near = own.fitted.graph.locate(own.fitted.state, encoded.views, image_hashes(dataset)).near
        shares = np.full(near.shape, 1 / near.shape[1])[:, :MOST]
        places, kind = [own.places], "local"
        each: list[Neighbors | None] = [Neighbors(near[:, :MOST], shares, True)]
    else:
        places, kind = [one.states[RESULT][TRAINING_ROWS] for one in models], "training"
        pairs = zip(models, encoded.features[::seeds], strict=True)
        each = [chain.neighbors(one.states[RESULT], rows, MOST) for one, rows in pairs]
    banks = _stored_rows(run, places)
    for number, (bank, joined_to) in enumerate(zip(banks, each, strict=True), fold or 0):
        if joined_to is None:
            return None
        found, shares, in_bank = joined_to
        row, rank = np.nonzero(shares > 0)
        others = (bank if in_bank else given).iloc[found[row, rank]]
        columns: Any = {"id": dataset.ids[row], "fold": number, "rank": rank + 1, "row": row}
        parts.append(
            others.rename(columns={"id": "neighbor"}).assign(
                **columns, share=shares[row, rank], among=kind if in_bank else "inputs"
            )
        )
    joined = pd.concat(parts).sort_values(["row", "fold", "rank"], ignore_index=True)
    return joined[[*COLUMNS, "row", "image", "file"]]


def _stored_rows(run: Path, places: list[Arrays]) -> list[pd.DataFrame]:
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
    elif files := [
        name for name in shown["file"].unique() if file_and_slice(Path(name))[0].is_file()
    ]:
        with contextlib.suppress(InputError):  # The page says which pictures it lacks.
            pools.append(sources.read_unlabelled(files, size))
    found = {}
    for pool in pools:
        names = np.array(image_names(pool))
        for row in np.flatnonzero(np.isin(names, shown["image"]) & pool.inputs.are_images):
            found[str(names[row])] = pool.inputs[int(row)]
    return found
