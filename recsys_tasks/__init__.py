"""The recommender as a plain library: `load`, `from_frames`, `fit` and `evaluate`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from recsys_tasks.common.thread_pools import limit_thread_pools

if TYPE_CHECKING:
    from recsys_tasks.api import evaluate, fit, from_frames, load

__all__ = ["evaluate", "fit", "from_frames", "load"]

# The command, the flows, Dask workers and the library all import this package first.
limit_thread_pools()


def __getattr__(name: str) -> Any:
    """Imports the API on first use, so that commands which only query do not wait for numba."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.api"), name)
