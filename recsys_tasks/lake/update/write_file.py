"""Cleans the rows of one source file, and writes them as parts of the lake."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import polars as pl

from recsys_tasks.ingest.parsing.attribute_columns import attribute_columns, find_declared_types
from recsys_tasks.ingest.parsing.item_descriptions import count_descriptions
from recsys_tasks.ingest.parsing.rows import (
    NON_DATA_CAUSES,
    TITLE_ROW,
    drop_itemless_events,
    get_raw_times,
    parse_batch,
)
from recsys_tasks.ingest.parsing.times import depends_on_timezone, infer_day_first
from recsys_tasks.ingest.parsing.truncation import is_last_row_short
from recsys_tasks.ingest.readers.formats import explain_read_errors
from recsys_tasks.ingest.readers.table import Table
from recsys_tasks.ingest.settings import SourceSettings
from recsys_tasks.lake.erasure import ErasedUsers
from recsys_tasks.lake.manifest import VALID_ROW_DIRECTORIES, LakeFile
from recsys_tasks.lake.parts import write_part

REJECTED_SCHEMA = {"line": pl.UInt32, "cause": pl.String, "text": pl.String, "user_id": pl.String}


def write_file(
    file: LakeFile,
    table: Table,
    lake: Path,
    settings: SourceSettings,
    erased: ErasedUsers,
    types_with_items: list[str],
    day_first: bool | None = None,
) -> None:
    """Writes the cleaned rows of `table` as parts, and records them in `file.parts`.

    `day_first` is the date order of the table's other files, used if this file's is ambiguous.
    """

    def write(directory: str, rows: pl.DataFrame | None) -> None:
        if rows is not None:
            remaining = erased.remove_from(rows, directory)
            file.erased += (rows.height - remaining.height) * (directory in VALID_ROW_DIRECTORIES)
            if remaining.height:
                file.parts.append(write_part(lake, directory, remaining))

    @cache
    def is_day_first() -> bool:
        if settings.input.day_first is not None:
            return settings.input.day_first
        times = (get_raw_times(rows, file.roles) for rows in table.batches())
        file.day_first = infer_day_first((m for m in times if m is not None), file.name, day_first)
        return bool(day_first if file.day_first is None else file.day_first)

    file.is_new = True
    file.timezone = settings.timezone
    file.encoding = table.encoding
    file.binary_columns = table.binary_columns
    file.parts = []
    file.itemless = {}
    file.erased = 0
    file.bad_rows = 0
    types = set(types_with_items)
    with explain_read_errors(file.name):
        for batch in _prefetch(table.batches()):
            if (batch := drop_itemless_events(batch, file, types)).is_empty():
                continue
            parsed_rows = parse_batch(batch, file, settings, table.separator, is_day_first)
            write("rejected", parsed_rows.rejected)
            file.invalid_values = file.invalid_values or parsed_rows.invalid_values
            rows = parsed_rows.rows
            if parsed_rows.rejected is not None:
                file.bad_rows += int((~parsed_rows.rejected["cause"].is_in(NON_DATA_CAUSES)).sum())
            if file.has_local_times is None and "at" in rows and rows["at"].count():
                raw_times = get_raw_times(
                    parsed_rows.raw_rows[rows["at"].is_not_null().arg_true()[:1]], file.roles
                )
                assert raw_times is not None
                file.has_local_times = depends_on_timezone(raw_times, settings, is_day_first)
            if not table.has_final_newline:
                file.ends_mid_row = is_last_row_short(batch, parsed_rows, file.columns)
            if file.kind == "interactions":
                write(
                    "descriptions",
                    count_descriptions(parsed_rows, file, settings.input.interactions),
                )
                if rows["user_id"].has_nulls():
                    write("anonymous", rows.filter(pl.col("user_id").is_null()).drop("user_id"))
                    rows = rows.drop_nulls("user_id")
                write("events", rows)
            elif file.kind in ("items", "users"):
                file.declared_types = find_declared_types(batch, file)
                write(
                    file.kind, attribute_columns(parsed_rows, file, settings.input.table(file.kind))
                )
            else:
                write(str(file.kind), rows)
    titles = [(line, TITLE_ROW, None, None) for line in table.title_lines]
    if titles:
        write("rejected", pl.DataFrame(titles, schema=REJECTED_SCHEMA, orient="row"))


def _prefetch(batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Yields the batches, reading the next while the caller cleans and writes the current one."""
    with ThreadPoolExecutor(1) as reader:
        batch = next(batches, None)
        while batch is not None:
            following = reader.submit(next, batches, None)
            yield batch
            batch = following.result()
