"""Compiles loops with numba and runs them on all cores."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, cached_property, partial
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from threadpoolctl import ThreadpoolController

from recsys_tasks.common.kernel_cache import KernelCache
from recsys_tasks.common.resource_limits import get_cpu_count

_this_thread = threading.local()


def kernel(function: Callable, **options: Any) -> Any:
    """Compiles a function with numba. It releases the GIL, so threads can run it in parallel.

    Assigning an array to a slice takes seconds to compile, so kernels use a loop for that.
    """
    dispatcher = numba.njit(
        function, nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options
    )
    if not numba.config.DISABLE_JIT:
        with suppress(RuntimeError):  # no cache directory is writable, so each process compiles
            dispatcher._cache = KernelCache(dispatcher)
    return dispatcher


# Lets sums be reordered, which vectorises them. The order is still the same in every call.
vector_kernel = partial(kernel, fastmath={"reassoc", "contract"})
# For functions that are called for every score. It skips reference counting, so the function
# must not allocate. Only a kernel can call it, which makes it quicker to compile.
leaf_kernel = partial(vector_kernel, _nrt=False, forceinline=True, no_cpython_wrapper=True)


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Asks the CPU to load `array.flat[index]` into its cache, without waiting.

    Only a kernel can call it. The index may lie past the end of the array.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        hints = [cgutils.int32_t(hint) for hint in (0, 3, 1)]  # read, all cache levels, data
        function_type = ir.FunctionType(ir.VoidType(), [value.type for value in (address, *hints)])
        call = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(call, [address, *hints])

    return numba.void(array, numba.int64), emit


@cache
def _thread_pools() -> ThreadpoolController:
    """Returns the controller for the thread pools of native libraries, such as BLAS."""
    import scipy.linalg  # noqa: F401  SciPy has a BLAS of its own, found only once loaded.

    return ThreadpoolController()


def one_blas_thread() -> ThreadpoolController:
    """Returns a context that limits BLAS to one thread, for work that is already parallel."""
    return _thread_pools().limit(limits=1, user_api="blas")


def in_blocks[T](
    work: Callable[[slice], T], count: int, size: int | None = None, threads: int | None = None
) -> list[T]:
    """Calls `work` on each slice of `range(count)` in threads, and returns the results in order.

    By default it uses all cores, with about 16 blocks for each thread. Calls within `work` then
    start no threads of their own.
    """
    is_nested = getattr(_this_thread, "has_a_core", False)
    start = None if threads else partial(setattr, _this_thread, "has_a_core", True)
    threads = threads or get_cpu_count()
    size = size or max(count // (1 if is_nested else 16 * threads), 256)
    blocks = [slice(start, min(start + size, count)) for start in range(0, count, size)]
    if is_nested:
        return list(map(work, blocks))
    with one_blas_thread(), ThreadPoolExecutor(threads, initializer=start) as pool:
        return list((pool.map if min(threads, len(blocks)) > 1 else map)(work, blocks))


def side_by_side[T](*tasks: Callable[[], T]) -> list[T]:
    """Calls each task in a thread of its own, and returns their results."""
    return in_blocks(lambda block: tasks[block.start](), len(tasks), 1, len(tasks))


def threads_for(entries: int) -> int:
    """Returns the threads for a pass over a matrix: one, if more would cost more than they save."""
    return get_cpu_count() if entries > 20_000 else 1


class locked_cached_property[T](cached_property[T]):
    """A `cached_property` whose function runs once, even if several threads read it at once."""

    def __init__(self, function: Callable[[Any], T]) -> None:
        super().__init__(function)
        self._lock = threading.RLock()

    def __get__(self, instance: Any, owner: type | None = None) -> T:  # type: ignore[override]
        with self._lock:
            return super().__get__(instance, owner)
