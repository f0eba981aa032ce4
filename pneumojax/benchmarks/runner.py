"""Runs the sides in turn and compares them."""

import importlib.util
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any

import cloudpickle

from pneumojax.benchmarks import own
from pneumojax.benchmarks.cases import choose
from pneumojax.benchmarks.cases.base import OURS, Case
from pneumojax.benchmarks.sides import SIDES
from pneumojax.core import progress
from pneumojax.core.errors import InputError, unknown

KILLED = -9
Runs = dict[str, list[dict[str, Any]]]


def run_suite(
    suite: str,
    *,
    scale: float = 1,
    cases: Sequence[str] = (),
    sizes: Mapping[str, Sequence[int]] | None = None,
    peers: Sequence[str | own.Function] | None = None,
    rounds: int | None = None,
) -> list[dict[str, Any]]:
    """A row for each case. A time is the median over `rounds` processes, taken in turn."""
    chosen = choose(suite, scale, cases, sizes or {})
    if rounds is None:
        rounds = 3 if suite in ("kernels", "convolutions") else 1
    if rounds < 1:
        raise InputError("--rounds must be at least 1.")
    offered = dict.fromkeys(name for case in chosen for name in case.sides if name != OURS)
    installed = [name for name in offered if importlib.util.find_spec(SIDES[name].library)]
    named = [peer for peer in peers or () if isinstance(peer, str)]
    for peer in set(named) - set(installed):
        raise unknown("or uninstalled peer", peer, installed)
    functions: dict[str, own.Function] = {}
    for function in filter(callable, peers or ()):
        own.check(function, chosen)
        name = own.name_of(function)
        while name in SIDES or name in functions:
            name += "'"
        functions[name] = function
    wanted = {OURS, *(named if named or (peers is not None and not functions) else installed)}
    sides = [[*functions, *(name for name in case.sides if name in wanted)] for case in chosen]
    with (
        tempfile.TemporaryDirectory() as scratch,
        progress.bar("Timing", rounds * sum(map(len, sides))) as advance,
    ):
        rates, rows = _worker(OURS, OURS, None, scratch), []
        for case, names in zip(chosen, sides, strict=True):
            runs: Runs = {name: [] for name in names}
            for name in names * rounds:
                runs[name].append(_checked(name, functions.get(name, name), case, scratch))
                advance(1)
            operations, moved = case.work()
            limit = max(operations / rates[case.factors], moved / rates["bytes"])
            row = {"suite": suite, "case": case.name, **_compare(runs), "limit_seconds": limit}
            about = {"whole_job": case.timing == "job", "family": case.family, "sizes": case.sizes}
            rows.append(row | about)
    return rows


def _checked(name: str, side: str | own.Function, case: Case, scratch: str) -> dict[str, Any]:
    run = _worker(name, side, case, scratch)
    # On a GPU, both libraries convolve in TF32.
    coarse = case.timing == "step" and run["device"] != "cpu"
    if not run["error"] <= (1e-2 if coarse else case.tolerance):
        raise _fault(side)(f"The result of {name} is off by {run['error']:.1e} on {case.name}.")
    return run


def _fault(side: str | own.Function) -> type[Exception]:
    return InputError if callable(side) else RuntimeError


def _compare(runs: Runs) -> dict[str, Any]:
    times = {name: statistics.median(run["seconds"] for run in each) for name, each in runs.items()}
    seconds, first = times.pop(OURS), {name: each[0] for name, each in runs.items()}
    peer = min(times, key=times.__getitem__, default=None)
    return {
        "seconds": seconds,
        "compile_seconds": first[OURS]["compile_seconds"],
        "peer": peer,
        "peer_seconds": times[peer] if peer else None,
        "speedup": times[peer] / seconds if peer else None,
        "peers": times,
        "estimated": {name: run["note"] for name, run in first.items() if run["note"]},
        "error": first[OURS]["error"],
        "peak_bytes": {name: run["peak_bytes"] for name, run in first.items()},
        "devices": {name: run["device"] for name, run in first.items()},
    }


def _worker(name: str, side: str | own.Function, case: Case | None, scratch: str) -> dict[str, Any]:
    """A side's timing of a case or, without a case, the machine's rates."""
    # The OpenBLAS settings hold the peers to older, slower code, and a compilation cache would
    # hide our compile time.
    unset = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "JAX_COMPILATION_CACHE_DIR")
    environment = {key: value for key, value in os.environ.items() if key not in unset}
    environment |= {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TMPDIR": scratch}
    environment["PYTHONPATH"] = os.pathsep.join(sys.path)  # Where a user's function was found.
    command = [sys.executable, "-m", "pneumojax.benchmarks.worker"]
    done = subprocess.run(
        command, input=cloudpickle.dumps((side, case)), env=environment, capture_output=True
    )
    if done.returncode == KILLED:
        raise InputError(
            f"{name} was killed, most likely for lack of memory. Lower --scale, or choose the "
            "peers with --peer."
        )
    if done.returncode:
        message = done.stderr.decode(errors="replace")[-2000:]
        raise _fault(side)(f"The benchmark of {name} failed:\n{message}")
    return json.loads(done.stdout.splitlines()[-1])
