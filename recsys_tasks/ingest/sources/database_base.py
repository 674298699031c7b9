"""The interface of a read-only database connection. Subclasses hold each dialect's SQL."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

from recsys_tasks.common.sql import identifier


class ForeignKey(NamedTuple):
    """A declared single-column foreign key."""

    column: str
    referenced_table: str
    referenced_column: str


@dataclass(frozen=True)
class DatabaseTable:
    """A table or view that can be queried by its unqualified name."""

    name: str
    partition_parent: str | None = None
    """The table of which this one is a partition, and which therefore repeats its rows."""
    is_view: bool = False
    """Whether it is a view or a materialized view."""
    foreign_keys: tuple[ForeignKey, ...] = ()


class Database(ABC):
    """An open read-only connection. A `select` argument is a SELECT statement in its dialect."""

    def __init__(self, connection: Any) -> None:
        self.connection = connection

    @abstractmethod
    def list_tables(self) -> list[DatabaseTable]:
        """Return the tables and views of the default schemas by name, without exported tables."""

    @abstractmethod
    def write_csv(self, select: str, path: Path) -> None:
        """Stream the result of `select` to `path` as UTF-8 CSV with a header."""

    @abstractmethod
    def build_checksum(self, quoted_columns: list[str]) -> str | None:
        """Return an SQL aggregate that changes with any value, or None if the dialect has none."""

    def quote(self, name: str) -> str:
        """Return the table or column `name` as an SQL identifier."""
        return identifier(name)

    def fetch_rows(self, select: str) -> list[tuple]:
        """Return all rows of `select`, which must fit in memory."""
        return self.connection.execute(select).fetchall()

    def list_columns(self, select: str) -> list[str]:
        """Return the column names of `select` without reading its rows."""
        cursor = self.connection.execute(self.limit_rows(select, 0))
        columns = [column[0] for column in cursor.description]
        cursor.fetchall()
        return columns

    def count_rows(self, select: str) -> int:
        """Return the row count of `select`."""
        return int(self.fetch_rows(f"select count(*) from {as_subquery(select)}")[0][0])

    def dump(self, select: str, path: Path, limit: int | None = None) -> None:
        """Write the result of `select`, or its first `limit` rows, to `path` as CSV."""
        self.write_csv(select if limit is None else self.limit_rows(select, limit), path)

    def limit_rows(self, select: str, limit: int) -> str:
        """Return a statement for the first `limit` rows of `select`."""
        return f"select * from {as_subquery(select)} limit {limit}"

    def fetch_maximum(self, select: str, quoted_column: str) -> str:
        """Return the maximum of a column of `select` as text, or "" if it has no value."""
        query = f"select cast(max({quoted_column}) as text) from {as_subquery(select)}"
        return self.fetch_rows(query)[0][0] or ""

    def format_date_literal(self, day: date) -> str:
        """Return the start of `day` as a literal that compares with dates and timestamps."""
        return f"'{day.isoformat()}'"

    def list_checksum_groups(self, quoted_time_column: str) -> list[str]:
        """Return further GROUP BY terms, for a checksum whose memory grows with the row count."""
        return []


def as_subquery(select: str) -> str:
    """Return `select` as a FROM item. It may end in a line comment. Oracle rejects `AS` here."""
    return f"({select}\n) source_rows"


def build_tables(table_rows: Iterable[tuple], key_rows: Iterable[tuple]) -> list[DatabaseTable]:
    """Return the tables, sorted by name.

    `table_rows` are (name, partition parent, is view). `key_rows` are (table, column, referenced
    table, referenced column).
    """
    foreign_keys = defaultdict(set)
    for table_name, *key in key_rows:
        foreign_keys[table_name].add(ForeignKey(*key))
    tables = {
        name: DatabaseTable(name, parent, bool(is_view), tuple(sorted(foreign_keys[name])))
        for name, parent, is_view in table_rows
    }
    return [tables[name] for name in sorted(tables)]
