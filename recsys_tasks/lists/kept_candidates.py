"""Lets users with no new events keep their candidates, for as long as the fits are reused.

Those are scored again every night, under that night's trends and rules. Finding them is what costs.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from recsys_tasks.models.hybrid.new_items import WithNewItems
from recsys_tasks.models.ranker.reranker import Reranker
from recsys_tasks.ranking.allowed import Allowed
from recsys_tasks.ranking.engine import Product, ScoreSource
from recsys_tasks.ranking.kept import Kept
from recsys_tasks.ranking.top_n import EMPTY, Lists, top_columns

SPARE = 8  # candidates beyond a list's length, for new trends and for items that sell out


@dataclass(frozen=True)
class Memory:
    """What one model's candidates of a shard are read from and saved to."""

    users: np.ndarray  # the rows that are kept
    allowed: Allowed  # the rules that they are kept under
    recall: Callable[[], Kept | None]  # last night's, of `users`; blank for those who have changed
    save: Callable[[Kept], None]


def keeping(source: ScoreSource, memory: Memory) -> ScoreSource:
    """Returns `source` with a memory, if finding its candidates costs more than scoring them."""
    if isinstance(source, WithNewItems):
        return replace(source, source=keeping(source.source, memory))
    is_dense = isinstance(source, Product) and isinstance(source.right, np.ndarray)
    return Keeping(source, memory) if is_dense or isinstance(source, Reranker) else source  # type: ignore[arg-type]


@dataclass
class Keeping:
    """A `ScoreSource` that uses the memory for the first lists of all its users."""

    source: Reranker | Product
    memory: Memory
    is_used: bool = False

    def top(self, rows: np.ndarray, n: int, allowed: Allowed, min_score: float = 0) -> Lists:
        memory = self.memory
        if self.is_used or allowed is not memory.allowed or not np.array_equal(rows, memory.users):
            return self.source.top(rows, n, allowed, min_score)
        self.is_used, old = True, memory.recall()
        if old is None or old.items.shape[1] != n + SPARE:
            lists, kept = self._best(rows, n, allowed, min_score)
        else:
            had = (old.items != EMPTY).sum(axis=1)
            lists, kept = self._best(rows, n, allowed, min_score, old)
            anew = np.flatnonzero(lists.filled.sum(axis=1) < had.clip(1, n))
            lists[anew], kept[anew] = self._best(rows[anew], n, allowed, min_score)
        memory.save(kept)
        return lists

    def _best(
        self, rows: np.ndarray, n: int, allowed: Allowed, min_score: float, old: Kept | None = None
    ) -> tuple[Lists, Kept]:
        source = self.source
        if isinstance(source, Reranker):
            return source.best(rows, n, SPARE, allowed, min_score, old)
        if old is None:
            lists = source.top(rows, n + SPARE, allowed, min_score)
        else:
            items = old.unhidden(rows, allowed).items
            scores = source.scores(rows, items) * allowed.pair_weights(rows, items)
            lists = top_columns(scores, n + SPARE, min_score).among(items)
        return lists[:, :n], Kept.of(lists)
