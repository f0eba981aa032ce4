"""Chebyshev graph convolution (Defferrard et al., 2016), and the two-layer GCN made of it."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from pneumojax.kernels.chebyshev import recurrence
from pneumojax.kernels.geometry import matmul

# A scaled Laplacian's product with the term of the given degree, such as a `Laplacian`.
Operator = Callable[[Array, int], Array]


class ChebConv(nnx.Module):
    """`Σ_j T_j(L) x W_j + bias` for `j` from 0 to `order`. PyG calls that `K = order + 1`.

    Attributes:
        weights_first: Send `x W_0, ..., x W_order` side by side over the graph, and not `x`.
            The result is the same, and quicker if those columns are fewer.
    """

    def __init__(
        self, inputs: int, outputs: int, order: int, *, weights_first: bool = False, rngs: nnx.Rngs
    ):
        glorot = nnx.initializers.glorot_uniform(batch_axis=0)
        self.kernel = nnx.Param(glorot(rngs.params(), (order + 1, inputs, outputs)))
        self.bias = nnx.Param(jnp.zeros(outputs))
        self.order, self.weights_first = order, weights_first

    def terms(self, laplacian: Operator, x: Array) -> list[Array]:
        """What goes over the graph, at each degree."""
        signal = matmul(x, jnp.hstack(self.kernel[...])) if self.weights_first else x
        return recurrence(laplacian, signal, self.order)

    def combine(self, terms: list[Array]) -> Array:
        if self.weights_first:
            parts = [jnp.split(term, len(terms), 1)[j] for j, term in enumerate(terms)]
        else:
            parts = [matmul(*pair) for pair in zip(terms, self.kernel[...], strict=True)]
        return sum(parts, self.bias[...][None])

    def __call__(self, laplacian: Operator, x: Array) -> Array:
        return self.combine(self.terms(laplacian, x))


class GCN(nnx.Module):
    """Two Chebyshev layers, with ReLU and dropout between them."""

    def __init__(self, widths: tuple[int, int, int], order: int, dropout: float, rngs: nnx.Rngs):
        inputs, hidden, classes = widths
        narrow = classes * (order + 1) < hidden
        self.first = ChebConv(inputs, hidden, order, rngs=rngs)
        self.second = ChebConv(hidden, classes, order, weights_first=narrow, rngs=rngs)
        self.dropout = dropout

    def __call__(
        self, laplacian: Operator, first_terms: list[Array], key: Array | None = None
    ) -> tuple[Array, list[Array]]:
        """Logits, and the second layer's terms. A key turns dropout on.

        The first layer's terms depend on no weight, so they are computed once and given here.
        """
        hidden = jax.nn.relu(self.first.combine(first_terms))
        if key is not None and self.dropout:
            hidden = nnx.Dropout(self.dropout)(hidden, deterministic=False, rngs=key)
        terms = self.second.terms(laplacian, hidden)
        return self.second.combine(terms), terms
