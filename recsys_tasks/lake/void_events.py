"""Removes the effect of void events, such as cancelled orders, when the lake is read."""

from datetime import UTC, datetime

import polars as pl

from recsys_tasks.ingest.vocabulary import actions


def neutralize_void_events(
    events: pl.LazyFrame, void_statuses: list[str], cutoff_time: datetime | None
) -> pl.LazyFrame:
    """Give each void event a weight of 0, no rating, no amount and no purchase action.

    A return, removal or dislike keeps its effect whatever its status is.

    Args:
        events: Weighted events. Their columns `status` and `voided_at` are dropped.
        void_statuses: The values of `status` that are void.
        cutoff_time: If given, an event that was voided at this time or later is still valid.
    """
    columns = events.collect_schema()
    if "status" not in columns:
        return events
    weight = pl.col("weight") if "weight" in columns else pl.lit(1, pl.Float32)
    is_void = pl.col("status").is_in(void_statuses).fill_null(False) & (weight >= 0)
    if cutoff_time and "voided_at" in columns:
        is_void &= (pl.col("voided_at") < cutoff_time.astimezone(UTC)).fill_null(True)
    changes = {}
    if "action" in columns:
        is_void &= pl.col("action").is_between(actions.PASSIVE, actions.PURCHASE)
        changes["action"] = pl.when(is_void).then(actions.UNTYPED).otherwise("action").cast(pl.Int8)
    changes["weight"] = pl.when(is_void).then(0).otherwise(weight).cast(pl.Float32)
    for name in ("rating", "amount"):
        if name in columns:
            changes[name] = pl.when(~is_void).then(name)
    return events.with_columns(**changes).drop("status", "voided_at", strict=False)
