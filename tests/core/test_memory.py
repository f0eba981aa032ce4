import platform
import subprocess
import sys

import pytest

PROGRAM = """
import ctypes, re
from pathlib import Path
from pneumojax.core import memory

def resident():
    return int(re.search(r"VmRSS:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) // 1024

def use(size):
    ctypes.memset(block := memory._libc().malloc(size), 1, size)
    return block

memory.keep_freed_memory()
sizes = [resident()]
hole, after = use(2**30 + 2**27), use(2**26)
memory._libc().free(hole)
sizes.append(resident())
memory.release_holes()
print(*sizes, resident())
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="These are glibc's settings.")
def test_the_reserve_takes_no_memory_and_a_hole_is_kept_until_it_is_released():
    output = subprocess.check_output([sys.executable, "-c", PROGRAM])
    start, kept, released = map(int, output.split())
    assert start < 100
    assert kept > 1200
    assert released < 250
