"""The `Source` protocol, and the registry that selects a source by its URL scheme."""

from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple, Protocol

from recsys_tasks.common.urls import unmask_url
from recsys_tasks.errors import InputError
from recsys_tasks.ingest.settings import InputSettings, SourceSettings, is_url
from recsys_tasks.ingest.source_entry import Entry, TemporaryFiles
from recsys_tasks.ingest.sources.archives import unpack_entry
from recsys_tasks.ingest.sources.file_queries import add_query_results
from recsys_tasks.ingest.sources.object_storage import STORES


class Source(Protocol):
    """A function that lists one type of source."""

    def __call__(
        self, source: str, settings: InputSettings, temporary_files: TemporaryFiles, /
    ) -> list[Entry]:
        """Return an entry for each file or table of `source`, an unmasked URL or an absolute path.

        Downloads go to `temporary_files`. Raise TransientError if a retry may succeed, and
        InputError for any other failure.
        """


class SourceType(NamedTuple):
    """An entry of the registry. Its module is imported on first use."""

    function_path: str
    """Its `Source`, as MODULE:FUNCTION in this package."""
    is_database: bool = False
    """Whether it runs the config's queries itself. Otherwise it lists files, for DuckDB."""


DATABASE = SourceType("databases:list_tables", is_database=True)
DATABASE_SUFFIXES = (".db", ".sqlite", ".sqlite3", ".duckdb", ".ddb")
# By URL scheme. A local path has none, and any scheme that is absent selects DATABASE.
SOURCE_TYPES = {
    "": SourceType("directories:list_local_files"),
    **dict.fromkeys(["http", "https"], SourceType("http_downloads:download_source")),
    **dict.fromkeys(STORES, SourceType("object_storage:list_objects")),
}


def get_source_type(source: str) -> SourceType:
    """Return the registered type of `source`, a URL or a local path."""
    scheme = source.partition("://")[0].lower() if is_url(source) else ""
    if not scheme and source.lower().endswith(DATABASE_SUFFIXES):
        return DATABASE
    return SOURCE_TYPES.get(scheme, DATABASE)


def list_source(
    source: str, settings: SourceSettings, temporary_files: TemporaryFiles
) -> list[Entry]:
    """List the tables of `source`, with archives unpacked and the config's queries run."""
    source = unmask_url(source)
    source_type = get_source_type(source)
    list_entries: Source = resolve_name(f"{__package__}.{source_type.function_path}")
    entries = list_entries(source, settings.input, temporary_files)
    if source_type.is_database:
        return entries
    entries = [
        table
        for entry in entries
        for table in _unpack_or_defer_error(entry, settings, temporary_files)
    ]
    unused_entries = [entry for entry in entries if entry.is_unused]
    tables = [entry for entry in entries if not entry.is_unused]
    tables = add_query_results(tables, settings.input, temporary_files)
    return sorted(tables + unused_entries, key=lambda entry: entry.name)


def _unpack_or_defer_error(
    entry: Entry, settings: SourceSettings, temporary_files: TemporaryFiles
) -> list[Entry]:
    """Unpack `entry`. An InputError is deferred to its `fetch`, so that the listing continues."""

    def raise_error(error: InputError) -> Path:
        raise error

    try:
        return unpack_entry(entry, settings.input, temporary_files)
    except InputError as error:
        return [Entry(entry.name, None, partial(raise_error, error))]
