"""Runs the sides in turn and compares them."""

import importlib.util
import json
import os
import statistics
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

from pneumojax.benchmarks.cases import kernel_cases
from pneumojax.benchmarks.sides import OURS, SIDES
from pneumojax.core import progress
from pneumojax.core.errors import InputError, unknown

SUITES = ("kernels",)
TOLERANCE = 1e-4


def run_suite(
    suite: str, scale: float, peers: Sequence[str] | None, rounds: int
) -> list[dict[str, Any]]:
    """A row for each case. A time is the median over `rounds` processes, taken in turn."""
    if suite not in SUITES:
        raise unknown("suite", suite, SUITES)
    if not 0 < scale <= 4 or rounds < 1:
        raise InputError("--scale must be above 0 and at most 4, and --rounds at least 1.")
    installed = [
        n for n, side in SIDES.items() if n != OURS and importlib.util.find_spec(side.library)
    ]
    for peer in set(peers or ()) - set(installed):
        raise unknown("or uninstalled peer", peer, installed)
    chosen = [OURS, *(installed if peers is None else dict.fromkeys(peers))]
    cases = kernel_cases(scale)
    sides = [[name for name in chosen if case.kernel in SIDES[name].kernels] for case in cases]
    rates, rows = _worker("rates"), []
    with progress.bar("Timing", rounds * sum(map(len, sides))) as advance:
        for number, case in enumerate(cases):
            runs: dict[str, list[dict[str, Any]]] = {name: [] for name in sides[number]}
            for name in sides[number] * rounds:
                runs[name].append(_worker(name, scale, number))
                if not (error := runs[name][-1]["error"]) <= TOLERANCE:
                    raise RuntimeError(
                        f"{name} is off by {error:.1e} against float64 on {case.name}."
                    )
                advance(1)
            operations, moved = case.work()
            limit = max(operations / rates["operations"], moved / rates["bytes"])
            rows.append(
                {"suite": suite, "case": case.name, **_compare(runs), "limit_seconds": limit}
            )
    return rows


def _compare(runs: dict[str, list[dict[str, Any]]]) -> dict[str, Any]:
    times = {name: statistics.median(run["seconds"] for run in each) for name, each in runs.items()}
    seconds = times.pop(OURS)
    peer = min(times, key=times.__getitem__, default=None)
    return {
        "seconds": seconds,
        "compile_seconds": max(0.0, runs[OURS][0]["first"] - seconds),
        "peer": peer,
        "peer_seconds": times[peer] if peer else None,
        "speedup": times[peer] / seconds if peer else None,
        "peers": times,
        "error": runs[OURS][0]["error"],
        "devices": {name: each[0]["device"] for name, each in runs.items()},
    }


def _worker(*arguments: object) -> dict[str, Any]:
    # The OpenBLAS settings hold the peers to older, slower code, and a compilation cache would
    # hide our compile time.
    unset = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "JAX_COMPILATION_CACHE_DIR")
    environment = {key: value for key, value in os.environ.items() if key not in unset}
    environment["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    command = [sys.executable, "-m", "pneumojax.benchmarks.worker", *map(str, arguments)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"The benchmark of {arguments[0]} failed:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])
