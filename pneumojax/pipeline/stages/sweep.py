"""The one engine that fits chains, for `run` and for `ablate`. Shared work is done once."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import jax
import numpy as np
import threadpoolctl
from jax import Array

from pneumojax.classifiers import Classifier
from pneumojax.core import processes
from pneumojax.core.ahead import ahead
from pneumojax.core.steps import ask
from pneumojax.data import Features
from pneumojax.pipeline.stages.chain import CLASSIFIER, Chain, ChainState, classify
from pneumojax.transforms import Transform

Parts = dict[str, Features]  # `train`, and the held-out splits.


class Outcome(NamedTuple):
    """A chain's position among those given, its state, and its output on each held-out split."""

    number: int
    state: ChainState
    outputs: dict[str, np.ndarray]


class _Transformed(NamedTuple):
    number: int
    states: list[dict[str, np.ndarray]]
    parts: Parts


def sweep(
    chains: Sequence[Chain], parts: Parts, labels: Mapping[str, np.ndarray], key: Array
) -> Iterator[Outcome]:
    """Fit each chain and score the held-out parts, and yield each as it is finished.

    Args:
        labels: Of each part. A held-out part's reach only the chains that sort their batches.
    """
    # Chains that differ in their transforms give the classifier the same key.
    transform_key, classifier_key = jax.random.split(key)

    def transformed(sorts: bool) -> Iterator[_Transformed]:
        steps = {
            n: [*c.transforms.values()] for n, c in enumerate(chains) if c.sorts_batches == sorts
        }
        return _walk(steps, [], parts, labels["train"], transform_key, labels if sorts else {})

    def classified(item: tuple[Classifier, list[_Transformed]]) -> list[Outcome]:
        classifier, group = item
        trains = [one.parts["train"] for one in group]
        states = ask(classifier, "fit_each", trains, labels["train"], classifier_key)
        return [
            Outcome(
                number,
                dict(zip(chains[number].transforms, earlier, strict=True)) | {CLASSIFIER: state},
                {n: classify(classifier, state, rows) for n, rows in done.items() if n != "train"},
            )
            for state, (number, earlier, done) in zip(states, group, strict=True)
        ]

    groups = _grouped(chains, itertools.chain(transformed(False), transformed(True)))
    # Training a head keeps one core busy, so two groups run while the next is being transformed.
    # BLAS's own threads would only spin against XLA's. Several processes must keep one order.
    with threadpoolctl.threadpool_limits(1, "blas"):
        for outcomes in ahead(classified, groups, threads=2, depth=2 * (processes.count() == 1)):
            yield from outcomes


def _walk(
    steps: dict[int, list[Transform]],
    states: list[dict[str, np.ndarray]],
    parts: Parts,
    labels: np.ndarray,
    key: Array,
    batch_order: Mapping[str, np.ndarray],
) -> Iterator[_Transformed]:
    """Each chain's features. Chains are walked as a tree, so a common start is computed once."""
    depth = len(states)
    families: dict[object, dict[Transform, dict[int, list[Transform]]]] = {}
    for number, remaining in steps.items():
        if len(remaining) == depth:
            yield _Transformed(number, states, parts)
        else:
            family = families.setdefault(ask(remaining[depth], "family"), {})
            family.setdefault(remaining[depth], {})[number] = remaining
    for family in families.values():
        members, own_key = list(family), jax.random.fold_in(key, depth)
        fitted = ask(members[0], "fit_family", members, parts, labels, own_key, batch_order)
        for followers, (state, done) in zip(family.values(), fitted, strict=True):
            yield from _walk(followers, [*states, state], done, labels, key, batch_order)


def _grouped(
    chains: Sequence[Chain], ready: Iterable[_Transformed]
) -> Iterator[tuple[Classifier, list[_Transformed]]]:
    """Chains with one classifier and one shape of features, in groups of the size that it likes."""
    waiting: dict[tuple[Classifier, tuple[int, ...]], list[_Transformed]] = {}
    for one in ready:
        classifier = chains[one.number].classifier
        group = waiting.setdefault(kind := (classifier, one.parts["train"].vectors.shape), [])
        group.append(one)
        if len(group) >= ask(classifier, "group_size"):
            yield classifier, waiting.pop(kind)
        elif len(waiting) > 2:  # Each holds its features, so few may wait.
            yield (oldest := next(iter(waiting)))[0], waiting.pop(oldest)
    yield from ((classifier, group) for (classifier, _), group in waiting.items())
