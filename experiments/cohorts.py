"""How far cohorts of 25 images lie from a training set, by thumbnails and by untrained features.

It prints the range that holds 90% of the cohorts of each source. No test row is read.
"""

import argparse
import functools
from typing import Any

import numpy as np
import pandas as pd

from pneumojax.backbones import NetworkConfig
from pneumojax.cli.base import load_api
from pneumojax.data import Dataset, sources, splits
from pneumojax.data.similarity import familiarity
from pneumojax.pipeline.stages import graph_features
from pneumojax.pipeline.stages.network_stages import encode_cached

COHORT, DRAWS, MOST_ROWS = 25, 200, 1000


def sample(source: str, split: str | None = None) -> Dataset:
    data = sources.read(source, graph_features.SIZE, loose=True)
    kept = data.splits == split if split else data.splits != "test"
    return data.take(np.random.default_rng(0).permutation(np.flatnonzero(kept))[:MOST_ROWS])


def ranges(rows: dict[str, Any], describe: familiarity.Describe) -> dict[str, str]:
    """The first two are what the measure is fitted on and scaled by."""
    (_, train), (_, validation), *cohorts = rows.items()
    state = familiarity.fit(train, validation, describe) | {"count": np.array([len(train)])}
    shift = functools.partial(familiarity.shift, state, describe=describe)
    draw, found = np.random.default_rng(0).permutation, {}
    for name, x in cohorts:
        shifts = [shift(x[draw(len(x))[:COHORT]]) for _ in range(DRAWS)]
        found[name] = "{:.2f} to {:.2f}".format(*np.quantile(shifts, [0.05, 0.95]))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, metavar="SOURCE", help="with a training split")
    parser.add_argument("--others", nargs="+", default=[], metavar="SOURCE")
    parser.add_argument("--backbone", default=graph_features.BACKBONE)
    options = parser.parse_args()
    load_api()
    config = NetworkConfig(options.backbone, image_size=graph_features.SIZE, frozen=True)
    network = graph_features.load(config.pinned())
    assert network is not None
    data = sample(options.data, "train")
    _, patient = np.unique(splits.link_groups(data), return_inverse=True)
    luck = np.random.default_rng(0).random(patient.max() + 1)[patient]
    parts = {"train": luck < 0.5, "scale": (luck >= 0.5) & (luck < 0.6), "the rest": luck >= 0.6}
    parts |= {
        f"of those, {c}": parts["the rest"] & (data.labels == c) for c in sorted({*data.labels})
    }
    sets = {name: data.take(np.flatnonzero(rows)) for name, rows in parts.items()}
    sets |= {source: sample(source) for source in options.others}
    small = {name: one.thumbnails[:] for name, one in sets.items()}  # type: ignore[index]
    deep = {name: encode_cached(network.encoder, network.view(one)) for name, one in sets.items()}
    table = {"thumbnails": ranges(small, familiarity.layouts), "features": ranges(deep, np.asarray)}
    print(pd.DataFrame(table).to_string())


if __name__ == "__main__":
    main()
