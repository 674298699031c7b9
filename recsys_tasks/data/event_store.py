"""`EventStore`: reads the events of any users from the partitions."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from recsys_tasks.common.serialization import Serializable
from recsys_tasks.data import ids
from recsys_tasks.data.events import NO_TIME, Events
from recsys_tasks.data.partitions import Partition, PartitionIds
from recsys_tasks.errors import InputError

MAX_EVENTS = 2**31 - 1  # in memory at once, because matrices use 32-bit positions
ALL_TIME = -NO_TIME


@dataclass(frozen=True)
class Positions(Serializable):
    """Where a partition's users, items and types are in the dataset.

    An id that only occurs after the cutoff has the position of a neighbour, so `users` rises.
    """

    users: np.ndarray
    items: np.ndarray
    types: np.ndarray  # ends with UNKNOWN, which is what an UNKNOWN picks

    @classmethod
    def of(
        cls, own: PartitionIds, users: pl.Series, items: pl.Series, types: pl.Series | None
    ) -> Self:
        def among(index: pl.Series, table: pl.DataFrame) -> np.ndarray:
            return index.search_sorted(table[index.name]).to_numpy().astype(np.int32)

        found = (
            np.zeros(0) if types is None or own.types is None else ids.positions(types, own.types)
        )
        of_types = np.append(found, ids.UNKNOWN).astype(np.int32)
        return cls(among(users, own.users), among(items, own.items), of_types)


@dataclass(frozen=True)
class EventStore:
    """A partition is opened for each read, so that its pages do not stay in memory."""

    partitions: list[Callable[[], Partition]]
    positions: list[Positions]
    item_count: int
    before: int = ALL_TIME  # later events are left out

    def of_users(self, users: np.ndarray) -> Events:
        """Returns the events of `users`, which are rising positions, numbering them from 0."""
        first, end = (users[0], users[-1] + 1) if len(users) else (0, 0)
        numbers = np.full(end - first, ids.UNKNOWN, np.int32)
        numbers[users - first] = np.arange(len(users))
        slices = []
        for load, positions in zip(self.partitions, self.positions, strict=True):
            low, high = np.searchsorted(positions.users, np.array([first, end], np.int32))
            own_numbers = numbers[positions.users[low:high] - first]
            slices.append(self._slice(load().events, int(low), own_numbers, positions))
        return self._merged(slices, len(users))

    def of_visits(self, first: float, end: float) -> Events | None:
        """Returns the anonymous visits whose random number, from 0 to 1, is in a range."""
        found = []
        for load, positions in zip(self.partitions, self.positions, strict=True):
            if events := (partition := load()).anonymous:
                bounds = [min(int(share * ids.HASHES), ids.HASHES - 1) for share in (first, end)]
                low, high = np.searchsorted(partition.visits, bounds)
                found.append((events, int(low), partition.visits[low:high], positions))
        if not found:
            return None
        keys = np.unique(np.concatenate([visits for _, _, visits, _ in found]))
        slices = [
            self._slice(events, low, np.searchsorted(keys, visits).astype(np.int32), positions)
            for events, low, visits, positions in found
        ]
        merged = self._merged(slices, len(keys))
        # A visit may have no event left, and then takes no number.
        is_first = np.diff(merged.user, prepend=-1) != 0
        return replace(merged, user=np.cumsum(is_first, dtype=np.int32) - 1)

    def scan(self, after: int | None = None) -> Iterator[Events]:
        """Yields `user`, `item` and `at` of known users' events, a partition at a time."""
        for load, positions in zip(self.partitions, self.positions, strict=True):
            events = self._cut(_bare(load().events), after)
            yield replace(
                events, user=positions.users[events.user], item=positions.items[events.item]
            )

    def times(self) -> Iterator[np.ndarray]:
        """Yields the times of known users' events, or NO_TIME, a partition at a time."""
        for load in self.partitions:
            yield self._cut(_bare(load().events)).times

    def anonymous_times(self) -> Iterator[np.ndarray]:
        """Yields the anonymous events' times, or NO_TIME, a partition at a time."""
        for load in self.partitions:
            if events := load().anonymous:
                yield self._cut(_bare(events)).times

    def _cut(self, events: Events, after: int | None = None) -> Events:
        if events.at is None or (after is None and self.before == ALL_TIME):
            return events
        is_kept = events.at < self.before
        return events.take(is_kept if after is None else is_kept & (events.at > after))

    def _slice(self, events: Events, low: int, numbers: np.ndarray, positions: Positions) -> Events:
        """Returns the events of a partition's users from `low` on, who get these `numbers`."""
        bounds = np.searchsorted(events.user, np.array([low, low + len(numbers)], np.int32))
        events = events[slice(*bounds)]
        events = self._cut(replace(events, user=numbers[events.user - np.int32(low)]))
        if (numbers == ids.UNKNOWN).any():
            events = events.take(events.user != ids.UNKNOWN)
        types = None if events.type is None else positions.types[events.type]
        return replace(events, item=positions.items[events.item], type=types)

    def _merged(self, slices: list[Events], users: int) -> Events:
        """Empties `slices`, to free their memory, and returns their events in order."""
        if (count := sum(map(len, slices))) > MAX_EVENTS:
            raise InputError(f"{count:,} events are too many at once; the limit is {MAX_EVENTS:,}.")
        events, is_sorted = Events.concat(slices), sum(map(bool, slices)) <= 1
        slices.clear()
        return events if is_sorted else events.sorted(users, self.item_count)


def _bare(events: Events) -> Events:
    return Events(events.user, events.item, rating=None, weight=None, at=events.at)
