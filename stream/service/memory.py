"""Tune the process's memory management for a steady stream of large, short-lived batches."""

import ctypes
import gc
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def settle_memory() -> None:
    """Apply the settings. Call this once start-up is done."""
    gc.freeze()  # A collection that went through numba's objects would pause the stream.
    if platform.libc_ver()[0] == "glibc":
        # glibc would hand each fetch's buffers back to the kernel, and fault them in for the next.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 64 << 20)
        mallopt(_M_ARENA_MAX, 1)  # Each thread would otherwise keep such a reserve of its own.
