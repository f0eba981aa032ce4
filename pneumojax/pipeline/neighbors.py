"""The rows that a graph joined each input to."""

import contextlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pneumojax.classifiers import GraphClassifier
from pneumojax.core import outputs
from pneumojax.core.errors import InputError
from pneumojax.data import Dataset, sources
from pneumojax.data.config import Use
from pneumojax.pipeline.chain import RESULT, TRAINING_ROWS, chains
from pneumojax.pipeline.model import FoldModel, Model
from pneumojax.pipeline.seen import image_names, names_of
from pneumojax.transforms import Reconstruction

MOST = 8
COLUMNS = ("id", "fold", "rank", "share", "neighbor", "among", "label", "site")


def known(model: Model, run: Path) -> bool:
    """Whether the folder says which image each stored row is. Those of version 0.1 do not."""
    return TRAINING_ROWS in model.folds[0].states[RESULT] and (run / "rows.csv").is_file()


def table(model: Model, run: Path, dataset: Dataset, fold: int | None) -> pd.DataFrame:
    """`COLUMNS`, then the input's `row`, and the neighbour's `image` and `file`."""
    stored = [_training_rows(run, own) for own in model.chosen(fold)]
    given = pd.DataFrame(
        {"id": dataset.ids, "label": "", "site": dataset.sites, "image": image_names(dataset)}
    ).assign(file=pd.Series(dataset.files.tolist(), dtype=object))  # A path need not be UTF-8.
    parts = []
    for number, (own, bank) in enumerate(zip(model.chosen(fold), stored, strict=True), fold or 0):
        found, shares, in_bank = _find(model, own, dataset)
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


def _training_rows(run: Path, own: FoldModel) -> pd.DataFrame:
    stored = own.states[RESULT][TRAINING_ROWS]
    with contextlib.suppress(KeyError, IndexError, ValueError):
        rows = outputs.read_csv(run / "rows.csv").iloc[stored["rows"]]
        if list(rows["image"]) == names_of(stored["images"]):
            return rows
    raise InputError(f"The run folder {run} is damaged: its rows.csv was cut, sorted or changed.")


def _find(model: Model, own: FoldModel, dataset: Dataset) -> tuple[np.ndarray, np.ndarray, bool]:
    """Each input's neighbours, their shares, and whether they are training rows."""
    chain, state = chains(model.experiment)[RESULT], own.states[RESULT]
    features = model.features(dataset, own)
    if isinstance(graph := chain.transforms.get("graph"), Reconstruction):
        rows = chain.transform(state, features, until="graph")
        return *graph.nearest(state["graph"], rows, MOST), graph.scope == "bank"
    assert isinstance(chain.classifier, GraphClassifier)
    rows = chain.transform(state, features)
    found, shares = chain.classifier.neighbors(state["classifier"], rows, MOST)
    return found, shares, True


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
