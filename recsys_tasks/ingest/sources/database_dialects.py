"""The checksums and session settings of each SQLAlchemy dialect that has its own."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path

from recsys_tasks.common.sql import EXPORT_MARK, STAGING_TABLE_PREFIX, literal
from recsys_tasks.common.sqlalchemy_connections import MYSQL_DIALECTS, connect_sqlalchemy
from recsys_tasks.ingest.sources.database_base import (
    Database,
    DatabaseTable,
    as_subquery,
    build_tables,
)
from recsys_tasks.ingest.sources.database_sqlalchemy import SqlalchemyDatabase

# SQLAlchemy's reflection runs SHOW CREATE TABLE for each table, which needs more privileges.
MYSQL_TABLES_QUERY = f"""
    select table_name, null, table_type = 'VIEW' from information_schema.tables
    where table_schema = database() and table_type in ('BASE TABLE', 'SYSTEM VERSIONED', 'VIEW')
        and locate({literal(EXPORT_MARK)}, table_comment) = 0
        and locate({literal(STAGING_TABLE_PREFIX)}, table_name) <> 1
"""
MYSQL_FOREIGN_KEYS_QUERY = """
    select table_name, min(column_name), min(referenced_table_name), min(referenced_column_name)
    from information_schema.key_column_usage
    where table_schema = database() and referenced_table_schema = database()
    group by table_name, constraint_name having count(*) = 1
"""
# SQL for a column's text, by the protocol's type code. A zero date means null.
MYSQL_DATE_TEXT = "if(month({0}) = 0, null, concat({0}))"
MYSQL_CELL_TEMPLATES = {
    # TIMESTAMP is an instant, so the config's `timezone` must not apply to it.
    7: "if(month({0}) = 0, null, concat({0}, '+00:00'))",
    10: MYSQL_DATE_TEXT,  # DATE
    11: "concat({0})",  # TIME
    12: MYSQL_DATE_TEXT,  # DATETIME
    16: "{0} + 0",  # BIT
    246: "concat({0})",  # DECIMAL
}


class MysqlDatabase(SqlalchemyDatabase):
    setup_statements = (
        "set session transaction read only",
        "start transaction with consistent snapshot",
    )

    def list_tables(self) -> list[DatabaseTable]:
        table_rows = self.fetch_rows(MYSQL_TABLES_QUERY)
        return build_tables(table_rows, self.fetch_rows(MYSQL_FOREIGN_KEYS_QUERY))

    def write_csv(self, select: str, path: Path) -> None:
        with self.connection.exec_driver_sql(self.limit_rows(select, 0)) as result:
            description = result.cursor.description
        cells = []
        for name, type_code, *_ in description:
            column = self.quote(name)
            cells.append(f"{MYSQL_CELL_TEMPLATES.get(type_code, '{0}').format(column)} as {column}")
        super().write_csv(f"select {', '.join(cells)} from {as_subquery(select)}", path)

    def quote(self, name: str) -> str:
        # Always quoted, as each server version reserves other words.
        return "`" + name.replace("`", "``") + "`"

    def build_checksum(self, quoted_columns: list[str]) -> str:
        # CRC32 is linear, so its sum often survives a swap of values between two rows.
        cells = ", ".join(f"quote(cast({column} as binary))" for column in quoted_columns)
        return f"sum(cast(conv(left(sha2(concat_ws(',', {cells}), 256), 15), 16, 10) as unsigned))"


class SnowflakeDatabase(SqlalchemyDatabase):
    setup_statements = ("alter session set timezone = 'UTC'",)

    def build_checksum(self, quoted_columns: list[str]) -> str:
        return f"hash_agg({', '.join(quoted_columns)})"


class BigqueryDatabase(SqlalchemyDatabase):
    def build_checksum(self, quoted_columns: list[str]) -> str:
        row_text = f"to_json_string(struct({', '.join(quoted_columns)}))"
        return f"sum(cast(farm_fingerprint({row_text}) as bignumeric))"


class RedshiftDatabase(SqlalchemyDatabase):
    setup_statements = ("set timezone = 'UTC'",)

    def build_checksum(self, quoted_columns: list[str]) -> str:
        # A boolean cannot be cast to text, but its hash can.
        cells = (f"coalesce(fnv_hash({column})::varchar, '')" for column in quoted_columns)
        row_text = " || ',' || ".join(cells)
        return f"sum(strtol(left(md5({row_text}), 8), 16))"


class SqlServerDatabase(SqlalchemyDatabase):
    def build_checksum(self, quoted_columns: list[str]) -> str:
        cells = ", ".join(
            f"convert(varchar(max), cast({column} as varbinary(max)), 1), ','"
            for column in quoted_columns
        )
        return f"sum(cast(substring(hashbytes('SHA2_256', concat({cells})), 1, 4) as bigint))"

    def format_date_literal(self, day: date) -> str:
        return f"cast('{day.isoformat()}' as date)"


class OracleDatabase(SqlalchemyDatabase):
    setup_statements = ("alter session set time_zone = 'UTC'", "set transaction read only")

    def build_checksum(self, quoted_columns: list[str]) -> str:
        # DUMP gives the stored bytes. A DATE's default text omits the time of day.
        row_text = " || ".join(f"dump({column})" for column in quoted_columns)
        return f"sum(ora_hash({row_text}))"

    def format_date_literal(self, day: date) -> str:
        return f"date '{day.isoformat()}'"


DATABASE_CLASSES: dict[str, type[SqlalchemyDatabase]] = {
    **dict.fromkeys(MYSQL_DIALECTS, MysqlDatabase),
    "snowflake": SnowflakeDatabase,
    "bigquery": BigqueryDatabase,
    "redshift": RedshiftDatabase,
    "mssql": SqlServerDatabase,
    "oracle": OracleDatabase,
}


@contextmanager
def open_sqlalchemy(url: str) -> Iterator[Database]:
    """Yield a transaction on the database at `url`, which is never committed."""
    with connect_sqlalchemy(url, "RECSYS_SOURCE", "read") as connection:
        yield DATABASE_CLASSES.get(connection.dialect.name, SqlalchemyDatabase)(connection)
