"""Exact top-N of a sparse matrix product, computed one row at a time to save memory."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from recsys_tasks.common.parallel import kernel, leaf_kernel, prefetch
from recsys_tasks.ranking.allowed import share_of_bound
from recsys_tasks.ranking.dense import Csr
from recsys_tasks.ranking.top_n import EMPTY, RUN, at_least_bitmask, push, score_to_beat

# How a dot product becomes a similarity, given the two vectors' squared lengths.
DOT, COSINE, JACCARD, EUCLIDEAN = range(4)
PREFETCH_ROWS = 4  # how many rows ahead of the current one to prefetch
SPARE_SLOTS, SWEEP_RATIO = 16, 12
MIN_POSITIVE_SCORE = np.float32(1e-37)
Measure = tuple[int, np.ndarray, np.ndarray, np.float32]  # kind, squared lengths, shrinkage


@leaf_kernel
def _prefetch_ahead(rows: np.ndarray, at: int, matrix: Csr) -> None:
    """Starts to load the row of `matrix` that comes PREFETCH_ROWS after `rows[at]`."""
    starts, columns, values = matrix
    prefetch(starts, rows[min(at + 3 * PREFETCH_ROWS, len(rows) - 1)])
    row = rows[min(at + PREFETCH_ROWS, len(rows) - 1)]
    for entry in range(starts[row], min(starts[row + 1], starts[row] + 128), 16):
        prefetch(columns, entry)
        prefetch(values, entry)


@leaf_kernel
def _add_row(left: Csr, row: int, right: Csr, sums: np.ndarray) -> int:
    """Adds one row of `left @ right` to `sums`, and returns how many products that took."""
    left_starts, left_columns, left_values = left
    starts, columns, values = right
    work = 0
    for at in range(left_starts[row], left_starts[row + 1]):
        weight, source = left_values[at], left_columns[at]
        _prefetch_ahead(left_columns, at, right)
        work += starts[source + 1] - starts[source]
        # With unsigned positions, numba skips its check for negative indexes.
        for entry in range(np.uint64(starts[source]), np.uint64(starts[source + 1])):
            sums[np.uint32(columns[entry])] += weight * values[entry]
    return work


@kernel
def add_product(left: Csr, right: Csr, out: np.ndarray, first: int, end: int) -> None:
    """Adds the rows `first` to `end` of `left @ right` to those of the dense `out`."""
    for row in range(first, end):
        _add_row(left, np.int32(row), right, out[row])


@leaf_kernel
def _similarity(product: np.float32, measure: Measure, row: int, column: int) -> np.float32:
    """Converts the dot product of two vectors to their similarity under `measure`."""
    kind, row_sizes, column_sizes, shrinkage = measure
    if kind == DOT or product == 0:
        return product
    a, b = row_sizes[row], column_sizes[column]
    if kind == COSINE:
        return np.float32(product / (np.sqrt(a * b) + shrinkage))
    if kind == JACCARD:
        return np.float32(product / (a + b - product + shrinkage))
    return np.float32(1 / (1 + np.sqrt(max(a + b - 2 * product, 0)) + shrinkage))


@kernel
def collect(
    left: Csr,
    right: Csr,
    measure: Measure,
    weights: np.ndarray,
    score_to_sum: np.float32,
    rows: np.ndarray,
    hidden: Csr,
    shares: tuple,
    heaps: np.ndarray,
) -> None:
    """Fills `heaps`, of shape (rows, n), with the best columns of `left[rows] @ right`.

    Scores are multiplied by `weights`, of shape (columns,), and by their `shares` of those. Entries
    of `hidden` are left out. A sum below a score times `score_to_sum` cannot beat that score, even
    with the largest weight.
    """
    sums = np.zeros(-(-len(weights) // RUN) * RUN, np.float32)
    left_starts, left_columns, _ = left
    starts, columns, _ = right
    hidden_starts, hidden_columns, _ = hidden
    for place in range(len(rows)):
        row = rows[place]
        work = _add_row(left, row, right, sums)
        for at in range(hidden_starts[row], hidden_starts[row + 1]):
            sums[hidden_columns[at]] = 0
        min_sum = max(score_to_beat(heaps, place) * score_to_sum, MIN_POSITIVE_SCORE)
        # Going through the same entries again is quicker than recording them, since no store's
        # address then waits for a load. With more work than this, sweeping the whole row is.
        if work < len(sums) // SWEEP_RATIO:
            for at in range(left_starts[row], left_starts[row + 1]):
                source = left_columns[at]
                for entry in range(np.uint64(starts[source]), np.uint64(starts[source + 1])):
                    other = np.uint32(columns[entry])
                    score = _similarity(sums[other], measure, row, other)
                    sums[other] = 0
                    if score >= min_sum:
                        share = share_of_bound(shares, row, other)
                        push(heaps, place, score * weights[other] * share, other)
                        min_sum = max(
                            score_to_beat(heaps, place) * score_to_sum, MIN_POSITIVE_SCORE
                        )
            continue
        if measure[0] != DOT:
            for column in range(len(weights)):
                sums[column] = _similarity(sums[column], measure, row, column)
        for start in range(0, len(sums), RUN):
            hits = at_least_bitmask(sums, start, min_sum)
            while hits:
                hit = start + np.int64(trailing_zeros(hits))
                hits &= hits - np.uint32(1)
                push(heaps, place, sums[hit] * weights[hit] * share_of_bound(shares, row, hit), hit)
                min_sum = max(score_to_beat(heaps, place) * score_to_sum, MIN_POSITIVE_SCORE)
        sums[:] = 0


def new_slots(width: int, listed: int) -> np.ndarray:
    """Returns the `slots` of `pair_scores`, in a small type, so that they stay in the cache."""
    dtype = np.promote_types(np.uint16, np.min_scalar_type(int(listed) + SPARE_SLOTS))
    return np.tile(np.arange(SPARE_SLOTS, dtype=dtype), width // SPARE_SLOTS + 1)


@kernel
def pair_scores(
    left: Csr,
    right: Csr,
    measure: Measure,
    slots: np.ndarray,
    rows: np.ndarray,
    items: np.ndarray,
    out: np.ndarray,
) -> None:
    """Writes the score of each of `items` into `out`. Both have the shape (rows, k).

    Each of a row's items gets a slot for its sum. All other columns share a few spare ones, which
    is quicker than testing for them.
    """
    left_starts, left_columns, left_values = left
    starts, columns, values = right
    sums, found = np.empty(SPARE_SLOTS + items.shape[1], np.float32), np.empty_like(slots)
    for place, row in enumerate(rows):
        if left_starts[row] == left_starts[row + 1]:
            continue
        sums[:] = 0
        for k in range(items.shape[1]):
            if items[place, k] != EMPTY:
                slots[items[place, k]] = SPARE_SLOTS + k
        for at in range(left_starts[row], left_starts[row + 1]):
            weight, source = left_values[at], left_columns[at]
            _prefetch_ahead(left_columns, at, right)
            first, count = np.uint64(starts[source]), np.uint64(starts[source + 1] - starts[source])
            for entry in range(count):  # apart, so that no store's address waits for a slow load
                found[entry] = slots[np.uint32(columns[first + entry])]
            for entry in range(count):
                sums[found[entry]] += weight * values[first + entry]
        for k in range(items.shape[1]):
            item = items[place, k]
            if item != EMPTY:
                out[place, k] = _similarity(sums[slots[item]], measure, row, item)
        for listed in items[place]:
            if listed != EMPTY:
                slots[listed] = listed % SPARE_SLOTS


@kernel
def top_contributors(
    left: Csr, right: Csr, width: int, rows: np.ndarray, items: np.ndarray, out: np.ndarray
) -> None:
    """Writes into `out` the column of `left` that adds most to the score of each of `items`.

    `items` and `out` have the shape (rows, k).
    """
    left_starts, left_columns, left_values = left
    starts, columns, values = right
    slots = np.full(width, EMPTY, np.int16)
    best = np.zeros(items.shape[1], np.float32)
    for place in range(len(rows)):
        listed_count = 0
        for k in range(items.shape[1]):
            if items[place, k] != EMPTY:
                slots[items[place, k]], best[k] = k, 0
                listed_count += 1
        if not listed_count:
            continue
        for at in range(left_starts[rows[place]], left_starts[rows[place] + 1]):
            left_column = left_columns[at]
            _prefetch_ahead(left_columns, at, right)
            for entry in range(np.uint64(starts[left_column]), np.uint64(starts[left_column + 1])):
                k = slots[np.uint32(columns[entry])]
                if k != EMPTY and left_values[at] * values[entry] > best[k]:
                    best[k], out[place, k] = left_values[at] * values[entry], left_column
        for item in items[place]:
            if item != EMPTY:
                slots[item] = EMPTY
