"""Runs the stages as Prefect tasks, in this process or on a Dask cluster."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from typing import TYPE_CHECKING, Any

from prefect import Task, get_client
from prefect.cache_policies import NO_CACHE
from prefect.settings import PREFECT_API_URL, temporary_settings

from recsys_pipelines.prefect.errors import redacting, restoring
from recsys_pipelines.runner import Call, Runner
from recsys_tasks.common import extras
from recsys_tasks.config.schema import Config
from recsys_tasks.errors import InputError, RecsysError, TransientError

if TYPE_CHECKING:
    from prefect_dask import DaskTaskRunner

log = logging.getLogger(__name__)
RETRY_DELAYS = [2.0, 10.0, 60.0]
CONNECT_TIMEOUT_SECONDS, WORKER_TIMEOUT_SECONDS = 5, 120


def _is_transient(task: object, task_run: object, state: Any) -> bool:
    """Tells Prefect to retry a task only after a TransientError."""
    return isinstance(state.data, TransientError)


def _as_task(stage: Callable, arguments: tuple, set_up: Callable[[], None] | None = None) -> Task:
    """Wraps a stage in an uncached Prefect task that redacts errors and retries transient ones.

    `set_up` is called before the stage, in the process that runs it.
    """
    # The task's name includes its model or shard.
    label = [str(value) for value in arguments[1:2] if type(value) in (str, int)]

    @wraps(stage)
    def without_data_in_errors(*values: Any) -> Any:
        with redacting():
            if set_up:
                set_up()
            return stage(*values)

    return Task(
        without_data_in_errors,
        task_run_name=" ".join([stage.__name__, *label]),
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(RETRY_DELAYS),
        retry_delay_seconds=RETRY_DELAYS,
        retry_condition_fn=_is_transient,
    )


class PrefectRunner(Runner):
    """Runs each stage as a Prefect task in this process."""

    def call(self, stage: Callable, *arguments: Any) -> Any:
        with restoring():
            return _as_task(stage, arguments)(*arguments)


class DaskRunner(PrefectRunner):
    """Sends independent stages to a Dask cluster.

    A stage can safely be repeated, so Dask may give a dead worker's stage to another worker.
    """

    def __init__(self, cluster: DaskTaskRunner, workers: int) -> None:
        self.cluster, self.workers = cluster, workers

    def call_each(self, calls: Sequence[Call]) -> list:
        from distributed import KilledWorker

        from recsys_pipelines.dask_workers import configure_worker_threads, wait_for_futures

        if not calls:
            return []
        client = self.cluster.client
        futures = [
            client.submit(_as_task(call[0], call[1:], configure_worker_threads), *call[1:])
            for call in calls
        ]
        names = ", ".join(dict.fromkeys(call[0].__name__ for call in calls))
        log.debug("%s on the cluster", names)
        # Waits for all, so that none is still writing when a failure frees the workspace.
        wait_for_futures(client, futures, WORKER_TIMEOUT_SECONDS)
        for error in filter(None, [future.exception() for future in futures]):
            if isinstance(error, KilledWorker):
                raise RecsysError(f"Every Dask worker that tried one of these died: {names}.")
            with restoring():
                raise error
        log.info("%s: %d done on the cluster", names, len(futures))
        return [future.result() for future in futures]

    call_together = call_each


@contextmanager
def runner_for(config: Config) -> Iterator[Runner]:
    """Yields a DaskRunner if the config names a scheduler, or else a PrefectRunner."""
    if not (address := config.dask_scheduler):
        yield PrefectRunner()
        return
    extras.require("dask", "dask_scheduler")
    from prefect_dask import DaskTaskRunner

    from recsys_pipelines.dask_workers import require_sufficient_memory

    # Workers inherit these settings. Without the URL, each would start its own temporary server.
    server: dict = {PREFECT_API_URL: str(get_client(sync_client=True).api_url)}
    cluster = DaskTaskRunner(address=address, client_kwargs={"timeout": CONNECT_TIMEOUT_SECONDS})
    with temporary_settings(server), cluster:
        try:
            # This check comes first too, because `wait_for_workers` ignores paused workers.
            require_sufficient_memory(cluster.client, config.memory_gb)
            cluster.client.wait_for_workers(1, timeout=WORKER_TIMEOUT_SECONDS)
        except OSError:
            raise InputError(
                f"dask_scheduler: {address} does not answer, or has no workers."
            ) from None
        require_sufficient_memory(cluster.client, config.memory_gb)
        yield DaskRunner(cluster, len(cluster.client.nthreads()))
