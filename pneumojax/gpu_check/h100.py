"""Compiling for NVIDIA H100s on a machine that has none. Nothing runs, and nothing is autotuned."""

import functools
import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
from jax.experimental import topologies
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from pneumojax.core.errors import InputError
from pneumojax.kernels.platforms import compiling_for
from pneumojax.training import sharding

MEMORY = 80 * 10**9
MANY_ROWS = 16  # A sort of fewer, such as each class's scores, costs little.
FIGURES = {  # Of the SXM card, as in XLA's h100_sxm.txtpb.
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "device_memory_size": 84_942_979_072,
    "memory_bandwidth": 3_352_320_000_000,
    "l2_cache_size": 50 * 2**20,
    "shared_memory_per_core": 228 * 2**10,
    "shared_memory_per_block": 48 * 2**10,
    "shared_memory_per_block_optin": 227 * 2**10,
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "registers_per_block_limit": 2**16,
    "registers_per_core_limit": 2**16,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
    "cuda_compute_capability": "{ major: 9 feature_extension: ACCELERATED_FEATURES }",
}
TARGET = (
    'platform_name: "CUDA" device_description_str: "H100" dnn_version_info { major: 9 minor: 10 } '
    f"gpu_device_info {{ {' '.join(f'{name}: {value}' for name, value in FIGURES.items())} }}"
)


class Program(NamedTuple):
    """
    Attributes:
        function: Of the mesh, what every device holds, and rows that are split over the devices.
        shapes: Gives the last two as trees of shapes.
        updates: Its result takes the place of what every device holds.
    """

    function: Callable[[Mesh, Any, Any], Any]
    shapes: Callable[[], tuple[Any, Any]]
    gpus: int = 1
    updates: bool = False


class Facts(NamedTuple):
    """Of one device's optimised program. `rounds` counts only loops of a fixed length."""

    peak_bytes: int
    longest_sort: int
    rounds: int
    calls_the_host: bool


def compiled(program: Program) -> Facts:
    try:
        cards = topologies.get_topology_desc(
            platform="cuda", target_config=TARGET, topology=f"1x1x{program.gpus}"
        )
    except (RuntimeError, NotImplementedError) as error:
        raise InputError('Compiling for a GPU needs `pip install ".[cuda]"`.') from error
    mesh = sharding.mesh_of(cards.devices)
    layouts = (sharding.replicated(mesh), NamedSharding(mesh, PartitionSpec("data")))
    with compiling_for("gpu"):
        function = jax.jit(
            functools.partial(program.function, mesh),
            in_shardings=layouts,
            donate_argnums=(0,) * program.updates,
        )
        result: Any = function.lower(*program.shapes()).compile()
    return facts(result.as_text(), result.memory_analysis())


def facts(text: str, memory: Any) -> Facts:
    parts = (getattr(memory, f"{part}_size_in_bytes") for part in ("argument", "output", "temp"))
    sorts = re.findall(r"= \(?\w+\[([\d,]+)\].* sort\(.*dimensions=\{(\d+)\}", text)
    by_library = re.findall(r"= \(?\w+\[([\d,]+)\].*custom_call_target=\S*RadixSort", text)
    sorts += [(shape, -1) for shape in by_library]
    shapes = [([*map(int, shape.split(","))], int(axis)) for shape, axis in sorts]
    return Facts(
        sum(parts) - memory.alias_size_in_bytes,
        max((s[axis] for s, axis in shapes if math.prod(s) >= MANY_ROWS * s[axis]), default=0),
        max(map(int, re.findall(r'"known_trip_count":\{"n":"(\d+)"', text)), default=0),
        bool(re.search(r'custom_call_target="[^"]*callback', text)),
    )


def check(program: Program) -> str:
    found = compiled(program)
    summary = (
        f"{found.peak_bytes / 1e9:.2f} GB a GPU, sorts rows of {found.longest_sort}, "
        f"loops {found.rounds} times"
    )
    if found.peak_bytes > MEMORY or found.calls_the_host:
        fault = "calls back to the host" if found.calls_the_host else "does not fit"
        raise InputError(f"It {fault}: {summary}.")
    return summary
