"""Ranked lists, and the min-heap that collects the best entries of one.

A heap entry is one int64. Its high half is the bits of a positive float32 score, which sort as the
floats do. Its low half is MAX_POSITION minus the item's position. So comparing entries compares
scores, and the lower position wins a tie.
"""

from dataclasses import dataclass

import numpy as np

from recsys_tasks.common.parallel import leaf_kernel
from recsys_tasks.data import matrices as mx
from recsys_tasks.data.matrices import Sparse

EMPTY = -1
MAX_POSITION = 2**31 - 2
RUN = 32  # how many scores `at_least_bitmask` compares in one call


@dataclass(frozen=True)
class Lists:
    """Ranked lists as arrays of shape (rows, n), best first. `items` is padded with EMPTY.

    Each row is the list of one user, or of one item in the case of similar items.
    """

    items: np.ndarray
    scores: np.ndarray
    origins: np.ndarray  # the index of the member of a combined model that gave each entry

    @classmethod
    def empty(cls, rows: int, n: int) -> Lists:
        shape = rows, n
        return cls(
            np.full(shape, EMPTY, np.int32), np.zeros(shape, np.float32), np.zeros(shape, np.int8)
        )

    @property
    def filled(self) -> np.ndarray:
        """A (rows, n) mask of the entries that hold an item."""
        return self.items != EMPTY

    def __getitem__(self, where: object) -> Lists:
        parts = self.items, self.scores, self.origins
        return Lists(*(np.ascontiguousarray(part[where]) for part in parts))  # type: ignore[call-overload]

    def __setitem__(self, where: object, other: Lists) -> None:
        for target, source in zip(vars(self).values(), vars(other).values(), strict=True):
            target[where] = source

    def among(self, items: np.ndarray) -> Lists:
        """Turns lists of places in the rows of `items` into lists of those items."""
        found = np.take_along_axis(items, self.items, axis=1)
        return Lists(np.where(self.filled, found, EMPTY), self.scores, self.origins)

    def matrix(self, width: int) -> Sparse:
        """Returns the scores as a sparse matrix of shape (rows, width), by item position."""
        filled = self.filled
        starts = np.concatenate([[0], filled.sum(axis=1).cumsum()])
        matrix = mx.csr(self.scores[filled], self.items[filled], starts, width)
        matrix.sort_indices()
        return matrix


def new_heaps(rows: int, n: int, min_score: float) -> np.ndarray:
    """Returns (rows, n) empty heaps that accept only positive scores of at least `min_score`."""
    floor = np.nextafter(np.float32(min_score), np.float32(0))
    return np.full((rows, n), (int(floor.view(np.int32)) << 32) | (MAX_POSITION - EMPTY), np.int64)


def from_heaps(heaps: np.ndarray) -> Lists:
    """Sorts and decodes (rows, n) heaps into lists."""
    entries = np.sort(heaps, axis=1)[:, ::-1]
    items = (MAX_POSITION - (entries & 0xFFFFFFFF)).astype(np.int32)
    scores = (entries >> 32).astype(np.int32).view(np.float32)
    return Lists(items, scores, np.zeros(items.shape, np.int8))


def top_columns(scores: np.ndarray, n: int, min_score: float = 0) -> Lists:
    """Returns the `n` best positive columns of each row of a small, dense float32 array."""
    entries = (scores.view(np.int32).astype(np.int64) << 32) | (
        MAX_POSITION - np.arange(scores.shape[1])
    )
    return from_heaps(np.hstack([entries, new_heaps(len(scores), n, min_score)]))[:, :n]


@leaf_kernel
def score_to_beat(heaps: np.ndarray, row: int) -> np.float32:
    """Returns the lowest score in a row's heap."""
    return np.int32(heaps[row, 0] >> 32).view(np.float32)


@leaf_kernel
def at_least_bitmask(scores: np.ndarray, start: int, threshold: np.float32) -> np.uint32:
    """Returns a bitmask of which RUN scores from `start` are at least `threshold`.

    Usually none is, so a quicker loop checks that first.
    """
    has_any = False
    for k in range(RUN):
        has_any |= scores[np.uint64(start + k)] >= threshold
    bits = np.uint32(0)
    if has_any:
        for k in range(RUN):
            bits |= np.uint32(scores[np.uint64(start + k)] >= threshold) << np.uint32(k)
    return bits


@leaf_kernel
def push(heaps: np.ndarray, row: int, score: np.float32, item: int) -> None:
    """Replaces the worst entry of a row's heap with this item, if the item is better."""
    entry = (np.int64(np.float32(score).view(np.int32)) << 32) | (MAX_POSITION - item)
    if entry <= heaps[row, 0]:
        return
    size, at = heaps.shape[1], 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += heaps[row, min(child + 1, size - 1)] < heaps[row, child]
        if heaps[row, child] >= entry:
            break
        heaps[row, at] = heaps[row, child]
        at = child
    heaps[row, at] = entry
