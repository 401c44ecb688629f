"""How hot loops are compiled."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar, cast

import numba

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")

prange = cast(type[range], numba.prange)


def kernel(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Compile on first use, cache on disk and release the GIL, so that threads scale.

    The cache notices changes to a kernel's own file only, so a kernel calls none in another file.
    """
    return cast(Callable[Arguments, Returned], numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def parallel_kernel(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """A kernel whose `prange` loop uses every core, and whose sums may be reordered to vectorise."""
    compiled = numba.njit(cache=True, nogil=True, parallel=True, fastmath=True)(function)
    return cast(Callable[Arguments, Returned], compiled)
