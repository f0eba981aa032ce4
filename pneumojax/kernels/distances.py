"""The full matrix of distances between two sets of rows."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Real

from pneumojax.kernels import geometry
from pneumojax.kernels.geometry import Metric
from pneumojax.kernels.loops import repair
from pneumojax.kernels.platforms import materialize, on_cpu

TILE = 32
MIRRORED_FROM, STRIPS = 1536, 8  # A smaller matrix gains too little to be worth compiling strips.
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
    return geometry.from_squared(_squared(*geometry.embed(x, y, metric), y is None), metric)


def _by_product(x: Array, y: Array, same: bool) -> tuple[Array, Array]:
    """The fast form, and the sum of the norms that cancel in it."""
    centre = lax.stop_gradient(jnp.nan_to_num(y.mean(0, keepdims=True), posinf=0, neginf=0))
    x, y = x - centre, y - centre
    left, right = geometry.squared_norms(x)[:, None], geometry.squared_norms(y)[None]

    def part(rows: slice, columns: slice) -> Array:
        return left[rows] + right[:, columns] - 2 * geometry.matmul(x[rows], y[columns].T)

    if same and on_cpu() and len(x) >= MIRRORED_FROM:
        return _mirrored(part, len(x)), left + right
    return part(slice(None), slice(None)), left + right


def _mirrored(part: Callable[[slice, slice], Array], n: int) -> Array:
    """A symmetric matrix, from strips of rows that end at the diagonal."""
    height = TILE * -(-n // (TILE * STRIPS))
    spans = [slice(start, start + height) for start in range(0, n, height)]
    # XLA copies arrays faster than it fuses their joining.
    strips = [materialize(part(rows, slice(rows.stop))) for rows in spans]
    return jnp.vstack(
        [
            materialize(
                jnp.hstack(
                    [strips[i], *(materialize(later[:, rows].T) for later in strips[i + 1 :])]
                )
            )
            for i, rows in enumerate(spans)
        ]
    )


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def _squared(x: Array, y: Array, same: bool) -> Array:
    """One matrix product, then direct subtraction for each run of columns with a close pair."""
    squared, norms = _by_product(x, y, same)
    (n, m), width = squared.shape, min(TILE, len(y))
    tiles = -(-m // width)
    itself = jnp.eye(n, m, dtype=bool) & same
    close = jnp.pad((squared < CLOSE * norms) & ~itself, ((0, 0), (0, tiles * width - m)))
    # A chain of slices, because XLA does not vectorise `any` on a CPU.
    flags = functools.reduce(jnp.logical_or, (close[:, i::width] for i in range(width)))
    windows = lax.ScatterDimensionNumbers((1,), (0,), (0, 1))

    def mend(squared: Array, at: Array) -> Array:
        row, start = at // tiles, jnp.minimum(at % tiles * width, m - width)
        exact = geometry.squared_differences(x[row], y[start[:, None] + jnp.arange(width)[None]])
        return lax.scatter(squared, jnp.stack([row, start], 1), exact, windows)

    at_once = (2**19 if on_cpu() else 2**27) // (width * x.shape[1])
    squared = repair(flags.reshape(n * tiles), mend, squared, at_once)
    return jnp.where(itself, 0 * norms, squared)  # A NaN stays.


@_squared.defjvp
def _squared_jvp(
    same: bool, primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    _, tangent = jax.jvp(lambda x, y: _by_product(x, y, False)[0], primals, tangents)
    return _squared(*primals, same), tangent
