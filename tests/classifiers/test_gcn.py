import dataclasses
import functools

import jax
import numpy as np
import pytest
from scipy import special

from pneumojax.benchmarks import reference
from pneumojax.classifiers import GraphClassifier, SiteGraphClassifier
from pneumojax.core.errors import InputError
from pneumojax.data import Features


def draw(sites, seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(2, size=len(sites))
    x = rng.standard_normal((len(sites), 6)) + labels[:, None] * [2, -2, 1, 0, 0, 0]
    scores = special.softmax(np.outer(x[:, 0] - 1, [-1, 1]), 1).astype(np.float32)
    names = np.array([f"{seed}-{row}" for row in range(len(x))])
    return Features(x.astype(np.float32), scores, names, names, rng.permutation(sites)), labels


TRAIN, LABELS = draw(np.repeat(["a", "b", "lone"], [60, 29, 1]), 0)
HELD_OUT, TRUTH = draw(np.repeat(["a", "b", "lone", "new"], [40, 25, 1, 4]), 1)
KNOWN = HELD_OUT.sites != "new"
close = functools.partial(np.testing.assert_allclose, atol=2e-5)


@functools.cache
def fitted(k=None, order=3, by_site=True, random=False):
    kind = SiteGraphClassifier if by_site else GraphClassifier
    classifier = kind(k=k, order=order, epochs=60, learning_rate=0.02, random=random)
    return classifier, classifier.fit(TRAIN, LABELS, jax.random.key(0))


def in_cohort(classifier):
    return dataclasses.replace(classifier, scope="cohort")


def joint_graph(state, rows, sites=None):
    """The adjacency and standardised features of the training rows, followed by `rows`."""
    x, scores = np.vstack([TRAIN.vectors, rows.vectors]), np.vstack([TRAIN.scores, rows.scores])
    classes = np.r_[LABELS, np.full(len(rows), -1)]
    sites = np.r_[TRAIN.sites, rows.sites] if sites is None else sites
    adjacency = reference.site_adjacency(x, scores, classes, sites, state["similarity"])
    return adjacency, (x - TRAIN.vectors.mean(0)) / TRAIN.vectors.std(0)


def cut(adjacency, k):
    return reference.strongest_edges(adjacency, k or len(adjacency.T))


def undirected_laplacian(adjacency, k):
    kept = cut(adjacency, k)
    return reference.normalized_laplacian(np.maximum(kept, kept.T))


def textbook(state, laplacian, largest, x):
    scaled = 2 * laplacian / largest - np.eye(len(x))
    filters = [np.eye(len(x)), scaled]
    while len(filters) < len(state["first.kernel"]):
        filters.append(2 * scaled @ filters[-1] - filters[-2])
    filters = np.stack(filters[: len(state["first.kernel"])])
    hidden = np.maximum((filters @ x @ state["first.kernel"]).sum(0) + state["first.bias"], 0)
    return special.softmax(
        (filters @ hidden @ state["second.kernel"]).sum(0) + state["second.bias"], 1
    )


@pytest.mark.parametrize(("k", "order"), [(None, 3), (5, 3), (None, 1), (None, 0)])
def test_a_bank_row_receives_from_its_site_or_if_unseen_from_all(k, order):
    (classifier, state), n = fitted(k, order), len(TRAIN)
    adjacency, x = joint_graph(state, HELD_OUT)
    everywhere, _ = joint_graph(state, HELD_OUT, np.zeros(len(x)))
    incoming = cut(np.where(KNOWN[:, None], adjacency[n:, :n], everywhere[n:, :n]), k)
    kept = cut(adjacency[:n, :n], k)
    scale = reference.inverse_roots(np.maximum(kept, kept.T))
    laplacian = np.eye(len(x))
    laplacian[:n, :n] = undirected_laplacian(adjacency[:n, :n], k)
    laplacian[n:, :n] = -reference.inverse_roots(incoming) * incoming * scale.T
    exact = textbook(state, laplacian, np.linalg.eigvalsh(laplacian[:n, :n])[-1], x)[n:]
    close(classifier.predict(state, HELD_OUT), exact)
    assert np.mean(exact.argmax(1) == TRUTH) > 0.8


@pytest.mark.parametrize("k", [None, 5])
def test_a_cohort_is_one_joint_graph_in_any_order(k):
    classifier, state = fitted(k)
    adjacency, x = joint_graph(state, HELD_OUT.take(KNOWN))
    laplacian = undirected_laplacian(adjacency, k)
    exact = textbook(state, laplacian, np.linalg.eigvalsh(laplacian)[-1], x)[len(TRAIN) :]
    found = in_cohort(classifier).predict(state, HELD_OUT)
    close(found[KNOWN], exact)
    close(found[~KNOWN], classifier.predict(state, HELD_OUT)[~KNOWN])
    rows = np.r_[np.arange(len(HELD_OUT))[::-1], 0, 0]
    close(in_cohort(classifier).predict(state, HELD_OUT.take(rows)), found[rows])


@pytest.mark.parametrize("options", [{}, {"k": 5}, {"by_site": False}, {"random": True}], ids=str)
def test_a_row_alone_equals_its_row_in_a_batch(options):
    classifier, state = fitted(**options)
    together = classifier.predict(state, HELD_OUT)
    assert np.mean(together.argmax(1) == TRUTH) > 0.7
    for row in (0, 69, *(np.argmax(HELD_OUT.sites == site) for site in ("lone", "new"))):
        close(classifier.predict(state, HELD_OUT.take([row])), together[[row]], atol=2e-6)


def test_the_random_control_differs_from_the_graph():
    (classifier, state), (control, its_state) = fitted(), fitted(random=True)
    assert (
        np.abs(classifier.predict(state, HELD_OUT) - control.predict(its_state, HELD_OUT)).max()
        > 0.01
    )


def test_neighbors_are_the_strongest_edges():
    (classifier, state), rows = fitted(5), HELD_OUT.take(HELD_OUT.sites == "a")
    incoming = cut(joint_graph(state, rows)[0][len(TRAIN) :, : len(TRAIN)], 5)
    found, shares, _ = classifier.neighbors(state, rows, 3)
    close(found, np.argsort(-incoming, 1)[:, :3])
    close(shares, -np.sort(-incoming, 1)[:, :3] / incoming.sum(1, keepdims=True))


def test_features_with_no_scores_and_constant_rows():
    x = np.vstack([np.ones((2, 6), np.float32), TRAIN.vectors[2:]])
    rows, classifier = dataclasses.replace(TRAIN, vectors=x, scores=None), fitted()[0]
    state = classifier.fit(rows, LABELS, jax.random.key(0))
    assert np.mean(classifier.predict(state, rows).argmax(1) == LABELS) > 0.8


def test_a_dense_graph_past_the_limit_is_refused_before_it_is_built():
    rows, labels = draw(np.full(200_000, "a"), 2)
    with pytest.raises(InputError, match=r"40,000,000,000 edges.*graph\.k"):
        SiteGraphClassifier(k=None).fit(rows, labels, jax.random.key(0))


@pytest.mark.parametrize(
    ("setting", "message"),
    [({"scope": "batch"}, "no batches"), ({"a": 0, "b": 0}, "no edge"), ({"k": 90}, "1 to 89")],
)
def test_impossible_settings_are_refused(setting, message):
    with pytest.raises(InputError, match=message):
        SiteGraphClassifier(**setting).check(TRAIN.sites, {})
