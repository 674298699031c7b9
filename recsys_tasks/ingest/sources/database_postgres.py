"""Reads PostgreSQL through psycopg."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from recsys_tasks.common import extras
from recsys_tasks.common.postgres import connect_postgres, describe_postgres_error
from recsys_tasks.common.sql import EXPORT_MARK, literal
from recsys_tasks.common.urls import mask_url
from recsys_tasks.errors import InputError, TransientError
from recsys_tasks.ingest.sources.database_base import Database, DatabaseTable, build_tables

# information_schema lacks materialized views, and does not distinguish partitions from tables.
TABLES_QUERY = f"""
    select t.relname, parent.relname, t.relkind in ('v', 'm')
    from pg_class t
    join pg_namespace n on n.oid = t.relnamespace
    left join pg_inherits on inhrelid = t.oid
    left join pg_class parent on parent.oid = inhparent
    where t.relkind in ('r', 'p', 'v', 'm', 'f') and n.nspname = any(current_schemas(false))
        and pg_table_is_visible(t.oid) and has_any_column_privilege(t.oid, 'select')
        and strpos(coalesce(obj_description(t.oid, 'pg_class'), ''), {literal(EXPORT_MARK)}) = 0
"""
# A key that references a partitioned table has a derived constraint for each partition.
FOREIGN_KEYS_QUERY = """
    select t.relname, a.attname, referenced.relname, referenced_column.attname
    from pg_constraint c
    join pg_class t on t.oid = c.conrelid
    join pg_class referenced on referenced.oid = c.confrelid
    join pg_attribute a on a.attrelid = t.oid and a.attnum = c.conkey[1]
    join pg_attribute referenced_column
        on referenced_column.attrelid = referenced.oid and referenced_column.attnum = c.confkey[1]
    where c.contype = 'f' and cardinality(c.conkey) = 1 and not referenced.relispartition
        and pg_table_is_visible(t.oid) and pg_table_is_visible(referenced.oid)
"""


class PostgresDatabase(Database):
    def list_tables(self) -> list[DatabaseTable]:
        return build_tables(self.fetch_rows(TABLES_QUERY), self.fetch_rows(FOREIGN_KEYS_QUERY))

    def write_csv(self, select: str, path: Path) -> None:
        command = f"copy ({select}\n) to stdout (format csv, header)"
        with path.open("wb") as file, self.connection.cursor().copy(command) as rows:
            file.writelines(rows)

    def build_checksum(self, quoted_columns: list[str]) -> str:
        return f"sum(hashtext(row({', '.join(quoted_columns)})::text))"


@contextmanager
def open_postgres(url: str) -> Iterator[Database]:
    """Yield a read-only transaction on the database at `url`."""
    extras.require("postgres", "A PostgreSQL source")
    import psycopg

    try:
        with connect_postgres(url) as connection:
            # All queries see one snapshot, so that no row falls between two slices.
            connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
            connection.read_only = True
            connection.execute("set datestyle = iso; set timezone = 'UTC'")
            yield PostgresDatabase(connection)
    except psycopg.Error as error:
        reason, hint = describe_postgres_error(error, mask_url(url) != url)
        is_permanent = any(word in reason for word in ("password", "does not exist", "pg_hba"))
        is_transient = isinstance(error, psycopg.OperationalError) and not is_permanent
        error_type = TransientError if is_transient else InputError
        raise error_type(f"PostgreSQL: {reason}.{hint}") from None
