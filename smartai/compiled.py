"""How hot loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

prange = cast(type[range], numba.prange)


def kernel(function: F) -> F:
    """Compile on first use, cache on disk and release the GIL, so that threads scale.

    The cache notices changes to a kernel's own file only, so a kernel calls none in another file.
    """
    return cast(F, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def parallel_kernel(function: F) -> F:
    """A kernel whose `prange` loop uses every core, and whose sums may be reordered to vectorise."""
    return cast(F, numba.njit(cache=True, nogil=True, parallel=True, fastmath=True)(function))
