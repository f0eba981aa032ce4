"""How layers are traced: in XLA's own forms or those that suit a CPU, and in which precision."""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal

import jax

from pneumojax.kernels.platforms import on_cpu

Precision = Literal["float32", "bfloat16"]


@dataclasses.dataclass(frozen=True)
class Tracing:
    """
    Attributes:
        staged: The trace is compiled by `jit` below. Only then do layers use their
            hand-written gradients, which rule out forward mode.
        precision: What a convolution may round its factors to. Its sums are float32.
    """

    staged: bool = False
    precision: Precision = "float32"


_current = jax.make_user_context(Tracing())  # `jax.jit` keeps the traces of its values apart.


def current() -> Tracing:
    return _current.value


@contextlib.contextmanager
def tracing(**changes: Any) -> Iterator[None]:
    with _current(dataclasses.replace(current(), **changes)):
        yield


def use_own_gradients() -> bool:
    return on_cpu() and current().staged


@functools.cache
def fastest_precision() -> Precision:
    """bfloat16 on NVIDIA GPUs from Ampere on, and on x86 CPUs under Linux that multiply in it."""
    if jax.default_backend() == "cpu":
        info = Path("/proc/cpuinfo")
        native = info.exists() and "avx512_bf16" in info.read_text()
    else:
        capability = getattr(jax.local_devices()[0], "compute_capability", "")
        native = re.match(r"([89]|\d\d)\.", capability) is not None
    return "bfloat16" if native else "float32"


def jit(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """`jax.jit` for a function that runs a backbone.

    On a CPU its convolutions and pools take their fast forms, which have no forward-mode
    derivative.
    """
    return jax.jit(tracing(staged=True)(function), **options)
