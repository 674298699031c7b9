"""Sizes the thread pools of native libraries, most of which ignore a cgroup CPU quota."""

import os
import sys

from recsys_tasks.common.resource_limits import get_cpu_count

# Each library reads its variable once, when it is loaded or first used.
THREAD_COUNT_VARIABLES = (
    "OMP_NUM_THREADS",  # OpenMP, OpenBLAS, MKL and Arrow
    "POLARS_MAX_THREADS",
    "RAYON_NUM_THREADS",  # tokenizers
    "PJRT_NPROC",  # JAX
)


def limit_thread_pools() -> None:
    """Limits the thread pools to `get_cpu_count()`, if that is below the CPU affinity.

    A variable that is already set keeps its value.
    """
    cpu_count = get_cpu_count()
    if cpu_count >= (os.process_cpu_count() or 1):
        return
    if "OMP_NUM_THREADS" not in os.environ:
        _resize_loaded_pools(cpu_count, may_grow=False)
    for name in THREAD_COUNT_VARIABLES:
        os.environ.setdefault(name, str(cpu_count))


def reset_thread_pools() -> None:
    """Sets the BLAS, OpenMP and Arrow pools to `get_cpu_count()`, overriding the environment."""
    cpu_count = get_cpu_count()
    for name in "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS":
        os.environ[name] = str(cpu_count)
    _resize_loaded_pools(cpu_count, may_grow=True)


def _resize_loaded_pools(thread_count: int, may_grow: bool) -> None:
    """Resizes the pools of the libraries that have already read the environment."""
    from threadpoolctl import ThreadpoolController

    for library in ThreadpoolController().lib_controllers:
        if may_grow or library.num_threads > thread_count:
            library.set_num_threads(thread_count)
    pyarrow = sys.modules.get("pyarrow")
    if pyarrow and (may_grow or pyarrow.cpu_count() > thread_count):
        pyarrow.set_cpu_count(thread_count)
