"""Keeps glibc's allocator from holding memory that a long-running process has freed. Elsewhere it does nothing."""

import ctypes
import platform

_M_ARENA_MAX = -8


def share_one_arena() -> None:
    """Call it before any thread starts. Otherwise each thread that runs the network keeps about 10 MB of its own."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def trim() -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
