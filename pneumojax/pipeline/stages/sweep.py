"""The one engine that fits chains, for `run` and for `ablate`. Shared work is done once."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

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

Parts = dict[str, Features]  # `train`, any `UNLABELLED`, and the held-out splits.
UNLABELLED = "unlabelled"
TRAINING = ("train", UNLABELLED)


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
    early: dict[Any, dict[int, list[Transform]]] = {}
    for number, chain in enumerate(chains):
        start = (tuple(chain.before.items()), chain.classifier, chain.sorts_batches)
        early.setdefault(start, {})[number] = [*chain.after.values()]
    starts = [Chain(dict(before), step, sorts_batches=sorts) for before, step, sorts in early]
    followers, after_key = [*early.values()], jax.random.fold_in(key, 2**31 - 1)
    learnt = [any(ask(s, "learns") for own in each.values() for s in own) for each in followers]
    for number, state, outputs in _classified(starts, learnt, parts, labels, key):
        scored = {
            name: dataclasses.replace(parts[name], scores=outputs.get(name))
            for name in ("train", *outputs)
        }
        for one in _walk(followers[number], [], scored, labels["train"], after_key, {}):
            later = dict(zip(chains[one.number].after, one.states, strict=True))
            found: Any = {n: rows.scores for n, rows in one.parts.items() if n not in TRAINING}
            yield Outcome(one.number, state | later, found)


def _classified(
    chains: Sequence[Chain],
    scores_training: Sequence[bool],
    parts: Parts,
    labels: Mapping[str, np.ndarray],
    key: Array,
) -> Iterator[Outcome]:
    """`sweep` for chains that end with their classifier."""
    # Chains that differ in their transforms give the classifier the same key.
    transform_key, classifier_key = jax.random.split(key)

    def transformed(sorts: bool) -> Iterator[_Transformed]:
        steps = {
            n: [*c.transforms.values()] for n, c in enumerate(chains) if c.sorts_batches == sorts
        }
        return _walk(steps, [], parts, labels["train"], transform_key, labels if sorts else {})

    def classified(item: tuple[Classifier, list[_Transformed]]) -> list[Outcome]:
        classifier, group = item
        given = [_given(classifier, one.parts, labels["train"]) for one in group]
        trains = [own["train"] for own, _ in given]
        states = ask(classifier, "fit_each", trains, given[0][1], classifier_key)
        return [
            Outcome(
                number,
                dict(zip(chains[number].transforms, earlier, strict=True)) | {CLASSIFIER: state},
                {
                    name: classify(classifier, state, rows)
                    for name, rows in done.items()
                    if scores_training[number] or name not in TRAINING
                },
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
        given, known = _given(members[0], parts, labels)
        order = {**batch_order, "train": known} if batch_order else {}
        fitted = ask(members[0], "fit_family", members, given, known, own_key, order)
        for followers, (state, done) in zip(family.values(), fitted, strict=True):
            if (count := len(labels)) < len(known):
                spans = zip(TRAINING, (slice(count), slice(count, None)), strict=True)
                done = done | {name: done["train"].take(span) for name, span in spans}
            yield from _walk(followers, [*states, state], done, labels, key, batch_order)


def _given(step: Any, parts: Parts, labels: np.ndarray) -> tuple[Parts, np.ndarray]:
    """For a step that takes them, the unlabelled rows follow the other training rows."""
    if UNLABELLED not in parts or not ask(step, "takes_unlabelled"):
        return parts, labels
    others = dict(parts)
    more = others.pop(UNLABELLED)
    known = np.pad(labels, (0, len(more)), constant_values=-1)
    return others | {"train": parts["train"].followed_by(more)}, known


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
