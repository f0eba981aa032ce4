"""One side's process: it reads a pickled case from its parent, and prints the timing."""

import functools
import importlib
import json
import pickle
import re
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pneumojax.benchmarks import own, runtimes
from pneumojax.benchmarks.cases.base import Case
from pneumojax.benchmarks.sides import SIDES, Timed
from pneumojax.core import memory

SECONDS = 1.0


def median_seconds(call: Callable[[], object], least: int = 3, spare: int = 0) -> float:
    """Up to `spare` calls are passed over in which the heap grew, as page faults can triple one."""
    times: list[float] = []
    while len(times) < least or sum(times) < SECONDS:
        before, start = spare and _peak_bytes(), time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
        if before and (_peak_bytes() or 0) > 1.01 * before:
            spare -= 1
            times.pop()
    return statistics.median(times)


def _each(function: Callable[[Any], Any], nested: Any) -> Any:
    """`jax.tree.map`, without JAX's threads in a peer's process."""
    return (
        [_each(function, x) for x in nested]
        if isinstance(nested, list | tuple)
        else function(nested)
    )


def _peak_bytes() -> int | None:
    """The greatest resident memory of this process or of one that it ran, on Linux.

    For this process, `getrusage` would count its parent's.
    """
    status = Path("/proc/self/status")
    found = re.search(r"VmHWM:\s*(\d+)", status.read_text()) if status.exists() else None
    if not found:
        return None
    import resource

    return 1024 * max(int(found[1]), resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)


def _side(side: str | own.Function, case: Any) -> tuple[Any, own.Function]:
    """Its runtime, and its function of the case's inputs."""
    if not isinstance(side, str):
        return getattr(runtimes, own.runtime_of(side))(), functools.partial(side, **case.options)
    runtime = getattr(runtimes, SIDES[side].runtime)()
    module, attribute = case.sides[side].split(".")
    function = getattr(importlib.import_module(f"pneumojax.benchmarks.sides.{module}"), attribute)
    return runtime, functools.partial(function, case)


def measure(side: str | own.Function, case: Case) -> dict[str, Any]:
    # As our command line does. A peer gains as much, since its temporary arrays cost page faults.
    memory.keep_freed_memory()
    runtime, function = _side(side, case)
    bound = functools.partial(function, *_each(runtime.place, case.inputs()))
    work = bound() if case.timing == "step" else bound

    def call() -> Any:
        runtime.wait(result := work())
        return result

    start = time.perf_counter()
    result, note = call(), None
    first = time.perf_counter() - start
    if timed := isinstance(result, Timed):
        result, first, note = result
    peak, seconds = _peak_bytes(), first
    error = case.error(_each(runtime.fetch, result))
    if case.timing != "job" or (runtime.compiles and not timed):
        time.sleep(0.3)  # The check's BLAS threads go on spinning for a while.
        seconds = median_seconds(
            call, 1 if case.timing == "job" else 3, 20 * (case.timing == "step")
        )
    return {
        "seconds": seconds,
        "compile_seconds": max(0.0, first - seconds),
        "peak_bytes": peak,
        "error": error,
        "device": runtime.device,
        "note": note,
    }


def rates() -> dict[str, float]:
    """XLA's operations a second in a large product of each type, and bytes a second in a sum."""
    import jax

    from pneumojax.backbones.ops import forms, products
    from pneumojax.kernels.geometry import matmul

    side = 2048 if jax.default_backend() == "cpu" else 8192
    square, large = (jax.random.normal(jax.random.key(0), (side * n, side)) for n in (1, 8))

    def seconds(function: Callable[..., jax.Array], *arrays: jax.Array) -> float:
        compiled = jax.jit(function)
        return median_seconds(lambda: compiled(*arrays).block_until_ready())

    full = 2 * side**3 / seconds(matmul, square, square)
    found = {"float32": full, "bfloat16": full}
    if forms.fastest_precision() == "bfloat16":
        short = square.astype("bfloat16")
        found["bfloat16"] = 2 * side**3 / seconds(products.product, short, short)
    return found | {"bytes": large.nbytes / seconds(lambda x: x.sum(1), large)}


if __name__ == "__main__":
    side, case = pickle.load(sys.stdin.buffer)
    print(json.dumps(measure(side, case) if case else rates()))
