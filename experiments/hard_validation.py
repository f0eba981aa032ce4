"""Make a source whose validation split is hard, from another source's training images alone.

Whole clusters of look-alike images are held out, and each is then given another framing, contrast,
resolution and compression. Tune on the result with `pneumojax ablate --no-test`.
"""

import argparse
import io
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.cluster import KMeans

from pneumojax.data import Dataset, sources, splits

SIDE, CLUSTERS, HELD_OUT = 224, 24, 0.25


def held_out_clusters(dataset: Dataset, rng: np.random.Generator) -> np.ndarray:
    """Whether each row is held out. Each class gives up whole clusters, and whole patients."""
    coarse = [row.reshape(8, SIDE // 8, 8, -1).mean((1, 3)).ravel() for row in dataset.inputs[:]]
    table, groups = pd.DataFrame(coarse), splits.link_groups(dataset)
    centres, held = table.groupby(groups).transform("mean").to_numpy(), []
    for label in np.unique(dataset.labels):
        rows = np.flatnonzero(dataset.labels == label)
        cluster = KMeans(CLUSTERS, random_state=0).fit_predict(centres[rows])
        chosen = rng.choice(CLUSTERS, round(HELD_OUT * CLUSTERS), replace=False)
        held += groups[rows[np.isin(cluster, chosen)]].tolist()
    return np.isin(groups, held)


def shifted(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The image as another hospital might have stored it."""
    left, top, right, bottom = SIDE * rng.uniform(-0.1, 0.1, 4)
    image = Image.fromarray(pixels).crop((left, top, SIDE - right, SIDE - bottom))
    low, high = rng.uniform(-0.1, 0.2), rng.uniform(0.8, 1.1)
    curve = low + (high - low) * np.linspace(0, 1, 256) ** np.exp(rng.uniform(-0.5, 0.5))
    image = image.point(np.rint(255 * curve.clip(0, 1)).astype(int).tolist())
    side, file = int(rng.integers(SIDE // 2, SIDE)), io.BytesIO()
    image.resize((side, side)).save(file, "JPEG", quality=int(rng.integers(50, 95)))
    return np.asarray(Image.open(file).resize((SIDE, SIDE)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, metavar="SOURCE")
    parser.add_argument("--out", required=True, type=Path, metavar="FILE.npz")
    parser.add_argument("--training-rows", type=int, help="keep only so many, for speed")
    options, rng = parser.parse_args(), np.random.default_rng(0)
    if options.out.exists():
        parser.error(f"{options.out} exists.")
    dataset = sources.read(options.data, SIDE)
    fold = splits.make_split(dataset, splits.SplitConfig()).folds[0]
    dataset = dataset.take(np.r_[fold.train, fold.validation])
    held = held_out_clusters(dataset, rng)
    train = rng.permutation(np.flatnonzero(~held))[: options.training_rows]
    kept = dataset.take(np.r_[train, np.flatnonzero(held)])
    images = kept.inputs[:]
    images[len(train) :] = [shifted(image, rng) for image in images[len(train) :]]
    with options.out.open("wb") as file:
        np.savez(
            file,
            images=images,
            ids=kept.ids,
            labels=kept.labels,
            patients=splits.link_groups(kept),
            splits=np.where(np.arange(len(kept)) < len(train), "train", "validation"),
        )


if __name__ == "__main__":
    main()
