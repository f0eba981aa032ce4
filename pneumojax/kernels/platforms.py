"""The platform that a function is traced for, which chooses among forms of one result."""

import jax

compiling_for = jax.make_user_context(None)
"""`with compiling_for("gpu"):` traces a GPU's forms on any machine. `jit` keeps them apart."""


def on_cpu() -> bool:
    chosen = compiling_for.value or jax.config.values["jax_default_device"] or jax.default_backend()
    return getattr(chosen, "platform", chosen) == "cpu"
