"""The order in which items were looked at, within sessions."""

import numpy as np
import scipy.sparse as sp

from recsys_tasks.data import matrices as mx
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.events import counting_sort
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.data.purchases import is_purchase
from recsys_tasks.data.sessions import groups_by_item, session_numbers

MAX_EVENTS = 3_000_000  # of more, the latest are used
MAX_MOMENT_SIZE, MAX_SESSION_SIZE = 50, 200  # larger ones are imports or bots
MIN_SESSION_STEPS = 0.1  # of all steps; with fewer, a user's whole history is one session


class Steps:
    """A moment is a session's events at one time, which is mostly a single event.

    Purchases and returns are left out, as are items that the user turned out not to like.
    """

    def __init__(self, dataset: Dataset) -> None:
        is_look = np.repeat(dataset.is_like, dataset.pairs.events) & ~is_purchase(dataset)
        if dataset.events.weight is not None:
            is_look &= dataset.events.weight > 0
        if (at := dataset.events.at) is not None and is_look.sum() > MAX_EVENTS:
            is_look &= at >= np.partition(at[is_look], -MAX_EVENTS)[-MAX_EVENTS]
        events = dataset.events.take(is_look)
        order, session = events.time_order(), session_numbers(events)
        at = np.zeros(len(events)) if events.at is None else events.at
        if events.session is None:
            is_step = (np.diff(events.user) == 0) & (np.diff(at[order]) > 0)
            if (is_step & (np.diff(session[order]) == 0)).sum() < MIN_SESSION_STEPS * is_step.sum():
                session = np.where(session >= 0, events.user, -1)
        order = order[session[order] >= 0]
        order = counting_sort(order, session[order].astype(np.int32), session.max(initial=0) + 1)
        opens = np.ones(len(order), bool)
        opens[1:] = (np.diff(session[order]) != 0) | (np.diff(at[order]) != 0)
        moment = np.full(len(events), -1)
        moment[order] = np.cumsum(opens) - 1
        moments, self.days = groups_by_item(dataset, events, moment)  # days: (moments,)
        sizes = mx.row_counts(moments)
        moments = mx.keep(moments, mx.repeat_rows(moments, sizes <= MAX_MOMENT_SIZE))
        self.moments = mx.scale_rows(moments, 1 / sizes.clip(1))  # (moments, items); rows sum to 1
        self.session = session[order][opens]  # (moments,)
        sessions = groups_by_item(dataset, events, session)[0]  # (sessions, items)
        self.sessions = mx.tidy(sessions[mx.row_counts(sessions) <= MAX_SESSION_SIZE])

    def around(self, weights: dict[int, float]) -> Sparse:
        """Returns (moments, items): the items at each distance in the session, times its weight."""
        session, count = self.session, len(self.session)
        weights = {d: weight for d, weight in weights.items() if abs(d) < count}
        if not weights:
            return mx.empty(self.moments.shape)
        diagonals = [
            (session[abs(d) :] == session[: count - abs(d)]) * np.float32(weight)
            for d, weight in weights.items()
        ]
        band = sp.diags_array(diagonals, offsets=list(weights), shape=(count, count), format="csr")
        return mx.tidy(band @ self.moments)
