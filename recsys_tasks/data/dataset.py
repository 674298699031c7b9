"""`Dataset`: the users, items and events that models are fitted on, held in memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property, partial, reduce
from operator import add
from typing import Any

import numpy as np
import polars as pl

from recsys_tasks.common.serialization import Serializable, digest
from recsys_tasks.data import attributes, feedback, ids, personal_data
from recsys_tasks.data import matrices as mx
from recsys_tasks.data.event_table import event_table
from recsys_tasks.data.events import DAY, NO_TIME, Events, Pairs, aggregate_pairs
from recsys_tasks.data.item_counts import ItemCounts, presence
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.data.reference import Reference
from recsys_tasks.ingest.parsing.rating_scales import Scale, scale_from_ratings
from recsys_tasks.ingest.parsing.vectors import format_as_text

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def micros(moment: datetime) -> int:
    """Returns a time as microseconds since 1970, UTC."""
    return (moment - EPOCH) // timedelta(microseconds=1)


@dataclass(frozen=True, eq=False)
class Dataset(Serializable):
    """Immutable events and attributes, and the matrices that are derived from them.

    Users and items are identified by position: their row in `users` or `catalogue`. A selection
    (`before`, `latest`, `without`) has fewer events but the same positions. It derives its own
    matrices, so the events that it leaves out cannot reach a model. A part (`of_users`) has all the
    items and some of the users, and takes its measures and counts from the whole.
    """

    users: pl.DataFrame  # user_id and attributes, one row for each position
    catalogue: pl.DataFrame  # item_id and attributes, one row for each position
    listed: np.ndarray  # (items,): whether the item is in a catalogue file, and is published
    events: Events
    tags: pl.DataFrame  # item, user, tag, at
    descriptions: pl.DataFrame  # item, attribute, value, count, at: item text in event rows
    delisted: np.ndarray  # (items,): whether the item has been removed from the catalogue
    anonymous: Events | None = None  # the events without a user; `user` numbers their visits
    publication_times: pl.Series | None = None  # (items,): when the item became available
    parent: str | None = None  # the catalogue's column that groups variants into products
    event_types: pl.Series | None = None  # the names that `events.type` points to
    order_ids: pl.Series | None = None  # those that `events.order` has the hashes of, if known
    configured_scale: Scale | None = None  # overrides the rating scale that would be inferred
    like_threshold: float | None = None  # the lowest rating that is a like, if configured
    personal_features: tuple[str, ...] = ()  # private user columns that models may use
    item_types: dict[str, str] = field(default_factory=dict)  # column types from the config
    user_types: dict[str, str] = field(default_factory=dict)
    sample_share: float = 1.0  # of all events, those that the run's training users have
    # Only a part has these.
    reference: Reference | None = None
    totals: ItemCounts | None = None
    all_users: tuple[pl.DataFrame, np.ndarray] | None = None  # with its users' rows, or UNKNOWN
    others: tuple[Callable[[], Dataset], ...] = ()  # if it is a sample, these load the other parts

    @property
    def user_ids(self) -> pl.Series:
        return self.users["user_id"]

    @property
    def item_ids(self) -> pl.Series:
        return self.catalogue["item_id"]

    @property
    def shape(self) -> tuple[int, int]:
        """Returns (number of users, number of items)."""
        return self.users.height, self.catalogue.height

    # Selections

    def before(self, moment: int) -> Dataset:
        """Returns the events, tags and item text from before `moment`, in microseconds."""
        assert self.events.at is not None
        earlier = pl.col("at") < moment
        return self._select(
            events=self.events.take(self.events.at < moment),
            anonymous=self._anonymous_where(lambda at: at < moment),
            tags=self.tags.filter(earlier),
            descriptions=self.descriptions.filter(earlier),
            others=self._others_with(partial(Dataset.before, moment=moment)),
        )

    def latest(self, days: float) -> Dataset:
        """Returns the events within `days` of the newest one, and those without a time."""
        return self if self.events.at is None else self._after(self.newest_time - days * DAY)

    def _after(self, moment: float) -> Dataset:
        def is_recent(at: np.ndarray) -> np.ndarray:
            return (at > moment) | (at == NO_TIME)

        return self._select(
            events=self.events.take(is_recent(self.events.times)),
            anonymous=self._anonymous_where(is_recent),
            others=self._others_with(partial(Dataset._after, moment=moment)),
        )

    def without(self, hidden: np.ndarray) -> Dataset:
        """Removes the events that the (events,) mask `hidden` marks, and their pairs' tags."""
        pairs = pl.DataFrame({"user": self.events.user[hidden], "item": self.events.item[hidden]})
        return self._select(
            events=self.events.take(~hidden),
            tags=self.tags.join(pairs, on=["user", "item"], how="anti", maintain_order="left"),
        )

    def with_events(self, events: Events) -> Dataset:
        """Returns other events of these users, which are rated on this dataset's scale."""
        return self._select(events=events, configured_scale=self.scale, others=())

    @property
    def everyone(self) -> Dataset:
        """The dataset in which each anonymous visit is one more user, with no attributes."""
        has_visits = self.reference.of_everyone if self.reference else self.anonymous
        return self._with_visitors if has_visits else self

    @cached_property
    def _with_visitors(self) -> Dataset:
        visits = self.anonymous or self.events[:0]
        visitors = replace(visits, user=visits.user + np.int32(self.shape[0]))
        count = self.shape[0] + int(visits.user.max(initial=-1)) + 1
        return self._select(
            users=pl.DataFrame({"user_id": np.arange(count, dtype=np.int32)}),
            events=Events.concat([self.events, visitors]),
            anonymous=None,
            configured_scale=self.scale,
            reference=self.reference and self.reference.of_everyone,
            all_users=None,
            others=(),
        )

    def _others_with(self, change: Callable[[Dataset], Dataset]) -> tuple:
        return tuple(lambda load=load: change(load()) for load in self.others)

    def _anonymous_where(self, is_kept: Callable[[np.ndarray], np.ndarray]) -> Events | None:
        """Returns the anonymous events whose times pass a test."""
        events = self.anonymous
        return events if not events or events.at is None else events.take(is_kept(events.at))

    def _select(self, **changes: Any) -> Dataset:
        """Returns a copy that derives its own measures, and shares the cache of attributes."""
        selection = replace(self, **dict.fromkeys(["reference", "totals"]) | changes)  # type: ignore[arg-type]
        vars(selection)["_typed"] = self._typed
        return selection

    @cached_property
    def _typed(self) -> dict[object, Any]:
        """The cache of typed attributes. Typing is slow, so a dataset's selections share it."""
        return {}

    # Parts

    def of_users(self, users: np.ndarray) -> Dataset:
        """Returns the part with these users, which are rising positions."""
        return self.part(users, self.events.of_users(users)).measured_like(self)

    def of_one_user(self, user: pl.DataFrame, items: np.ndarray) -> Dataset:
        """Returns a part with only this new user, who has just liked each of `items`."""
        items = np.unique(items).astype(np.int32)
        weight = np.full(len(items), self.usual_amount, np.float32)
        at = None if self.events.at is None else np.full(len(items), self.newest_time)
        part = self.part(np.arange(0), Events(np.zeros_like(items), items, None, weight, at))
        unknown = self._all_users[0], np.array([ids.UNKNOWN])
        return part._select(users=user, all_users=unknown).measured_like(self)

    def part(self, users: np.ndarray, events: Events, anonymous: Events | None = None) -> Dataset:
        """Returns the part with these users and their `events`. It keeps what measures this has."""
        frame, rows = self._all_users
        of_tags = ids.positions(pl.Series(users, dtype=pl.Int32), self.tags["user"])
        part = self._select(
            users=self.users[users],
            events=events,
            anonymous=anonymous,
            tags=self.tags.with_columns(user=of_tags),
            all_users=(frame, users if rows is None else rows[users]),
            reference=self.reference,
            totals=self.totals,
            others=(),
        )
        vars(part).update(items=self.items, content_key=self.content_key)
        return part

    def measured_like(self, whole: Dataset, others: tuple = ()) -> Dataset:
        """Returns this part with the measures and counts of `whole`."""
        return self.measured_by(whole.measures, whole.counts, others)

    def measured_by(
        self, reference: Reference, totals: ItemCounts | None = None, others: tuple = ()
    ) -> Dataset:
        result = self._select(reference=reference, totals=totals, others=others)
        same = vars(self).keys() & {"items", "content_key", "pairs"}
        if "seen" in vars(self) and (self.scale, self.usual_amount) == (
            reference.scale,
            reference.usual_amount,
        ):
            same |= vars(self).keys() & {"seen", "is_like", "liked", "ratings"}
        vars(result).update({name: vars(self)[name] for name in same})
        return result

    def parts(self) -> Iterator[Dataset]:
        """Yields this dataset and, if it is a sample, each of the other parts in turn."""
        yield self
        for load in self.others:
            yield load().measured_by(self.measures)

    def summed[T](self, count: Callable[[Dataset], T]) -> T:
        """Returns the sum of what `count` gives for each of `parts`."""
        return reduce(add, map(count, self.parts()))

    @cached_property
    def measures(self) -> Reference:
        """What parts of this dataset are measured by."""
        if self.reference:
            return self.reference
        times = self.oldest_time, self.newest_time, self.trend_days
        of_everyone = self.everyone.measures if self.anonymous else None
        return Reference(self.scale, self.usual_amount, *times, of_everyone)

    @cached_property
    def counts(self) -> ItemCounts:
        """The items' counts over all users, including those whom this dataset does not hold."""
        return self.totals or self.summed(ItemCounts.of)

    @property
    def like_count(self) -> int:
        """The number of likes of all users."""
        is_whole = not (self.totals or self.others)
        return self.liked.nnz if is_whole else int(self.counts.likes.sum())

    @property
    def user_count(self) -> int:
        """The number of all users."""
        return self._all_users[0].height

    @property
    def _all_users(self) -> tuple[pl.DataFrame, np.ndarray | None]:
        return self.all_users or (self.users, None)

    # Events

    def event_table(self) -> pl.DataFrame:
        """Returns one row for each event, by user and then from oldest to newest.

        It has `user_id` and `item_id`, and whichever of `at`, `type`, `rating`, `quantity`,
        `order_id`, `session`, `amount` and `completion` the source has.
        """
        return event_table(
            self.events, self.user_ids, self.item_ids, self.event_types, self.order_ids
        )

    # Items

    @cached_property
    def items(self) -> pl.DataFrame:
        """The catalogue, with gaps filled by each item's most frequent text in event rows."""
        items = self.catalogue
        for (name,), rows in self.descriptions.sort("attribute").group_by(
            "attribute", maintain_order=True
        ):
            votes = rows.group_by("item", "value").agg(pl.col("count").sum())
            best = votes.sort("count", "value", descending=[True, False]).unique(
                "item", keep="first"
            )
            column = pl.repeat(None, items.height, dtype=pl.String, eager=True)
            column = column.scatter(best["item"], best["value"]).alias(name)
            if name in items.columns:
                column = format_as_text(items[name]).fill_null(column)
            items = items.with_columns(column)
        return items

    @cached_property
    def item_attributes(self) -> attributes.Attributes:
        """The usable columns of `items`, as texts, numbers and labels."""
        # Only item text from event rows differs between selections, which cut it off at a time.
        if (key := ("items", self.descriptions.height)) not in self._typed:
            self._typed[key] = attributes.type_attributes(self.items, self.item_types)
        return self._typed[key]

    @cached_property
    def content_key(self) -> str:
        """A hash of the items' attributes and tags, for caching what is computed from them."""
        tables = self.items, self.tags.select("item", "tag")
        rows = [table.hash_rows().to_numpy().tobytes() for table in tables]
        return digest(repr((self.items.schema, self.item_types)), pl.__version__, *rows)

    @cached_property
    def known(self) -> np.ndarray:
        """An (items,) mask of the items that exist in this selection. Only they may be listed."""
        is_whole = not (self.totals or self.others)
        of_users, anonymous, real = presence(self) if is_whole else self.counts.presence
        described = np.zeros(self.shape[1], bool)
        described[self.descriptions["item"].to_numpy()] = True
        return self.listed | (of_users + real > 0) | (described & (anonymous == 0))

    # Users

    @property
    def has_user_segments(self) -> bool:
        return self._user_attributes.has_segments

    def user_segments(self, max_segments: int) -> tuple[Sparse, pl.Series]:
        """Returns its users' rows of `Attributes.segments`. Private attributes are left out."""
        frame, rows = self._all_users
        if (key := ("segments", frame.height, max_segments)) not in self._typed:
            self._typed[key] = self._user_attributes.segments(max_segments)
        members, names = self._typed[key]
        return members if rows is None else mx.take_rows(members, rows), names

    @property
    def _user_attributes(self) -> attributes.Attributes:
        frame = self._all_users[0]
        if (key := ("users", frame.height)) not in self._typed:
            self._typed[key] = personal_data.non_private_attributes(
                frame, self.user_types, self.personal_features
            )
        return self._typed[key]

    # Pairs and (users, items) matrices

    @cached_property
    def pairs(self) -> Pairs:
        """The distinct user-item pairs, each with its events aggregated."""
        return aggregate_pairs(self.events, self.shape[0])

    @property
    def pair_users(self) -> np.ndarray:
        """The user of each pair, of shape (pairs,)."""
        return np.repeat(np.arange(self.shape[0], dtype=np.int32), np.diff(self.pairs.starts))

    def pair_sums(self, values: np.ndarray) -> np.ndarray:
        """Sums `values` of shape (events,) over each pair's events."""
        counts = self.pairs.events
        return np.bincount(np.repeat(np.arange(len(counts)), counts), values, len(counts))

    def matrix(self, values: np.ndarray) -> Sparse:
        """Builds a (users, items) matrix from `values` of shape (pairs,)."""
        return mx.csr(values, self.pairs.item, self.pairs.starts, self.shape[1])

    @cached_property
    def seen(self) -> Sparse:
        """A (users, items) matrix of every pair: the like's strength, or a stored 0 if no like."""
        return self.matrix(
            feedback.strengths(self.pairs, self.scale, self.like_threshold, self.usual_amount)
        )

    @cached_property
    def is_like(self) -> np.ndarray:
        """A (pairs,) mask of the pairs that are likes."""
        return self.seen.data > 0

    @cached_property
    def liked(self) -> Sparse:
        """A (users, items) matrix of the likes' strengths. An ordinary like is about 1."""
        return mx.keep(self.seen, self.is_like)

    @cached_property
    def disliked(self) -> Sparse:
        """A (users, items) matrix with 1 for each pair that is seen but is not a like."""
        return mx.binary(mx.keep(self.seen, ~self.is_like))

    @cached_property
    def ratings(self) -> Sparse:
        """A (users, items) matrix of each pair's latest rating. A rating of 0 is stored too."""
        if (rating := self.pairs.rating) is None:
            return mx.empty(self.shape)
        return mx.keep(self.matrix(rating), ~np.isnan(rating))

    @cached_property
    def scale(self) -> Scale | None:
        """The lowest and the highest rating: as configured, or else inferred without outliers."""
        if self.reference:
            return self.reference.scale
        return self.configured_scale or scale_from_ratings(self.pairs.rating)

    @cached_property
    def usual_amount(self) -> float:
        """The count or duration of an ordinary like that has no rating."""
        if self.reference:
            return self.reference.usual_amount
        return feedback.usual_amount(self.pairs, self.scale, self.like_threshold)

    # Time

    @cached_property
    def has_times(self) -> bool:
        """True if the events have at least two different times."""
        return self.oldest_time < self.newest_time

    @cached_property
    def newest_time(self) -> int:
        """The newest event's time. Recency is measured from it, never from the clock."""
        if self.reference:
            return self.reference.newest_time
        return NO_TIME if self.events.at is None else int(self.events.at.max(initial=NO_TIME))

    @property
    def newest_event(self) -> datetime | None:
        """`newest_time` as a datetime, or None if no event has a time."""
        return (
            None
            if self.newest_time == NO_TIME
            else EPOCH + timedelta(microseconds=self.newest_time)
        )

    @cached_property
    def oldest_time(self) -> int:
        if self.reference:
            return self.reference.oldest_time
        at = self.events.at
        return NO_TIME if at is None else int(at.min(where=at != NO_TIME, initial=self.newest_time))

    def days_ago(self, times: np.ndarray) -> np.ndarray:
        """Returns the days from each time to the newest event. NO_TIME counts as the oldest."""
        return (self.newest_time - times.clip(self.oldest_time, self.newest_time)).astype(
            np.float32
        ) / np.float32(DAY)

    @cached_property
    def like_ages(self) -> np.ndarray:
        """The age in days of each entry of `liked`, of shape (likes,).

        Age is measured from the pair's first event, so that buying again does not make an item a
        trend.
        """
        if not self.has_times or self.pairs.first_at is None:
            return np.zeros(self.liked.nnz, np.float32)
        return self.days_ago(self.pairs.first_at[self.is_like])

    @cached_property
    def trend_days(self) -> float:
        """The length in days of the period that counts as recent; at least 1.

        It holds the newest fortieth of the likes, or 500 if that is more, but at most a quarter.
        """
        if self.reference:
            return self.reference.trend_days
        if not len(ages := self.like_ages):
            return 1.0
        nth = min(max(int(len(ages) / self.sample_share) // 40, 500), len(ages) // 4)
        return max(float(np.partition(ages, nth)[nth]), 1.0)
