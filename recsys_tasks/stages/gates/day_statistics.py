"""Counts each day's events, users and items, in the recent stored events and in a delivery."""

from dataclasses import dataclass
from itertools import compress

import numpy as np
import polars as pl

from recsys_tasks.lake.parts import DAY, MICROSECONDS, NO_DAY, get_day_number
from recsys_tasks.lake.update.deduplication import IDENTITY_COLUMNS, INHERITED, Comparison
from recsys_tasks.lake.update.restatement import ALL_TIME

STORED = -1  # the rank under which all stored files are counted
MIN_HISTORY_DAYS = 15
MIN_HISTORY_ROWS = 20_000  # sparse data is compared with a longer period
MAX_SAMPLE_ROWS = 200_000


@dataclass(frozen=True)
class DayStatistics:
    """Two tables with a row per `rank` (a new file, or STORED) and `day`."""

    counts: pl.DataFrame
    """Of the stored and the added events. See `_count_events`."""
    copies: pl.DataFrame
    """Of all rows on those days: `rows`, their `mean` number of copies, and the `median`."""
    untimed_fraction: float
    """The fraction of the stored events that have no time."""


def compute_day_statistics(
    comparison: Comparison, new_ranks: list[int], listed_items: pl.Series, timezone: str
) -> DayStatistics | None:
    """Returns the statistics, or None if the files at `new_ranks` add no event or none is stored.

    Large data is sampled by user, which keeps each user's copies and returns together.
    """
    rows = comparison.rows
    is_delivered = np.isin(rows.part_ranks, new_ranks)
    is_stored = ~is_delivered  # including the files that were only read again
    stored_parts = list(compress(rows.parts, is_stored))
    slices = map(rows.get_slice, sorted(new_ranks))
    added = [s.start + np.flatnonzero(comparison.flags[s] & INHERITED == 0) for s in slices]
    if not (any(map(len, added)) and stored_parts):
        return None
    added_times, added_users = rows.read(np.concatenate(added), MICROSECONDS, pl.col("user_id"))
    stored_count = sum(part.rows for part in stored_parts)
    spans = np.array([part.span for part in stored_parts if part.span] or [(0, 0)])
    times = added_times.drop_nulls().to_numpy() if added_times.count() else spans.max(keepdims=True)
    anchor = int(min(np.median(times), spans.max()))
    history = (anchor - int(spans.min())) * MIN_HISTORY_ROWS // stored_count
    start = (anchor - max(MIN_HISTORY_DAYS * DAY, history)) // DAY * DAY
    # A part's events are taken to be spread evenly over its span.
    fractions = [
        (p.span[1] - start) / (p.span[1] - p.span[0] + 1) if p.span else 1 for p in stored_parts
    ]
    recent_count = np.dot(np.clip(fractions, 0, 1), [part.rows for part in stored_parts])
    step = 1 + int(recent_count + len(added_times)) // MAX_SAMPLE_ROWS

    names = [n for n in (*IDENTITY_COLUMNS, "event_id") if n in rows.column_names]
    # The commonest user is sampled by event, or one id in place of all others could go unseen.
    top_users = added_users.gather_every(step).drop_nulls().mode().sort().head(1)
    is_sampled_by_event = pl.col("user_id").is_in(top_users.implode()).fill_null(True)
    sample_key = (
        pl.when(is_sampled_by_event)
        .then(pl.struct("item_id", "at").hash())
        .otherwise(pl.col("user_id").hash())
    )
    columns = "index", "user_id", "item_id", MICROSECONDS, get_day_number(timezone)
    stored, delivered = pl.collect_all(
        rows.scan(part_mask, (first, ALL_TIME[1]))
        .filter(sample_key % step == 0)
        .select(
            *columns,
            scale=pl.when(is_sampled_by_event).then(step).otherwise(1),
            identity=pl.struct(names).hash(),
            pair=pl.struct("user_id", "item_id", "event").hash(),
        )
        for part_mask, first in ((is_stored, start), (is_delivered, int(times.min()) - DAY))
    )
    indices = delivered["index"].to_numpy()
    is_added = comparison.flags[indices] & INHERITED == 0
    events = pl.concat(
        [
            stored.with_columns(rank=pl.lit(STORED, pl.Int32), is_counted=True),
            delivered.with_columns(rank=rows.get_ranks(indices), is_counted=is_added),
        ]
    )
    id_type = pl.String if pl.String in (listed_items.dtype, rows.schema["item_id"]) else pl.Int64
    events = events.with_columns(pl.col("item_id").cast(id_type))
    copies = events.group_by("rank", "day", "identity").len()
    copies = copies.group_by("rank", "day").agg(
        rows=pl.sum("len"), mean=pl.mean("len"), median=pl.median("len")
    )
    counts = _count_events(events.filter("is_counted"), listed_items.cast(id_type), step)
    return DayStatistics(
        counts, copies, sum(part.untimed_rows for part in stored_parts) / stored_count
    )


def _count_events(events: pl.DataFrame, listed_items: pl.Series, step: int) -> pl.DataFrame:
    """Returns the counts of each rank and day.

    They are of `events`, of those `identified` by a user, of those `resent`, whose user, item and
    type are stored for that day, and the `span` of their times. For users and for items they
    are: the distinct ids, those that are known, the events of known ids, and the events of the
    commonest id. An id is known if it occurs on an earlier day, or is listed.
    Events without times count as later if they are added. `step` scales the counts of a sample.
    """
    is_resent = pl.col("user_id").is_not_null() & (
        pl.col("rank").min().over("day", "pair") == STORED
    )
    counts = (
        events.with_columns(is_resent=is_resent)
        .group_by("rank", "day")
        .agg(
            resent=pl.sum("is_resent") * step,
            events=pl.len() * step,
            identified=pl.col("user_id").count() * step,
            span=pl.max("at") - pl.min("at"),
        )
    )
    order = (
        pl.when(pl.col("day") == NO_DAY)
        .then(pl.when(rank=STORED).then(NO_DAY).otherwise(-NO_DAY - 1))
        .otherwise("day")
    )
    for kind in "user", "item":
        key = pl.col(f"{kind}_id")
        ids = (
            events.drop_nulls(f"{kind}_id")
            .group_by("rank", "day", key)
            .agg(pl.len(), pl.max("scale"))
            .with_columns(order=order)
        )
        is_known = pl.col("order") > pl.col("order").min().over(key)
        if kind == "item":
            is_known |= key.is_in(listed_items.implode())
        ids = ids.with_columns(is_known=is_known)
        totals = ids.group_by("rank", "day").agg(
            pl.len().alias(f"{kind}s"),
            pl.sum("is_known").alias(f"known_{kind}s"),
            (pl.col("len").filter("is_known").sum() * step).alias(f"known_{kind}_events"),
            (pl.col("len") * (step if kind == "item" else pl.col("scale")))
            .max()
            .alias(f"top_{kind}_events"),
            pl.col("is_known").get(pl.col("len").arg_max()).alias(f"is_top_{kind}_known"),
        )
        counts = counts.join(totals, ["rank", "day"], how="left")
    return counts.fill_null(0).sort("day", "rank")
