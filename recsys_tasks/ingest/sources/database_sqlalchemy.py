"""Reads any database that has an SQLAlchemy dialect."""

import csv
import json
import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Any
from uuid import UUID

import sqlalchemy

from recsys_tasks.common.sql import EXPORT_MARK, STAGING_TABLE_PREFIX
from recsys_tasks.ingest.sources.database_base import (
    Database,
    DatabaseTable,
    as_subquery,
    build_tables,
)

BATCH_ROW_COUNT = 10_000
# The types whose `str` is their CSV cell.
PLAIN_TYPES = {type(None), str, int, float, bool, date, datetime, time}
CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0e-\x1f]")


class SqlalchemyDatabase(Database):
    """A dialect with no known checksum, whose tables are therefore read whole."""

    connection: sqlalchemy.Connection
    setup_statements: tuple[str, ...] = ()
    """Run first, to select UTC and to begin a read-only snapshot where the dialect can."""

    def __init__(self, connection: sqlalchemy.Connection) -> None:
        # Without `no_parameters`, some drivers take a % in the SQL for a placeholder.
        super().__init__(connection.execution_options(no_parameters=True))
        for statement in self.setup_statements:
            self.connection.exec_driver_sql(statement)

    def list_tables(self) -> list[DatabaseTable]:
        inspector = sqlalchemy.inspect(self.connection)
        view_names = set(inspector.get_view_names())
        with suppress(NotImplementedError):
            view_names.update(inspector.get_materialized_view_names())
        names = view_names.union(inspector.get_table_names())
        with suppress(NotImplementedError):
            comments = inspector.get_multi_table_comment().items()
            names -= {name for (_, name), comment in comments if EXPORT_MARK in str(comment)}
        key_rows = []
        with suppress(NotImplementedError):
            key_rows = [
                (name, *key["constrained_columns"], key["referred_table"], *key["referred_columns"])
                for (_, name), keys in inspector.get_multi_foreign_keys().items()
                for key in keys
                if len(key["constrained_columns"]) == len(key["referred_columns"]) == 1
                and key["referred_schema"] in (None, inspector.default_schema_name)
            ]
        table_rows = [
            (name, None, name in view_names)
            for name in names
            if not name.startswith(STAGING_TABLE_PREFIX)
        ]
        return build_tables(table_rows, key_rows)

    def write_csv(self, select: str, path: Path) -> None:
        options = {"stream_results": True}
        with (
            self.connection.exec_driver_sql(select, execution_options=options) as result,
            path.open("w", encoding="utf-8", newline="") as file,
        ):
            writer = csv.writer(file)
            writer.writerow(result.keys())
            for rows in result.partitions(BATCH_ROW_COUNT):
                is_plain = PLAIN_TYPES.issuperset(map(type, chain.from_iterable(rows)))
                writer.writerows(rows if is_plain else (map(_format_cell, row) for row in rows))

    def build_checksum(self, quoted_columns: list[str]) -> str | None:
        return None

    def quote(self, name: str) -> str:
        dialect = self.connection.dialect
        quoted_name = dialect.identifier_preparer.quote(name)
        escapes_percent = dialect.paramstyle in ("format", "pyformat")
        return quoted_name.replace("%%", "%") if escapes_percent else quoted_name

    def fetch_rows(self, select: str) -> list[tuple]:
        return [tuple(row) for row in self.connection.exec_driver_sql(select)]

    def list_columns(self, select: str) -> list[str]:
        query = f"select * from {as_subquery(select)} where 1 = 0"
        with self.connection.exec_driver_sql(query) as result:
            return list(result.keys())

    def limit_rows(self, select: str, limit: int) -> str:
        # `select` is inserted after compiling, which would interpret its colons and percent signs.
        statement = sqlalchemy.select(sqlalchemy.text("*")).select_from(sqlalchemy.text("ROWS_"))
        template = statement.limit(limit).compile(
            self.connection, compile_kwargs={"literal_binds": True}
        )
        return str(template).replace("ROWS_", as_subquery(select))

    def fetch_maximum(self, select: str, quoted_column: str) -> str:
        ((maximum,),) = self.fetch_rows(f"select max({quoted_column}) from {as_subquery(select)}")
        return "" if maximum is None else str(maximum)


def _format_cell(value: Any) -> Any:
    """Return a driver's value in a form whose `str` the CSV reader parses."""
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, ensure_ascii=False, default=_format_json_value)
    if isinstance(value, bytes | bytearray | memoryview):
        return _format_bytes(bytes(value))
    return value


def _format_json_value(value: Any) -> Any:
    return float(value) if isinstance(value, Decimal) else str(_format_cell(value))


def _format_bytes(value: bytes) -> str:
    """Return `value` as text if it is UTF-8, as a UUID if it has 16 bytes, and otherwise in hex."""
    with suppress(UnicodeDecodeError):
        if not CONTROL_CHARACTERS.search(text := value.decode()):
            return text
    return str(UUID(bytes=value)) if len(value) == 16 else value.hex()
