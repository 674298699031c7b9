"""How much memory a run may plan to use."""

from recsys_tasks.common.resource_limits import get_total_memory

DEFAULT_BUDGET_FRACTION = 0.25
MIN_RUN_MEMORY_GB = 2.0  # a run exceeds any smaller budget


def memory_budget(configured_gb: float | None) -> float:
    """Returns the budget in bytes.

    The default is a quarter of the total memory, but at least `MIN_RUN_MEMORY_GB` if that exists.
    """
    if configured_gb:
        return configured_gb * 1e9
    total_memory = get_total_memory()
    return min(max(DEFAULT_BUDGET_FRACTION * total_memory, MIN_RUN_MEMORY_GB * 1e9), total_memory)
