"""Times an extract against a bare polars read and write of the same interactions CSV.

    python benchmarks/extract.py SMALL.csv LARGE.csv

Give files of different sizes to see that memory does not grow. Each timing is the best of three,
each in a process of its own, with imports left out.
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from recsys_tasks.ingest.settings import SourceSettings
from recsys_tasks.lake.extract import extract


def measure(way: str, csv: str, directory: Path) -> tuple[float, float]:
    """Seconds, and peak memory in GB."""
    start = time.perf_counter()
    if way == "polars":
        pl.read_csv(csv).write_parquet(directory / "bare.parquet")
    else:
        extract(SourceSettings(source=csv), directory / "lake")
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def main(files: list[str]) -> None:
    print("| file | MB | way | seconds | times polars | peak GB |\n" + "| --- " * 6 + "|")
    for csv in files:
        results: dict[str, list[tuple[float, float]]] = {"polars": [], "extract": [], "again": []}
        for _ in range(3):
            with TemporaryDirectory() as directory:
                for way, runs in results.items():
                    with ProcessPoolExecutor(1, get_context("spawn")) as process:
                        runs.append(process.submit(measure, way, csv, Path(directory)).result())
        size, bare = Path(csv).stat().st_size / 1e6, min(results["polars"])[0]
        for way, runs in results.items():
            seconds, memory = min(runs)
            figures = " | ".join(f"{value:.2f}" for value in (seconds, seconds / bare, memory))
            print(f"| {csv} | {size:.0f} | {way} | {figures} |")


if __name__ == "__main__":
    main(sys.argv[1:])
