"""Similarity between the rows of a matrix, and the search for each row's nearest neighbours."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy.sparse as sp

from recsys_tasks.common.serialization import Serializable
from recsys_tasks.data import matrices as mx
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.data.statistics import row_means
from recsys_tasks.ranking import sparse
from recsys_tasks.ranking.allowed import Allowed
from recsys_tasks.ranking.engine import Product, ScoreMatrix
from recsys_tasks.ranking.top_n import Lists

Similarity = Literal["cosine", "pearson", "jaccard", "euclidean"]
MEASURES = {
    "cosine": sparse.COSINE,
    "pearson": sparse.COSINE,
    "jaccard": sparse.JACCARD,
    "euclidean": sparse.EUCLIDEAN,
}
ENTRIES_PER_BATCH = 4_000_000


def similarity[Matrix: (Sparse, np.ndarray)](
    vectors: Matrix,
    measure: Similarity = "cosine",
    shrinkage: float = 0,
    others: Matrix | None = None,
) -> Product:
    """Returns the similarities of (rows, features) `vectors` to `others`, or else to themselves.

    Sparse rows with no column in common are not similar, by any measure. Dense vectors support only
    cosine similarity, and Euclidean among themselves, without shrinkage.
    """
    is_dense = isinstance(vectors, np.ndarray)
    if is_dense and measure == "euclidean":
        return _dense_euclidean(vectors)
    is_cosine = is_dense or (MEASURES[measure] == sparse.COSINE and not shrinkage)
    left = _prepared(vectors, measure, is_cosine)
    right = left if others is None else _prepared(others, measure, is_cosine)
    transposed = right.T if is_dense else mx.tidy(right.T)
    if is_cosine:
        return Product(left, transposed)
    sizes = mx.squared_lengths(left), mx.squared_lengths(right)
    return Product(left, transposed, MEASURES[measure], sizes, shrinkage)


def nearest(
    scores: ScoreMatrix, k: int, weights: np.ndarray | None = None, hidden: Sparse | None = None
) -> Sparse:
    """Returns each row's `k` best positive scores but for `hidden`, by default the diagonal."""
    width = scores.width
    hidden = mx.identity(width) if hidden is None else hidden
    allowed = Allowed(hidden, np.ones(width) if weights is None else weights)
    k, count = max(min(k, width - 1), 1), hidden.shape[0]
    blocks = np.array_split(np.arange(count), 1 + count * k // ENTRIES_PER_BATCH)
    return mx.tidy(sp.vstack([scores.top(rows, k, allowed).matrix(width) for rows in blocks]))


def as_product(weights: Sparse) -> Product:
    """Wraps a matrix that is already computed as a Product, so that its entries can be ranked."""
    return Product(mx.identity(weights.shape[0]), weights)


@dataclass(frozen=True)
class Neighbours(Serializable):
    """Ranks similar items from precomputed neighbours.

    A row is recomputed from all the similarities if its neighbours cannot fill the list, as happens
    when rules exclude many of them.
    """

    kept: Sparse  # (items, items): each item's nearest neighbours
    everything: Product  # (items, items): all the similarities

    def top(self, rows: np.ndarray, n: int, allowed: Allowed, min_score: float = 0) -> Lists:
        lists = as_product(self.kept).top(rows, n, allowed, min_score)
        counts = mx.row_counts(self.kept)
        is_truncated = ~lists.filled[:, -1] & (counts[rows] == counts.max(initial=0))
        lists[is_truncated] = self.everything.top(rows[is_truncated], n, allowed, min_score)
        return lists


def _prepared[Matrix: (Sparse, np.ndarray)](
    vectors: Matrix, measure: Similarity, as_units: bool
) -> Matrix:
    if isinstance(vectors, np.ndarray):
        return mx.unit_rows(vectors)
    if measure == "pearson":
        vectors = mx.with_values(
            vectors, vectors.data - mx.repeat_rows(vectors, row_means(vectors))
        )
    if measure == "jaccard":
        vectors = mx.binary(vectors)
    if not as_units:
        return vectors
    unit = mx.unit_rows(vectors)
    return mx.keep(unit, unit.data != 0)


def _dense_euclidean(vectors: np.ndarray) -> Product:
    """Returns 1 - (distance / the largest possible distance)², written as a dot product."""
    squares = (vectors**2).sum(axis=1, keepdims=True)
    present = squares > 0
    max_squared_distance = 4 * max(squares.max(initial=0), 1e-12)
    left = (
        np.hstack([2 * vectors / max_squared_distance, 1 - squares / max_squared_distance, present])
        * present
    )
    right = np.hstack([vectors, present, -squares / max_squared_distance])
    return Product(left.astype(np.float32), right.astype(np.float32).T)
