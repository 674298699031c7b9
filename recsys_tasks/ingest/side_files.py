"""Opens the files that a user gives beside the source.

They go through the same readers as the source, with its settings, but no row may be lost: a bad one
stops the read.
"""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from recsys_tasks.errors import InputError
from recsys_tasks.ingest.parsing.rows import (
    NON_DATA_CAUSES,
    ParsedRows,
    get_raw_times,
    parse_batch,
)
from recsys_tasks.ingest.parsing.times import infer_day_first
from recsys_tasks.ingest.readers.inspection import inspect_file
from recsys_tasks.ingest.readers.table import Table
from recsys_tasks.ingest.settings import TABLE_TYPES, SourceSettings, TableSettings
from recsys_tasks.ingest.source_entry import Entry, TemporaryFiles
from recsys_tasks.ingest.source_file import SourceFile
from recsys_tasks.ingest.sources.archives import unpack_entry


def list_candidate_settings(settings: SourceSettings) -> list[SourceSettings]:
    """Return the settings to try: the source's own, then those for plain CSV.

    The second are needed because a side file often comes from another system than the source.
    """
    like_source = clear_table_settings(settings)
    plain = like_source.input.model_copy(update={"separator": None, "time_format": None})
    return [like_source, like_source.model_copy(update={"input": plain})]


def clear_table_settings(settings: SourceSettings, names: tuple[str, ...] = ()) -> SourceSettings:
    """Return the settings with every table's section cleared, except for the column `names`."""
    tables = dict.fromkeys(TABLE_TYPES, TableSettings()) | {
        "interactions": TableSettings(names=names)
    }
    return settings.model_copy(update={"input": settings.input.model_copy(update=tables)})


def read_with_fallback[T](
    path: Path,
    attempts: list[SourceSettings],
    read: Callable[[SourceFile, Table, SourceSettings], T],
) -> T:
    """Return the result of `read` with the first settings that work, or raises the first error."""
    errors = []
    for settings in attempts:
        try:
            with open_table(path, settings) as (file, table):
                return read(file, table, settings)
        except InputError as error:
            errors.append(error)
    raise errors[0]


@contextmanager
def open_table(path: Path, settings: SourceSettings) -> Iterator[tuple[SourceFile, Table]]:
    """Open a file that holds exactly one table, and unpacks it if necessary."""
    if not path.is_file():
        raise InputError(f"The file {path} does not exist.")
    with tempfile.TemporaryDirectory() as directory:
        temporary_files = TemporaryFiles(Path(directory), settings.input.max_unpacked_gb)
        entries = unpack_entry(
            Entry(path.name, None, lambda: path), settings.input, temporary_files
        )
        if len(entries) != 1:
            raise InputError(f"{path} must hold one table, not {len(entries)}.")
        yield inspect_file(entries[0], settings.input)


def iter_valid_batches(
    path: Path, file: SourceFile, table: Table, settings: SourceSettings
) -> Iterator[ParsedRows]:
    """Yield each batch, typed by the file's roles. Raises InputError at the first bad row."""

    def day_first() -> bool:
        if settings.input.day_first is not None:
            return settings.input.day_first
        times = (get_raw_times(batch, file.roles) for batch in table.batches())
        return bool(infer_day_first((m for m in times if m is not None), file.name, None))

    for batch in table.batches():
        parsed_rows = parse_batch(batch, file, settings, table.separator, day_first)
        if parsed_rows.rejected is not None:
            bad = parsed_rows.rejected.filter(~pl.col("cause").is_in(NON_DATA_CAUSES))
            if bad.height:
                raise InputError(f"{path}, line {bad['line'][0]}: {bad['cause'][0]}.")
        yield parsed_rows
