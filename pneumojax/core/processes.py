"""Several processes that run one command together. Each computes, and the first one writes."""

import os
import re
import sys
from typing import Any

from pneumojax.core.errors import InputError

ADDRESS = r"localhost|[\d.]+|\[.+\]"


def count() -> int:
    """Asking starts nothing: a program that has not imported JAX is alone."""
    jax = sys.modules.get("jax")
    return jax.process_count() if jax and jax.distributed.is_initialized() else 1


def leads() -> bool:
    return count() == 1 or sys.modules["jax"].process_index() == 0


def require_one(command: str, instead: str = "") -> None:
    if count() > 1:
        raise InputError(f"{command} runs in one process. {instead}".strip())


def gathered(value: Any) -> Any:
    """Each process's number or array. All processes wait here for each other."""
    if count() == 1:
        return [value]
    from jax.experimental import multihost_utils

    return multihost_utils.process_allgather(value)


def agreed(value: Any) -> Any:
    """The first process's value."""
    return gathered(value)[0]


def join(coordinator: str | None, processes: int | None, process: int | None) -> None:
    """Start `jax.distributed` as told or, if told nothing, as the scheduler says."""
    import jax

    if coordinator is None and processes is None and process is None:
        try:
            jax.distributed.initialize()
        except ValueError as error:
            raise InputError(
                "No scheduler says which processes take part. Start this with srun or mpirun, or "
                "give --coordinator, --processes and --process."
            ) from error
        return
    if coordinator is None or processes is None or process is None:
        raise InputError("Give --coordinator, --processes and --process together.")
    host, _, port = coordinator.rpartition(":")
    if not (host and port.isdecimal() and 0 < int(port) < 2**16):
        raise InputError(f"--coordinator takes HOST:PORT; got {coordinator!r}.")
    if not 0 <= process < processes:
        raise InputError(f"--process must be from 0 to one below --processes; got {process}.")
    jax.distributed.initialize(
        coordinator,
        processes,
        process,
        cluster_detection_method="deactivate",
        # By default JAX listens on every interface. A name needs that, as its own machine may
        # resolve it to loopback.
        coordinator_bind_address=coordinator if re.fullmatch(ADDRESS, host) else None,
    )


def cores() -> int:
    """Those that this process may use. `scripts/gpu-check` may meet a Python that cannot tell."""
    return getattr(os, "process_cpu_count", os.cpu_count)() or 1
