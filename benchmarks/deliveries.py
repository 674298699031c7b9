"""Times the extract stage, gates included, for the ways in which events are delivered.

    python benchmarks/deliveries.py RATINGS.csv [--files 300 3000]

RATINGS.csv needs a `timestamp` in seconds. Each timing is of one process, without its imports.
"""

import argparse
import resource
import shutil
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from recsys_tasks.config.schema import Config
from recsys_tasks.stages.extract import refresh_lake
from recsys_tasks.workspace.workspace import Workspace

ROWS_PER_FILE = 1000
TIME = pl.col("timestamp")


def run_extract(directory: Path) -> tuple[float, float, int]:
    """Returns the seconds, the peak memory in GB and the number of stored events."""
    start = time.perf_counter()
    workspace = Workspace(directory / "workspace")
    result = refresh_lake(workspace, Config(source=str(directory / "data")))
    seconds = time.perf_counter() - start
    summary = result[0] if isinstance(result, tuple) else result
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6, summary.events


def call_in_process(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def print_timing(label: str, directory: Path) -> None:
    seconds, memory, event_count = call_in_process(run_extract, directory)
    print(f"| {label} | {seconds:.2f} | {memory:.2f} | {event_count:,} |", flush=True)


def write_period(source: Path, target: Path, first: float, last: float) -> None:
    """Writes the rows whose time is between two quantiles."""
    rows = pl.read_csv(source)
    is_inside = TIME.is_between(TIME.quantile(first), TIME.quantile(last))
    target.parent.mkdir(parents=True, exist_ok=True)
    rows.filter(is_inside).write_csv(target)


def write_overlapping_files(source: Path, directory: Path, count: int, is_shuffled: bool) -> None:
    """Writes files that each share half their rows with the next. Shuffled, all span all time."""
    rows = pl.read_csv(source, n_rows=(count + 1) * ROWS_PER_FILE // 2)
    rows = rows.sample(fraction=1, shuffle=True, seed=0) if is_shuffled else rows.sort(TIME)
    directory.mkdir(parents=True)
    for index in range(count):
        path = directory / f"ratings-{index:04}.csv"
        rows.slice(index * ROWS_PER_FILE // 2, ROWS_PER_FILE).write_csv(path)


def time_nights(source: Path, directory: Path) -> None:
    data = directory / "data"
    call_in_process(write_period, source, data / "ratings-1.csv", 0, 0.98)
    print_timing("first night, 98%", directory)
    print_timing("nothing new", directory)
    call_in_process(write_period, source, data / "ratings-2.csv", 0.98, 0.99)
    print_timing("next night, 1% more in a new file", directory)
    shutil.rmtree(data)
    call_in_process(write_period, source, data / "ratings-3.csv", 0, 1)
    print_timing("full export under a new name", directory)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("ratings", type=Path)
    parser.add_argument("--files", type=int, nargs="*", default=[300, 3000])
    options = parser.parse_args()
    print("| delivery | seconds | peak GB | events |\n" + "| --- " * 4 + "|")
    with TemporaryDirectory() as directory:
        time_nights(options.ratings, Path(directory))
    for is_shuffled in False, True:
        for count in options.files:
            with TemporaryDirectory() as directory:
                data = Path(directory, "data")
                call_in_process(write_overlapping_files, options.ratings, data, count, is_shuffled)
                order = "of all times" if is_shuffled else "in time order"
                print_timing(f"{count:,} overlapping files {order}", Path(directory))


if __name__ == "__main__":
    main()
