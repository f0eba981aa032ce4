"""Why a stored run gave its answers: heat maps, inner feature maps and a graph's neighbours."""

import dataclasses
import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pneumojax import saliency
from pneumojax.backbones import inner
from pneumojax.core import outputs
from pneumojax.core.errors import InputError, unknown
from pneumojax.data import Dataset, boxes, sources
from pneumojax.data.annotations import tidy
from pneumojax.data.classes import encode
from pneumojax.pipeline import migration, storage
from pneumojax.pipeline.description import describe
from pneumojax.pipeline.explain import heat, located, neighbors
from pneumojax.pipeline.model import Model
from pneumojax.pipeline.stages.chain import own_chain
from pneumojax.report import explanation as page
from pneumojax.saliency.geometry import peak

LOCALISATION = "localisation.json"
OF_NETWORK = (LOCALISATION, "maps.npz", "overlays", "averages", "inner")
FILES = ("explanations.csv", "report.html", "neighbors.csv", *OF_NETWORK)
PICTURES = ("overlays/[0-9]*-*.png", "averages/[0-9]*-*.png", "inner/[0-9]*-*.png")


@dataclasses.dataclass(frozen=True)
class Explanation(outputs.Written):
    """What `explain` returns: its folder, and the tables, maps and scores in it."""

    table: pd.DataFrame = dataclasses.field(repr=False)
    maps: np.ndarray | None = dataclasses.field(repr=False)
    neighbors: pd.DataFrame | None = dataclasses.field(repr=False)
    localisation: dict[str, Any] | None = dataclasses.field(repr=False)


def explain(
    run: Path,
    inputs: sources.Unlabelled,
    out: Path,
    *,
    method: Any,
    layer: str | None,
    target: str | None,
    inner_maps: bool,
    fold: int | None,
    site: str | None,
    data: sources.Source | None,
    reading: Mapping[str, Any],
    overwrite: bool,
) -> Explanation:
    folder = outputs.OutputFolder(out, FILES, PICTURES, FILES[2:])
    folder.check(overwrite)
    model = storage.load_model(run, reading)
    if method not in saliency.METHODS:
        raise unknown("method", method, saliency.METHODS)
    if target is not None and tidy(target) not in model.classes:
        raise unknown("class", target, model.classes)
    joins_rows = bool(model.adaptation or own_chain(model.experiment).graphs)
    has_graph = joins_rows and neighbors.known(model, run)
    if not (has_graph or heat.networks(model, fold)):
        raise InputError(f"{run} has no network and no neighbours, so there is nothing to show.")
    dataset = model.read(inputs, site)
    folder.check_inputs(dataset.files.tolist())
    model.check_inputs(dataset)
    # The class to explain is not known until the graph has seen every row. So the network's one
    # pass gives its features and a map for each class that could be called.
    wanted = model.classes if target is None else (tidy(target),)
    found = None
    if heat.networks(model, fold):
        numbers = encode(np.array(wanted), model.classes).tolist()
        found = heat.heat(model, dataset, numbers, fold, method, layer, "Heat maps")
    encoded = model.encoded(dataset, fold, found.vectors if found else ())
    table = model.table(dataset, fold, encoded)
    joined = neighbors.table(model, run, dataset, fold, encoded) if has_graph else None
    localised = None
    if found:
        table["explained"] = table["predicted"] if target is None else wanted[0]
        explained = table["explained"].to_numpy(str)
        classes = encode(explained, model.classes)
        if boxes.counts(dataset.boxes).any():  # They mark the disease, whichever class is called.
            disease = model.positive if target is None else wanted[0]
            maps = found.maps[:, wanted.index(disease)]
            model = migration.with_memory(model, run, dataset)[0]
            scores, summary = located.scored(model, dataset, maps, found.centers, fold)
            table, localised = table.join(scores), {"class": disease} | summary
        found = found._replace(maps=found.maps[np.arange(len(dataset)), encode(explained, wanted)])
    with folder.write(overwrite) as staging:
        averages = {}
        if found:
            table = table.join(_overlays(staging, dataset, found))
            averages = _averages(staging, model, dataset, found, classes)
            np.savez(staging / "maps.npz", ids=dataset.ids, maps=found.maps)
            if inner_maps:
                table["inner"] = _inner(staging, model, dataset, fold)
        shown, pictures = None, {}
        if joined is not None:
            shown = joined[(joined["row"] < page.MOST_ROWS) & (joined["fold"] == (fold or 0))]
            pictures = neighbors.pictures(model, shown, dataset, data)
            joined = joined[list(neighbors.COLUMNS)]
            outputs.write_csv(staging / "neighbors.csv", joined)
        outputs.write_csv(staging / "explanations.csv", table)
        if localised:
            outputs.write_json(staging / LOCALISATION, localised)
        about = {
            "localisation": localised,
            "method": method,
            "layer": found and found.layer,
            "steps": describe(model),
            "lacks_rows": joins_rows and not has_graph,
            "fold": fold or 0 if model.fold_count > 1 else None,
            "synthetic": dataset.synthetic,
        }
        page.write(staging, about, table, averages, shown, pictures)
    return Explanation(out, table, found.maps if found else None, joined, localised)


def _file(folder: Path, kind: str, number: int, name: str) -> str:
    """A picture's place. The number keeps apart names that are alike."""
    (folder / kind).mkdir(exist_ok=True)
    return f"{kind}/{number:04d}-{re.sub(r'[^0-9A-Za-z_-]', '_', name)[:80]}.png"


def _overlays(folder: Path, dataset: Dataset, found: heat.Heat) -> pd.DataFrame:
    """Draw each map over its original image, and say at which of its pixels the map peaks."""

    def draw(row: int) -> dict[str, Any]:
        image, one = dataset.original(row), found.maps[row]
        name = _file(folder, "overlays", row, Path(dataset.ids[row]).stem)
        picture = saliency.overlay(image, one, found.centers, boxes=dataset.boxes[row])
        picture.save(folder / name, compress_level=1)
        y, x = peak(one, found.centers, image.shape) if one.any() else (None, None)
        return {"overlay": name, "peak_row": y, "peak_column": x}

    with ThreadPoolExecutor(4) as threads:
        table = pd.DataFrame(threads.map(draw, range(len(dataset))))
    return table.astype({"peak_row": "Int64", "peak_column": "Int64"})


def _averages(
    folder: Path, model: Model, dataset: Dataset, found: heat.Heat, classes: np.ndarray
) -> dict[str, str]:
    """Each class's mean map, over the mean of the same images."""
    files = {}
    for number, mean in saliency.average_maps(found.maps, classes).items():
        rows, name = np.flatnonzero(classes == number), model.classes[number]
        image = sum(dataset.inputs[row].astype(float) for row in rows.tolist()) / len(rows)
        files[name] = _file(folder, "averages", number, name)
        under = heat.legible(np.asarray(np.rint(image), np.uint8))
        saliency.overlay(under, mean, found.centers).save(folder / files[name])
    return files


def _inner(folder: Path, model: Model, dataset: Dataset, fold: int | None) -> list[str]:
    encoder, files = heat.networks(model, fold)[0].encoder, []
    stages = inner.stage_names(encoder, model.experiment.network.image_size)
    images = model.experiment.enhance.apply(dataset).inputs
    for row, name in enumerate(dataset.ids):
        maps = inner.feature_maps(encoder, images[row : row + 1], stages)  # type: ignore[arg-type]
        files.append(_file(folder, "inner", row, Path(name).stem))
        saliency.contact_sheet({k: v[0] for k, v in maps.items()}).save(folder / files[-1])
    return files
