"""Exact top-N of a dense matrix product, without building the (users, items) matrix.

Items are visited longest vector first, a cache-sized tile at a time. A user is finished once |user|
* |next item| cannot beat their N-th best score.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from recsys_tasks.common.parallel import kernel, leaf_kernel, prefetch
from recsys_tasks.data import matrices as mx
from recsys_tasks.ranking.allowed import share_of_bound
from recsys_tasks.ranking.top_n import EMPTY, RUN, at_least_bitmask, push, score_to_beat

USERS_PER_TILE, ITEMS_PER_TILE = 256, 512
Csr = tuple[np.ndarray, np.ndarray, np.ndarray]  # row starts, columns, values


class Tiles:
    """The weighted vectors of the items that may be listed, longest first.

    `vectors` has the shape (items, factors), and `weights` (items,). `among` limits the items.
    """

    def __init__(
        self, vectors: np.ndarray, weights: np.ndarray, among: np.ndarray | None = None
    ) -> None:
        some = vectors if among is None else vectors[among]
        among = np.arange(len(vectors)) if among is None else among
        lengths = np.sqrt(np.einsum("ij,ij->i", some, some)) * weights[among]
        order = np.argsort(-lengths, kind="stable")[: (lengths > 0).sum()]
        self.items, self.lengths = among[order].astype(np.int32), lengths[order]
        self.vectors = np.zeros((-(-len(self.items) // RUN) * RUN, vectors.shape[1]), np.float32)
        self.vectors[: len(self.items)] = vectors[self.items] * weights[self.items, None]
        # Bounds float32 rounding in a dot product, as a share of |user| * |item|.
        self.relative_error = np.float32((vectors.shape[1] + 4) * 2.4e-7)

    def collect(
        self, users: np.ndarray, rows: np.ndarray, hidden: Csr, shares: tuple, heaps: np.ndarray
    ) -> None:
        """Fills `heaps`, of shape (rows, n), with the best items that are not `hidden`.

        `users` holds the vectors of `rows`, and has the shape (rows, factors).
        """
        lengths = np.linalg.norm(users, axis=1)
        active = np.flatnonzero(lengths > 0)
        vectors = users[active]
        for start in range(0, len(self.items), ITEMS_PER_TILE):
            if len(active) != len(vectors):
                vectors = users[active]
            tile = self.vectors[start : start + ITEMS_PER_TILE]
            error = self.relative_error * self.lengths[start]
            next_length = (
                self.lengths[start + ITEMS_PER_TILE]
                if start + ITEMS_PER_TILE < len(self.items)
                else error * 0
            )
            active = _scan(
                vectors @ tile.T,
                users,
                lengths,
                active,
                rows,
                tile,
                self.items[start : start + ITEMS_PER_TILE],
                error,
                next_length,
                hidden,
                shares,
                heaps,
            )
            if not len(active):
                return


@leaf_kernel
def dot(left: np.ndarray, row: int, right: np.ndarray, other: int) -> np.float32:
    """Returns the dot product of `left[row]` and `right[other]`."""
    total = np.float32(0)
    for k in range(left.shape[1]):
        total += left[row, k] * right[other, k]
    return total


@kernel
def _scan(
    blas_scores: np.ndarray,
    users: np.ndarray,
    lengths: np.ndarray,
    active: np.ndarray,
    rows: np.ndarray,
    tile: np.ndarray,
    items: np.ndarray,
    error: np.float32,
    next_length: np.float32,
    hidden: Csr,
    shares: tuple,
    heaps: np.ndarray,
) -> np.ndarray:
    """Pushes one tile's items onto the heaps, and returns the users who are not finished.

    `blas_scores` has the shape (active users, tile items). BLAS rounds differently at different
    places in a tile, so those scores only select candidates, which are scored again here. That way
    equal items tie, and a shorter list is always the start of a longer one.
    """
    remaining, count = np.empty(len(active), np.int64), 0
    for place in range(len(active)):
        user = active[place]
        margin = error * lengths[user]
        threshold = score_to_beat(heaps, user) - margin
        scores = blas_scores[place]
        for start in range(0, len(scores), RUN):
            hits = at_least_bitmask(scores, start, threshold)
            while hits:
                at = start + np.int64(trailing_zeros(hits))
                hits &= hits - np.uint32(1)
                if at >= len(items) or scores[at] < threshold:
                    continue
                share = share_of_bound(shares, rows[user], items[at])
                if share and mx.entry_of(hidden, rows[user], items[at]) < 0:
                    push(heaps, user, dot(users, user, tile, at) * share, items[at])
                    threshold = score_to_beat(heaps, user) - margin
        remaining[count] = user
        count += lengths[user] * next_length >= threshold
    return remaining[:count]


@kernel
def pair_scores(
    users: np.ndarray, vectors: np.ndarray, rows: np.ndarray, items: np.ndarray, out: np.ndarray
) -> None:
    """Writes the score of each of `items` into `out`. Both have the shape (rows, k)."""
    for place in range(len(rows)):
        for k in range(items.shape[1]):
            soon = items[min(place + 1, len(rows) - 1), k] * np.int64(vectors.shape[1])
            for at in range(0, vectors.shape[1], 16):
                prefetch(vectors, soon + at)
            if items[place, k] != EMPTY:
                out[place, k] = dot(users, rows[place], vectors, items[place, k])


@kernel
def top_contributors(
    history: Csr,
    sources: np.ndarray,
    targets: np.ndarray,
    rows: np.ndarray,
    items: np.ndarray,
    out: np.ndarray,
) -> None:
    """Writes into `out` the item in the user's history that adds most to each of `items`.

    A history item adds its weight * dot(its row of `sources`, the listed item's row of `targets`).
    Both have the shape (items, factors). `items` and `out` have the shape (rows, k).
    """
    starts, columns, values = history
    slots, listed = np.empty(items.shape[1] + 3, np.uint32), np.empty(items.shape[1] + 3, np.uint32)
    best = np.empty(len(slots), np.float32)
    for place in range(len(rows)):
        count = 0
        for slot in range(items.shape[1]):
            if items[place, slot] != EMPTY:
                slots[count], listed[count], best[count] = slot, items[place, slot], 0
                count += 1
        if not count:
            continue
        while count % 4:  # repeating the last slot changes no result
            slots[count], listed[count], best[count] = slots[count - 1], listed[count - 1], 0
            count += 1
        for at in range(starts[rows[place]], starts[rows[place] + 1]):
            source, later = np.uint32(columns[at]), columns[min(at + 2, len(columns) - 1)]
            for k in range(0, sources.shape[1], 16):
                prefetch(sources, later * np.int64(sources.shape[1]) + k)
            for first in range(0, count, 4):
                products = _four_dots(sources, source, targets, listed, first)
                for k, product in enumerate(products, first):
                    if values[at] * product > best[k] and source != listed[k]:
                        best[k], out[place, slots[k]] = values[at] * product, source


@leaf_kernel
def _four_dots(
    left: np.ndarray, row: int, right: np.ndarray, others: np.ndarray, at: int
) -> tuple[np.float32, ...]:
    """Returns the dot products of `left[row]` with the rows `others[at : at + 4]` of `right`.

    This is twice as fast as one at a time, where each addition waits for the previous one.
    """
    a = b = c = d = np.float32(0)
    for k in range(left.shape[1]):
        a += left[row, k] * right[others[at], k]
        b += left[row, k] * right[others[at + 1], k]
        c += left[row, k] * right[others[at + 2], k]
        d += left[row, k] * right[others[at + 3], k]
    return a, b, c, d
