"""The command line. It imports JAX only once a command runs, so that `--help` is instant."""

import gc
import os
import sys

from pneumojax.cli import experiments, faults, models, tools
from pneumojax.cli.base import app
from pneumojax.core import processes
from pneumojax.core.errors import InputError

from pneumojax.cli import data  # isort: skip  # Commands are listed in the order of import.

__all__ = ["app", "data", "experiments", "main", "models", "tools"]


def main() -> None:
    gc.set_threshold(100_000)  # Importing and tracing make millions of objects, and little garbage.
    try:
        with faults.handled():
            app(prog_name="pneumojax")
    except (InputError, OSError) as error:
        print(f"Error: {faults.explained(error)}", file=sys.stderr, flush=True)
        if processes.count() > 1:
            os._exit(2)  # JAX would wait for the others to end, while they wait for this one.
        sys.exit(2)
    finally:
        gc.freeze()  # Or Python would search them all for garbage on its way out.
