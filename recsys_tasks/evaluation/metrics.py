"""Metrics of ranked lists and of predicted ratings."""

from dataclasses import dataclass, replace

import numpy as np

from recsys_tasks.data import matrices as mx
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.ranking.neighbours import as_product
from recsys_tasks.ranking.top_n import Lists

Z_95 = 1.96


@dataclass(frozen=True)
class Estimate:
    """A value, half the width of its 95% confidence interval, and the sample's size."""

    value: float
    margin: float | None = None
    count: int | None = None


def mean(values: np.ndarray) -> Estimate:
    """Returns the mean with its 95% confidence interval, by the normal approximation."""
    count = len(values)
    margin = float(Z_95 * values.std(ddof=1) / np.sqrt(count)) if count > 1 else None
    return Estimate(float(values.mean()) if count else 0.0, margin, count)


def ratio(sums: np.ndarray, counts: np.ndarray) -> Estimate:
    """Returns the mean of values that come in groups, from each group's sum and count.

    The confidence interval takes each group as one observation.
    """
    value = float(sums.sum() / counts.sum())
    return replace(mean((sums - value * counts) / counts.mean()), value=value)


def hits_in(truth: Sparse, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Returns a (lists, k) mask of the `items` that are in `truth`, a (users, items) matrix.

    `users` has the shape (lists,), and `items` (lists, k).
    """
    return as_product(truth).scores(users, items) > 0


def discounts(k: int) -> np.ndarray:
    """Returns what a hit at each of the first `k` ranks adds to the DCG."""
    return 1 / np.log2(np.arange(k) + 2)


def ndcg(hits: np.ndarray, relevant: np.ndarray) -> np.ndarray:
    """Returns each list's nDCG at k (Järvelin and Kekäläinen, 2002), with binary relevance.

    `hits` has the shape (lists, k). `relevant`, of shape (lists,), counts each user's relevant
    items.
    """
    gains = discounts(hits.shape[1])
    return (hits @ gains) / gains.cumsum()[relevant.clip(1, hits.shape[1]) - 1]


def accuracy(
    lists: Lists, users: np.ndarray, truth: Sparse, unlistable: int = 0
) -> dict[str, np.ndarray]:
    """Returns each accuracy metric by name, as an array with one value for each of `users`.

    `truth` holds the relevant pairs, as (users, items). k is the lists' width. An empty list scores
    0. `unlistable` is the number of each user's relevant items that no list can hold.
    """
    hits, relevant = hits_in(truth, users, lists.items), mx.row_counts(truth)[users] - unlistable
    ranks, hit_counts = np.arange(1, hits.shape[1] + 1), hits.sum(axis=1)
    return {
        "ndcg": ndcg(hits, relevant),
        "precision": hit_counts / hits.shape[1],
        "recall": hit_counts / relevant,
        "map": (hits * hits.cumsum(axis=1) / ranks).sum(axis=1) / relevant,
        "mrr": (hits / ranks).max(axis=1),
        "hit_rate": (hit_counts > 0).astype(float),
    }


def coverage(times_listed: np.ndarray, available: int) -> float:
    """Returns the share of the `available` items that are in some list, from (items,) counts."""
    return float((times_listed > 0).sum() / max(available, 1))


def personalisation(times_listed: np.ndarray, list_count: int) -> float:
    """Returns the chance that an item in one user's list is missing from another user's.

    `times_listed` has the shape (items,), and `list_count` is the number of lists.
    """
    counts = times_listed.astype(float)
    shared = (counts * (counts - 1)).sum()
    return float(1 - shared / (counts.sum() * (list_count - 1))) if list_count > 1 else 0.0


def novelty(lists: Lists, seen: Sparse) -> np.ndarray:
    """Returns, for each list that is not empty, the mean of -log2(share of users with the item)."""
    share = np.maximum(mx.column_counts(seen), 1) / max((mx.row_counts(seen) > 0).sum(), 1)
    lengths = lists.filled.sum(axis=1)
    surprise = (-np.log2(share)[lists.items] * lists.filled).sum(axis=1)
    return surprise[lengths > 0] / lengths[lengths > 0]


def diversity(lists: Lists, vectors: Sparse) -> np.ndarray:
    """Returns, for each list of two or more items, 1 - the mean cosine between two of them.

    `vectors` has the shape (items, features).
    """
    unit, chosen = mx.unit_rows(vectors), mx.binary(lists.matrix(vectors.shape[0]))
    # |sum|² = the sum of each |vector|² + the sum over ordered pairs.
    blocks = [chosen[start : start + 256] for start in range(0, chosen.shape[0], 256)]
    squared_sums = np.concatenate(
        [[], *(mx.squared_lengths(mx.tidy(block @ unit)) for block in blocks)]
    )
    cosine_sums = squared_sums - chosen @ mx.squared_lengths(unit)
    sizes = mx.row_counts(chosen)
    return 1 - cosine_sums[sizes > 1] / (sizes * (sizes - 1))[sizes > 1]


def rating_errors(predicted: np.ndarray, actual: np.ndarray) -> dict[str, Estimate]:
    """Returns the RMSE and the MAE, with their confidence intervals."""
    errors = predicted.astype(float) - actual
    squared = mean(errors**2)
    rmse = float(np.sqrt(squared.value))
    # The delta method converts the margin of the mean square to that of its root.
    margin = squared.margin / (2 * rmse) if squared.margin and rmse else None
    return {"rmse": Estimate(rmse, margin, squared.count), "mae": mean(np.abs(errors))}
