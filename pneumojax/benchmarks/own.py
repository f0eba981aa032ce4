"""A user's function as one more side of a kernel's cases."""

import functools
import inspect
import re
from collections.abc import Callable, Sequence
from typing import Any

from pneumojax.benchmarks.cases.base import Case
from pneumojax.benchmarks.cases.kernels import Kernel
from pneumojax.core.errors import InputError

Function = Callable[..., Any]


def name_of(function: Function) -> str:
    inner = function.func if isinstance(function, functools.partial) else function
    return getattr(inner, "__name__", type(inner).__name__)


def check(function: Function, cases: Sequence[Case]) -> None:
    case = cases[0]
    if not isinstance(case, Kernel) or len({type(each) for each in cases}) > 1:
        raise InputError(
            f"{name_of(function)} can stand beside one kernel. Choose it from the suite `kernels` "
            "with --case, such as --case k-NN."
        )
    try:
        inspect.signature(function).bind(*case.arrays, **case.options)
    except TypeError as error:
        wanted = ", ".join([*case.arrays, *case.options])
        raise InputError(f"{name_of(function)} must take ({wanted}): {error}.") from None


def runtime_of(function: Function) -> str:
    """The annotation of its first argument says whose arrays it takes."""
    first = next(iter(inspect.signature(function).parameters.values()))
    words = re.findall(r"\w+", str(first.annotation))
    return "Torch" if "Tensor" in words else "Jax" if "Array" in words else "Unknown"
