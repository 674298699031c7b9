"""Checks and configures Dask workers, whose defaults suit many small tasks and not one stage."""

import os
import time
from collections.abc import Sequence
from functools import cache
from typing import Any

from distributed import Client, Future, get_worker

from recsys_tasks.common.memory import MIN_RUN_MEMORY_GB, memory_budget
from recsys_tasks.common.thread_pools import reset_thread_pools
from recsys_tasks.errors import InputError, RecsysError

# The default of distributed.worker.memory.pause. Above this fraction of its memory limit a worker
# starts no task, and it never resumes if the memory is not task results that it can spill.
PAUSE_FRACTION = 0.8
POLL_INTERVAL_SECONDS = 1.0


def require_sufficient_memory(client: Client, memory_gb: float | None) -> None:
    """Raises InputError if a worker would pause before it has used the run's memory budget.

    With `--nthreads 1`, the default memory limit is the machine's memory divided by its CPU count.
    """
    budget = max(memory_budget(memory_gb), MIN_RUN_MEMORY_GB * 1e9)
    required_limit = budget / PAUSE_FRACTION
    for address, worker in _get_workers(client).items():
        if 0 < (memory_limit := worker["memory_limit"] or 0) < required_limit:
            raise InputError(
                f"dask_scheduler: worker {address} has a memory limit of "
                f"{memory_limit / 1e9:.3g} GB, but a budget of {budget / 1e9:.3g} GB (memory_gb) "
                f"requires {required_limit / 1e9:.3g} GB. {_format_restart_hint(client)}"
            )


def wait_for_futures(client: Client, futures: Sequence[Future], stall_timeout: float) -> None:
    """Waits until all `futures` are done.

    If no worker can run them for `stall_timeout` seconds, it cancels them and raises RecsysError.
    """
    last_progress_time = time.monotonic()
    while pending_futures := [future for future in futures if not future.done()]:
        try:
            pending_futures[0].exception(timeout=min(POLL_INTERVAL_SECONDS, stall_timeout))
        except TimeoutError:
            if _can_progress(client, pending_futures):
                last_progress_time = time.monotonic()
            elif time.monotonic() - last_progress_time > stall_timeout:
                client.cancel(pending_futures)  # or they could run after the workspace is unlocked
                raise RecsysError(
                    f"No Dask worker ran a stage for {stall_timeout:g} seconds: the workers have "
                    f"exited, or are paused at their memory limit. {_format_restart_hint(client)}"
                ) from None
    if any(future.cancelled() for future in futures):
        raise RecsysError("The Dask scheduler has disconnected, or has cancelled a stage.")


@cache
def configure_worker_threads() -> None:
    """Gives BLAS, OpenMP and Arrow all CPUs, where Dask's nanny has limited them to one thread.

    Call it from a task. The nanny keeps any other value that the user has set.
    """
    names = "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"
    if get_worker().nanny and all(os.environ.get(name) == "1" for name in names):
        reset_thread_pools()


def _can_progress(client: Client, futures: Sequence[Future]) -> bool:
    """Returns whether a worker that has one of `futures` is active, or any if none is assigned."""
    keys = {future.key for future in futures}
    try:
        workers = _get_workers(client)
        keys_by_worker = client.processing()
    except OSError:  # the scheduler is unreachable
        return False
    assigned_workers = [
        workers[address]
        for address, assigned_keys in keys_by_worker.items()
        if address in workers and keys.intersection(assigned_keys)
    ]
    # A paused worker still finishes the task that it is executing.
    return any(
        worker["status"] == "running" or worker["metrics"].get("task_counts", {}).get("executing")
        for worker in assigned_workers or workers.values()
    )


def _get_workers(client: Client) -> dict[str, dict[str, Any]]:
    """Returns each worker's state by address. It is empty if the scheduler has disconnected."""
    return client.scheduler_info(n_workers=-1).get("workers", {})


def _format_restart_hint(client: Client) -> str:
    command = f"dask worker {client.scheduler.address} --nthreads 1 --memory-limit 0"
    return f"Start each worker with `{command}`."
