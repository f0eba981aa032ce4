"""One step of gradient descent, which every way of training shares."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from jax import Array
from jax.typing import ArrayLike

Loss = Callable[[Any, Any, Array | None], Any]
"""From a model, a batch and a key to a number, or one for each row; or to that and a dictionary of
further figures. The key is `None` in validation. As a `jax.tree_util.Partial`, its arrays are
arguments of the compiled step, and not constants in it."""


class State(NamedTuple):
    """A model in training, as a pytree. `fixed` is all that the optimiser does not move."""

    graph: nnx.GraphDef
    params: nnx.State
    fixed: nnx.State
    optimizer: optax.OptState

    @property
    def model(self) -> Any:
        return nnx.merge(self.graph, self.params, self.fixed, copy=True)


def start(
    model: nnx.Module,
    optimizer: optax.GradientTransformation,
    trainable: nnx.filterlib.Filter = nnx.Param,
) -> State:
    graph, params, fixed = nnx.split(model, trainable, ...)  # type: ignore[misc]
    return State(graph, params, fixed, optimizer.init(params))


def step(
    loss: Loss,
    optimizer: optax.GradientTransformation,
    state: State,
    batch: Any,
    key: Array,
    *,
    weights: ArrayLike | None = None,
    rate: ArrayLike = 1.0,
) -> tuple[State, dict[str, Array]]:
    """The next state, and the means of `loss` and of its other figures. It is pure, and not jitted.

    Args:
        weights: Multiply each row's figures before the mean is taken.
        rate: Scales the optimiser's move.
    """

    def objective(params: nnx.State) -> tuple[Array, tuple[nnx.State, dict[str, Array]]]:
        model = state._replace(params=params).model
        found = figures(loss, model, batch, key, weights)
        return found["loss"], (nnx.statelib.diff(nnx.state(model), params), found)

    gradients, (fixed, found) = jax.grad(objective, has_aux=True)(state.params)
    updates, moments = optax.with_extra_args_support(optimizer).update(
        gradients,
        state.optimizer,
        state.params,
        value=found["loss"],  # Line searches and adaptive rates ask for these.
        grad=gradients,
        value_fn=lambda params: objective(params)[0],
    )
    params = optax.apply_updates(state.params, optax.tree.scale(rate, updates))
    return State(state.graph, params, fixed, moments), found


def figures(
    loss: Loss, model: Any, batch: Any, key: Array | None, weights: ArrayLike | None
) -> dict[str, Array]:
    found = loss(model, batch, key)
    value, others = found if isinstance(found, tuple) else (found, {})

    def mean(x: Array) -> Array:
        if weights is None:
            return jnp.mean(x)
        by_row = jnp.shape(x)[:1] == jnp.shape(weights)
        return jnp.mean((x.reshape(len(x), -1).mean(1) if by_row else jnp.mean(x)) * weights)

    return {name: mean(x) for name, x in {"loss": value, **others}.items()}
