"""Rating prediction as the mean of the nearest known ratings, weighted by similarity."""

import numpy as np

from recsys_tasks.common.parallel import kernel
from recsys_tasks.data import matrices as mx
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.ranking.dense import Csr
from recsys_tasks.ranking.engine import Product

ENTRIES_PER_BATCH = 10_000_000


def neighbour_means(
    similarity: Product, targets: np.ndarray, ratings: Sparse, rows: np.ndarray, k: int
) -> np.ndarray:
    """Predicts pair p from the `k` entries of `ratings[rows[p]]` most similar to `targets[p]`.

    `targets`, `rows` and the result have the shape (pairs,). For item neighbours, the targets are
    items and `ratings` is (users, items). For user neighbours, they are users and it is (items,
    users). Only positive similarities count, and never the target itself. A pair with no such
    neighbour gets NaN.
    """
    result = np.full(len(targets), np.nan)
    distinct, target_index = np.unique(targets, return_inverse=True)
    step, all_columns = max(ENTRIES_PER_BATCH // similarity.width, 1), np.arange(similarity.width)
    for start in range(0, len(distinct), step):
        block = distinct[start : start + step]
        similarities = similarity.scores(
            block, np.broadcast_to(all_columns, (len(block), len(all_columns)))
        )
        similarities[np.arange(len(block)), block] = 0
        pairs = np.flatnonzero((target_index >= start) & (target_index < start + step))
        result[pairs] = _weighted_means(
            similarities, target_index[pairs] - start, mx.arrays(ratings), rows[pairs], k
        )
    return result


@kernel
def _weighted_means(
    similarities: np.ndarray, target_index: np.ndarray, ratings: Csr, rows: np.ndarray, k: int
) -> np.ndarray:
    """Returns each pair's weighted mean. Its weights are `similarities[target_index[pair]]`."""
    starts, columns, values = ratings
    result = np.full(len(rows), np.nan)
    for pair in range(len(rows)):
        first, end = starts[rows[pair]], starts[rows[pair] + 1]
        weights = similarities[target_index[pair]][columns[first:end]]
        total = weighted = 0.0
        for at in np.argsort(-weights, kind="mergesort")[:k]:
            if weights[at] > 0:
                total += weights[at]
                weighted += weights[at] * values[first + at]
        if total > 0:
            result[pair] = weighted / total
    return result
