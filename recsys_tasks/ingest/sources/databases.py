"""Lists a database's tables as entries. Schema inference decides which of them are fetched."""

from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from recsys_tasks.errors import InputError
from recsys_tasks.ingest.readers.formats import read_table
from recsys_tasks.ingest.readers.table import create_unique_names
from recsys_tasks.ingest.schema_inference.reading_builder import ReadingBuilder
from recsys_tasks.ingest.schema_inference.roles import MEANING_ROLES
from recsys_tasks.ingest.schema_inference.table_profile import TableProfile
from recsys_tasks.ingest.settings import TABLE_TYPES, InputSettings
from recsys_tasks.ingest.source_entry import (
    Entry,
    TableMetadata,
    TemporaryFiles,
    matches_any_pattern,
)
from recsys_tasks.ingest.sources.database_drivers import Database, DatabaseTable, connect
from recsys_tasks.ingest.sources.database_slices import list_query_entries
from recsys_tasks.ingest.vocabulary.file_names import (
    get_named_kind,
    has_event_headers,
    is_chosen_by_config,
)
from recsys_tasks.ingest.vocabulary.header_scores import (
    is_self_explanatory,
    score_header,
)
from recsys_tasks.ingest.vocabulary.spelling import to_name_key

SAMPLE_SIZE = 10_000


def list_tables(
    source: str, settings: InputSettings, temporary_files: TemporaryFiles
) -> list[Entry]:
    """Return an entry for each table or configured query, or for each time slice of one."""

    def dump(query: str, limit: int | None = None) -> Path:
        path = temporary_files.path()
        with connect(source, settings.encoding) as database:
            database.dump(query, path, limit)
        return path

    def count_rows(query: str) -> int:
        with connect(source, settings.encoding) as database:
            return database.count_rows(query)

    entries = []
    with connect(source, settings.encoding) as database:
        queries = _list_queries(database, settings)
        has_named_events = is_chosen_by_config("interactions", settings) or any(
            get_named_kind(table.name, settings) == "interactions" for table in queries
        )
        for table, query in queries.items():
            kind = get_named_kind(table.name, settings)
            try:
                columns = database.list_columns(query)
            except Exception:
                # A view may refer to a table or function that is gone. Only SQLite allows that.
                if table.is_view and not kind and Path(source).is_file():
                    continue
                raise
            metadata = TableMetadata(
                table.name,
                create_unique_names(columns),
                table.is_view,
                table.foreign_keys,
                SAMPLE_SIZE,
                cache(partial(dump, query, SAMPLE_SIZE)),
                partial(count_rows, query),
            )
            time_column = None
            checksum_columns: list[str] = []
            if kind == "interactions" or not (kind or has_named_events):
                time_column, checksum_columns = _find_slicing_columns(metadata, columns, settings)
            if kind or time_column:  # These are read in one transaction.
                table_entries = list_query_entries(
                    database,
                    source,
                    table.name,
                    query,
                    settings,
                    temporary_files,
                    time_column,
                    checksum_columns,
                )
            else:
                table_entries = [Entry(table.name, None, cache(partial(dump, query)), ".csv")]
            entries += [replace(entry, metadata=metadata) for entry in table_entries]
    return entries


def _find_slicing_columns(
    metadata: TableMetadata, columns: list[str], settings: InputSettings
) -> tuple[str | None, list[str]]:
    """Return the time column of a table of events, and the columns that have or may get a role.

    Any other table gives (None, []), as does one whose ids must be joined from another.
    `columns` are the names in the database.
    """
    section = settings.interactions
    names = set(map(to_name_key, metadata.columns))
    is_configured = not names.isdisjoint(
        to_name_key(name) for name in (section.user, section.item) if name
    )
    if not (is_configured or has_event_headers(metadata.columns)):
        return None, []
    path = metadata.fetch_sample()
    table = read_table(Entry(metadata.name, None, lambda: path, ".csv"), path, settings)
    profile = TableProfile.from_table(metadata.name, table)
    reading = ReadingBuilder(profile, "interactions", section).build()
    if reading.missing_roles or "time" not in reading.roles or len(table.columns) != len(columns):
        return None, []
    used_columns = {path.column for role, path in reading.roles.items() if role != "order"}
    source_names = dict(zip(table.columns, columns, strict=True))
    checksum_columns = [
        name
        for column, name in source_names.items()
        if column in used_columns
        or (reading.questions and not is_self_explanatory(column))
        or any(score_header(role, column) > 0 for role in MEANING_ROLES if role != "time")
    ]
    return source_names[reading.roles["time"].column], checksum_columns


def _list_queries(database: Database, settings: InputSettings) -> dict[DatabaseTable, str]:
    """Return the SELECT statement of each table and configured query that could be read."""
    tables = {table.name: table for table in database.list_tables()}
    queries = {
        name: f"select * from {database.quote(name)}"
        for name, table in tables.items()
        if not matches_any_pattern(name, settings.ignore) and not name.startswith("sqlite_")
        # A partition repeats the rows of its parent, unless only the partition is selected.
        if table.partition_parent not in tables or get_named_kind(name, settings)
    }
    for kind in TABLE_TYPES:
        section = settings.table(kind)
        if section.query:
            queries[kind] = section.query.strip().rstrip(";")
            tables[kind] = DatabaseTable(kind)
        for name in section.files:
            if "*" not in name and name not in queries:
                queries[name] = "select * from " + ".".join(map(database.quote, name.split(".")))
                tables.setdefault(name, DatabaseTable(name))

    def is_read_with_parent(name: str) -> bool:
        parent = tables[name].partition_parent if name in tables else None
        if parent is None:
            return False
        is_selected = parent in queries and get_named_kind(parent, settings) is not None
        return is_selected or is_read_with_parent(parent)

    if not queries:
        raise InputError("The database has no table that this user may read.")
    return {tables[name]: query for name, query in queries.items() if not is_read_with_parent(name)}
