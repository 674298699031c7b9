"""The memory limit and the thread pools of a real `dask worker` with its nanny, on loopback."""

import os
import subprocess
import sys
import time

import pytest

pytest.importorskip("distributed")
from distributed import Client, LocalCluster

from recsys_pipelines import dask_workers
from recsys_tasks.common.resource_limits import get_cpu_count
from recsys_tasks.errors import InputError, RecsysError


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    options["scheduler_kwargs"] = {"dashboard": False}
    environment = {name: value for name, value in os.environ.items() if "NUM_THREADS" not in name}
    with (
        LocalCluster(n_workers=0, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        command = [sys.executable, "-m", "dask", "worker", cluster.scheduler_address]
        command += ["--nthreads", "1", "--memory-limit", "2.6GB", "--host", "127.0.0.1"]
        command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        directory = tmp_path_factory.mktemp("worker")
        with subprocess.Popen(command, env=environment, cwd=directory) as worker:
            try:
                client.wait_for_workers(1, timeout=120)
                yield client
            finally:
                worker.terminate()


def test_worker_that_would_pause_within_the_budget_is_refused(client):
    dask_workers.require_sufficient_memory(client, memory_gb=2)
    with pytest.raises(InputError, match=r"2\.6 GB.*2\.4 GB.*3 GB.*--nthreads 1 --memory-limit 0"):
        dask_workers.require_sufficient_memory(client, memory_gb=2.4)


def test_blas_and_arrow_use_all_cpus_under_a_nanny(client):
    def get_thread_counts():
        import numpy  # noqa: F401
        import pyarrow
        from threadpoolctl import threadpool_info

        return {pyarrow.cpu_count(), *(pool["num_threads"] for pool in threadpool_info())}

    def configure_and_get_thread_counts():
        dask_workers.configure_worker_threads()
        import scipy.linalg  # noqa: F401  Its own BLAS is loaded afterwards.

        return get_thread_counts()

    assert client.submit(get_thread_counts).result() == {1}
    assert client.submit(configure_and_get_thread_counts).result() == {get_cpu_count()}


def test_slow_task_is_not_a_stall(client):
    future = client.submit(time.sleep, 0.5)
    dask_workers.wait_for_futures(client, [future], stall_timeout=0.1)
    assert future.status == "finished"


def test_cancelled_task_fails_the_wait(client):
    future = client.submit(abs, -2, workers=["absent"])
    future.cancel()
    with pytest.raises(RecsysError, match="has cancelled a stage"):
        dask_workers.wait_for_futures(client, [future], stall_timeout=60)


def test_paused_worker_fails_the_wait_and_cancels_its_tasks(client):
    def lower_memory_limit(dask_worker):
        dask_worker.memory_manager.memory_limit = 1_000_000

    client.run(lower_memory_limit)
    deadline = time.monotonic() + 60
    while client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.running)):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    future = client.submit(abs, -1)
    with pytest.raises(RecsysError, match=r"paused at their memory limit.*--memory-limit 0"):
        dask_workers.wait_for_futures(client, [future], stall_timeout=0.3)
    assert future.cancelled()
