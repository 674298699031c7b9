"""A first night on one Dask worker and on two, each held to one core. Needs Linux.

python benchmarks/workers.py shop-3m [--seed N] [--models als,tfidf]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import duckdb
from distributed import Client, LocalCluster
from generate import SHAPES, generate
from timing import RECSYS, measure, prefect_server

TABLES = "model_recommendations", "similar_items", "popular_items", "items", "users"


def night(directory, workers, models):
    """Returns the seconds, and a checksum of each table."""
    local = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp://"}
    with LocalCluster(n_workers=0, **local) as cluster, ExitStack() as running:
        address = cluster.scheduler_address
        command = [sys.executable, "-m", "dask", "worker", address, "--host", "127.0.0.1"]
        command += ["--nthreads", "1", "--no-nanny", "--no-dashboard", "--memory-limit", "0"]
        for core in sorted(os.sched_getaffinity(0))[:workers]:
            pinned = ["taskset", "--cpu-list", str(core), *command]
            worker = running.enter_context(subprocess.Popen(pinned, stderr=subprocess.DEVNULL))
            running.callback(worker.terminate)
        with Client(cluster) as client:
            client.wait_for_workers(workers)
        (config := directory / "recsys.toml").write_text(f'dask_scheduler = "{address}"')
        workspace = directory / f"out-{workers}"
        options = "--models", models, "--config", config, "--workspace", workspace
        seconds, _ = measure(RECSYS, "run", directory / "data", *options)
    with duckdb.connect(workspace / "recsys.duckdb", read_only=True) as db:
        return seconds, [db.sql(f"select sum(hash(t)) from {name} t").fetchall() for name in TABLES]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--models", default="hybrid,als,tfidf")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, prefect_server():
        generate(options.shape, Path(scratch) / "data", options.seed)
        (one, first), (two, second) = (night(Path(scratch), n, options.models) for n in (1, 2))
    print(f"{one:.0f} s and {two:.0f} s: {one / two:.2f} times. Equal tables: {first == second}")
