"""The multi-site graph of Song et al.: rows of one site, joined by similar features and scores.

    A(v, u) = (a Sim(F_v, F_u) + b Sim(S_v, S_u)) (1 + [both are training rows of one class])
              (1 + the number of attributes that they share)
    Sim = exp(-ρ² / 2σ²)

ρ is the correlation distance between features, and half the L1 distance between scores.
"""

import functools
import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Int, Real

from pneumojax.core.errors import InputError
from pneumojax.graphs.adjacency import SymmetricBlocks
from pneumojax.graphs.graph import MAX_EDGES, Graph
from pneumojax.graphs.laplacians import inverse_root
from pneumojax.kernels import geometry
from pneumojax.kernels.largest import top_k
from pneumojax.kernels.loops import map_blocks
from pneumojax.kernels.platforms import on_cpu

UNKNOWN = -1
SMALL_SITES = 256  # Small sites share a block of up to this many rows, to compile fewer shapes.
PAIRS_AT_ONCE = 2**21  # On a CPU.
HELD_OUT_ROWS = 64


class Nodes(NamedTuple):
    """What the edges are computed from.

    Attributes:
        points: The features, as `correlation_points` gives them.
        classes, sites: Numbers, or `UNKNOWN`. A row of an unknown site is joined to all sites.
        attributes: `[n, attributes]` of the same kind, if any join the rows.
    """

    points: Any
    scores: Any
    classes: Any
    sites: Any
    attributes: Any = None

    def take(self, rows: Array | np.ndarray | slice) -> "Nodes":
        return jax.tree.map(lambda column: column[rows], self)


class Similarity(NamedTuple):
    a: Any
    b: Any
    feature_sigma: Any
    score_sigma: Any


@jax.jit
def correlation_points(x: ArrayLike, training: ArrayLike) -> Array:
    """Rows whose squared distances are twice the correlation distances between those of `x`."""
    return geometry.embed(x, training, "correlation")[0]


@jax.jit
def mean_distances(nodes: Nodes) -> tuple[Array, Array]:
    """The mean of each ρ over all pairs of rows, without forming the pairs."""
    n = len(nodes.points)
    # The i-th smallest value is the larger one in i pairs, and the smaller one in n - 1 - i.
    gaps = geometry.matmul((2 * jnp.arange(n) - n + 1) / n, jnp.sort(nodes.scores, 0))
    return nodes.points.var(0, ddof=1).sum(), gaps.sum() / (n - 1)


def pair_weights(receivers: Nodes, senders: Nodes, similarity: Similarity) -> Array:
    """`[receivers, senders]`, zero between sites."""

    def alike(distance: Array, sigma: ArrayLike) -> Array:
        return jnp.exp(-0.5 * jnp.square(distance / jnp.maximum(sigma, 1e-12)))

    x, y = receivers.points, senders.points
    norms = geometry.squared_norms(x)[:, None] + geometry.squared_norms(y)[None]
    features = norms / 2 - geometry.matmul(x, y.T)
    columns = zip(receivers.scores.T, senders.scores.T, strict=True)
    scores = sum(jnp.abs(v[:, None] - u[None]) for v, u in columns) / jnp.float32(2)
    weights = similarity.a * alike(features, similarity.feature_sigma)
    weights += similarity.b * alike(scores, similarity.score_sigma)
    classes, sites = receivers.classes[:, None], receivers.sites[:, None]
    one_class = (classes == senders.classes[None]) & (classes != UNKNOWN)
    if receivers.attributes is not None:
        pairs = zip(receivers.attributes.T, senders.attributes.T, strict=True)
        weights *= 1 + sum((v[:, None] == u[None]) & (v[:, None] != UNKNOWN) for v, u in pairs)
    joined = (sites == senders.sites[None]) | (sites == UNKNOWN)
    return jnp.where(joined, weights * (1 + one_class), 0)


def blocks(sites: np.ndarray) -> list[slice]:
    """Runs of whole sites, in rows that are sorted by site."""
    cuts = [0]
    for start, end in itertools.pairwise([0, *np.flatnonzero(np.diff(sites)) + 1, len(sites)]):
        if start and end - cuts[-1] > SMALL_SITES:
            cuts.append(start)
    return [slice(*pair) for pair in itertools.pairwise([*cuts, len(sites)])]


def check_complete(sites: np.ndarray) -> None:
    if (edges := (np.unique(sites, return_counts=True)[1] ** 2).sum()) > MAX_EDGES:
        raise InputError(
            f"Complete sites would have {edges:,} edges, and the limit is {MAX_EDGES:,}. Set "
            "graph.k, such as 20, to keep each row's strongest edges."
        )


def site_graph(
    x: Real[ArrayLike, "n features"],
    scores: Real[ArrayLike, "n classes"],
    sites: Int[np.ndarray, " n"],
    *,
    k: int | None = None,
    labels: Int[ArrayLike, " n"] | None = None,
    attributes: Int[ArrayLike, "n attributes"] | None = None,
    a: float = 0.5,
    b: float = 0.5,
    sigma: float | None = None,
) -> Graph | SymmetricBlocks:
    """The multi-site graph, with no self-loops, for `laplacian`.

    Args:
        scores: Each row's class probabilities.
        sites: Each row's site, in ascending order. It sets the shapes, so it cannot be traced.
        k: Keep each row's strongest edges, as a `Graph`. Without it, sites are dense blocks.
        labels: Double the edges within a class. -1 stands for a row with none.
        attributes: Codes of such as sex or age band, or -1. Each that two rows share adds their
            edge's weight once more, after the population graphs of Parisot et al. (2018).
        sigma: By default, each distance's mean.
    """
    if (np.diff(sites) < 0).any() or sites[0] < 0:
        raise ValueError("Sites are numbers from 0, and the rows must be sorted by them.")
    classes = np.full(len(sites), UNKNOWN) if labels is None else labels
    nodes = Nodes(correlation_points(x, x), jnp.asarray(scores), classes, sites, attributes)
    sigmas = mean_distances(nodes) if sigma is None else (sigma, sigma)
    return connect(nodes, Similarity(a, b, *sigmas), k)


def connect(nodes: Nodes, similarity: Similarity, k: int | None) -> Graph | SymmetricBlocks:
    """`site_graph`, from its parts."""
    parts = blocks(nodes.sites)
    each = tuple(nodes.take(part) for part in parts)
    if k is None:
        check_complete(nodes.sites)
        return SymmetricBlocks(_complete(each, similarity))
    found = [_strongest(own, similarity, p.start, k) for own, p in zip(each, parts, strict=True)]
    indices, weights = map(jnp.concatenate, zip(*found, strict=True))
    return Graph(indices, weights)


def _within(rows: Array, receivers: Nodes, nodes: Nodes, similarity: Similarity) -> Array:
    """The edges into some `rows` of `nodes`."""
    weights = pair_weights(receivers, nodes, similarity)
    return jnp.where(rows[:, None] == jnp.arange(len(nodes.sites))[None], 0, weights)


@jax.jit
def _complete(parts: tuple[Nodes, ...], similarity: Similarity) -> tuple[Array, ...]:
    return tuple(_within(jnp.arange(len(part.sites)), part, part, similarity) for part in parts)


@functools.partial(jax.jit, static_argnums=3)
def _strongest(
    nodes: Nodes, similarity: Similarity, start: ArrayLike, k: int
) -> tuple[Array, Array]:
    """The indices and weights of one block's rows, of which the first is number `start`."""
    n = len(nodes.sites)
    weights, indices = map_blocks(
        lambda rows: top_k(_within(rows, nodes.take(rows), nodes, similarity), min(k, n)),
        jnp.arange(n),
        block=max(1, (PAIRS_AT_ONCE if on_cpu() else 128 * PAIRS_AT_ONCE) // n),
    )
    empty = ((0, 0), (0, max(0, k - n)))
    return jnp.pad(indices, empty) + start, jnp.pad(weights, empty)


def received(
    held_out: Nodes,
    training: Nodes,
    similarity: Similarity,
    k: int | None,
    scale: np.ndarray,
    values: np.ndarray,
) -> np.ndarray:
    """`Σ_u w(v, u) values_u / √(d_v d_u)` for held-out rows `v` that send to no one.

    `scale` is the training graph's `D^-½`. Rows go in blocks of one size, the last one padded,
    which gives a row the same result alone as in company.
    """
    n = len(held_out.sites)
    fixed = jax.device_put((training, similarity, scale * values))
    rows = np.minimum(np.arange(-(-n // HELD_OUT_ROWS) * HELD_OUT_ROWS), n - 1)
    parts = [_received(held_out.take(part), *fixed, k) for part in rows.reshape(-1, HELD_OUT_ROWS)]
    return np.concatenate(parts)[:n]


@functools.partial(jax.jit, static_argnums=4)
def _received(
    held_out: Nodes, training: Nodes, similarity: Similarity, values: Array, k: int | None
) -> Array:
    weights = pair_weights(held_out, training, similarity)
    if k is None:
        total = geometry.matmul(weights, values)
    else:
        weights, columns = top_k(weights, k)
        total = jnp.sum(weights[..., None] * values[columns], 1)
    return inverse_root(weights.sum(1, keepdims=True)) * total
