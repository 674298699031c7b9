"""Divides the users into groups that fit in memory: to learn from, and to rank."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from recsys_tasks.common.serialization import Serializable
from recsys_tasks.errors import InputError

# An upper estimate of the memory that the default models' fits take, in bytes.
FIXED_BYTES, ITEM_BYTES, USER_BYTES, EVENT_BYTES = 1.2e9, 9000, 900, 130
MIN_SAMPLE_SHARE = 0.002
MIN_OUTLIER_EVENTS, OUTLIER_FACTOR = 10_000, 10
# A shard is a range of users. It bounds the memory of ranking, and is a cluster's unit of work.
USERS_PER_SHARD, ROWS_PER_SHARD, EVENTS_PER_SHARD = 50_000, 2_000_000, 2_000_000


@dataclass(frozen=True)
class Group(Serializable):
    """Some users and anonymous visits."""

    users: np.ndarray  # rising positions
    visits: tuple[float, float] = 0, 0  # a range of their random numbers, which go from 0 to 1


def is_outlier(event_counts: np.ndarray) -> np.ndarray:
    """Returns a (users,) mask of those with far more events than even the busy users have.

    They are bots or shared accounts. They get lists, but nothing is learned from them.
    """
    active = event_counts[event_counts > 0]
    if len(active) < 3 or active.max() <= MIN_OUTLIER_EVENTS:
        return np.zeros(len(event_counts), bool)
    busy = np.sort(active)[-1 - max(len(active) // 100, 2)]
    return event_counts > max(MIN_OUTLIER_EVENTS, OUTLIER_FACTOR * busy)


def training_groups(
    event_counts: np.ndarray,
    by_priority: Callable[[], np.ndarray],
    anonymous_events: int,
    items: int,
    memory: float,
) -> list[Group]:
    """Returns a sample that fits in `memory` bytes, which may be everyone, and then the others.

    Those come in groups of half its size, since one is in memory beside it. `by_priority` gives
    the users in the order in which they join the sample.
    """
    is_usual = ~is_outlier(event_counts)
    costs = (USER_BYTES + EVENT_BYTES * event_counts) * is_usual
    total = costs.sum() + (EVENT_BYTES + USER_BYTES / 3) * anonymous_events
    room = max(memory - FIXED_BYTES - ITEM_BYTES * items, memory / 4)
    if total <= room:
        return [Group(np.flatnonzero(is_usual), (0, 1))]
    share = float(room / total / 1.25)  # the rest of the room is for one of the other groups
    if share < MIN_SAMPLE_SHARE:
        raise InputError(
            f"memory_gb: {memory / 1e9:.2g} GB is too little for this data."
            f" Models would train on less than {MIN_SAMPLE_SHARE:.1%} of it."
        )
    order, is_sampled = by_priority(), np.zeros(len(costs), bool)
    is_sampled[order[costs[order].cumsum() - costs[order] < share * costs.sum()]] = True
    others = np.flatnonzero(is_usual & ~is_sampled)
    count = int(np.ceil(2 * (1 - share) / share))
    ends = np.searchsorted(
        costs[others].cumsum(), np.arange(1, count) / count * costs[others].sum()
    )
    visits = pairwise(np.linspace(share, 1, count + 1).tolist())
    sample = Group(np.flatnonzero(is_usual & is_sampled), (0, share))
    return [sample, *map(Group, np.split(others, ends), visits, strict=True)]


def shard_starts(event_counts: np.ndarray, longest_list: int) -> list[int]:
    """Returns the first user of each shard, and then the number of users. There is at least one."""
    most_users = min(USERS_PER_SHARD, ROWS_PER_SHARD // longest_list)
    events, starts = np.concatenate([[0], event_counts.cumsum()]), [0]
    while len(starts) == 1 or starts[-1] < len(event_counts):
        by_events = int(np.searchsorted(events, events[starts[-1]] + EVENTS_PER_SHARD))
        starts.append(min(starts[-1] + most_users, by_events, len(event_counts)))
    return starts
