"""Reserves ranks in each list for items that have no events yet.

A ranker that learns from events rarely picks them, and if never shown they get none.
"""

from dataclasses import dataclass

import numpy as np

from recsys_tasks.common.serialization import Serializable
from recsys_tasks.ranking.allowed import Allowed
from recsys_tasks.ranking.engine import ScoreSource
from recsys_tasks.ranking.top_n import EMPTY, Lists

FAIR_MATCH = 0.3  # of the user's best content match among all items


@dataclass(frozen=True)
class WithNewItems(Serializable):
    """Wraps a `ScoreSource`, and inserts the new items that best match each user's content."""

    source: ScoreSource
    content: ScoreSource
    new_content: ScoreSource  # its scores of the new items alone
    places: list[int]  # ranks, rising
    origin: int  # the position of the reason that the inserted rows get

    def top(self, rows: np.ndarray, n: int, allowed: Allowed, min_score: float = 0) -> Lists:
        lists = self.source.top(rows, n, allowed, min_score)
        if not (places := [place for place in self.places if place <= n]):
            return lists
        found = self.new_content.top(rows, len(places), allowed)
        best, has_any = np.zeros((len(rows), 1), np.float32), found.filled[:, 0]
        best[has_any] = self.content.top(rows[has_any], 1, allowed).scores
        fresh = np.where(found.scores >= FAIR_MATCH * best, found.items, EMPTY)
        columns = np.arange(n)
        for place, item in zip(np.array(places) - 1, fresh.T, strict=True):
            listed = lists.items == item[:, None]
            due = (item != EMPTY) & ~listed[:, : place + 1].any(axis=1) & lists.filled[:, place]
            # Entries move down one place, as far as the item's own later entry if it has one.
            last = np.where(listed.any(axis=1), listed.argmax(axis=1), n)
            moved = due[:, None] & (columns > place) & (columns <= last[:, None])
            lists = lists[np.arange(len(rows))[:, None], columns - moved]
            # It keeps the place's score, so that scores never rise down a list.
            lists.items[due, place], lists.origins[due, place] = item[due], self.origin
        return lists
