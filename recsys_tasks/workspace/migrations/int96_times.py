"""Corrects the INT96 Parquet times that formats 1 and 2 read in the config's `timezone`.

A file that is read again replaces its rows. The rows of a deleted or overwritten file, or of a
query's previous result, would stay shifted, and count twice if the source still has their events.
The lake does not record physical types, so the first extract compares stored and new times.
"""

from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from recsys_tasks.ingest.parsing.times import to_utc
from recsys_tasks.ingest.settings import TABLE_TYPES
from recsys_tasks.ingest.source_entry import PARQUET, get_suffix
from recsys_tasks.lake.lake_update import LakeUpdate
from recsys_tasks.lake.manifest import LakeFile
from recsys_tasks.lake.parts import is_part_valid, rewrite_part
from recsys_tasks.lake.update.event_rows import EventRows
from recsys_tasks.lake.update.restatement import ALL_TIME

SAMPLE_SIZE = 100_000
EVENT_KEY = (pl.col("user_id", "item_id").cast(pl.String), "at")


def correct_int96_times(update: LakeUpdate) -> None:
    """Shift the retained Parquet files' times back, if the newly read files show the shift."""
    old_files = [file for file in update.old.files if _is_timed_parquet(file)]
    if update.old.reading or not old_files or (old_timezone := old_files[0].timezone) == "UTC":
        return
    lake = update.directory
    old_files = [f for f in old_files if all(is_part_valid(lake, part) for part in f.parts)]
    files = [file for file in update.base.files if _is_timed_parquet(file)]
    for columns in {tuple(file.columns) for file in files if not file.is_new}:
        table_files = [file for file in files if tuple(file.columns) == columns]
        stored_files = [file for file in old_files if tuple(file.columns) == columns]
        utc_files = [file for file in table_files if file.is_new and not file.has_local_times]
        if not (stored_files and utc_files):
            continue
        new_events = _scan_events(lake, utc_files)
        if not _are_times_shifted(lake, stored_files, new_events, old_timezone):
            continue
        for file in (file for file in table_files if not file.is_new):
            # `change_timezone` has already re-timed a file that it took to have local times.
            timezone = file.timezone if file.has_local_times else old_timezone
            restore = partial(_restore_times, timezone, new_events)
            file.parts = [rewrite_part(lake, p, restore) if p.span else p for p in file.parts]
            file.has_local_times = False


def _is_timed_parquet(file: LakeFile) -> bool:
    """Return whether `file` has timed events, and is Parquet, a table or a query's result."""
    is_table = file.table_prefix is not None or file.path in TABLE_TYPES
    return bool(file.span) and (get_suffix(file.path) in PARQUET or is_table)


def _scan_events(lake: Path, files: list[LakeFile]) -> pl.LazyFrame:
    rows = EventRows(lake, files)
    return rows.scan(np.ones(len(rows.parts), bool), ALL_TIME)


def _get_wall_clock_time(timezone: str) -> pl.Expr:
    """Return the column `at` as its wall-clock time in `timezone`, labelled as UTC."""
    return pl.col("at").dt.convert_time_zone(timezone).dt.replace_time_zone("UTC")


def _are_times_shifted(
    lake: Path, stored_files: list[LakeFile], new_events: pl.LazyFrame, timezone: str
) -> bool:
    """Return whether more stored events match `new_events` after the correction than before."""
    stride = 1 + sum(file.event_count for file in stored_files) // SAMPLE_SIZE
    stored_events = _scan_events(lake, stored_files).filter(pl.col("index") % stride == 0)
    sample = stored_events.select(*EVENT_KEY).collect(engine="streaming").lazy()

    def count_matches(events: pl.LazyFrame) -> int:
        matches = new_events.select(*EVENT_KEY).join(
            events, ["user_id", "item_id", "at"], how="semi", nulls_equal=True
        )
        return matches.select(pl.len()).collect(engine="streaming").item()

    corrected_sample = sample.with_columns(_get_wall_clock_time(timezone))
    return count_matches(corrected_sample) > count_matches(sample)


def _restore_times(timezone: str, new_events: pl.LazyFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """Undo `to_utc` for the column `at`.

    That maps the hour which `timezone` skips onto the next, so `new_events` decides between them.
    """
    times = rows.select(_get_wall_clock_time(timezone)).to_series()
    earlier_times = times.dt.offset_by("-1h")
    is_ambiguous = to_utc(earlier_times.dt.replace_time_zone(None), timezone) == rows["at"]
    if is_ambiguous.any():
        key = pl.struct(pl.col("item_id").cast(pl.String), "at").hash()
        is_candidate = pl.col("at").is_in(earlier_times.filter(is_ambiguous).implode())
        new_keys = new_events.filter(is_candidate).select(key).collect().to_series()
        is_earlier = rows.with_columns(earlier_times).select(key.is_in(new_keys.implode()))
        times = earlier_times.zip_with(is_ambiguous & is_earlier.to_series(), times)
    return rows.with_columns(times)
