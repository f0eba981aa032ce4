"""The allocator's settings, for a program that owns its process."""

import ctypes
import functools
import platform
from typing import Any

M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8
SLACK = 2**29
_trimmed_at: int | None = None  # The end of the heap at the last trim, once memory is being kept.


@functools.cache
def _libc() -> Any:
    libc = ctypes.CDLL(None)
    libc.sbrk.argtypes, libc.sbrk.restype = [ctypes.c_ssize_t], ctypes.c_ssize_t
    return libc


def keep_freed_memory() -> None:
    """Call it before any thread starts.

    XLA frees a step's buffers as the step ends. glibc would return them to the system and fault
    them in again for the next step, which is a quarter of the time of training a small network.
    """
    global _trimmed_at
    if platform.libc_ver()[0] == "glibc":
        # Only the main arena takes large blocks from the heap.
        for name, value in ((M_ARENA_MAX, 1), (M_MMAP_MAX, 0), (M_TRIM_THRESHOLD, 2**31 - 1)):
            _libc().mallopt(name, value)
        _trimmed_at = _libc().sbrk(0)


def release_holes() -> None:
    """Return the heap's free pages to the system, if it has grown much. Call it between steps.

    A freed block is a few bytes too small for the next aligned one of its size, so it can be left
    behind as a hole while the heap grows.
    """
    global _trimmed_at
    if _trimmed_at is not None and _libc().sbrk(0) > _trimmed_at + SLACK:
        _libc().malloc_trim(0)
        _trimmed_at = _libc().sbrk(0)
