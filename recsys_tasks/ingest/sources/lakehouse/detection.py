"""Recognises the directories of tables, and replaces their files with one entry for each table.

A table's directory also holds deleted, superseded and uncommitted rows, so none of its data files
may be read as a plain Parquet file.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from recsys_tasks.common import extras
from recsys_tasks.common.export_marks import TABLE_MARKER
from recsys_tasks.errors import InputError
from recsys_tasks.ingest.settings import InputSettings
from recsys_tasks.ingest.source_entry import (
    JSON,
    PARQUET,
    TEXT,
    WORKBOOKS,
    Entry,
    TemporaryFiles,
    get_suffix,
    matches_any_pattern,
)
from recsys_tasks.ingest.sources.lakehouse.file_tree import FileTree, TableDirectory
from recsys_tasks.ingest.sources.lakehouse.iceberg_metadata import METADATA_FILE
from recsys_tasks.ingest.sources.lakehouse.snapshot import SnapshotEntry, explain_table_errors
from recsys_tasks.ingest.vocabulary.file_names import is_data_file


class TableFormat(NamedTuple):
    """A layout of data files and metadata in one directory."""

    name: str
    marker_pattern: str
    """Matches the name of a file that identifies the format, relative to the table's directory."""
    extra: str | None = None
    """Also the module that has its `load_snapshot`. None if the format is not read."""


EXPORT = TableFormat("Delta", re.escape(TABLE_MARKER))
DELTA = TableFormat("Delta", r"_delta_log(/.*)?", "delta")
ICEBERG = TableFormat("Iceberg", METADATA_FILE, "iceberg")
HUDI = TableFormat("Hudi", r"\.hoodie(/.*)?")
# For a directory with several markers, the first format applies.
TABLE_FORMATS = EXPORT, DELTA, ICEBERG, HUDI
MARKER_DIRECTORIES = "_delta_log", ".hoodie"


def replace_table_files(
    entries: list[Entry], tree: FileTree, settings: InputSettings, temporary_files: TemporaryFiles
) -> list[Entry]:
    """Return `entries`, with one entry in place of the files of each table in `tree`."""
    if not (formats := _find_tables(tree.file_names)):
        return entries
    file_names: dict[str, list[str]] = {prefix: [] for prefix in formats}
    selected_names: dict[str, set[str]] = {prefix: set() for prefix in formats}
    for name in tree.file_names:
        if (prefix := _find_table_prefix(name, formats)) is not None:
            file_names[prefix].append(name.removeprefix(prefix))
    results = []
    for entry in entries:
        if (prefix := _find_table_prefix(entry.name, formats)) is None:
            results.append(entry)
        else:
            selected_names[prefix].add(entry.name.removeprefix(prefix))
    for prefix, table_format in formats.items():
        directory = TableDirectory(tree, prefix, file_names[prefix], temporary_files)
        results += _list_table(directory, table_format, selected_names[prefix], settings)
    return results


def _find_tables(file_names: Iterable[str]) -> dict[str, TableFormat]:
    """Return the format of each table among `file_names`, by the prefix of its directory."""
    formats: dict[str, TableFormat] = {}
    for table_format in TABLE_FORMATS:
        pattern = re.compile(f"(|.*?/){table_format.marker_pattern}")
        for match in filter(None, map(pattern.fullmatch, file_names)):
            formats.setdefault(match[1], table_format)
    return formats


def _find_table_prefix(name: str, formats: dict[str, TableFormat]) -> str | None:
    """Return the prefix of the innermost table that the file `name` belongs to, or None.

    A file that no table writes, such as `items.csv`, belongs to none.
    """
    prefixes = ["", *(name[: slash.end()] for slash in re.finditer("/", name))]
    prefix = next((prefix for prefix in reversed(prefixes) if prefix in formats), None)
    if prefix is None or name.removeprefix(prefix).startswith(("metadata/", "_", ".")):
        return prefix
    return None if get_suffix(name) in TEXT | JSON | WORKBOOKS | {".zip"} else prefix


def _list_table(
    directory: TableDirectory,
    table_format: TableFormat,
    selected_names: set[str],
    settings: InputSettings,
) -> list[Entry]:
    """Return the entry of a table, or none if the source's `selected_names` have none of its data.

    An InputError is deferred to the entry's `fetch`, so that the listing continues.
    """

    def is_ignored(name: str) -> bool:
        return matches_any_pattern(directory.prefix + name, settings.ignore)

    omitted_names = set(directory.file_names) - selected_names
    if omitted_names and len(selected_names) == 1 and is_metadata_file(*selected_names):
        table_format = ICEBERG
        directory.file_names[:] = selected_names
        omitted_names.clear()
    elif omitted_names and not any(map(is_parquet_file, selected_names)):
        return []
    is_data = not directory.prefix or is_data_file(f"{directory.prefix}*.parquet", settings)
    if (
        table_format == EXPORT
        or not is_data
        or matches_any_pattern(directory.name, settings.ignore)
    ):
        return [Entry(directory.name, None, Path, is_unused=True)]
    if table_format == ICEBERG:
        directory.file_names[:] = [name for name in directory.file_names if not is_ignored(name)]
    try:
        entry = _load_entry(directory, table_format)
        for file in entry.data_files:
            if file.name in omitted_names or is_ignored(file.name):
                raise create_partial_table_error(directory.name, "The source's glob or `ignore`")
    except InputError as error:
        return [Entry(directory.name, None, partial(_raise_error, error), ".parquet")]
    return [entry]


def _load_entry(directory: TableDirectory, table_format: TableFormat) -> SnapshotEntry:
    if not table_format.extra:
        raise InputError(
            f"{directory.name} is a {table_format.name} table, which is not read. Export it as "
            "Parquet, Delta or Iceberg, or add it to `ignore` under [input]."
        )
    extras.require(table_format.extra, f"The {table_format.name} table {directory.name}")
    load_snapshot = resolve_name(f"{__package__}.{table_format.extra}:load_snapshot")
    with explain_table_errors(directory.name):
        snapshot = load_snapshot(directory)
    for data_file in snapshot.data_files:
        directory.require_inside(data_file.name)
    return SnapshotEntry.from_snapshot(directory, snapshot)


def _raise_error(error: InputError) -> Path:
    raise error


def is_parquet_file(name: str) -> bool:
    return get_suffix(name) in PARQUET


def is_plain_parquet(entry: Entry) -> bool:
    """Return whether `entry` is a file of the source that will be read as Parquet."""
    return is_parquet_file(entry.name) and not (entry.is_unused or entry.format)


def is_metadata_file(name: str) -> bool:
    """Return whether the path `name` is that of an Iceberg table's metadata file."""
    return re.fullmatch(f"(.*/)?{METADATA_FILE}", name) is not None


def is_table_directory(filesystem: Any, path: str) -> bool:
    """Return whether the directory `path` of an fsspec file system has a table's marker."""
    if any(filesystem.exists(f"{path}/{name}") for name in (*MARKER_DIRECTORIES, TABLE_MARKER)):
        return True
    with suppress(FileNotFoundError, PermissionError):
        return any(map(is_metadata_file, filesystem.ls(f"{path}/metadata", detail=False)))
    return False


def create_partial_table_error(table_name: str, selector: str) -> InputError:
    """Return the error for `selector`, a path or setting that bypasses a table's metadata."""
    return InputError(
        f"{selector} selects individual data files of the table {table_name}, which may hold "
        "deleted or superseded rows. Name the table's directory, and filter its rows with "
        "a `query`."
    )
