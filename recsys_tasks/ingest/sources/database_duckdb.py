"""Reads a DuckDB file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from recsys_tasks.common.duckdb_connections import connect_read_only
from recsys_tasks.errors import InputError, TransientError
from recsys_tasks.ingest.sources.database_base import Database, DatabaseTable, build_tables
from recsys_tasks.redaction import sensitive

TABLES_QUERY = """
    select table_name, null, table_type = 'VIEW' from information_schema.tables
    where table_catalog = current_database() and table_schema = current_schema()
"""
# A key may spell the referenced names in another case.
FOREIGN_KEYS_QUERY = """
    select k.table_name, k.constraint_column_names[1], c.table_name, c.column_name
    from duckdb_constraints() k
    join duckdb_columns() c on c.schema_oid = k.schema_oid
        and lower(c.table_name) = lower(k.referenced_table)
        and lower(c.column_name) = lower(k.referenced_column_names[1])
    where k.constraint_type = 'FOREIGN KEY' and len(k.constraint_column_names) = 1
        and k.database_name = current_database() and k.schema_name = current_schema()
"""


class DuckdbDatabase(Database):
    def list_tables(self) -> list[DatabaseTable]:
        return build_tables(self.fetch_rows(TABLES_QUERY), self.fetch_rows(FOREIGN_KEYS_QUERY))

    def write_csv(self, select: str, path: Path) -> None:
        self.connection.sql(select).write_csv(str(path), header=True)

    def build_checksum(self, quoted_columns: list[str]) -> str:
        return f"sum(hash({', '.join(quoted_columns)}))"


@contextmanager
def open_duckdb(path: Path) -> Iterator[Database]:
    """Yield a read-only connection to the file at `path`."""
    import duckdb

    try:
        with connect_read_only(path) as connection:
            yield DuckdbDatabase(connection)
    except duckdb.Error as error:
        reason = str(error).splitlines()[0]
        if isinstance(error, duckdb.DataError):
            reason = sensitive(reason)
        error_type = TransientError if "set lock" in reason else InputError
        raise error_type(f"{path}: {reason}") from None
