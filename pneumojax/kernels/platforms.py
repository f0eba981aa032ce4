"""The platform that a function is traced for, which chooses among forms of one result."""

import jax

compiling_for = jax.make_user_context(None)
"""`with compiling_for("gpu"):` traces a GPU's forms on any machine. `jit` keeps them apart."""


def on_cpu() -> bool:
    chosen = compiling_for.value or jax.config.values["jax_default_device"] or jax.default_backend()
    return getattr(chosen, "platform", chosen) == "cpu"


def materialize[Arrays](x: Arrays) -> Arrays:
    """Have `x` written to memory, in its present shape.

    XLA would compute it again in each reader, and a loop that ends in a reshape is not vectorised.
    """
    return jax.lax.optimization_barrier(x) if on_cpu() else x
