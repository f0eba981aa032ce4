"""How the command line meets Ctrl-C, a full disk or device, and damaged compiled code."""

import contextlib
import errno
import logging
import os
import re
import signal
import sys
import warnings
from collections.abc import Iterator
from typing import Any, NoReturn

from pneumojax.core.errors import InputError

RESUME = "Run the same command to continue from the last checkpoint."
OUT_OF_MEMORY = (
    "The device ran out of memory. Lower train.batch_size or --image-size, choose a smaller "
    "backbone, or stop other programs that use it."
)


@contextlib.contextmanager
def handled() -> Iterator[None]:
    previous, show = signal.getsignal(signal.SIGINT), warnings.showwarning

    def mend_or_show(message: Warning | str, *details: Any, **named: Any) -> None:
        failed = r"Error (?:reading|writing) persistent compilation cache entry for '(.+?)'"
        if found := re.match(failed, str(message)):
            from pneumojax.core import cache_entries

            cache_entries.forget_compiled(found[1])
        else:
            show(message, *details, **named)

    if previous is signal.default_int_handler:
        signal.signal(signal.SIGINT, _stop)
    warnings.showwarning = mend_or_show
    # These two stay, as a failed checkpoint's other writes can end while Python exits.
    sys.unraisablehook = _unraisable
    logging.getLogger("asyncio").setLevel(logging.CRITICAL)
    try:
        yield
    except (RuntimeError, ValueError) as error:  # JAX raises either, by where memory runs out.
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        raise InputError(f"{OUT_OF_MEMORY}\n{str(error).splitlines()[0]}") from error
    finally:
        warnings.showwarning = show
        signal.signal(signal.SIGINT, previous)


def _unraisable(event: Any) -> None:
    """Once a checkpoint has failed, each of its unfinished writes reports to a closed loop."""
    if str(event.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(event)


def _stop(*_: object) -> NoReturn:
    """End at once, as a kill would, which every stage survives.

    A `KeyboardInterrupt` can be swallowed by JAX's garbage-collection hook, or turn into a
    traceback inside an import or Orbax's threads.
    """
    show_cursor = "\x1b[?25h" * os.isatty(2)
    os.write(2, f"{show_cursor}\nInterrupted. {RESUME}\n".encode())
    os._exit(128 + signal.SIGINT)


def explained(error: Exception) -> str:
    full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    # NumPy reports a short write with no error number.
    if not (full or re.fullmatch(r"\d+ requested and \d+ written", str(error))):
        return str(error)
    from pneumojax.core import cache

    return (
        f"The disk is full ({error}). Make room for --out and for the cache at {cache.root()}; "
        f"`pneumojax cache` shows what that holds. {RESUME}"
    )
