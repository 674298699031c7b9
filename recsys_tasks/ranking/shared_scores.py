"""Lets several lists with different rules share one pass of a costly ranker."""

from dataclasses import dataclass

import numpy as np

from recsys_tasks.data import matrices as mx
from recsys_tasks.ranking.allowed import Allowed
from recsys_tasks.ranking.engine import ScoreSource
from recsys_tasks.ranking.top_n import EMPTY, Lists


@dataclass(frozen=True)
class SharedScores:
    """A `ScoreSource` that answers from deep lists, under rules that allow no more than theirs.

    It asks `source` again for the rows in which the rules leave fewer than `enough` items.
    """

    source: ScoreSource
    rows: np.ndarray  # rising
    deep: Lists
    allowed: Allowed  # what `deep` was made under
    enough: int | None = None  # with None, other rules may allow more, so they always ask again

    def top(self, rows: np.ndarray, n: int, allowed: Allowed, min_score: float = 0) -> Lists:
        deep = self.deep[np.searchsorted(self.rows, rows)]
        if allowed is self.allowed and n <= deep.items.shape[1] and not min_score:
            return deep[:, :n]
        if self.enough is None:
            return self.source.top(rows, n, allowed, min_score)
        lengths, is_cut = deep.filled.sum(axis=1), deep.filled[:, -1]
        scores, weights = deep.scores * deep.filled, allowed.pair_weights(rows, deep.items)
        scores *= mx.safe_divide(weights, self.allowed.pair_weights(rows, deep.items))
        if allowed.hidden.nnz > self.allowed.hidden.nnz:
            at = np.nonzero(scores)
            scores[at] *= mx.find(allowed.hidden, rows[at[0]], deep.items[at]) < 0
        order = np.argsort(-scores, axis=1, kind="stable")[:, :n]
        items, scores, origins = (
            np.take_along_axis(each, order, axis=1) for each in (deep.items, scores, deep.origins)
        )
        is_kept, lists = (scores > 0) & (scores >= min_score), Lists.empty(len(rows), n)
        lists[:, : order.shape[1]] = Lists(np.where(is_kept, items, EMPTY), scores, origins)
        found = is_kept.sum(axis=1)
        again = (found < np.minimum(min(n, self.enough), lengths)) | (is_cut & (found < n))
        lists[again] = self.source.top(rows[again], n, allowed, min_score)
        return lists
