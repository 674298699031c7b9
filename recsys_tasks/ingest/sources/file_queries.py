"""Runs the config's queries on a source of files, with DuckDB."""

import glob
import re
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath

import polars as pl

from recsys_tasks.common.duckdb_connections import connect_in_memory
from recsys_tasks.common.files import is_disk_full
from recsys_tasks.common.sql import identifier, literal
from recsys_tasks.common.urls import strip_queries_in_text
from recsys_tasks.errors import InputError
from recsys_tasks.ingest.parsing.attribute_types import infer_type
from recsys_tasks.ingest.readers.encodings import attach_source_encoding
from recsys_tasks.ingest.readers.formats import explain_read_errors, read_table
from recsys_tasks.ingest.readers.parquet_files import find_utc_int96_columns
from recsys_tasks.ingest.readers.table import FAULT, LINE, TOO_FEW
from recsys_tasks.ingest.schema_inference.column_profile import NEARLY_ALL, ColumnProfile
from recsys_tasks.ingest.settings import TABLE_TYPES, InputSettings, TableType
from recsys_tasks.ingest.source_entry import Entry, TemporaryFiles, matches_any_pattern
from recsys_tasks.ingest.sources.directories import require_plain_files
from recsys_tasks.ingest.sources.duckdb_time_zones import cast_columns_to_utc
from recsys_tasks.ingest.sources.lakehouse.detection import (
    create_partial_table_error,
    is_parquet_file,
)
from recsys_tasks.ingest.sources.lakehouse.snapshot import SnapshotEntry
from recsys_tasks.redaction import sensitive

FILE_INDEX = "#file"
TABLE_REFERENCE = re.compile(
    r"""(?:\bfrom|\bjoin|,)\s*(?:'([^']+)'|"([^"]+)"|(\w+)(?![\w.(]))""", re.I
)
# Matches a call of one of DuckDB's own readers, which a query uses if a file needs options.
READER_CALL = re.compile(
    r"\b(?P<function>read_\w+|(?P<table_scan>delta_scan|iceberg_scan))\s*\(\s*'(?P<name>[^']+)'"
    r"(?P<remaining_arguments>(?:'[^']*'|\([^()]*\)|[^()'])*\))?",
    re.IGNORECASE,
)


def add_query_results(
    entries: list[Entry], settings: InputSettings, temporary_files: TemporaryFiles
) -> list[Entry]:
    """Return `entries`, plus an entry with the result of each query in `settings`.

    A query runs on every extract, because its result may depend on the date.
    """
    results: list[Entry] = []
    queried_names = set()
    snapshot_names = {entry.name for entry in entries if isinstance(entry, SnapshotEntry)}
    for kind in TABLE_TYPES:
        if query := settings.table(kind).query:
            decodable_entries = attach_source_encoding(entries, None)
            path, used_names = _run_query(kind, query, decodable_entries, settings, temporary_files)
            arguments = kind, None, partial(Path, path), ".parquet"
            if used_names and used_names <= snapshot_names:
                results.append(SnapshotEntry(*arguments, prefix=f"{kind}/"))
            else:
                results.append(Entry(*arguments))
            queried_names |= used_names
    # A file without a suffix may have the name of a query's result.
    result_names = {result.name for result in results}
    file_entries = [
        replace(entry, is_queried=entry.name in queried_names)
        for entry in entries
        if entry.name not in result_names
    ]
    return file_entries + results


def _run_query(
    kind: TableType,
    query: str,
    entries: list[Entry],
    settings: InputSettings,
    temporary_files: TemporaryFiles,
) -> tuple[Path, set[str]]:
    """Run `query`. Return the path of its Parquet result and the names of the entries read."""
    import duckdb

    used_names: set[str] = set()

    def find_entries(name: str) -> list[Entry]:
        matching_entries = _select_entries(name, entries)
        used_names.update(entry.name for entry in matching_entries)
        return matching_entries

    def rewrite_reader_call(call: re.Match) -> str:
        """Replace the file name in a READER_CALL with paths, and read INT96 times as UTC."""
        paths = []
        utc_columns: set[str] = set()
        for entry in find_entries(call["name"]):
            paths.append(entry.fetch())
            if call["function"].lower() == "read_parquet" and call["remaining_arguments"]:
                with explain_read_errors(entry.name):
                    utc_columns |= find_utc_int96_columns(paths[-1])
        if not paths:
            return call[0]
        path_list = ", ".join(map(literal, paths))
        function = "read_parquet" if call["table_scan"] else call["function"]
        table = f"{function}([{path_list}]{call['remaining_arguments'] or ''}"
        return cast_columns_to_utc(database, table, utc_columns) if utc_columns else table

    try:
        with connect_in_memory(spill_directory=temporary_files.path()) as database:
            database.execute("set timezone = 'UTC'; set python_enable_replacements = false")
            table_names = {"".join(groups) for groups in TABLE_REFERENCE.findall(query)}
            for index, name in enumerate(table_names):
                if name.strip("*") and (matching_entries := find_entries(name)):
                    if isinstance(matching_entries[0], SnapshotEntry) and not matching_entries[1:]:
                        # A table has declared types, so DuckDB can stream it.
                        relation = f"read_parquet({literal(matching_entries[0].fetch())})"
                    else:
                        relation = f"file_{index}"
                        database.register(relation, _read_entries(matching_entries, settings))
                    database.execute(
                        f"create or replace view {identifier(name)} as from {relation}"
                    )
            rewritten_query = READER_CALL.sub(rewrite_reader_call, query.strip().rstrip(";"))
            rows = database.sql(f"from ({rewritten_query}\n)")
            path = temporary_files.path()
            rows.write_parquet(str(path))
    except duckdb.Error as error:
        if is_disk_full(error):
            raise
        reason = strip_queries_in_text(" ".join(str(error).split("\n\n")[0].split()))
        file_names = ", ".join(entry.name for entry in entries[:12])
        raise InputError(
            f"input.{kind}.query failed: {sensitive(reason)}\nThe source has: {file_names}"
        ) from None
    return path, used_names


def _select_entries(name: str, entries: list[Entry]) -> list[Entry]:
    """Return the entries that `name`, a table name, path or glob in a query, refers to."""
    matching_entries = [
        entry
        for entry in entries
        if matches_any_pattern(entry.name, [name]) or _is_data_file_pattern(name, entry)
    ]
    matching_entries = matching_entries or [
        entry for entry in entries if name.lower() in _get_table_names(entry)
    ]
    if not matching_entries and "/" in name:  # DuckDB will open these paths itself.
        paths = glob.glob(str(Path(name).expanduser()), recursive=True)  # noqa: PTH207
        require_plain_files(Path(path).absolute() for path in paths)
    return matching_entries


def _is_data_file_pattern(pattern: str, entry: Entry) -> bool:
    """Return whether `pattern` matches all data files of a table. Raises for a subset."""
    if not (isinstance(entry, SnapshotEntry) and ("*" in pattern or is_parquet_file(pattern))):
        return False
    patterns = [pattern, pattern.replace("**/", "")]
    results = {
        matches_any_pattern(f"{entry.name}/{file.name}", patterns) for file in entry.data_files
    }
    if len(results) > 1:
        raise create_partial_table_error(entry.name, f"In the query, '{pattern}'")
    return any(results)


def _get_table_names(entry: Entry) -> set[str]:
    """Return a file's table names: `orders_2024.csv.gz` gives `orders_2024` and `orders`."""
    stem = PurePosixPath(entry.name).name.split(".")[0].lower()
    return {stem, re.sub(r"[\W_\d]+$", "", stem)}


def _read_entries(entries: list[Entry], settings: InputSettings) -> pl.DataFrame:
    """Read `entries` into one table, with the default readers.

    A column is typed only if the cast is lossless, so `007` stays text.
    """
    files = _unify_time_zones([_read_entry(entry, settings) for entry in entries])
    indexed_files = (
        rows.with_columns(pl.lit(index).alias(FILE_INDEX)) for index, rows in enumerate(files)
    )
    rows = pl.concat(indexed_files, how="diagonal_relaxed").with_columns(
        pl.col(pl.Null).cast(pl.String)
    )
    rows = (_drop_repeated_rows(rows) if files[1:] else rows).drop(FILE_INDEX)
    return rows.with_columns(infer_type(column) for column in rows.select(pl.col(pl.String)))


def _unify_time_zones(tables: list[pl.DataFrame]) -> list[pl.DataFrame]:
    """Cast to text each column whose times have a zone in some of `tables` and none in others.

    Text keeps the UTC offset of each value that has one.
    """
    zoned_columns: set[str] = set()
    naive_columns: set[str] = set()
    for table in tables:
        for name, dtype in table.schema.items():
            if dtype in (pl.Date, pl.Datetime):
                (zoned_columns if getattr(dtype, "time_zone", None) else naive_columns).add(name)
    mixed_columns = pl.selectors.by_name(zoned_columns & naive_columns, require_all=False)
    return [table.with_columns(mixed_columns.cast(pl.String)) for table in tables]


def _read_entry(entry: Entry, settings: InputSettings) -> pl.DataFrame:
    """Read the non-empty rows of `entry`. A malformed row raises, unless it is only short."""
    with explain_read_errors(entry.name):
        table = read_table(entry, entry.fetch(), settings)
        batches = [pl.DataFrame(schema=dict.fromkeys(table.columns, pl.Null))]
        for batch in table.batches():
            if (
                FAULT in batch.columns
                and (bad_rows := batch.filter(pl.col(FAULT) != TOO_FEW)).height
            ):
                raise InputError(f"{entry.name}, line {bad_rows[LINE][0]}: {bad_rows[FAULT][0]}.")
            batch = batch.drop(LINE, FAULT, strict=False)
            batches.append(batch.filter(pl.any_horizontal(pl.all().is_not_null())))
    return pl.concat(batches, how="diagonal_relaxed")


def _drop_repeated_rows(rows: pl.DataFrame) -> pl.DataFrame:
    """Remove the rows that a later file repeats.

    Without a time column, only a file with a repeated fraction of at least NEARLY_ALL loses rows.
    """
    content = pl.struct(pl.exclude(FILE_INDEX)).hash()
    keys = rows.select(FILE_INDEX, key=content).with_columns(
        copy=pl.int_range(pl.len()).over(FILE_INDEX, "key")
    )
    is_repeated = ~pl.struct("key", "copy").is_last_distinct()
    if not any(ColumnProfile(column).is_time for column in rows.head(1000)):
        is_repeated &= is_repeated.mean().over(FILE_INDEX) >= NEARLY_ALL
    return rows.filter(keys.select(~is_repeated).to_series())
