"""The full matrix of distances between two sets of rows."""

import functools

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Real

from pneumojax.kernels import geometry
from pneumojax.kernels.geometry import Metric
from pneumojax.kernels.loops import repair
from pneumojax.kernels.platforms import on_cpu

TILE = 32
# Below this share of the squared norms, the fast form has lost four or more bits to cancellation.
CLOSE = 1 / 16


def distance(a: Array, b: Array, metric: Metric = "euclidean") -> Array:
    """The definition of each metric, for one pair of rows."""
    if metric == "correlation":
        return distance(a - a.mean(), b - b.mean(), "cosine")
    if metric == "cosine":
        return 1 - jnp.sum(a * b) / (jnp.linalg.norm(a) * jnp.linalg.norm(b))
    squared = jnp.sum((a - b) ** 2)
    return squared if metric == "sqeuclidean" else jnp.sqrt(squared)


def plain_distances(x: Array, y: Array, metric: Metric = "euclidean") -> Array:
    """The definition of `pairwise_distances`."""
    return jax.vmap(lambda a: jax.vmap(lambda b: distance(a, b, metric))(y))(x)


@functools.partial(jax.jit, static_argnames="metric")
def pairwise_distances(
    x: Real[ArrayLike, "n features"],
    y: Real[ArrayLike, "m features"] | None = None,
    *,
    metric: Metric = "euclidean",
) -> Float[Array, "n m"]:
    """Distances from each row of `x` to each row of `y`, or of `x` without it.

    Args:
        metric: `euclidean`, `sqeuclidean`, `cosine` or `correlation`. Under the last two, a row
            with no direction (all zero, or constant) is at 1 from other rows and 0 from its like.

    >>> pairwise_distances(jnp.array([[0.0, 0.0], [3.0, 4.0]])).tolist()
    [[0.0, 5.0], [5.0, 0.0]]
    """
    return geometry.from_squared(_squared(*geometry.embed(x, y, metric)), metric)


def _by_product(x: Array, y: Array) -> tuple[Array, Array]:
    centre = lax.stop_gradient(jnp.nan_to_num(y.mean(0, keepdims=True), posinf=0, neginf=0))
    x, y = x - centre, y - centre
    norms = geometry.squared_norms(x)[:, None] + geometry.squared_norms(y)[None]
    return norms - 2 * geometry.matmul(x, y.T), norms


@jax.custom_jvp
def _squared(x: Array, y: Array) -> Array:
    """One matrix product, then direct subtraction for each run of columns with a close pair."""
    squared, norms = _by_product(x, y)
    (n, m), width = squared.shape, min(TILE, len(y))
    tiles = -(-m // width)
    close = jnp.pad(squared < CLOSE * norms, ((0, 0), (0, tiles * width - m)))
    # A chain of slices, because XLA does not vectorise `any` on a CPU.
    flags = functools.reduce(jnp.logical_or, (close[:, i::width] for i in range(width)))
    windows = lax.ScatterDimensionNumbers((1,), (0,), (0, 1))

    def mend(squared: Array, at: Array) -> Array:
        row, start = at // tiles, jnp.minimum(at % tiles * width, m - width)
        exact = geometry.squared_differences(x[row], y[start[:, None] + jnp.arange(width)[None]])
        return lax.scatter(squared, jnp.stack([row, start], 1), exact, windows)

    at_once = (2**19 if on_cpu() else 2**27) // (width * x.shape[1])
    return repair(flags.reshape(n * tiles), mend, squared, at_once)


@_squared.defjvp
def _squared_jvp(
    primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    _, tangent = jax.jvp(lambda x, y: _by_product(x, y)[0], primals, tangents)
    return _squared(*primals), tangent
