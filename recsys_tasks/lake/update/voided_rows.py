"""Matches a newly delivered void row with the stored row of the order line that it voids.

A status is no part of an event's identity, so deduplication matches most such rows. But a source
may also set the quantity of a cancelled line to 0, or its time to that of the cancellation.
"""

import numpy as np
import polars as pl

from recsys_tasks.lake.update.deduplication import INHERITED, REMOVED, REPEATED, Comparison
from recsys_tasks.lake.update.restatement import ALL_TIME

LINE_COLUMNS = ("user_id", "item_id", "order_id", "event")


def remove_voided_rows(comparison: Comparison, void_statuses: list[str]) -> None:
    """Flag as removed each row of an older file that an unmatched new void row replaces."""
    rows = comparison.rows
    is_new_file = np.array([file.is_new for file in rows.files], bool)
    if not (void_statuses and is_new_file[1:].any()):
        return
    is_new_part = is_new_file[rows.part_ranks]
    is_void = pl.col("status").is_in(void_statuses).fill_null(False)
    void_rows = _collect_rows(comparison, rows.scan(is_new_part, ALL_TIME).filter(is_void))
    void_rows = void_rows.filter(comparison.flags[void_rows["index"].to_numpy()] & INHERITED == 0)
    if void_rows.is_empty():
        return
    all_rows = rows.scan(np.ones_like(is_new_part), ALL_TIME)
    valid_rows = _collect_rows(
        comparison,
        all_rows.filter(~is_void).join(
            void_rows.lazy(), LINE_COLUMNS, how="semi", nulls_equal=True
        ),
    )
    has_no_quantity = pl.col("weight_void").fill_null(0) == 0
    is_same_time = pl.col("at") == pl.col("at_void")
    is_same_order = pl.col("order_id").is_not_null() & (
        pl.col("at") <= pl.col("at_void")
    ).fill_null(True)
    pairs = (
        valid_rows.join(void_rows, LINE_COLUMNS, suffix="_void", nulls_equal=True)
        .filter(
            pl.col("rank") < pl.col("rank_void"),
            (pl.col("event_id") == pl.col("event_id_void")).fill_null(True),
            has_no_quantity | (pl.col("weight") == pl.col("weight_void")),
            is_same_time | is_same_order,
        )
        .sort("index", "index_void")
    )
    # Where an order has several lines of one item, the n-th void row replaces the n-th valid row.
    line_key = [*LINE_COLUMNS, pl.when(pl.col("order_id").is_null()).then("at")]
    pairs = pairs.filter(
        pl.col("index").rank("dense").over(line_key)
        == pl.col("index_void").rank("dense").over(line_key)
    )
    comparison.flags[pairs["index"].to_numpy()] |= REMOVED | REPEATED
    comparison.flags[pairs["index_void"].to_numpy()] |= INHERITED


def _collect_rows(comparison: Comparison, query: pl.LazyFrame) -> pl.DataFrame:
    """Return the rows of `query` that are not flagged as removed, with their file's `rank`."""
    columns = ["index", *LINE_COLUMNS, "event_id", "at", "weight"]
    rows = query.select(columns).collect(engine="streaming").sort("index")
    indices = rows["index"].to_numpy()
    rows = rows.with_columns(rank=comparison.rows.get_ranks(indices))
    return rows.filter(comparison.flags[indices] & REMOVED == 0)
