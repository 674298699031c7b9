"""Reads, writes and checks the Parquet files of a run's tables."""

from collections.abc import Callable
from pathlib import Path

import polars as pl

from recsys_tasks.common import files
from recsys_tasks.common.serialization import UNREADABLE
from recsys_tasks.tables import Table
from recsys_tasks.workspace.run import Run


def read(part: Path) -> pl.DataFrame:
    return pl.read_parquet(part, glob=False, hive_partitioning=False)


def count_rows(parts: list[Path]) -> int:
    """Returns the number of rows in the files, which is 0 if there are none."""
    return int(pl.scan_parquet(parts, glob=False).select(pl.len()).collect().item()) if parts else 0


def write(run: Run, table: Table, rows: pl.DataFrame, part: str = "0") -> None:
    """Writes the rows as one Parquet file of a run's table."""
    write_part(run.tables / table.directory / f"{part}.parquet", rows)


def write_part(path: Path, rows: pl.DataFrame) -> None:
    """Writes one Parquet file atomically."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_suffix(".draft")
    with temporary_path.open(
        "wb"
    ) as file:  # through a Python file, so that a full disk is an OSError
        rows.write_parquet(file, compression="snappy", statistics=False)
    files.replace(temporary_path, path)


def rewrite(parts: list[Path], change: Callable[[pl.DataFrame], pl.DataFrame]) -> int:
    """Applies `change` to each file in place, and returns the number of rows removed."""
    removed = 0
    for part in parts:
        rows = read(part)
        if not (changed := change(rows)).equals(rows):
            removed += rows.height - changed.height
            write_part(part, changed)
    return removed


def is_readable(path: Path, thorough: bool) -> bool:
    """Returns whether a Parquet file can be read.

    Unless `thorough`, only its footer is read, which is enough to detect a truncated file.
    """
    try:
        rows = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        rows.collect() if thorough else rows.collect_schema()
    except UNREADABLE:
        return False
    return True
