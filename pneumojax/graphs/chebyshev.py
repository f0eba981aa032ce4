"""Chebyshev graph convolution (Defferrard et al., 2016), and the two-layer GCN made of it."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from pneumojax.kernels.chebyshev import clenshaw, recurrence
from pneumojax.kernels.geometry import matmul

# A scaled Laplacian's product with the term at the given position, such as a `Laplacian`.
Operator = Callable[[Array, Any], Array]


class ChebConv(nnx.Module):
    """`Σ_j T_j(L) x W_j + bias` for `j` from 0 to `order`. PyG calls that `K = order + 1`.

    Attributes:
        weights_first: Apply the weights before the graph, so that only `outputs` columns go over
            it. The result is the same, and quicker if those columns are fewer.
    """

    def __init__(
        self, inputs: int, outputs: int, order: int, *, weights_first: bool = False, rngs: nnx.Rngs
    ):
        glorot = nnx.initializers.glorot_uniform(batch_axis=0)
        self.kernel = nnx.Param(glorot(rngs.params(), (order + 1, inputs, outputs)))
        self.bias = nnx.Param(jnp.zeros(outputs))
        self.order, self.weights_first = order, weights_first

    def terms(self, laplacian: Operator, x: Array) -> list[Array]:
        """`order + 1` arrays, of which all but the last go over the graph in turn."""
        if not self.weights_first:
            return recurrence(laplacian, x, self.order)
        signals = matmul(x, jnp.hstack(list(self.kernel[...])))
        return clenshaw(laplacian, signals.reshape(len(x), self.order + 1, -1).swapaxes(0, 1))

    def combine(self, terms: list[Array]) -> Array:
        total = terms[-1]
        if not self.weights_first:
            total = matmul(jnp.hstack(terms), jnp.vstack(list(self.kernel[...])))
        return total + self.bias[...][None]

    def __call__(self, laplacian: Operator, x: Array) -> Array:
        return self.combine(self.terms(laplacian, x))


class GCN(nnx.Module):
    """Two Chebyshev layers, with ReLU and dropout between them."""

    def __init__(self, widths: tuple[int, int, int], order: int, dropout: float, rngs: nnx.Rngs):
        inputs, hidden, classes = widths
        narrow = classes < hidden
        self.first = ChebConv(inputs, hidden, order, rngs=rngs)
        self.second = ChebConv(hidden, classes, order, weights_first=narrow, rngs=rngs)
        self.dropout = dropout

    def __call__(self, laplacian: Operator, first_terms: list[Array]) -> tuple[Array, list[Array]]:
        """Logits, and the second layer's terms.

        The first layer's terms depend on no weight, so they are computed once and given here.
        """
        terms = self.second.terms(laplacian, self._hidden(first_terms))
        return self.second.combine(terms), terms

    def training_logits(self, laplacian: Operator, first_terms: list[Array], key: Array) -> Array:
        """Logits under dropout, less that of the first class.

        The probabilities are the same, and with two classes only one column goes over the graph.
        """
        hidden = nnx.Dropout(self.dropout)(self._hidden(first_terms), deterministic=False, rngs=key)
        relative = jax.tree.map(lambda array: array[..., 1:] - array[..., :1], self.second)
        return jnp.pad(relative(laplacian, hidden), ((0, 0), (1, 0)))

    def _hidden(self, first_terms: list[Array]) -> Array:
        return jax.nn.relu(self.first.combine(first_terms))
