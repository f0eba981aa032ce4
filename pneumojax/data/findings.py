"""What is cheap to find wrong with a data set, in sentences for a run's report."""

from pathlib import PurePath

import numpy as np
import pandas as pd

from pneumojax.data import attributes
from pneumojax.data.dataset import Dataset
from pneumojax.data.linking import spread
from pneumojax.data.splits import link_groups

# A shortcut is named if a class's share differs by this much, and by this many standard errors.
LEAST_GAP, LEAST_Z = 0.25, 4


def cheap_findings(dataset: Dataset, fitted: np.ndarray) -> list[str]:
    """Copies among all rows, and shortcuts among the rows `fitted`. No other label is read."""
    found = _copies(dataset)
    data = dataset.take(fitted)
    area, groups = data.shapes.prod(1), link_groups(data)
    middle = np.median(area)
    properties = {
        "site": np.char.add("from ", np.where(data.sites == "", "no site", data.sites)),
        "file format": np.char.add("saved as ", file_kinds(data)),
        "image size": np.char.add(
            np.where(area > middle, "of over", "of up to"), f" {middle:,.0f} pixels"
        ),
    }
    for name, values in attributes.unpacked(data.attributes).items():
        properties[name] = np.char.add(
            f"whose {name} is ", np.where(values == "", "unknown", values)
        )
    for name, values in properties.items():
        if example := _giveaway(values, data.labels, groups):
            found.append(f"The {name} predicts the label, and a model can learn that: {example}.")
    return [*found, "The command audit shows these faults of the data in full."] if found else []


def file_kinds(dataset: Dataset) -> np.ndarray:
    """Each row's container, colour mode and suffix, such as `PNG RGBA (.png)`."""
    suffixes = [PurePath(file).suffix.lower() for file in dataset.files.tolist()]
    # What follows the last dot of a DICOM file's name is often a serial number.
    marks = [f" ({suffix})" if suffix[1:2].isalpha() else "" for suffix in suffixes]
    return np.char.add(dataset.forms, marks)


def _copies(dataset: Dataset) -> list[str]:
    _, group, sizes = np.unique(dataset.copies, return_inverse=True, return_counts=True)
    if not (count := (sizes[group] > 1).sum()):
        return []
    across = len(np.unique(group[spread(dataset.sites, group) > 1]))
    where = f", {across} of them across sites" if across else ""
    return [
        f"{count} rows are copies of one another, in {(sizes > 1).sum()} groups{where}. No group "
        "is both trained and tested on."
    ]


def _giveaway(values: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> str:
    """The value that tells most about a class, if any does. Each patient counts once for it."""
    rows = pd.DataFrame({"value": values, "label": labels, "group": groups})
    once = rows.drop_duplicates()
    table = once.groupby(["value", "label"]).size().unstack(fill_value=0)
    if len(table) < 2:
        return ""
    counts = table.to_numpy()
    inside, totals = counts.sum(1, keepdims=True), counts.sum(0)
    outside, share = len(once) - inside, totals / len(once)
    gap = counts / inside - (totals - counts) / outside
    z = gap / np.sqrt(share * (1 - share) * (1 / inside + 1 / outside) + 1e-12)
    z[gap < LEAST_GAP] = 0
    if z.max() < LEAST_Z:
        return ""
    row, column = np.unravel_index(z.round(6).argmax(), z.shape)
    value, label = table.index[row], table.columns[column]
    has, is_class = values == value, labels == label
    return (
        f"{is_class[has].mean():.0%} of the {has.sum()} training rows {value} are {label}, "
        f"against {is_class[~has].mean():.0%} of the others"
    )
