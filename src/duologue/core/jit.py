"""Compiling Numba kernels. Importing this module loads Numba, which takes about 0.2 s."""

from collections.abc import Callable

from numba import njit


def compile_kernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile `function` on its first call; cache it beside its source or in the user's cache."""
    try:
        return njit(cache=True)(function)
    except RuntimeError:  # Neither is writable, and a shared directory would allow code injection.
        return njit(function)
