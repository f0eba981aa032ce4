"""The loops that the kernels share."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from pneumojax.kernels.platforms import materialize


def map_blocks(function: Callable[..., Any], *arrays: Array, block: int) -> Any:
    """Apply `function` to blocks of `block` leading rows, and join the results.

    The last block overlaps the one before. `lax.map` would compile `function` a second time for
    the remainder.
    """
    n = len(arrays[0])
    if n <= block:
        return function(*arrays)
    function = jax.jit(function)  # Traced once for both uses below.

    def step(i: Array, results: Any) -> Any:
        at = jnp.minimum(i * block, n - block)
        blocks = [lax.dynamic_slice_in_dim(a, at, block) for a in arrays]
        # On a CPU, a loop that is fused with these slices is not vectorised.
        new = function(*(materialize(blocks)))
        return jax.tree.map(lambda r, x: lax.dynamic_update_slice_in_dim(r, x, at, 0), results, new)

    shapes = jax.eval_shape(function, *(a[:block] for a in arrays))
    empty = jax.tree.map(lambda s: jnp.zeros((n, *s.shape[1:]), s.dtype), shapes)
    return lax.fori_loop(0, -(-n // block), step, empty)


def repair[State](
    flags: Array, mend: Callable[[State, Array], State], state: State, chunk: int
) -> State:
    """Call `mend(state, positions)` until it has seen every set flag, `chunk` at a time.

    The cost follows the number of flags, also under `vmap`, where `lax.cond` would always pay
    for both branches. The last chunk repeats a position, so `mend` must be idempotent.
    """
    chunk = max(1, min(chunk, len(flags)))
    seen = jnp.cumsum(flags, dtype=jnp.int32)

    def step(carry: tuple[Array, State]) -> tuple[Array, State]:
        done, state = carry
        wanted = jnp.minimum(done + 1 + jnp.arange(chunk, dtype=jnp.int32), seen[-1])
        return done + chunk, mend(state, jnp.searchsorted(seen, wanted))

    return lax.while_loop(lambda carry: carry[0] < seen[-1], step, (jnp.int32(0), state))[1]
