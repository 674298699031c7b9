"""Reads an SQLite file."""

import csv
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path

import xxhash

from recsys_tasks.errors import InputError, TransientError
from recsys_tasks.ingest.readers.encodings import LEGACY_ENCODINGS, detect_sample_encoding
from recsys_tasks.ingest.sources.database_base import Database, DatabaseTable, build_tables
from recsys_tasks.redaction import sensitive

MAX_SAMPLED_VALUES = 10_000
TABLES_QUERY = """
    select name, null, type = 'view' from sqlite_master
    where type in ('table', 'view') and name not glob 'sqlite_*'
"""
# A key may spell the referenced names in another case, or omit the column to mean the primary key.
FOREIGN_KEYS_QUERY = """
    select t.name, k."from", referenced.name, c.name
    from sqlite_master t
    join pragma_foreign_key_list(t.name) k
    join sqlite_master referenced
        on referenced.type = 'table' and referenced.name = k."table" collate nocase
    join pragma_table_info(referenced.name) c
        on coalesce(c.name = k."to" collate nocase, c.pk > 0)
    where t.type = 'table'
    group by t.name, k.id having count(*) = 1
"""


class SqliteDatabase(Database):
    """SQLite stores the bytes that a client gives it, so some text may not be UTF-8."""

    def __init__(self, connection: sqlite3.Connection, legacy_encoding: str | None) -> None:
        super().__init__(connection)
        self._legacy_encoding = legacy_encoding

    def list_tables(self) -> list[DatabaseTable]:
        return build_tables(self.fetch_rows(TABLES_QUERY), self.fetch_rows(FOREIGN_KEYS_QUERY))

    def write_csv(self, select: str, path: Path) -> None:
        try:
            self._write_rows(select, path)
        except sqlite3.OperationalError as error:
            if "Could not decode" not in str(error):
                raise
            encoding = self._legacy_encoding or self._detect_legacy_encoding()
            self.connection.text_factory = partial(_decode_text, encoding)
            self._write_rows(select, path)

    def _detect_legacy_encoding(self) -> str:
        """Detect one encoding from all tables, so that an id is decoded alike in each."""
        sample = b"\n".join(islice(self._iter_legacy_values(), MAX_SAMPLED_VALUES))
        return detect_sample_encoding(sample, LEGACY_ENCODINGS)

    def _iter_legacy_values(self) -> Iterator[bytes]:
        """Yield the text values of all tables that are not UTF-8."""
        for table in (table for table in self.list_tables() if not table.is_view):
            select = f"select * from {self.quote(table.name)}"
            for column in map(self.quote, self.list_columns(select)):
                query = f"""select distinct cast({column} as blob) from ({select})
                    where typeof({column}) = 'text' and {column} glob '*[^ -~]*'"""
                for (value,) in self.connection.execute(query):
                    if value.decode(errors="ignore").encode() != value:
                        yield value

    def _write_rows(self, select: str, path: Path) -> None:
        cursor = self.connection.execute(select)
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(column[0] for column in cursor.description)
            writer.writerows(cursor)

    def build_checksum(self, quoted_columns: list[str]) -> str:
        # SQLite has no hash function, so Python hashes the concatenated text of each group.
        row_text = " || ',' || ".join(f"quote({column})" for column in quoted_columns)
        return f"digest(cast(group_concat({row_text}) as blob))"

    def list_checksum_groups(self, quoted_time_column: str) -> list[str]:
        """Group ISO 8601 text by month, and epoch times by their first four digits."""
        prefix_length = f"4 + 3 * (typeof({quoted_time_column}) = 'text')"
        return [f"substr({quoted_time_column}, 1, {prefix_length})"]


def _decode_text(legacy_encoding: str, value: bytes) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.decode(legacy_encoding)


@contextmanager
def open_sqlite(path: Path, encoding: str | None) -> Iterator[Database]:
    """Yield a read-only transaction on `path`. `encoding` is that of text which is not UTF-8."""
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as connection:
            connection.execute("begin")
            connection.create_function("digest", 1, xxhash.xxh3_64_hexdigest)
            yield SqliteDatabase(connection, encoding)
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path} has text that is not in UTF-8 or one other encoding: "
            f"{sensitive(error.object[:60])}. Set `encoding` under [input]."
        ) from None
    except sqlite3.Error as error:
        reason = sensitive(error) if "decode" in str(error) else str(error)
        error_type = TransientError if "locked" in reason else InputError
        raise error_type(f"{path}: {reason}") from None
