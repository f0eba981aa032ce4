"""The audit's page, with pictures of what it found."""

import collections
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from pneumojax.auditing import overlap, probes
from pneumojax.data import Dataset
from pneumojax.data.dataset import THUMBNAIL
from pneumojax.data.findings import file_kinds
from pneumojax.data.similarity import copies
from pneumojax.report import html

SIDE = 192
MOST_GROUPS, MOST_IN_GROUP, MOST_PAIRS, MOST_LINES = 12, 4, 6, 100
MOST_AVERAGED = 2000


def write(path: Path, dataset: Dataset, facts: Mapping[str, Any]) -> None:
    images = dataset.inputs.are_images
    kinds = file_kinds(dataset)
    html.write(
        path,
        "audit",
        title=f"Audit of {dataset.name}",
        facts=facts,
        galleries=_galleries(dataset, facts["near_copies_sought"]) if images else {},
        means=_class_means(dataset, facts["classes"]) if images else {},
        formats={
            kind: collections.Counter(dataset.labels[kinds == kind].tolist())
            for kind in np.unique(kinds).tolist()
        },
        reasons=collections.Counter(row["reason"] for row in facts["cleaned"]["removed"]),
        probe_title=probes.title,
        telling_auc=probes.TELLING_AUC,
        most=MOST_LINES,
    )


def _galleries(dataset: Dataset, near: bool) -> dict[str, list[dict[str, Any]]]:
    def gravity(rows: np.ndarray) -> list[bool]:
        crossed = overlap.crossings(dataset, rows)
        return [name not in crossed for name in ("splits", "labels", "sites")]

    def group(rows: np.ndarray) -> dict[str, Any]:
        kind = "Identical" if len(set(dataset.digests[rows])) == 1 else "Near copies"
        crossed = " and ".join(overlap.crossings(dataset, rows))
        more = f", {len(rows)} in all" * (len(rows) > MOST_IN_GROUP)
        return _shown(dataset, rows, kind + more + f", across {crossed}" * bool(crossed))

    groups = sorted(overlap.groups_of(dataset.copies), key=gravity)
    galleries = {"copies": [group(rows) for rows in groups[:MOST_GROUPS]]}
    if near:
        pairs = copies.similar_pairs(dataset)
        order = np.argsort(pairs.similarity, kind="stable")
        apart = np.not_equal(*dataset.copies[pairs.rows.T])
        sides = {"above": order[pairs.are_copies[order]], "below": order[apart[order]][::-1]}
        for side, chosen in sides.items():
            galleries[side] = [
                _shown(dataset, pairs.rows[at], f"Agreement {pairs.similarity[at]:.2f}")
                for at in chosen[:MOST_PAIRS]
            ]
    return galleries


def _shown(dataset: Dataset, rows: np.ndarray, caption: str) -> dict[str, Any]:
    columns = (dataset.labels, dataset.splits, dataset.sites)
    pictures = [
        {
            "id": dataset.ids[row],
            "about": " · ".join(column[row] for column in columns if column[row]),
            "source": _embedded(_square(dataset.original(row))),
        }
        for row in rows[:MOST_IN_GROUP]
    ]
    return {"caption": caption, "pictures": pictures}


def _class_means(dataset: Dataset, classes: Mapping[str, int]) -> dict[str, str]:
    """The mean image of each class, with a line inside the border that the probe sees."""
    means = {}
    for label in list(classes)[:MOST_GROUPS]:
        rows = np.flatnonzero(dataset.labels == label)
        mean = dataset.inputs[rows[:: len(rows) // MOST_AVERAGED + 1]].mean(0)
        picture = _square(np.rint(mean).astype(np.uint8)).convert("RGB")
        edge = SIDE * probes.BORDER // THUMBNAIL
        ImageDraw.Draw(picture).rectangle((edge, edge, SIDE - edge, SIDE - edge), outline="#e69f00")
        means[label] = _embedded(picture)
    return means


def _square(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels).resize((SIDE, SIDE), Image.Resampling.BICUBIC)


def _embedded(picture: Image.Image) -> str:
    picture.save(file := io.BytesIO(), "jpeg", quality=88, subsampling=0)
    return html.embed(file.getvalue(), "jpeg")
