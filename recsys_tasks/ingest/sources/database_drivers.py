"""Opens a database source with the driver that its URL or file needs."""

from contextlib import AbstractContextManager
from pathlib import Path

from recsys_tasks.errors import InputError
from recsys_tasks.ingest.settings import is_url
from recsys_tasks.ingest.sources.database_base import Database, DatabaseTable, ForeignKey
from recsys_tasks.ingest.sources.database_duckdb import open_duckdb
from recsys_tasks.ingest.sources.database_postgres import open_postgres
from recsys_tasks.ingest.sources.database_sqlite import open_sqlite

__all__ = ["Database", "DatabaseTable", "ForeignKey", "connect"]


def connect(source: str, encoding: str | None = None) -> AbstractContextManager[Database]:
    """Open a database URL, or an SQLite or DuckDB file, read-only.

    `encoding` is that of SQLite text which is not UTF-8. It is detected if None.
    """
    if is_url(source) and source.lower().startswith("postgres"):
        return open_postgres(source)
    if is_url(source):
        # Imported here, as SQLAlchemy takes a quarter of a second to load.
        from recsys_tasks.ingest.sources.database_dialects import open_sqlalchemy

        return open_sqlalchemy(source)
    path = Path(source)
    if not path.is_file():
        raise InputError(f"The source {source} does not exist.")
    with path.open("rb") as file:
        is_sqlite = file.read(6) == b"SQLite"
    return open_sqlite(path, encoding) if is_sqlite else open_duckdb(path)
