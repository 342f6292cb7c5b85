"""Run a test in a process of its own, where malloc is tuned and memory can be capped."""

import ctypes
import functools
import os
import platform
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

if platform.libc_ver()[0] != "glibc" or hasattr(ctypes.CDLL(None), "__asan_init"):
    pytest.skip("needs glibc's malloc, which AddressSanitizer replaces", allow_module_level=True)

import resource

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30

_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    # Each large block is mapped alone and given back when freed, so that it meets the cap.
    "MALLOC_MMAP_THRESHOLD_": str(68 * KIB),
    "MALLOC_TOP_PAD_": "0",
    "MALLOC_TRIM_THRESHOLD_": "0",
    # Freed blocks in this cache would count as in use.
    "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0",
}


def in_own_process(test):
    """Decorate a test that takes no arguments, so that it runs in a new interpreter."""

    @functools.wraps(test)
    def start():
        script = (
            f"import own_process, {test.__module__} as tests; own_process.spare_small_blocks(); "
            f"tests.{test.__name__}.__wrapped__()"
        )
        done = subprocess.run(
            [sys.executable, "-X", "faulthandler", "-u", "-c", script],
            env={**os.environ, **_ENVIRONMENT, "PYTHONPATH": os.pathsep.join(sys.path)},
            capture_output=True,
            text=True,
            timeout=900,
        )
        assert done.returncode == 0, done.stdout + done.stderr

    return start


def spare_small_blocks():
    """Reserve memory for small blocks, so that they never meet the cap.

    NumPy itself crashes if it cannot allocate the buffer of an iterator.
    """
    np.setbufsize(4096)
    libc = ctypes.CDLL(None)
    libc.malloc.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
    # Freeing every other block leaves holes that cannot merge, and so serve no larger block.
    blocks = [libc.malloc(66 * KIB) for _ in range(2000)]
    for block in blocks[::2]:
        libc.free(block)


@contextmanager
def room_for(n_bytes):
    """Cap the address space at so many bytes more than the process is using."""
    n_used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (n_used + n_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)
