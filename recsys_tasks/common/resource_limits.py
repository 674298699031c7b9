"""The CPUs and the memory available to this process. Every thread and memory limit derives from it.

This module imports no numerical library, so that it can run before they size their thread pools.
"""

import os
from functools import cache
from math import ceil

from recsys_tasks.common import cgroups


@cache
def get_cpu_count() -> int:
    """Returns the minimum of the CPU affinity, the cgroup quota and `POLARS_MAX_THREADS`.

    A fractional quota is rounded up.
    """
    limits = [os.process_cpu_count() or 1, cgroups.read_cpu_quota(cgroups.FILESYSTEM_ROOT)]
    if (configured_count := os.environ.get("POLARS_MAX_THREADS", "")).isdecimal():
        limits.append(int(configured_count))
    return max(ceil(min(limits)), 1)


@cache
def get_total_memory() -> float:
    """Returns the minimum of the physical memory and the cgroup limit, in bytes."""
    return min(_get_physical_memory(), cgroups.read_memory_limit(cgroups.FILESYSTEM_ROOT))


def _get_physical_memory() -> int:
    if hasattr(os, "sysconf"):  # avoids the import time of psutil in `recsys sql`
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    import psutil

    return psutil.virtual_memory().total
