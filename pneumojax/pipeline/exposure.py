"""Whether a network's starting weights may have seen the images that it is scored on."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pneumojax.backbones import NetworkConfig, weights
from pneumojax.backbones.base import UNLISTED_XRAYS
from pneumojax.data import Dataset
from pneumojax.pipeline import storage
from pneumojax.pipeline.model import Model

_HEX8 = "[0-9a-f]{8}"
# How a public set shows in the name of a source, a site or a file. RSNA's images are NIH's.
SIGNS = {
    "NIH ChestX-ray14": (
        r"(?<![a-z])(nih|rsna)(?![a-z])|chest.?x.?ray.?(8|14)(?!\d)|(?<!\d)0\d{7}_\d{3}(?!\d)"
        rf"|{_HEX8}-[0-9a-f]{{4}}-4[0-9a-f]{{3}}-[0-9a-f]{{4}}-[0-9a-f]{{12}}"
    ),
    "CheXpert": r"chexpert|patient\d{5}/study\d",
    "MIMIC-CXR": rf"mimic|p1\d{{7}}/s5\d{{7}}|{_HEX8}(-{_HEX8}){{4}}",
    "PadChest": r"padchest|\d{30,}_[-0-9a-z]{6,}",
    "BRAX": r"(?<![a-z])brax(?![a-z])",
}


def trained_on(config: NetworkConfig) -> Sequence[str] | None:
    """The sets behind the starting weights, through any run that passed them on; or `None`."""
    if weights.is_a_run(config):
        return recorded(storage.read_config(Path(config.weights).expanduser() / "config.json")[0])
    return weights.trained_on(config)


def recorded(record: Mapping[str, Any]) -> Sequence[str] | None:
    return record.get("weights", {}).get("trained_on", ())


def of_model(
    model: Model, record: Mapping[str, Any], dataset: Dataset, rows: np.ndarray
) -> list[str]:
    """The `notes` of a stored run's network, and of each backbone that its graphs are built on."""
    others = filter(None, (model.graph_encoder, model.adaptation and model.adaptation.encoder))
    each = [recorded(record), *(weights.trained_on(other.config) for other in others)]
    return list(dict.fromkeys(note for sets in each for note in notes(sets, dataset, rows)))


def notes(sets: Sequence[str] | None, dataset: Dataset, rows: np.ndarray) -> list[str]:
    """What must be said beside figures on these rows."""
    if dataset.synthetic or not len(rows):
        return []
    if sets is None or UNLISTED_XRAYS in sets:
        return [
            "The starting weights do not say which images they were trained on. If those include "
            "this source's, its test images may have been seen, and the figures are optimistic."
        ]
    found, medical = [], [name for name in sets if name in SIGNS]
    columns = (dataset.ids, dataset.sites, dataset.patients)
    for name in medical:
        sign = re.compile(SIGNS[name], re.IGNORECASE).search
        named = zip(*(column[rows].tolist() for column in columns), strict=True)
        if count := len(rows) if sign(dataset.name) else sum(any(map(sign, n)) for n in named):
            found.append(
                f"The starting weights were trained on {name}"
                + ", from which RSNA's images come" * name.startswith("NIH")
                + f". By their names, {count} of the {len(rows)} rows are from that set, "
                "so these test images may have been seen, and the figures are optimistic."
            )
    if medical and not found:  # Compilations rename the files that they draw from such sets.
        found.append(
            f"The starting weights were trained on {', '.join(medical)}. No name here points to "
            "those, but the figures are optimistic if this source draws on them."
        )
    return found
