"""The paper's batches in two orders, to show what sorting them by class does.

This is the only code that lets a held-out label near a model. Its output goes to the controls of
a report and nowhere else.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from jax import Array

from pneumojax.pipeline.chain import Chain
from pneumojax.pipeline.sweep import Outcome, Parts, sweep
from pneumojax.transforms import Reconstruction

SMALL_SET = 1000
SORTED = "sorted_batches"


def paper_batches(training_rows: int) -> tuple[int, int]:
    """The paper's batch size and `k`: for its X-rays, or for its much smaller CT set."""
    return (128, 96) if training_rows >= SMALL_SET else (32, 28)


def sorted_by_class(
    chains: Sequence[Chain], parts: Parts, labels: Mapping[str, np.ndarray], key: Array
) -> Iterator[Outcome]:
    """`sweep`, with the batches of every split ordered by its `labels`."""
    return sweep(chains, parts, labels["train"], key, batch_order=labels)


def batch_controls(
    own: Chain, parts: Parts, labels: Mapping[str, np.ndarray], key: Array
) -> dict[str, dict[str, np.ndarray]]:
    """The output on each held-out split when the paper's graph takes the place of the run's."""
    size, k = paper_batches(len(parts["train"]))
    graph = Reconstruction(k=k, batch_size=size, scope="batch")
    chain = [Chain(own.transforms | {"graph": graph}, own.classifier)]
    ((_, shuffled),) = sweep(chain, parts, labels["train"], key)
    ((_, leaking),) = sorted_by_class(chain, parts, labels, key)
    return {"shuffled_batches": shuffled, SORTED: leaking}
