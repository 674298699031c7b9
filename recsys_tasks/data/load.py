"""Builds a Dataset from the lake."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import polars as pl

from recsys_tasks.data import ids
from recsys_tasks.data.dataset import Dataset, micros
from recsys_tasks.data.event_store import ALL_TIME, EventStore, Positions
from recsys_tasks.data.events import NO_TIME, Events
from recsys_tasks.data.partitions import (
    TIME,
    Partition,
    PartitionIds,
    batches,
    event_parts,
    make_partition,
    to_events,
)
from recsys_tasks.data.publication import is_published_by, parse_publication_times
from recsys_tasks.errors import InputError
from recsys_tasks.ingest.parsing.attribute_columns import get_configured_types
from recsys_tasks.ingest.parsing.parent_column import find_parent_column
from recsys_tasks.ingest.settings import SourceSettings
from recsys_tasks.ingest.vocabulary.spelling import to_snake_case
from recsys_tasks.lake.reader import Lake

# What loads a partition's ids, and what loads its events.
type Loaders = tuple[Callable[[], PartitionIds], Callable[[], Partition]]


class DataSettings(SourceSettings):
    """The settings for reading a source and turning it into a Dataset."""

    like_threshold: float | None = None
    """The lowest rating that is a like. By default five eighths of the way up the scale."""
    personal_features: tuple[str, ...] = ()
    """Users' columns to use as features and segments, beyond those known to be harmless."""


def from_lake(
    lake: Lake,
    settings: DataSettings,
    before: datetime | None = None,
    attributes_before: datetime | None = None,
    also: pl.DataFrame | None = None,
) -> Dataset:
    """Loads the whole lake into memory. See `index_lake` for the arguments."""
    lake = lake.pin_manifest()
    made = [make_partition(lake, paths, before) for paths in batches(event_parts(lake))]
    loaders = [_in_memory(*each) for each in made]
    dataset, store = index_lake(lake, settings, loaders, before, attributes_before, also, before)
    order_ids = None
    if dataset.events.order is not None:
        orders = lake.scan_events(with_anonymous=True).select(
            pl.col("order_id").unique().drop_nulls()
        )
        order_ids = orders.collect().to_series()
    events = store.of_users(np.arange(dataset.shape[0]))
    return replace(dataset, events=events, anonymous=store.of_visits(0, 1), order_ids=order_ids)


def index_lake(
    lake: Lake,
    settings: DataSettings,
    partitions: list[Loaders],
    before: datetime | None = None,
    attributes_before: datetime | None = None,
    also: pl.DataFrame | None = None,
    published_by: datetime | None = None,
) -> tuple[Dataset, EventStore]:
    """Returns a Dataset of all users and items that has no events, and the store that has them.

    With `before`, events from that time on are left out, as are ids that occur only in them.
    `attributes_before` selects the snapshots of item and user attributes. The ids in `also` get
    positions, even if the lake does not have them. An item that is published after `published_by`,
    by default the current time, exists only if it has an event.
    """
    features = tuple(map(to_snake_case, settings.personal_features))
    if features and (absent := set(features) - set(lake.read_users().columns)):
        raise InputError(f"personal_features: the users have no column {min(absent)!r}.")
    cutoff = micros(before) if before else ALL_TIME
    found, types = _ids_in_events((load() for load, _ in partitions), cutoff)
    dataset = _without_events(
        found,
        lake.read_items(attributes_before),
        lake.read_users(attributes_before),
        lake.read_tags().filter(cutoff > TIME),
        lake.read_descriptions().filter(cutoff > TIME),
        lake.read_delisted_items(attributes_before),
        also,
    )
    # A catalogue from a later time does not show that an item without a publication time existed.
    is_later_catalogue = (
        attributes_before and event_parts(lake) and not lake.has_catalogue_by(attributes_before)
    )
    dataset = _with_publication_times(dataset, lake, settings)
    is_published = is_published_by(
        dataset.publication_times, published_by or datetime.now(UTC), default=not is_later_catalogue
    )
    dataset = replace(dataset, listed=dataset.listed & is_published)
    positions = [
        Positions.of(load(), dataset.user_ids, dataset.item_ids, types) for load, _ in partitions
    ]
    store = EventStore([load for _, load in partitions], positions, dataset.shape[1], cutoff)
    dataset = replace(
        dataset,
        events=store.of_users(np.arange(0)),
        event_types=types,
        parent=find_parent_column(lake.read_items(), settings.input.items),
        configured_scale=settings.input.rating_scale,
        like_threshold=settings.like_threshold,
        personal_features=features,
        item_types=dict(get_configured_types(settings.input.items)),
        user_types=dict(get_configured_types(settings.input.users)),
    )
    return dataset, store


def catalogue_only(
    lake: Lake | None, settings: SourceSettings, user_ids: pl.Series, item_ids: pl.Series
) -> Dataset:
    """Returns a Dataset of these ids and their current attributes, with no events."""
    items, descriptions = (lake.read_items(), lake.read_descriptions()) if lake else (None, None)
    delisted = lake.read_delisted_items() if lake else None
    users = lake.read_users() if lake and lake.count_attribute_rows("users") else None
    given = {"user_id": user_ids, "item_id": item_ids}
    if lake:  # Either side may have had its ids widened to text since.
        text_ids = [
            name for name in given if pl.String in (given[name].dtype, lake.get_id_type(name))
        ]
        given = {
            n: column.cast(pl.String) if n in text_ids else column for n, column in given.items()
        }
        to_text = pl.selectors.by_name(text_ids, require_all=False).cast(pl.String)
        items, descriptions, delisted, users = (
            None if table is None else table.with_columns(to_text)
            for table in (items, descriptions, delisted, users)
        )
    dataset = _without_events(given, items, users, None, descriptions, delisted)
    if lake:
        dataset = _with_publication_times(dataset, lake, settings)
    return replace(dataset, listed=np.ones(dataset.shape[1], bool))


def with_recent_events(dataset: Dataset, lake: Lake, since: int) -> Dataset:
    """Returns `dataset` with the events of its users and items from `since` on, in microseconds."""
    events = lake.scan_events()
    if "at" in events.collect_schema():
        events = events.filter(since <= TIME)
    for index in dataset.user_ids, dataset.item_ids:
        events = events.filter(pl.col(index.name).cast(index.dtype).is_in(index.implode()))
    rows = events.collect()
    types = ids.index("event", rows["event"]).drop_nulls() if "event" in rows else None
    recent_events = to_events(rows, dataset.user_ids, dataset.item_ids, types)
    return replace(dataset, events=recent_events, event_types=types)


def _with_publication_times(dataset: Dataset, lake: Lake, settings: SourceSettings) -> Dataset:
    times = parse_publication_times(dataset.catalogue, lake.list_publication_attributes(), settings)
    return replace(dataset, publication_times=times)


def _in_memory(own_ids: PartitionIds, partition: Partition) -> Loaders:
    return lambda: own_ids, lambda: partition


def _ids_in_events(
    partitions: Iterable[PartitionIds], cutoff: int
) -> tuple[dict[str, pl.Series], pl.Series | None]:
    """Returns the users and items that have an event before `cutoff`, and all types of event."""
    found: dict[str, pl.Series] = {}
    for each in partitions:
        tables = each.users, each.items
        columns = [table.filter(pl.col("at") < cutoff).to_series() for table in tables]
        for column in columns if each.types is None else [*columns, each.types]:
            earlier = found.get(column.name, column.clear())
            found[column.name] = pl.concat([earlier, column]).unique()
    types = found.pop("event", None)
    return found, None if types is None else types.sort()


def _without_events(
    found: dict[str, pl.Series],
    items: pl.DataFrame | None,
    users: pl.DataFrame | None,
    tags: pl.DataFrame | None,
    descriptions: pl.DataFrame | None,
    delisted: pl.DataFrame | None,
    also: pl.DataFrame | None = None,
) -> Dataset:
    """Builds a Dataset from the lake's tables. The ids in `found` and `also` get positions too."""
    no_items, no_users = (found[name].clear().to_frame() for name in ("item_id", "user_id"))
    items, users = no_items if items is None else items, no_users if users is None else users
    delisted = items.clear() if delisted is None else delisted
    if tags is None:
        tags = no_items.with_columns(tag=pl.lit(None, pl.String))
    if descriptions is None:
        text = pl.lit(None, pl.String)
        descriptions = no_items.with_columns(attribute=text, value=text, count=1)

    def index(name: str, *others: pl.DataFrame | None) -> pl.Series:
        return ids.index(name, found[name], *(each[name] for each in others if each is not None))

    user_ids, item_ids = index("user_id", users, also), index("item_id", items, descriptions, also)

    def with_positions(table: pl.DataFrame, *columns: str) -> pl.DataFrame:
        row_user_ids = table.get_column("user_id", default=pl.Series([None] * table.height))
        rows = table.select(
            *columns,
            item=pl.Series(ids.positions(item_ids, table["item_id"])),
            user=pl.Series(ids.positions(user_ids, row_user_ids)),
        ).with_columns(at=table.select(TIME).to_series() if "at" in table else pl.lit(NO_TIME))
        return rows.filter(pl.col("item") != ids.UNKNOWN).sort(pl.all())

    def in_position_order(index: pl.Series, table: pl.DataFrame) -> pl.DataFrame:
        return index.to_frame().join(table, on=index.name, how="left", maintain_order="left")

    none = np.zeros(0, np.int32)
    return Dataset(
        users=in_position_order(user_ids, users),
        catalogue=in_position_order(item_ids, pl.concat([items, delisted])),
        listed=ids.positions(items["item_id"], item_ids) != ids.UNKNOWN,
        events=Events(none, none, rating=None, weight=None, at=None),
        tags=with_positions(tags, "tag"),
        descriptions=with_positions(descriptions, "attribute", "value", "count"),
        delisted=ids.positions(delisted["item_id"], item_ids) != ids.UNKNOWN,
    )
