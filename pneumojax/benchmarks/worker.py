"""One side's process: `python -m pneumojax.benchmarks.worker SIDE SCALE CASE` prints its timing."""

import importlib
import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from pneumojax.benchmarks.cases import kernel_cases
from pneumojax.benchmarks.sides import SIDES

SECONDS = 1.0


def median_seconds(call: Callable[[], object]) -> float:
    times: list[float] = []
    while len(times) < 3 or sum(times) < SECONDS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def _each(function: Callable[[Any], Any], nested: Any) -> Any:
    """`jax.tree.map`, without JAX's threads in a peer's process."""
    return (
        [_each(function, x) for x in nested]
        if isinstance(nested, list | tuple)
        else function(nested)
    )


def measure(name: str, scale: float, number: int) -> dict[str, Any]:
    side = importlib.import_module(f"pneumojax.benchmarks.sides.{SIDES[name].module}")
    # Once a large block has been freed, glibc reuses memory, as in any long-lived program. Until
    # then each temporary array costs page faults, which double NumPy's time on small cases.
    np.ones(30 * 2**20, np.uint8)
    case = kernel_cases(scale)[number]
    inputs = _each(getattr(side, "place", np.asarray), case.inputs())
    wait = getattr(side, "wait", id)

    def call() -> Any:
        result = getattr(side, case.kernel)(case, *inputs)
        wait(result)
        return result

    start = time.perf_counter()
    result = call()
    first = time.perf_counter() - start
    error = case.error(_each(getattr(side, "fetch", np.asarray), result))
    time.sleep(0.3)  # The check's BLAS threads go on spinning for a while.
    seconds = median_seconds(call)
    device = side.device() if hasattr(side, "device") else "cpu"
    return {"seconds": seconds, "first": first, "error": error, "device": device}


def rates() -> dict[str, float]:
    """XLA's float32 operations a second in a large product, and bytes a second in a sum."""
    import jax

    from pneumojax.kernels.geometry import matmul

    side = 2048 if jax.default_backend() == "cpu" else 8192
    square, large = (jax.random.normal(jax.random.key(0), (side * n, side)) for n in (1, 8))
    product, total = jax.jit(matmul), jax.jit(lambda x: x.sum(1))
    return {
        "operations": 2
        * side**3
        / median_seconds(lambda: product(square, square).block_until_ready()),
        "bytes": large.nbytes / median_seconds(lambda: total(large).block_until_ready()),
    }


if __name__ == "__main__":
    name, *rest = sys.argv[1:]
    print(json.dumps(rates() if name == "rates" else measure(name, float(rest[0]), int(rest[1]))))
