"""Partitions: the lake's events in batches, each sorted by user.

A partition numbers its own users and items, in the order of their ids. So it stays valid when new
ids arrive, and any range of users is one slice of it.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import polars as pl

from recsys_tasks.common.serialization import Serializable, digest
from recsys_tasks.data import ids
from recsys_tasks.data.events import NO_SESSION, NO_TIME, Events
from recsys_tasks.ingest.vocabulary import actions
from recsys_tasks.ingest.vocabulary.weight_units import has_quantity_weight
from recsys_tasks.lake.manifest import Part
from recsys_tasks.lake.reader import Lake

PARTITION_EVENTS = 4_000_000
TIME = pl.col("at").dt.epoch("us").fill_null(NO_TIME)
type Paths = list[str]  # of parts of the lake


@dataclass(frozen=True)
class PartitionIds(Serializable):
    """The ids that a partition's positions stand for. Each has the time of its first event."""

    users: pl.DataFrame  # user_id, at
    items: pl.DataFrame  # item_id, at
    types: pl.Series | None


@dataclass(frozen=True)
class Partition(Serializable):
    """The events of some parts of the lake."""

    events: Events
    anonymous: Events | None  # their `user` is a position in `visits`
    visits: np.ndarray  # rising: a hash of each anonymous session, or else order, or else event


def event_parts(lake: Lake) -> list[Part]:
    """Returns the lake's parts that hold events."""
    parts = (part for file in lake.manifest.files for part in file.event_parts)
    return [part for part in parts if part.directory != "tags"]


def batches(parts: Iterable[Part]) -> list[Paths]:
    """Groups parts into batches of up to PARTITION_EVENTS events. There is at least one."""
    result: list[Paths] = [[]]
    rows = 0
    for part in parts:
        if rows and rows + part.rows > PARTITION_EVENTS:
            result.append([])
            rows = 0
        result[-1].append(part.path)
        rows += part.rows
    return result


def reading_key(lake: Lake, cutoff_time: datetime | None = None) -> str:
    """Returns a hash of all that a partition depends on, besides its parts."""
    manifest = lake.manifest
    meaning = manifest.unrated, manifest.rating_range, manifest.latest, manifest.event_weights
    schema = _rows(lake, []).collect_schema()
    has_void_times = any("voided_at" in part.columns for part in event_parts(lake))
    voiding = manifest.void_statuses, cutoff_time if has_void_times else None
    units = _has_quantities(lake), manifest.completion_scale
    return digest(repr((meaning, voiding, units, schema)), pl.__version__)


def make_partition(
    lake: Lake, paths: Paths, cutoff_time: datetime | None = None
) -> tuple[PartitionIds, Partition]:
    """Reads some parts of the lake. Events that were voided from `cutoff_time` on are valid."""
    rows = _rows(lake, paths, cutoff_time).collect()
    known = rows.drop_nulls("user_id") if rows["user_id"].has_nulls() else rows
    users, items = _first_times(known, "user_id"), _first_times(rows, "item_id")
    types = ids.index("event", rows["event"]).drop_nulls() if "event" in rows else None
    events = to_events(known, users["user_id"], items["item_id"], types)
    anonymous, visits = None, np.zeros(0, np.int64)
    if known.height < rows.height:
        others = rows.filter(pl.col("user_id").is_null())
        others = others.with_columns(user_id=_visit_keys(others))
        keys = ids.index("user_id", others["user_id"])
        anonymous, visits = to_events(others, keys, items["item_id"], types), keys.to_numpy()
    return PartitionIds(users, items, types), Partition(events, anonymous, visits)


def to_events(
    rows: pl.DataFrame, user_ids: pl.Series, item_ids: pl.Series, event_types: pl.Series | None
) -> Events:
    """Converts a table of events to sorted arrays, with positions in place of ids."""
    if "action" in rows:  # an item that was only shown has not been seen, and may be listed again
        is_rated = pl.col("rating").is_not_null() if "rating" in rows else False
        rows = rows.filter((pl.col("action") != actions.IMPRESSION) | is_rated)

    def column(name: str, value: pl.Expr) -> np.ndarray | None:
        return rows.select(value).to_series().to_numpy(writable=True) if name in rows else None

    unsorted = Events(
        user=ids.positions(user_ids, rows["user_id"]),
        item=ids.positions(item_ids, rows["item_id"]),
        rating=column("rating", pl.col("rating").cast(pl.Float32).fill_null(np.nan)),
        weight=column("weight", pl.col("weight").cast(pl.Float32).fill_null(1)),
        at=column("at", TIME),
        type=None if event_types is None else ids.positions(event_types, rows["event"]),
        action=column("action", pl.col("action")),
        units=column("units", pl.col("units").cast(pl.Float32)),
        order=column("order_id", ids.hashed(pl.col("order_id")).fill_null(ids.UNKNOWN)),
        session=column("session", pl.col("session").fill_null(NO_SESSION)),
        amount=column("amount", pl.col("amount").cast(pl.Float32).fill_null(np.nan)),
        completion=column("completion", pl.col("completion").fill_null(np.nan)),
    )
    return unsorted.sorted(len(user_ids), len(item_ids))


def _rows(lake: Lake, paths: Paths, cutoff_time: datetime | None = None) -> pl.LazyFrame:
    """Returns the events of these parts, in which a purchase weighs the same whatever its quantity.

    A quantity says how an item is sold, as eggs or litres are, more than how much it is liked.
    Without times or orders a row may be a total of many purchases, so its quantity stays.
    """
    events = lake.scan_events(with_anonymous=True, only=set(paths), cutoff_time=cutoff_time)
    columns = set(events.collect_schema())
    if not ("weight" in columns and columns & {"at", "order_id"} and _has_quantities(lake)):
        return events
    units = pl.col("units" if "units" in columns else "weight")
    return events.with_columns(weight=(pl.col("weight") / units.abs()).fill_nan(0), units=units)


def _has_quantities(lake: Lake) -> bool:
    return any(map(has_quantity_weight, lake.manifest.files))


def _first_times(rows: pl.DataFrame, name: str) -> pl.DataFrame:
    times = rows.select(name, at=TIME if "at" in rows else pl.lit(NO_TIME, pl.Int64))
    return times.group_by(name).min().sort(name)


def _visit_keys(anonymous: pl.DataFrame) -> pl.Expr:
    """Returns a number for each row's session, or else order, or else for the row alone."""
    alone = pl.struct(pl.col("^(item_id|at)$"), row=pl.int_range(pl.len()))
    keys = [pl.col(name) for name in ("session", "order_id") if name in anonymous]
    return pl.coalesce(map(ids.hashed, [*keys, alone]))
