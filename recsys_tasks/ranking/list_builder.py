"""`ListBuilder`: makes lists from scores, with the rules, diversity and category caps applied."""

from dataclasses import dataclass, replace

import numpy as np

from recsys_tasks.common.parallel import in_blocks, kernel
from recsys_tasks.data import matrices as mx
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.ranking.allowed import Allowed, UserCondition
from recsys_tasks.ranking.dense import Csr
from recsys_tasks.ranking.engine import ScoreSource
from recsys_tasks.ranking.rules import Caps
from recsys_tasks.ranking.top_n import EMPTY, Lists

# Diversity reorders this many items whatever N is, so a shorter list is the start of a longer one.
DIVERSITY_POOL = 100
ENTRIES_PER_BATCH = 5_000_000


@dataclass(frozen=True)
class ListBuilder:
    """Makes lists of up to `n` items under the rules."""

    allowed: Allowed
    n: int
    caps: Caps
    diversity: float = 0
    resemblance: Sparse | None = None  # (items, items) similarities; needed for diversity

    @property
    def _is_plain(self) -> bool:
        return not len(self.caps.limits) and not self.diversity

    @property
    def depth(self) -> int:
        """How many of a source's best items it asks for at first."""
        return self.n if self._is_plain else max(self.n, DIVERSITY_POOL)

    def within(self, mask: np.ndarray | bool, conditions: tuple[UserCondition, ...]) -> ListBuilder:
        """Returns a builder that allows only the items of `mask`, and has more conditions."""
        allowed = self.allowed
        narrow = replace(
            allowed, weights=allowed.weights * mask, conditions=allowed.conditions + conditions
        )
        return replace(self, allowed=narrow)

    def top(self, source: ScoreSource, rows: np.ndarray, min_score: float = 0) -> Lists:
        """Returns the best allowed items of `source` for each of `rows`."""
        if self._is_plain:
            return source.top(rows, self.n, self.allowed, min_score)
        return self.fill(Lists.empty(len(rows), self.n), source, rows, min_score)

    def fill(
        self, lists: Lists, source: ScoreSource, rows: np.ndarray, min_score: float = 0
    ) -> Lists:
        """Returns a copy of `lists` in which the short ones are extended from `source`.

        It asks for more and more candidates, until each list is full or cannot grow.
        """
        lists = lists[np.arange(len(rows))]
        short = np.flatnonzero(~lists.filled[:, -1])
        depth = self.depth
        while len(short):
            parts = np.array_split(
                short, min(len(short), 1 + len(short) * depth // ENTRIES_PER_BATCH)
            )
            unfinished = []
            for part in parts:
                candidates = source.top(rows[part], depth, self.allowed, min_score)
                longer = lists[part]
                has_room = self._append(longer, self._diversified(candidates))
                lists[part] = longer
                unfinished.append(part[has_room & candidates.filled[:, -1]])
            short, depth = np.concatenate(unfinished), depth * 4
        return lists

    def check_caps(self, rows: np.ndarray, columns: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Returns a mask of the entries of finished lists that the category caps let stay.

        Entry i has `items[i]` in list `rows[i]` at the index `columns[i]`, which is below `n`.
        """
        candidates = Lists.empty(int(rows.max()) + 1, self.n)
        candidates.items[rows, columns] = items
        candidates.scores[rows, columns] = columns
        lists = Lists.empty(len(candidates.items), self.n)
        self._append(lists, candidates)
        is_listed = np.zeros(lists.items.shape, bool)
        is_listed[lists.filled.nonzero()[0], lists.scores[lists.filled].astype(int)] = True
        return is_listed[rows, columns]

    def _diversified(self, candidates: Lists) -> Lists:
        """Reorders each row's first DIVERSITY_POOL candidates in place, if diversity is on."""
        if self.diversity and (resemblance := self.resemblance) is not None:
            pool = candidates[:, :DIVERSITY_POOL]
            order = np.empty(pool.items.shape, np.int64)
            operands = mx.arrays(resemblance), np.float32(self.diversity)
            in_blocks(
                lambda block: _diversify(
                    *operands, pool.items[block], pool.scores[block], order[block]
                ),
                len(order),
            )
            candidates[:, :DIVERSITY_POOL] = pool[np.arange(len(order))[:, None], order]
        return candidates

    def _append(self, lists: Lists, candidates: Lists) -> np.ndarray:
        """Appends candidates to `lists` in place, and returns a mask of those that can grow."""
        categories, caps = self.caps.categories, self.caps
        in_use = categories[self.allowed.bounds > 0]
        # Once every category of a column is at its cap, more candidates cannot help. That does not
        # hold if some allowed item has no category there, because such an item always fits.
        sizes = np.bincount(
            caps.columns[np.unique(in_use.indices)], minlength=caps.columns.max(initial=0) + 1
        )
        for column in range(len(sizes)):
            if not (in_use @ (caps.columns == column)).all():
                sizes[column] = -1
        return _append(
            (lists.items, lists.scores, lists.origins),
            (candidates.items, candidates.scores, candidates.origins),
            mx.arrays(categories),
            caps.limits,
            caps.columns,
            sizes,
        )


@kernel
def _append(
    lists: tuple,
    candidates: tuple,
    categories: Csr,
    limits: np.ndarray,
    columns: np.ndarray,
    sizes: np.ndarray,
) -> np.ndarray:
    """Appends each candidate that is not listed yet and fits the category caps.

    `sizes` has the number of categories of each capped column, or -1 if they never fill a list.
    """
    items, scores, origins = lists
    starts, item_categories, _ = categories
    listed, used = np.zeros(len(starts), np.bool_), np.zeros(len(limits), np.int32)
    has_room, open_categories = np.zeros(len(items), np.bool_), sizes.copy()
    for row in range(len(items)):
        count = at = 0
        for column, size in enumerate(sizes):
            open_categories[column] = size
        while count < items.shape[1]:
            if items[row, count] == EMPTY:
                if at == candidates[0].shape[1] or candidates[0][row, at] == EMPTY:
                    break
                item = candidates[0][row, at]
                at += 1
                fits = not listed[item]
                for category in item_categories[starts[item] : starts[item + 1]]:
                    fits &= used[category] < limits[category]
                if not fits:
                    continue
                items[row, count] = item
                scores[row, count], origins[row, count] = (
                    candidates[1][row, at - 1],
                    candidates[2][row, at - 1],
                )
            item = items[row, count]
            listed[item] = True
            for category in item_categories[starts[item] : starts[item + 1]]:
                used[category] += 1
                open_categories[columns[category]] -= used[category] == limits[category]
            count += 1
        has_room[row] = count < items.shape[1] and open_categories.all()
        for item in items[row, :count]:
            listed[item] = False
            for category in item_categories[starts[item] : starts[item + 1]]:
                used[category] = 0
    return has_room


@kernel
def _diversify(
    resemblance: Csr, strength: np.float32, items: np.ndarray, scores: np.ndarray, order: np.ndarray
) -> None:
    """Greedily orders each row by score * (1 - strength * highest similarity to a chosen item).

    This is a multiplicative form of maximal marginal relevance (Carbonell and Goldstein, 1998).
    `items`, `scores` and the output `order` have the shape (rows, pool). `scores` are lowered in
    place to the value at which each item was chosen.
    """
    starts, columns, values = resemblance
    slots = np.full(len(starts), EMPTY, np.int32)
    for row in range(len(items)):
        original, count = scores[row].copy(), 0
        for k in range(items.shape[1]):
            order[row, k] = k
            if items[row, k] != EMPTY:
                slots[items[row, k]] = k
                count += 1
        for place in range(count):
            best = EMPTY
            for k in range(count):
                if slots[items[row, k]] != EMPTY and (
                    best == EMPTY or scores[row, k] > scores[row, best]
                ):
                    best = k
            order[row, place], item = best, items[row, best]
            slots[item] = EMPTY
            for at in range(starts[item], starts[item + 1]):
                k = slots[columns[at]]
                if k != EMPTY:
                    scores[row, k] = min(scores[row, k], original[k] * (1 - strength * values[at]))
