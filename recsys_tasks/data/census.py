"""`Census`: how many events each user has, and when the events begin and end."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from recsys_tasks.data import ids
from recsys_tasks.data import matrices as mx
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.event_store import EventStore
from recsys_tasks.data.events import NO_TIME
from recsys_tasks.data.reference import Reference
from recsys_tasks.data.visits import last_times


@dataclass(frozen=True)
class Census:
    """It takes one pass over the partitions."""

    event_counts: np.ndarray  # (users,)
    last_times: np.ndarray  # (users,): NO_TIME for those who have none
    anonymous_events: int
    span: tuple[int, int]  # the oldest and the newest time of known users' events, or NO_TIME
    span_of_everyone: tuple[int, int]

    @classmethod
    def of(cls, store: EventStore, users: int) -> Census:
        counts, anonymous, spans = np.zeros(users, np.int64), 0, []
        latest = np.full(users, NO_TIME)
        for events in store.scan():
            counts += mx.bincount(events.user, users).astype(np.int64)
            if events.at is not None:
                spans.append(_span(events.at))
                np.maximum(latest, last_times(events, users), out=latest)
        span = _span(np.array(spans, np.int64))
        for times in store.anonymous_times():
            anonymous += len(times)
            spans.append(_span(times))
        return cls(counts, latest, anonymous, span, _span(np.array(spans, np.int64)))

    def latest_first(self, user_ids: pl.Series) -> np.ndarray:
        """Returns the users' positions, from the most recently active. Ties are broken at random.

        A sample from the start of this order holds all the latest events, which matter the most.
        """
        return np.lexsort((ids.draws(user_ids), -self.last_times))

    def reference(self, sample: Dataset) -> Reference:
        """Returns a sample's measures, with the times of all events.

        If no user has an event, they are the measures of the anonymous visits.
        """
        own = sample.measures
        of_everyone = own.of_everyone and _with_span(own.of_everyone, self.span_of_everyone)
        if of_everyone and not self.event_counts.any():
            return replace(of_everyone, of_everyone=of_everyone)
        return replace(_with_span(own, self.span), of_everyone=of_everyone)


def _span(times: np.ndarray) -> tuple[int, int]:
    newest = int(times.max(initial=NO_TIME))
    return int(times.min(where=times != NO_TIME, initial=newest)), newest


def _with_span(reference: Reference, span: tuple[int, int]) -> Reference:
    return replace(reference, oldest_time=span[0], newest_time=span[1])
