"""Settings of the C allocator, for the processes that duologue owns."""

import ctypes
import platform
from functools import cache

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # From malloc.h.


@cache
def retain_freed_memory() -> None:
    """Make glibc reuse the memory of freed arrays, instead of faulting its pages in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, 64 << 20)
        mallopt(_M_MMAP_THRESHOLD, 8 << 20)
