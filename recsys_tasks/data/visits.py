"""Visits: the stretches of a user's events that have no long pause in them.

A nightly list is seen on a later visit, so the rest of the current visit is never a label.
"""

import numpy as np

from recsys_tasks.common.parallel import kernel
from recsys_tasks.data.events import DAY, NO_TIME, Events

VISIT_GAP = DAY // 3  # a longer pause ends a visit


def visit_numbers(events: Events, gap: int = VISIT_GAP) -> np.ndarray:
    """Returns (events,): which of its user's visits each event is in, counted from 0."""
    assert events.at is not None
    order = events.time_order()
    is_new_user = np.diff(events.user, prepend=-1) != 0
    opened = np.cumsum((np.diff(events.at[order], prepend=0) > gap) | is_new_user)
    numbers = np.empty(len(events), np.int32)
    numbers[order] = opened - np.maximum.accumulate(opened * is_new_user)
    return numbers


def last_times(events: Events, users: int, before: int = -NO_TIME) -> np.ndarray:
    """Returns (users,): the time of each user's latest event before `before`, or NO_TIME."""
    return _last_times(events.user, events.at, users, before)


def later_visits(events: Events, users: int, moment: int) -> Events:
    """Returns the events from `moment` on, without the rest of any visit that began before it.

    A user who never pauses does see the new list in the end, so a visit counts as over one
    VISIT_GAP after `moment` at the latest.
    """
    assert events.at is not None
    later = events.take(events.at >= moment)
    assert later.at is not None
    is_first_visit = visit_numbers(later) == 0
    visit_ends = last_times(events, users, moment)[later.user] + VISIT_GAP
    goes_on = np.zeros(users, bool)
    goes_on[later.user[later.at <= visit_ends]] = True
    return later.take(~(goes_on[later.user] & is_first_visit & (later.at <= moment + VISIT_GAP)))


@kernel
def _last_times(user: np.ndarray, at: np.ndarray, users: int, before: int) -> np.ndarray:
    times = np.full(users, NO_TIME)
    for event in range(len(user)):
        if times[user[event]] < at[event] < before:
            times[user[event]] = at[event]
    return times
