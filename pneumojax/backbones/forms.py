"""The choice between XLA's own operations and the forms that are faster on a CPU."""

import contextlib
import contextvars
from collections.abc import Iterator

from pneumojax.kernels.loops import on_cpu

_plain = contextvars.ContextVar("plain", default=False)


def use_cpu_forms() -> bool:
    return on_cpu() and not _plain.get()


@contextlib.contextmanager
def plain_forms() -> Iterator[None]:
    """Trace layers as on a GPU. A function that `jax.jit` has already traced is not affected."""
    token = _plain.set(True)
    try:
        yield
    finally:
        _plain.reset(token)
