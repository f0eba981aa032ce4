"""The allocator's settings, for a program that owns its process."""

import ctypes
import platform

M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8


def keep_freed_memory() -> None:
    """Call it before any thread starts.

    XLA frees a step's buffers as the step ends. glibc would return them to the system and fault
    them in again for the next step, which is a quarter of the time of training a small network.
    """
    if platform.libc_ver()[0] == "glibc":
        # Only the main arena takes large blocks from the heap.
        for name, value in ((M_ARENA_MAX, 1), (M_MMAP_MAX, 0), (M_TRIM_THRESHOLD, 2**31 - 1)):
            ctypes.CDLL(None).mallopt(name, value)
