"""Helpers for DuckDB: an offline in-memory connection, and SQL that reads Parquet files."""

import errno
import glob
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from recsys_tasks.common.duckdb_connections import connect_in_memory
from recsys_tasks.common.memory import MIN_RUN_MEMORY_GB
from recsys_tasks.common.sql import literal


def parquet(paths: list[Path]) -> str:
    """Returns SQL that reads these files, whatever characters their paths hold."""
    names = ", ".join(literal(glob.escape(str(path))) for path in paths)
    return f"read_parquet([{names}], hive_partitioning = false, union_by_name = true)"


@contextmanager
def in_memory(spill: Path, memory_gb: float | None = None) -> Iterator[duckdb.DuckDBPyConnection]:
    """Yields an in-memory database that spills into `spill`. A full disk raises OSError.

    A `memory_gb` below `MIN_RUN_MEMORY_GB` is raised to that, which audits and builds require.
    """
    try:
        with connect_in_memory(memory_gb and max(memory_gb, MIN_RUN_MEMORY_GB), spill) as db:
            yield db
    except duckdb.Error as error:
        if "No space left on device" in str(error):
            raise OSError(errno.ENOSPC, "No space left on device") from error
        raise
