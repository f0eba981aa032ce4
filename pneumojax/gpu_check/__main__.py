import argparse
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import jax

from pneumojax.gpu_check import checks, h100, programs

Job = tuple[str, Callable[[], str]]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="scripts/gpu-check")
    add = parser.add_argument
    add("out", nargs="?", type=Path, default="runs/gpu-check")
    add("--part", choices=checks.PARTS, default="core", metavar="PART")
    add("--compile-only", action="store_true", help="compile for an H100; this needs no GPU")
    add("--program", action="append", metavar="TEXT", help="only those with this in their name")
    add("--gpus", action="append", type=int, choices=range(1, 9), help="by default, 1 and 8")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="change the presets")
    return parser


def _compilations(arguments: argparse.Namespace) -> Iterator[Job]:
    jax.config.update("jax_platforms", "cpu")
    changes = dict(pair.partition("=")[::2] for pair in arguments.set)
    for gpus in arguments.gpus or (1, 8):
        for name, program in programs.on(gpus, changes).items():
            if any(text in name for text in arguments.program or [""]):
                yield f"{name}, {gpus} × H100", partial(h100.check, program)


def _runs(arguments: argparse.Namespace) -> Iterator[Job]:
    (out := arguments.out / arguments.part).mkdir(parents=True, exist_ok=True)
    print(f"jax {jax.__version__} on {jax.device_count()} × {jax.devices()[0].device_kind}")
    with tempfile.TemporaryDirectory() as cache:
        os.environ["PNEUMOJAX_CACHE"] = cache  # A cached stage would not touch the device.
        for name, check in checks.PARTS[arguments.part].items():
            yield name, partial(check, out)
    if jax.default_backend() == "cpu":
        print("JAX found no GPU, so this checked the CPU only.")


def main() -> int:
    """Run every check, also after one fails, so that one call shows all the faults."""
    arguments, passed = (parser := _parser()).parse_args(), []
    if not arguments.compile_only and (arguments.program or arguments.gpus or arguments.set):
        parser.error("--program, --gpus and --set go with --compile-only.")
    for name, job in (_compilations if arguments.compile_only else _runs)(arguments):
        start = time.monotonic()
        try:
            summary = job()
            print(f"ok {name} ({time.monotonic() - start:.0f} s): {summary}")
            passed.append(True)
        except Exception:
            print(f"FAILED {name}\n{traceback.format_exc()}")
            passed.append(False)
    if not passed:
        parser.error("No program has that in its name. Give a kernel, a recipe or a preset.")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
