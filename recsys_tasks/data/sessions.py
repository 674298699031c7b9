"""Groups events into sessions and orders. Each group belongs to one user."""

import numpy as np
import polars as pl

from recsys_tasks.data import matrices as mx
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.events import DAY, NO_SESSION, NO_TIME, Events
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.data.visits import visit_numbers

SESSION_GAP = DAY // 48  # without a session id, a longer pause ends a session


def session_numbers(events: Events) -> np.ndarray:
    """Returns (events,): each event's session, or -1 if it has neither an id nor a time."""
    by_gaps = np.full(len(events), -1, np.int32)
    if events.at is not None:
        nth = visit_numbers(events, SESSION_GAP)
        counts = np.zeros(events.user.max(initial=0) + 1, np.int32)
        np.maximum.at(counts, events.user, nth + 1)
        by_gaps = np.where(events.at == NO_TIME, -1, (counts.cumsum() - counts)[events.user] + nth)
    if events.session is None:
        return by_gaps
    return _by_id(events.user, events.session, events.session != NO_SESSION, by_gaps)


def order_numbers(purchases: Events) -> np.ndarray:
    """Returns (events,): each purchase's order, or -1. Without an id, its session stands for it."""
    if purchases.order is None:
        return session_numbers(purchases)
    has_id = purchases.order >= 0
    others = np.full(len(purchases), -1) if has_id.all() else session_numbers(purchases)
    return _by_id(purchases.user, purchases.order, has_id, others)


def groups_by_item(
    dataset: Dataset, events: Events, groups: np.ndarray
) -> tuple[Sparse, np.ndarray]:
    """Returns the items of each group as a binary matrix, and each group's age in days.

    `groups` has a number for each of `events`. Those with -1 are left out.
    """
    has_group = groups >= 0
    days = np.zeros(groups.max(initial=-1) + 1, np.float32)
    if events.at is not None:
        np.maximum.at(days, groups[has_group], dataset.days_ago(events.at[has_group]))
    shape = len(days), dataset.shape[1]
    return mx.binary(mx.from_entries(groups[has_group], events.item[has_group], 1, shape)), days


def _by_id(user: np.ndarray, id_: np.ndarray, has_id: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Numbers the groups that have an id after the `others`. Some sources count ids per user."""
    keys = (user.astype(np.int64) << 32) ^ id_
    numbers = pl.Series(keys).rank("dense").to_numpy().astype(np.int32)
    return np.where(has_id, others.max(initial=-1) + numbers, others)
