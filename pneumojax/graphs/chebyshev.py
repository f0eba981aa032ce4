"""Chebyshev graph convolution (Defferrard et al., 2016), and the two-layer GCN made of it."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import jraph
from flax import nnx
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Real

from pneumojax.graphs import laplacians
from pneumojax.graphs.graph import Graph
from pneumojax.kernels.chebyshev import Times, as_times, clenshaw, recurrence
from pneumojax.kernels.geometry import matmul


def _on_nodes(layers: Callable[[Times, Array], Array], laplacian: Any, x: Any) -> Any:
    """Layers on a Laplacian in any form, or on a graph's. A `GraphsTuple` can bring its nodes."""
    if x is None:
        if not isinstance(laplacian, jraph.GraphsTuple):
            raise ValueError("Give the node features, or a GraphsTuple that holds them.")
        return laplacian._replace(nodes=_on_nodes(layers, laplacian, laplacian.nodes))
    if isinstance(laplacian, jraph.GraphsTuple):
        laplacian = laplacians.laplacian(laplacian._replace(nodes=x))
    elif isinstance(laplacian, Graph):
        laplacian = laplacians.laplacian(laplacian)
    return layers(as_times(laplacian), jnp.asarray(x) * 1.0)


class ChebConv(nnx.Module):
    """`Σ_j T_j(L) x W_j + bias` for `j` from 0 to `order`. PyG calls that `K = order + 1`.

    Args:
        weights_first: Apply the weights before the graph, so that only `outputs` columns go over
            it. The result is the same. By default this is done if those columns are fewer.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        order: int,
        *,
        weights_first: bool | None = None,
        rngs: nnx.Rngs,
    ):
        glorot = nnx.initializers.glorot_uniform(batch_axis=0)
        self.kernel = nnx.Param(glorot(rngs.params(), (order + 1, inputs, outputs)))
        self.bias = nnx.Param(jnp.zeros(outputs))
        self.order = order
        self.weights_first = outputs < inputs if weights_first is None else weights_first

    def __call__(
        self, laplacian: Any, x: Real[ArrayLike, "n inputs"] | None = None
    ) -> Float[Array, "n outputs"] | jraph.GraphsTuple:
        """
        Args:
            laplacian: What `laplacian` returns, or a dense or BCOO matrix that is scaled already.
                Of a `Graph` or a `GraphsTuple`, it is taken here. A `GraphsTuple` with no `x`
                comes back with the output as its nodes.
        """
        return _on_nodes(self.filtered, laplacian, x)

    def filtered(self, times: Times, x: Array) -> Array:
        return self.combine(self.terms(times, x))

    def terms(self, times: Times, x: Array) -> list[Array]:
        """`order + 1` arrays, of which all but the last go over the graph in turn."""
        if not self.weights_first:
            return recurrence(times, x, self.order)
        signals = matmul(x, jnp.hstack(list(self.kernel[...])))
        return clenshaw(times, signals.reshape(len(x), self.order + 1, -1).swapaxes(0, 1))

    def combine(self, terms: list[Array]) -> Array:
        total = terms[-1]
        if not self.weights_first:
            total = matmul(jnp.hstack(terms), jnp.vstack(list(self.kernel[...])))
        return total + self.bias[...][None]


class GCN(nnx.Module):
    """Two Chebyshev layers, with ReLU and dropout between them."""

    def __init__(
        self,
        inputs: int,
        hidden: int,
        outputs: int,
        order: int,
        *,
        dropout: float = 0.0,
        rngs: nnx.Rngs,
    ):
        self.first = ChebConv(inputs, hidden, order, weights_first=False, rngs=rngs)
        self.second = ChebConv(hidden, outputs, order, rngs=rngs)
        self.dropout = dropout

    def __call__(
        self,
        laplacian: Any,
        x: Real[ArrayLike, "n inputs"] | None = None,
        key: Array | None = None,
    ) -> Float[Array, "n outputs"] | jraph.GraphsTuple:
        """Logits, for any graph that `ChebConv` takes. A key turns dropout on."""

        def layers(times: Times, x: Array) -> Array:
            return self.second.filtered(times, self.hidden(self.first.terms(times, x), key))

        return _on_nodes(layers, laplacian, x)

    def hidden(self, first_terms: list[Array], key: Array | None = None) -> Array:
        """On a fixed graph the first layer's terms depend on no weight, and can be kept."""
        values = jax.nn.relu(self.first.combine(first_terms))
        return nnx.Dropout(self.dropout)(values, deterministic=key is None, rngs=key)

    def relative_logits(self, times: Times, first_terms: list[Array], key: Array | None) -> Array:
        """The logits less that of the first class.

        The probabilities are the same, and with two classes only one column goes over the graph.
        """
        relative = jax.tree.map(lambda array: array[..., 1:] - array[..., :1], self.second)
        return jnp.pad(relative.filtered(times, self.hidden(first_terms, key)), ((0, 0), (1, 0)))
