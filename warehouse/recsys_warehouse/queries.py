"""Reads the served warehouse. This module imports little, so that queries start quickly."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection, DuckDBPyRelation, StatementType

from recsys_tasks.common.duckdb_connections import compute_duckdb_limits, connect_read_only
from recsys_tasks.common.files import DATABASE
from recsys_tasks.errors import InputError
from recsys_tasks.tables import MAIN, STORED
from recsys_warehouse.memory_setting import read_memory_gb

NUMBER = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\([\d, ]+\)")


@contextmanager
def connect_served(
    workspace: Path, config_file: Path | None = None, spill_directory: Path | None = None
) -> Iterator[DuckDBPyConnection]:
    """Yields a read-only connection to the warehouse, limited by the config's `memory_gb`.

    DuckDB's errors become InputError.
    """
    path = workspace / DATABASE
    if not path.exists():
        raise InputError(f"There is no warehouse in {workspace} yet. Try `recsys demo` or `run`.")
    memory_gb = read_memory_gb(workspace, config_file)
    try:
        with connect_read_only(path.resolve(), memory_gb, spill_directory) as db:
            yield db
    except duckdb.OutOfMemoryException as error:
        memory_limit, _ = compute_duckdb_limits(memory_gb)
        raise InputError(
            f"The query exceeds its memory limit of {memory_limit / 1e9:.3g} GB. Raise memory_gb "
            f"in the config, or select less data.\n{str(error).splitlines()[0]}"
        ) from None
    except duckdb.Error as error:
        is_damaged = isinstance(error, duckdb.IOException) and DATABASE in str(error)
        remedy = "\nIf the warehouse is damaged, `recsys run` builds it again." * is_damaged
        raise InputError(f"{error}{remedy}") from None


def query(db: DuckDBPyConnection, sql: str) -> DuckDBPyRelation:
    """Returns the result of `sql`, and raises unless it is one statement that only reads.

    The check is needed because a read-only database still allows COPY TO.
    """
    explained = re.sub(r"(?i)^\s*explain\s+(analy[sz]e\s)?", "", sql)  # ANALYZE executes it
    kinds = [statement.type for statement in db.extract_statements(explained)]
    # A PIVOT is several statements to DuckDB, and so is a COPY that holds one.
    is_pivot = kinds == [StatementType.MULTI] and re.match(r"(?i)\s*(pivot|select|from|with)", sql)
    if kinds != [StatementType.SELECT] and not is_pivot:
        raise InputError("Give one query that only reads, such as SELECT, DESCRIBE or SHOW TABLES.")
    return db.sql(sql)


def table_names(db: DuckDBPyConnection) -> list[str]:
    """Returns the tables and views that users query. Those outside `main` have their schema."""
    names = db.sql(
        f"""select if(table_schema = '{MAIN}', '', table_schema || '.') || table_name
        from information_schema.tables where table_schema <> '{STORED}' order by all"""
    )
    return [name for (name,) in names.fetchall()]


def served_run_id(db: DuckDBPyConnection) -> str | None:
    """Returns the id of the run whose lists the warehouse holds."""
    return db.sql("select max(run_id) from runs where served").fetchall()[0][0]


def is_number(kind: object) -> bool:
    """Returns whether a DuckDB column type is numeric."""
    return NUMBER.fullmatch(str(kind)) is not None


def rows(result: DuckDBPyRelation, as_text: bool = False) -> Iterator[tuple]:
    """Iterates over the rows, which are fetched in batches.

    With `as_text`, every value but a number becomes text, as in DuckDB's own CSV output.
    """

    def cell(position: int, kind: object) -> str:
        if str(kind) == "FLOAT":  # or 0.1 would print as 0.10000000149011612
            return f"#{position}::varchar::double"
        return f"#{position}::varchar" if as_text and not is_number(kind) else f"#{position}"

    cells = [cell(position, kind) for position, kind in enumerate(result.types, 1)]
    return (result.project(", ".join(cells)) if "::" in "".join(cells) else result).iter_rows()
