"""The allocator's settings, for a program that owns its process."""

import contextlib
import ctypes
import functools
import gc
import mmap
import platform
from collections.abc import Iterator
from typing import Any

M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_MAX, M_ARENA_MAX = -1, -2, -4, -8
SLACK = 2**29  # The heap grows by this many bytes at a time. They take no memory until used.
_heap: range | None = None  # Its addresses at the last trim, once memory is being kept.


@functools.cache
def _libc() -> Any:
    libc = ctypes.CDLL(None)
    libc.sbrk.argtypes, libc.sbrk.restype = [ctypes.c_ssize_t], ctypes.c_ssize_t
    libc.malloc.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
    libc.madvise.argtypes = [ctypes.c_ssize_t, ctypes.c_size_t, ctypes.c_int]
    return libc


def keep_freed_memory() -> None:
    """Call it before any thread starts.

    XLA frees a step's buffers as the step ends. glibc would return them to the system and fault
    them in again for the next step, which is a quarter of the time of training a small network.
    """
    if _heap is None and platform.libc_ver()[0] == "glibc":
        # Only the main arena takes large blocks from the heap.
        options = {M_ARENA_MAX: 1, M_MMAP_MAX: 0, M_TRIM_THRESHOLD: 2**31 - 1, M_TOP_PAD: SLACK}
        for name, value in options.items():
            _libc().mallopt(name, value)
        start = _libc().sbrk(0) & -mmap.PAGESIZE
        _libc().free(_libc().malloc(SLACK))
        _ask_for_huge_pages(start)


def release_holes() -> None:
    """Return the heap's free pages to the system, if it has grown. Call it between steps.

    A freed block is a few bytes too small for the next aligned one of its size, so it can be left
    behind as a hole while the heap grows.
    """
    if _heap is not None and _libc().sbrk(0) > _heap.stop:
        _libc().malloc_trim(2**31 - 1)  # The free end stays, for the next step.
        _ask_for_huge_pages(_heap.start)


@contextlib.contextmanager
def lasting() -> Iterator[None]:
    """For the first imports, whose objects the collector would search again and again in vain."""
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():
            gc.freeze()
        gc.enable()


def _ask_for_huge_pages(start: int) -> None:
    """As NumPy does for its own arrays. XLA's take less time to fault in and to address."""
    global _heap
    _heap = range(start, _libc().sbrk(0))
    _libc().madvise(start, len(_heap), mmap.MADV_HUGEPAGE)
