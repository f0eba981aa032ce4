"""The scaled Laplacian `2 L / λmax - I`, where `L = I - D^-½ A D^-½`."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Real

from pneumojax.graphs.adjacency import Adjacency, Matrix, Mirrored, SymmetricBlocks, as_matrix
from pneumojax.kernels.geometry import matmul

LANCZOS_STEPS, RESTARTS, TOLERANCE = 24, 16, 1e-4


class Laplacian(NamedTuple):
    """An operator and a pytree. Gradients reach the features and the graph's weights.

    Attributes:
        scale: `D^-½` as `[n, 1]`, and zero for a node that receives nothing.
        largest: λmax.
    """

    adjacency: Any
    scale: Any
    largest: Any

    def __call__(self, x: Real[ArrayLike, "n *features"]) -> Float[Array, "n *features"]:
        """The product with `x`."""
        if jnp.shape(x)[0] != len(self.scale):
            raise ValueError(f"The graph has {len(self.scale)} nodes; got {jnp.shape(x)[0]} rows.")
        rows = jnp.asarray(x).reshape(len(self.scale), -1)
        received = self.scale * (self.adjacency @ (self.scale * rows))
        return scaled(self.largest, rows, received).reshape(jnp.shape(x))

    def to_dense(self) -> Float[Array, "n n"]:
        return self(jnp.eye(len(self.scale)))


def scaled(largest: Array, own: Array, received: Array) -> Array:
    """Rows of `(2 L / λmax - I) x`, from their rows of `x` and of `D^-½ A D^-½ x`."""
    return 2 / largest * (own - received) - own


def inverse_root(degrees: Array) -> Array:
    return jnp.where(degrees > 0, lax.rsqrt(jnp.where(degrees > 0, degrees, 1)), 0)


def laplacian(graph: Adjacency, *, largest: Real[ArrayLike, ""] | None = None) -> Laplacian:
    """The scaled Laplacian, as an operator.

    Args:
        graph: A `Graph`, which is made symmetric by the greater of two opposite weights. Or, taken
            as they are, a `GraphsTuple`, a dense or BCOO matrix with a row for each receiver, or a
            tuple of the dense blocks on its diagonal.
        largest: λmax, such as its bound of 2. By default it is found by Lanczos iteration, for a
            directed graph as that of the symmetric part of `L`.

    >>> laplacian(jnp.array([[0.0, 3.0], [3.0, 0.0]])).to_dense().round(3).tolist()[0][1]
    -1.0
    """
    matrix, n = as_matrix(graph)
    return Laplacian(matrix, *_scale_and_largest(matrix, largest, n))


@functools.partial(jax.jit, static_argnums=2)
def _scale_and_largest(matrix: Matrix, largest: ArrayLike | None, n: int) -> tuple[Array, Array]:
    scale = inverse_root(matrix @ jnp.ones((n, 1)))
    if largest is not None:
        return scale, jnp.asarray(largest, scale.dtype)

    def times(matrix: Matrix, scale: Array, x: Array) -> Array:
        return x - (scale * (matrix @ (scale * x[:, None])))[:, 0]

    product = functools.partial(times, *lax.stop_gradient((matrix, scale)))

    def symmetric_part(x: Array) -> Array:
        forth, back = jax.vjp(product, x)
        return (forth + back(x)[0]) / 2

    is_symmetric = isinstance(matrix, Mirrored | SymmetricBlocks)
    value, vector = _top_eigenpair(product if is_symmetric else symmetric_part, n, scale.dtype)
    # At an eigenvector, the quotient has the eigenvalue's gradient, with none through the search.
    quotient = matmul(vector, times(matrix, scale, vector))
    return scale, _with_gradient_of(value, quotient)


@jax.custom_jvp
def _with_gradient_of(value: Array, other: Array) -> Array:
    """`other` is then computed only for a gradient."""
    return value


_with_gradient_of.defjvp(lambda primals, tangents: (primals[1], tangents[1]))


def _top_eigenpair(product: Callable[[Array], Array], n: int, dtype: Any) -> tuple[Array, Array]:
    """Lanczos iteration, restarted from its best vector until that is nearly an eigenvector."""
    steps = min(n, LANCZOS_STEPS)

    def extend(basis: Array, step: Array) -> tuple[Array, Any]:
        vector = product(basis[step])
        along = matmul(basis, vector)
        vector -= matmul(along, basis)
        vector -= matmul(matmul(basis, vector), basis)  # Once leaves too much in float32.
        length = jnp.linalg.norm(vector)
        length = jnp.where(length > 1e-5, length, 0)  # What is left of a whole space is rounding.
        vector = jnp.where(length > 0, vector / length, 0)
        return basis.at[step + 1].set(vector), (along[step], length)

    def restart(carry: Any) -> Any:
        count, _, start, _ = carry
        basis = jnp.zeros((steps + 1, n), dtype).at[0].set(start / jnp.linalg.norm(start))
        basis, (diagonal, beside) = lax.scan(extend, basis, jnp.arange(steps))
        below = jnp.diag(diagonal) + jnp.diag(beside[:-1], -1)
        values, vectors = jnp.linalg.eigh(below, symmetrize_input=False)
        residual = jnp.abs(beside[-1] * vectors[-1, -1])
        return count + 1, values[-1], matmul(vectors[:, -1], basis[:-1]), residual

    start = jnp.asarray(np.random.default_rng(0).standard_normal(n), dtype)
    one = jnp.ones((), dtype)
    _, value, vector, _ = lax.while_loop(
        lambda carry: (carry[0] < RESTARTS) & (carry[3] > TOLERANCE),
        restart,
        (jnp.int32(0), one, start, one),
    )
    return value, vector
