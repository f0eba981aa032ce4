"""Many chains on the same features, with the work that they share done once."""

import collections
import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import threadpoolctl
from jax import Array

from pneumojax.classifiers import Classifier, GNet
from pneumojax.data import Features
from pneumojax.pipeline.chain import Chain, classifier_key, classify, transform_key
from pneumojax.transforms import Reconstruction, Transform

Parts = dict[str, Features]  # `train`, and the held-out splits.
Outcome = tuple[int, dict[str, np.ndarray]]  # A chain's number, and its output on each split.

HEADS_TOGETHER = 6  # More gain nothing on a CPU, as their features no longer fit its cache.


def sweep(
    chains: Sequence[Chain],
    parts: Parts,
    labels: np.ndarray,
    key: Array,
    batch_order: Mapping[str, np.ndarray] | None = None,
) -> Iterator[Outcome]:
    """What `fit` and `predict` give for each chain, as each is finished.

    Args:
        labels: Of the training rows.
        batch_order: For each split, a key that orders its batches. Only the sorted control has one.
    """
    steps = {number: list(chain.transforms.values()) for number, chain in enumerate(chains)}
    ready = _transformed(steps, 0, parts, labels, key, batch_order or {})
    groups = _grouped((chains[number].classifier, number, done) for number, done in ready)
    # Training a head keeps one core busy, so two groups run while the next is being transformed.
    # BLAS's own threads would only spin against XLA's.
    with threadpoolctl.threadpool_limits(1, "blas"), ThreadPoolExecutor(2) as threads:
        running = collections.deque[Future[list[Outcome]]]()
        for classifier, group in groups:
            running.append(threads.submit(_classify, classifier, group, labels, key))
            if len(running) > 2:
                yield from running.popleft().result()
        for future in running:
            yield from future.result()


def _transformed(
    steps: dict[int, list[Transform]],
    depth: int,
    parts: Parts,
    labels: np.ndarray,
    key: Array,
    batch_order: Mapping[str, np.ndarray],
) -> Iterator[tuple[int, Parts]]:
    """Each chain's features. Chains are walked as a tree, so a common start is computed once."""
    families: dict[object, dict[Transform, dict[int, list[Transform]]]] = {}
    for number, own in steps.items():
        if len(own) == depth:
            yield number, parts
        else:
            family = families.setdefault(_apart_from_k(own[depth]), {})
            family.setdefault(own[depth], {})[number] = own
    for family in families.values():
        variants = _fitted(list(family), parts, labels, transform_key(key, depth), batch_order)
        for followers, done in zip(family.values(), variants, strict=True):
            yield from _transformed(followers, depth + 1, done, labels, key, batch_order)


def _apart_from_k(step: Transform) -> object:
    if isinstance(step, Reconstruction):
        return dataclasses.replace(step, k=None, k_fraction=None)
    return step


def _fitted(
    family: list[Transform],
    parts: Parts,
    labels: np.ndarray,
    key: Array,
    batch_order: Mapping[str, np.ndarray],
) -> Iterator[Parts]:
    graphs = [step for step in family if isinstance(step, Reconstruction)]
    if not graphs:
        (step,) = family
        state, train = step.fit(parts["train"], labels, key)
        yield {n: train if n == "train" else step.apply(state, rows) for n, rows in parts.items()}
        return
    ks = [graph.neighbors or 0 for graph in graphs]
    widest = graphs[int(np.argmax(ks))]
    state = widest.state(parts["train"], key)
    by_k = {
        name: widest.prepare(
            {"seed": state["seed"]} if name == "train" else state, rows, batch_order.get(name)
        )
        for name, rows in parts.items()
    }
    for k in ks:
        yield {name: reconstruct(k) for name, reconstruct in by_k.items()}


def _grouped(
    ready: Iterable[tuple[Classifier, int, Parts]],
) -> Iterator[tuple[Classifier, dict[int, Parts]]]:
    """Consecutive heads that can train together, and other classifiers one by one."""
    for (classifier, _), alike in itertools.groupby(
        ready, lambda item: (item[0], item[2]["train"].vectors.shape)
    ):
        size = HEADS_TOGETHER if isinstance(classifier, GNet) else 1
        while group := {number: parts for _, number, parts in itertools.islice(alike, size)}:
            yield classifier, group


def _classify(
    classifier: Classifier, group: dict[int, Parts], labels: np.ndarray, key: Array
) -> list[Outcome]:
    trains = [parts["train"] for parts in group.values()]
    if isinstance(classifier, GNet):
        states = classifier.fit_each(trains, labels, classifier_key(key))
    else:
        states = [classifier.fit(train, labels, classifier_key(key)) for train in trains]
    return [
        (
            number,
            {n: classify(classifier, state, rows) for n, rows in parts.items() if n != "train"},
        )
        for state, (number, parts) in zip(states, group.items(), strict=True)
    ]
