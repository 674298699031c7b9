"""Opens every DuckDB connection, with limits on threads and memory and a private spill directory.

DuckDB's defaults follow the host rather than the cgroup, and ignore `memory_gb`.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from recsys_tasks.common.memory import memory_budget
from recsys_tasks.common.resource_limits import get_cpu_count, get_total_memory
from recsys_tasks.common.sql import identifier, literal

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# With less than BASE_MEMORY plus MEMORY_PER_THREAD for each thread, large queries fail to spill.
BASE_MEMORY = 1e9
MEMORY_PER_THREAD = 2.5e8
IO_THREADS_PER_THREAD = 4  # DuckDB's default pool for I/O ignores the `threads` setting
RESERVED_DATABASE_NAMES = "main", "memory", "system", "temp"


def compute_duckdb_limits(memory_gb: float | None) -> tuple[int, int]:
    """Returns the memory limit in bytes and the thread count for one connection.

    The limit is half of the budget, or up to three quarters if the threads need it, and at most
    half of the total memory. The thread count is reduced to fit the limit.
    """
    budget = memory_budget(memory_gb)
    memory_for_all_threads = BASE_MEMORY + MEMORY_PER_THREAD * get_cpu_count()
    memory_limit = min(max(budget / 2, memory_for_all_threads), budget * 0.75)
    memory_limit = min(max(memory_limit, MEMORY_PER_THREAD), get_total_memory() / 2)
    thread_count = min((memory_limit - BASE_MEMORY) // MEMORY_PER_THREAD, get_cpu_count())
    return int(memory_limit), max(int(thread_count), 1)


@contextmanager
def connect_in_memory(
    memory_gb: float | None = None, spill_directory: Path | None = None, **settings: Any
) -> Iterator[DuckDBPyConnection]:
    """Yields a connection to a new in-memory database that downloads no extensions.

    `memory_gb` is the config's value. `spill_directory` defaults to a private temporary directory,
    which is deleted afterwards. `settings` are further DuckDB configuration options.
    """
    import duckdb

    memory_limit, thread_count = compute_duckdb_limits(memory_gb)
    with ExitStack() as stack:
        if spill_directory is None:
            with suppress(OSError):  # without a writable temporary directory, spilling is disabled
                directory = TemporaryDirectory(prefix="recsys-duckdb-", ignore_cleanup_errors=True)
                spill_directory = Path(stack.enter_context(directory))
        config: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "memory_limit": f"{memory_limit}B",
            "threads": thread_count,
            "async_threads": IO_THREADS_PER_THREAD * thread_count,
            "pin_threads": "off",  # the default pins threads on hosts with more than 64 cores
            "temp_directory": str(spill_directory or ""),
        }
        connection = stack.enter_context(duckdb.connect(config=config))
        # These come after `config`, since disabling external access locks `temp_directory`.
        for name, value in {"enable_progress_bar": False, **settings}.items():
            connection.execute(f"set {name} = {literal(value)}")
        yield connection


@contextmanager
def connect_read_only(
    path: Path, memory_gb: float | None = None, spill_directory: Path | None = None
) -> Iterator[DuckDBPyConnection]:
    """Yields a connection whose default database is the file at `path`, with time zone UTC.

    The file is attached to an in-memory database. `duckdb.connect(path)` would share one instance
    within the process, and fail if another connection to it has a different configuration.
    A `cursor()` of the connection inherits neither the default database nor the time zone.
    """
    name = path.name.lstrip(".").partition(".")[0]  # the name that `duckdb.connect` would assign
    if name.lower() in RESERVED_DATABASE_NAMES:
        name += "_db"
    with connect_in_memory(memory_gb, spill_directory, timezone="UTC") as connection:
        connection.execute(f"attach {literal(path)} as {identifier(name)} (read_only)")
        connection.execute(f"use {identifier(name)}.main")
        yield connection
