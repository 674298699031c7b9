"""Ranks each user's candidates, and finds the member that gives each row its reason."""

from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from recsys_tasks.common.parallel import in_blocks
from recsys_tasks.common.serialization import Serializable
from recsys_tasks.models.ranker.candidates import BEHAVIOUR, CONTENT, POPULARITY, Candidates
from recsys_tasks.ranking.allowed import Allowed
from recsys_tasks.ranking.kept import UNEXPLAINED, Kept
from recsys_tasks.ranking.top_n import EMPTY, Lists, top_columns

USERS_PER_DRAW = 65_536
CANDIDATES_PER_BATCH = 40_000  # so that a batch's features stay near the cache


class CandidateScorer(Protocol):
    """In both methods, `table` has the shape (features, candidates)."""

    def scores(self, table: np.ndarray) -> np.ndarray:
        """Returns a score between 0 and 1 for each candidate."""
        ...

    def credit(self, table: np.ndarray) -> np.ndarray:
        """Returns (candidates, members): how much each member raised the score."""
        ...


@dataclass(frozen=True)
class Reranker(Serializable):
    """A `ScoreSource` in two stages: the members draw candidates, and a ranker orders them."""

    candidates: Candidates
    ranker: CandidateScorer
    has_history: np.ndarray  # (users,); those without one are left to the fallback lists

    def top(self, rows: np.ndarray, n: int, allowed: Allowed, min_score: float = 0) -> Lists:
        return self.best(rows, n, 0, allowed, min_score)[0]

    def best(
        self,
        rows: np.ndarray,
        n: int,
        spare: int,
        allowed: Allowed,
        min_score: float,
        old: Kept | None = None,
    ) -> tuple[Lists, Kept]:
        """Returns the lists, and their entries with `spare` more. With `old`, none are drawn."""
        lists = Lists.empty(len(rows), n + spare)
        moments = np.zeros((len(rows), len(self.candidates.members), 2), np.float32)

        def rank(places: np.ndarray, drawn: np.ndarray | None, block: slice) -> None:
            at = places[block]
            given = old[at].unhidden(rows[at], allowed) if old else None
            items = given.items if given else drawn[block]  # type: ignore[index]
            lists[at], moments[at] = self._rank(
                rows[at], items, given, n, spare, allowed, min_score
            )

        has_any = (old.items != EMPTY).any(axis=1) if old else self.has_history[rows]
        for places in _chunks(np.flatnonzero(has_any), USERS_PER_DRAW):
            drawn = None if old else self.candidates.draw(rows[places], allowed)
            size = max(CANDIDATES_PER_BATCH // (n + spare if drawn is None else drawn.shape[1]), 1)
            in_blocks(partial(rank, places, drawn), len(places), size)
        return lists[:, :n], Kept.of(lists, moments)

    def _rank(
        self,
        rows: np.ndarray,
        items: np.ndarray,
        old: Kept | None,
        n: int,
        spare: int,
        allowed: Allowed,
        min_score: float,
    ) -> tuple[Lists, np.ndarray]:
        filled = items != EMPTY
        table, moments = self.candidates.features_and_moments(
            rows, items, old.moments if old else None
        )
        scores = np.zeros(items.shape, np.float32)
        scores[filled] = self.ranker.scores(table)
        # Candidates are in the order of their ids, so ties by place are ties by id.
        places = top_columns(scores * allowed.pair_weights(rows, items), n + spare, min_score)
        origins = places.origins
        origins[:] = np.take_along_axis(old.origins, places.items, axis=1) if old else UNEXPLAINED
        origins *= places.filled
        row, rank = np.nonzero(origins[:, :n] == UNEXPLAINED)
        counts = filled.sum(axis=1)
        columns = (counts.cumsum() - counts)[row] + places.items[row, rank]
        origins[row, rank] = self._origins(table.take(columns, axis=1))
        return places.among(items), moments

    def _origins(self, table: np.ndarray) -> np.ndarray:
        """Returns, for each candidate, the member that added most in the family that added most.

        The family is chosen first, because similar members split the credit between them.
        """
        members, credit = self.candidates.members, self.ranker.credit(table).T
        families = np.array([member.family for member in members])
        explains = np.array([member.reason is not None for member in members])
        able = (table[: len(members)] > 0) & explains[:, None]
        totals = np.array(
            [
                np.where(able[own].any(axis=0), credit[own].sum(axis=0), -np.inf)
                for own in (families == family for family in (BEHAVIOUR, CONTENT, POPULARITY))
            ]
        )
        able &= families[:, None] == totals.argmax(axis=0)
        return np.where(able, credit, -np.inf).argmax(axis=0)


def _chunks(values: np.ndarray, size: int) -> list[np.ndarray]:
    return [values[start : start + size] for start in range(0, len(values), size)]
