"""Decides which stored events a new snapshot of a Delta or Iceberg table deletes.

A snapshot is complete by construction, so an event that it lacks is deleted, with no need for the
evidence that a restatement requires. The exception is a purge of the oldest events, which the lake
keeps as it does for a database.
"""

import numpy as np
import polars as pl

from recsys_tasks.ingest.sources.lakehouse.detection import is_parquet_file
from recsys_tasks.lake.manifest import LakeFile
from recsys_tasks.lake.parts import get_day_number
from recsys_tasks.lake.update.deduplication import INHERITED, REMOVED, Comparison
from recsys_tasks.lake.update.restatement import ALL_TIME

EVENT_TYPE = pl.struct("event", pl.col("user_id").is_null()).hash().alias("type")


def mark_deleted_rows(comparison: Comparison) -> int:
    """Flag the events that the new snapshots in `comparison` delete, and return their count."""
    files = comparison.rows.files
    deleted_count = 0
    for rank, table in enumerate(files):
        if not (table.is_new and table.is_present and table.table_prefix is not None):
            continue
        if table.withheld_days:  # Its parts lack those days, so no append can extend them.
            table.data_files = []
        is_earlier = np.array([_is_earlier_version(file, table) for file in files])
        indices = _find_deleted_rows(comparison, rank, is_earlier)
        comparison.flags[indices] |= REMOVED
        deleted_count += len(indices)
        for file in (files[index] for index in np.flatnonzero(is_earlier)):
            file.is_purged = True
            file.data_files = []
    return deleted_count


def _is_earlier_version(file: LakeFile, table: LakeFile) -> bool:
    """Return whether `file` is an earlier snapshot of `table`, or a data file read as Parquet."""
    is_data_file = is_parquet_file(file.path) and file.path.startswith(str(table.table_prefix))
    return not file.is_present and (file.path == table.path or is_data_file)


def _find_deleted_rows(comparison: Comparison, rank: int, is_earlier: np.ndarray) -> np.ndarray:
    """Return the indices of the rows that the snapshot at `rank` deletes.

    `is_earlier` is a (file_count,) mask of the table's earlier versions.
    """
    rows = comparison.rows
    table = rows.files[rank]
    is_purged = np.array([file.is_purged for file in rows.files])
    is_remaining = comparison.flags & REMOVED == 0
    is_missing = np.repeat(is_earlier & ~is_purged, np.diff(rows.file_offsets)) & is_remaining
    if not is_missing.any():
        return np.zeros(0, np.uint32)

    def scan_rows(file_mask: np.ndarray, row_mask: np.ndarray) -> pl.LazyFrame:
        events = rows.scan(file_mask[rows.part_ranks], ALL_TIME)
        events = events.filter(pl.lit(pl.Series(row_mask)).gather(pl.col("index")))
        return events.select("index", "user_id", "item_id", "at", EVENT_TYPE)

    is_table = np.arange(len(rows.files)) == rank
    is_inherited = comparison.flags & INHERITED > 0
    repeated = scan_rows(is_table, is_inherited)
    added = scan_rows(is_table, ~is_inherited)
    missing = scan_rows(is_earlier & ~is_purged, is_missing)
    missing = missing.filter(~get_day_number(table.timezone).is_in(table.withheld_days))
    deleted = _exclude_purged_rows(missing, repeated, added)
    # A user who has left the table also loses the events that were purged from it.
    deleted_users = deleted.lazy().select("user_id").unique()
    remaining_users = pl.concat([repeated, added]).select("user_id").unique()
    deleted_users = deleted_users.join(remaining_users, "user_id", how="anti")
    history = scan_rows(is_earlier, is_remaining).join(deleted_users, "user_id", how="semi")
    return np.union1d(
        deleted["index"], history.select("index").collect(engine="streaming")["index"]
    )


def _exclude_purged_rows(
    missing: pl.LazyFrame, repeated: pl.LazyFrame, added: pl.LazyFrame
) -> pl.DataFrame:
    """Return the `index` and `user_id` of the `missing` rows that were not purged.

    `repeated` and `added` are the snapshot's rows that were and were not stored before. A purge
    removes events of several users that precede every remaining event of their type. Events without
    times have no order, so they count as purged if other rows replace most of them.
    """
    key = ["user_id", "item_id", "at"]
    updated = missing.join(added, key, how="semi", nulls_equal=True)
    missing = missing.join(updated, "index", how="anti")
    remaining = pl.concat([repeated, updated])
    starts_query = remaining.group_by("type").agg(start=pl.min("at"), row_count=pl.len())
    starts, missing_rows, updated_rows, added_rows = pl.collect_all(
        [starts_query, missing, updated, added.select(pl.len())], engine="streaming"
    )
    replaced_count = min(missing_rows.height, added_rows.item() - updated_rows.height)
    is_replaced = replaced_count > starts["row_count"].sum()
    first_time = pl.lit(starts["start"].min(), starts.schema["start"])
    precedes_start = (pl.col("at") < pl.coalesce("start", first_time)).fill_null(True)
    is_purged = pl.when(pl.col("at").is_null()).then(is_replaced).otherwise(precedes_start)
    missing_rows = missing_rows.join(starts, "type", how="left").with_columns(is_purged=is_purged)
    purged_users = missing_rows.filter("is_purged")["user_id"]
    if purged_users.drop_nulls().n_unique() + purged_users.null_count() > 1:
        missing_rows = missing_rows.filter(~pl.col("is_purged"))
    return pl.concat(rows.select("index", "user_id") for rows in (missing_rows, updated_rows))
