"""Events as arrays, and their aggregation into user-item pairs."""

from dataclasses import dataclass, replace

import numpy as np

from recsys_tasks.common.parallel import in_blocks, kernel
from recsys_tasks.common.serialization import Serializable
from recsys_tasks.data.latest_action import latest_actions
from recsys_tasks.data.matrices import bincount
from recsys_tasks.data.plays import compute_play_weights
from recsys_tasks.ingest.vocabulary import actions

DAY = 86_400_000_000  # times are microseconds since 1970, UTC
NO_TIME = -(2**62)  # before every date, so that an event without a time is always used
NO_SESSION = 0
SORT_BUCKETS = 32


@dataclass(frozen=True)
class Events(Serializable):
    """Every event, repeats included, as arrays of shape (events,), sorted by user and then item.

    An array is None if the source has no such column.
    """

    user: np.ndarray  # position in Dataset.users
    item: np.ndarray  # position in Dataset.catalogue
    rating: np.ndarray | None  # NaN where missing
    weight: np.ndarray | None  # the count or duration, times the weight of the event's type
    at: np.ndarray | None  # NO_TIME where missing
    type: np.ndarray | None = None  # position in Dataset.event_types, or -1
    action: np.ndarray | None = None  # what the type means: one of `actions`
    units: np.ndarray | None = None  # the count or duration, without the type's weight
    order: np.ndarray | None = None  # a hash of the order id, or -1
    session: np.ndarray | None = None  # a hash of the session id, or NO_SESSION
    amount: np.ndarray | None = None  # money; NaN where missing
    completion: np.ndarray | None = None  # the fraction played, above 1 for a replay; or NaN

    def __len__(self) -> int:
        return len(self.user)

    @property
    def quantity(self) -> np.ndarray | None:
        """The count or duration of each event, as the source gave it."""
        return self.weight if self.units is None else self.units

    @property
    def times(self) -> np.ndarray:
        """`at`, or NO_TIME for each event if the source has no times."""
        return np.full(len(self), NO_TIME) if self.at is None else self.at

    def __getitem__(self, rows: slice | np.ndarray) -> Events:
        return Events(*(None if each is None else each[rows] for each in vars(self).values()))  # type: ignore[arg-type]

    def of_users(self, users: np.ndarray) -> Events:
        """Returns the events of `users`, which are rising positions, numbering them from 0."""
        first, end = (np.searchsorted(self.user, (users + k).astype(np.int32)) for k in (0, 1))
        counts = end - first
        rows = np.repeat(end - counts.cumsum(), counts) + np.arange(counts.sum())
        return replace(self[rows], user=np.repeat(np.arange(len(users), dtype=np.int32), counts))

    def take(self, mask: np.ndarray) -> Events:
        """Returns the events that `mask`, of shape (events,), marks."""
        rows, columns = np.flatnonzero(mask), list(vars(self).values())

        def pick(block: slice) -> np.ndarray | None:
            column = columns[block.start]
            return None if column is None else column.take(rows)

        return Events(*in_blocks(pick, len(columns), 1))  # type: ignore[arg-type]

    @staticmethod
    def concat(parts: list[Events]) -> Events:
        """Returns the events of one part after another. All must have the same columns."""
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return Events(*(None if each[0] is None else np.concatenate(each) for each in columns))  # type: ignore[arg-type]

    def time_order(self) -> np.ndarray:
        """Returns the indexes that sort the events by user, and each user's from oldest to newest.

        Events without a time come first. Events with equal times stay in the order of their items.
        """
        if self.at is None:
            return np.arange(len(self), dtype=np.int32)
        return sort_by_time(self.at, np.flatnonzero(np.diff(self.user, prepend=-1, append=-1)))

    def sorted(self, users: int, items: int) -> Events:
        """Returns the events sorted by user and then item, given the number of each.

        They are first split into buckets of users, so that each bucket is sorted in the CPU cache,
        on a core of its own.
        """
        buckets = self.user // np.int32(users // SORT_BUCKETS + 1)
        by_bucket = counting_sort(np.arange(len(self), dtype=np.int32), buckets, SORT_BUCKETS)
        ends = np.cumsum([0, *bincount(buckets, SORT_BUCKETS)], dtype=int)
        columns = {name: column for name, column in vars(self).items() if column is not None}
        result = {name: np.empty_like(column) for name, column in columns.items()}

        def sort(block: slice) -> None:
            span = slice(ends[block.start], ends[block.stop])
            rows = by_bucket[span].astype(np.intp)
            bucket_columns = {name: column.take(rows) for name, column in columns.items()}
            order = counting_sort(
                np.arange(len(rows), dtype=np.int32), bucket_columns["item"], items
            )
            order = counting_sort(order, bucket_columns["user"][order], users).astype(np.intp)
            for name, column in bucket_columns.items():
                column.take(order, out=result[name][span], mode="clip")

        in_blocks(sort, SORT_BUCKETS, 1)
        return replace(self, **result)


@dataclass(frozen=True)
class Pairs:
    """The distinct user-item pairs, in CSR order. Each array has one value for each pair."""

    starts: np.ndarray  # the exception, of shape (users + 1,): where each user's pairs start
    item: np.ndarray
    events: np.ndarray  # the number of events
    rating: np.ndarray | None  # the latest; of two at one time, the higher
    weight: np.ndarray | None  # the sum of the events' weights
    first_at: np.ndarray | None
    last_at: np.ndarray | None
    # Both are None unless something was taken back, or an action can contradict a rating. Events
    # with completions also give a `net_weight`.
    net_weight: np.ndarray | None = None  # the weight that was neither taken back nor abandoned
    # 1 or -1 if an action for or against the item came after any rating, and otherwise 0.
    opinion: np.ndarray | None = None


def aggregate_pairs(events: Events, users: int) -> Pairs:
    """Aggregates sorted events into pairs. The order of one pair's events does not matter."""
    user, item, rating, weight, at = (
        events.user,
        events.item,
        events.rating,
        events.weight,
        events.at,
    )
    starts_pair = np.ones(len(events), bool)
    starts_pair[1:] = (item[1:] != item[:-1]) | (user[1:] != user[:-1])
    user_bounds = np.arange(users + 1, dtype=np.int32)
    has_conflicts = _has_conflicts(events)
    if starts_pair.all() and not has_conflicts and events.completion is None:
        # Each event is a pair of its own, so nothing needs to be copied.
        starts = np.searchsorted(user, user_bounds).astype(np.int32)
        return Pairs(starts, item, np.broadcast_to(np.int32(1), len(item)), rating, weight, at, at)
    first = np.flatnonzero(starts_pair)
    counts = np.diff(first, append=len(events)).astype(np.int32)
    if rating is not None:
        rating = _latest_ratings(
            rating, np.zeros(len(events), np.int64) if at is None else at, first, counts
        )
    if weight is not None:
        weight = np.add.reduceat(weight, first, dtype=np.float64).astype(np.float32)
    net_weight = None
    opinion = None
    if events.completion is not None:
        play_weights = compute_play_weights(events.weight, events.completion, events.action, first)
        events = replace(events, weight=play_weights)
        net_weight = np.add.reduceat(play_weights, first, dtype=np.float64).astype(np.float32)
    if has_conflicts:
        net_weight, opinion = _resolve_conflicts(events, first, counts)
    return Pairs(
        np.searchsorted(user[first], user_bounds).astype(np.int32),
        item[first],
        counts,
        rating,
        weight,
        None if at is None else np.minimum.reduceat(at, first),
        None if at is None else np.maximum.reduceat(at, first),
        net_weight,
        opinion,
    )


def _has_conflicts(events: Events) -> bool:
    """Returns whether an event could undo another, or an action could contradict a rating."""
    if events.action is None:
        return events.weight is not None and bool(events.weight.min(initial=0) < 0)
    return len(events) > 0 and (events.rating is not None or events.action.max() >= actions.REMOVAL)


def _resolve_conflicts(
    events: Events, first: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Returns `Pairs.net_weight` and `Pairs.opinion`."""
    assert events.weight is not None
    action, units, at, rating = events.action, events.quantity, events.times, events.rating
    assert units is not None
    if action is None:  # a negative quantity is a return
        action = np.where(units < 0, actions.RETURN, actions.UNTYPED).astype(np.int8)
        units = np.abs(units)
    is_rated = np.zeros(len(events), bool) if rating is None else ~np.isnan(rating)
    return latest_actions(action, units, events.weight, is_rated, at, first, counts)


@kernel
def counting_sort(rows: np.ndarray, keys: np.ndarray, groups: int) -> np.ndarray:
    """Returns `rows` in stable order of their `keys`, which are integers below `groups`."""
    next_free = np.zeros(groups + 1, np.int64)
    for key in keys:
        next_free[key + 1] += 1
    for group in range(groups):
        next_free[group + 1] += next_free[group]
    result = np.empty(len(rows), np.int32)
    for at in range(len(rows)):
        result[next_free[keys[at]]] = rows[at]
        next_free[keys[at]] += 1
    return result


def sort_by_time(at: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Returns the indexes that sort each user's times. User k's are those from `starts[k]` on."""
    order, starts = np.empty(len(at), np.int32), starts.astype(np.int32, copy=False)
    in_blocks(
        lambda users: _sort_by_time(order, at, starts[users.start : users.stop + 1]),
        len(starts) - 1,
    )
    return order


@kernel
def _sort_by_time(order: np.ndarray, at: np.ndarray, starts: np.ndarray) -> None:
    for user in range(len(starts) - 1):
        first = starts[user]
        for k, place in enumerate(np.argsort(at[first : starts[user + 1]], kind="mergesort")):
            order[first + k] = first + place


@kernel
def _latest_ratings(
    rating: np.ndarray, at: np.ndarray, first: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Returns each pair's latest rating, or NaN. Of two at the same time, the higher wins."""
    result = np.empty(len(first), np.float32)
    for pair in range(len(first)):
        best = first[pair]
        for row in range(best + 1, best + counts[pair]):
            later = at[row] > at[best] or (at[row] == at[best] and rating[row] > rating[best])
            if not np.isnan(rating[row]) and (later or np.isnan(rating[best])):
                best = row
        result[pair] = rating[best]
    return result
