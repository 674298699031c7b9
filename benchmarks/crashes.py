"""Kill runs, stop them and fill their disk, while a reader queries the warehouse.

    python benchmarks/crashes.py [--kills 50] [--stops 10] [--full-disks 10]

After each blow the warehouse must be wholly the old or wholly the new one, and the next run must
succeed unaided. The full disk is a small tmpfs; where none can be mounted, a file size limit.
"""

import argparse
import multiprocessing
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from threading import Event

import duckdb

from recsys_pipelines.cli import main as cli

# Each run asks for another length of list than the served one, so a mixture of two would show.
LENGTHS = cycle(range(5, 21))
BOOKSHOP = Path(__file__).parents[1] / "tests/fixtures/bookshop"
SLOW_IMPORTS = ["recsys_pipelines.jobs", "implicit.cpu.als"]
STATE = """
    select run_id, (config ->> 'top_n')::int,
        (select list(distinct run_id) from recommendations),
        (select [max(rank), count(*) // count(distinct user_id)] from recommendations)
            || (select [max(rank)] from model_recommendations)
            || (select [max(rank)] from similar_items),
        (select bit_xor(hash(r)) from recommendations r)
    from runs where served
"""


def state(workspace: Path) -> tuple:
    with duckdb.connect(workspace / "recsys.duckdb", read_only=True) as db:
        (found,) = db.sql(STATE).fetchall()
    run_id, top_n, listed, lengths, _ = found
    assert listed == [run_id] and set(lengths) == {top_n}, f"a mixture of runs: {found}"
    return found


def keep_reading(workspace: Path, stop: Event) -> int:
    reads = 0
    while not stop.wait(0.1):
        state(workspace)
        reads += 1
    return reads


def command(arguments: list[str], log: Path, most_bytes: int | None) -> None:
    sys.stdout = sys.stderr = log.open("w", buffering=1)
    if most_bytes:
        resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))
    sys.argv = ["recsys", *arguments]
    cli.main()


class Trial:
    def __init__(self, disk: Path, log: Path, models: str) -> None:
        self.workspace, self.log, self.models = disk / "workspace", log, models
        # Forked after the imports, so that the blows fall on the work.
        self.processes = multiprocessing.get_context("forkserver")
        self.processes.set_forkserver_preload(SLOW_IMPORTS)
        self.seconds = 0.0

    def start(self, most_bytes: int | None = None) -> multiprocessing.process.BaseProcess:
        arguments = ["run", str(BOOKSHOP), "--direct", "--workspace", str(self.workspace)]
        arguments += ["--models", self.models, "--top-n", str(next(LENGTHS))]
        process = self.processes.Process(target=command, args=(arguments, self.log, most_bytes))
        process.start()
        return process

    def succeed(self) -> None:
        process, began = self.start(), time.monotonic()
        process.join()
        self.seconds = time.monotonic() - began
        assert process.exitcode == 0, self.log.read_text()
        assert state(self.workspace)[0] == max(self.workspace.glob("runs/*")).name

    def signalled(self, number: int) -> tuple:
        """Gives the state before. Draws again if the run ends before the signal."""
        while True:
            old, process = state(self.workspace), self.start()
            process.join(random.uniform(0, self.seconds))
            if process.is_alive():
                assert process.pid
                os.kill(process.pid, number)
                process.join()
            if process.exitcode:
                assert process.exitcode in (-number, 128 + number), self.log.read_text()
                return old

    def starved(self, is_mounted: bool) -> tuple:
        old = state(self.workspace)
        ballast, room = self.workspace.with_name("ballast"), int(2 ** random.uniform(12, 20.5))
        if is_mounted:
            ballast.write_bytes(bytes(shutil.disk_usage(self.workspace).free - room))
        process = self.start(None if is_mounted else room)
        process.join()
        ballast.unlink(missing_ok=True)
        assert process.exitcode == 1 and "is full" in self.log.read_text(), self.log.read_text()
        return old


@contextmanager
def small_disk(directory: Path) -> Iterator[bool]:
    directory.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", directory]
    is_mounted = subprocess.run(mount, capture_output=True).returncode == 0
    try:
        yield is_mounted
    finally:
        if is_mounted:
            subprocess.run(["umount", "--lazy", directory], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, count in ("kills", 50), ("stops", 10), ("full-disks", 10), ("seed", 0):
        parser.add_argument(f"--{name}", type=int, default=count)
    parser.add_argument("--models", default="als,tfidf")
    options = parser.parse_args()
    random.seed(options.seed)
    with (
        tempfile.TemporaryDirectory() as directory,
        small_disk(Path(directory, "disk")) as is_mounted,
        ThreadPoolExecutor() as pool,
    ):
        trial, stop = (
            Trial(Path(directory, "disk"), Path(directory, "log"), options.models),
            Event(),
        )
        trial.succeed()
        disk = "full tmpfs" if is_mounted else "file size limit"
        blows = {
            "SIGKILL": (options.kills, lambda: trial.signalled(signal.SIGKILL)),
            "SIGTERM": (options.stops, lambda: trial.signalled(signal.SIGTERM)),
            disk: (options.full_disks, lambda: trial.starved(is_mounted)),
        }
        reader = pool.submit(keep_reading, trial.workspace, stop)
        try:
            for name, (count, blow) in blows.items():
                left: Counter[str] = Counter()
                for _ in range(count):
                    old = blow()
                    assert "Traceback" not in trial.log.read_text(), trial.log.read_text()
                    new = state(trial.workspace)
                    assert new == old or new[0] > old[0], f"{old} became {new}"
                    left["old" if new == old else "new"] += 1
                    trial.succeed()
                print(
                    f"{name}: {count} times; {left['old']} left the old warehouse and "
                    f"{left['new']} the new one; every next run succeeded.",
                    flush=True,
                )
        finally:
            stop.set()
        print(f"The reader made {reader.result():,} queries, with no error.")


if __name__ == "__main__":
    main()
