"""EASE, the "embarrassingly shallow autoencoder" (Steck, 2019)."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import replace
from itertools import chain, islice
from typing import Annotated

import numpy as np
import scipy.sparse as sp
from pydantic import Field
from scipy.linalg import lapack

from recsys_tasks.common.parallel import in_blocks, one_blas_thread
from recsys_tasks.data import matrices as mx
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.errors import InputError
from recsys_tasks.models import shared
from recsys_tasks.models.base import Model, Range
from recsys_tasks.models.fit_context import Context
from recsys_tasks.ranking import sparse
from recsys_tasks.ranking.scorer import Scorer

BLOCK = 256


class Ease(Model):
    """The linear autoencoder of Steck (2019): each item is regressed on all the others."""

    name = "ease"

    regularization: Annotated[float | None, Field(ge=0.1), Range(2, 10_000)] = None
    """By default, it follows the data's size."""
    damping: Annotated[float, Field(ge=0, le=2), Range(0, 1, log=False)] = 0
    """Each user counts in inverse proportion to their number of likes, to this power."""
    max_items: Annotated[int, Field(ge=2, le=50_000)] = 15_000
    """The cost grows with the cube of the items, so only the most liked take part."""
    weights_per_item: Annotated[int, Field(ge=1)] = 1000
    """How many weights are kept on average; the smallest are dropped."""

    def fit(self, dataset: Dataset, context: Context) -> Scorer:
        """Solves, in closed form, a ridge regression of each item's likes on all other items'.

        Only the `max_items` most liked items take part. Of the (items, items) weights, only those
        of the greatest magnitude are kept.
        """
        return self.fit_to(lambda part: part.liked, dataset.counts.likes, dataset)

    def fit_to(
        self, history: Callable[[Dataset], Sparse], totals: np.ndarray, dataset: Dataset
    ) -> Scorer:
        """Learns the weights from each part's `history`, and applies them to the likes.

        `totals` has each item's number of pairs in all the histories.
        """
        own = shared.co_liked(history(dataset), totals)
        counts = totals - mx.column_counts(history(dataset)) + mx.column_counts(own)
        if (active := int((counts > 0).sum())) < 2 or not own.nnz:
            return shared.no_lists(dataset, "fewer than two items share a user")
        chosen = np.sort(np.argsort(-counts, kind="stable")[: min(active, self.max_items)])

        def rows_of(pairs: Sparse) -> Sparse:
            matrix = mx.tidy(mx.binary(pairs)[:, chosen])
            return mx.tidy(matrix[mx.row_counts(matrix) > 0])

        matrix = rows_of(own)
        likes = mx.row_counts(matrix).astype(float)
        usual_weight = np.average(likes**-self.damping, weights=likes)

        def damped(rows: Sparse) -> Sparse:
            weights = mx.row_counts(rows).astype(float) ** -self.damping
            return mx.scale_rows(rows, np.sqrt(weights / usual_weight))

        users = matrix.shape[0] * counts[chosen].sum() / matrix.nnz  # those of all parts
        usual_penalty = 40 * np.sqrt(counts[chosen].sum() / np.sqrt(users * len(chosen)))
        others = (damped(rows_of(history(part))) for part in islice(dataset.parts(), 1, None))
        weight_rows = _weight_rows(
            damped(matrix), others if dataset.others else None, self.regularization or usual_penalty
        )
        weights = _largest_weights(weight_rows, len(chosen), self.weights_per_item)

        lengths = np.zeros(dataset.shape[1] + 1, np.int32)
        lengths[chosen + 1] = mx.row_counts(weights)
        item_weights = mx.csr(
            weights.data, chosen[weights.indices], lengths.cumsum(), dataset.shape[1]
        )
        cap_note = f"only the {len(chosen):,} most liked of {active:,} items take part (max_items)"
        notes = [cap_note] if len(chosen) < active else []
        return replace(shared.from_neighbours(dataset, item_weights), notes=notes)


def _weight_rows(
    matrix: Sparse, more: Iterable[Sparse] | None, penalty: float
) -> Callable[[np.ndarray], np.ndarray]:
    """Returns a function from items to their rows of B = -P / diag(P), P = (XᵀX + penalty I)⁻¹.

    X is `matrix`, of shape (users, items), and any `more` rows. The caller must set the diagonal
    of B to 0.
    """
    users, items = matrix.shape
    if items <= users or more:
        inverse = _inverse_gram(chain([matrix], more or []), items, penalty)
        scale = -1 / inverse.diagonal()
        return lambda rows: inverse[rows] * scale

    # With fewer users than items, invert the smaller matrix: P = (I - XᵀKX) / penalty,
    # where K = (XXᵀ + penalty I)⁻¹.
    by_item = mx.tidy(matrix.T)
    inverse = _inverse_gram([by_item], users, penalty)

    def explained(block: slice) -> np.ndarray:
        return (by_item[block] * (by_item[block] @ inverse)).sum(axis=1)

    scale = 1 / (1 - np.concatenate(in_blocks(explained, items, BLOCK)))
    return lambda rows: (by_item @ (by_item[rows] @ inverse).T).T * scale


def _add_gram(matrix: Sparse, gram: np.ndarray) -> None:
    operands = mx.arrays(mx.tidy(matrix.T)), mx.arrays(matrix), gram
    in_blocks(lambda rows: sparse.add_product(*operands, rows.start, rows.stop), len(gram), 64)


def _inverse_gram(matrices: Iterable[Sparse], size: int, penalty: float) -> np.ndarray:
    """Returns the dense inverse of the sum of each XᵀX, plus `penalty * I`, by Cholesky."""
    gram = np.zeros((size, size), np.float32)
    for matrix in matrices:
        _add_gram(matrix, gram)
    gram[np.diag_indices(size)] += penalty
    # LAPACK works in place on the transposed view, and fills our lower triangle.
    with one_blas_thread() if size < 4 * BLOCK else nullcontext():
        factor, failed = lapack.spotrf(gram.T, overwrite_a=True, clean=True)
        if failed:
            raise InputError("model.ease: the regularization is too small for this data. Raise it.")
        inverse = lapack.spotri(factor, overwrite_c=True)[0].T
    for start in range(0, size, BLOCK):
        block = slice(start, start + BLOCK)
        inverse[block, start:] += np.triu(inverse[start:, block].T, 1)
    return inverse


def _largest_weights(
    weight_rows: Callable[[np.ndarray], np.ndarray], size: int, per_row: int
) -> Sparse:
    """Returns the (size, size) off-diagonal weights of greatest magnitude, about `per_row` a row.

    One threshold applies to all rows. It is estimated from a sample of them.
    """
    sample = np.abs(weight_rows(np.arange(0, size, 1 + size // 200)))
    threshold = max(np.quantile(sample, max(1 - per_row / size, 0)) * (per_row < size), 1e-7)

    def pruned(block: slice) -> Sparse:
        rows = np.arange(block.start, block.stop)
        weights = np.ascontiguousarray(weight_rows(rows))
        weights[rows - block.start, rows] = 0
        places = np.flatnonzero(np.abs(weights) >= threshold)
        starts = np.searchsorted(places, np.arange(len(rows) + 1) * size)
        return mx.csr(weights.ravel()[places], places % size, starts, size)

    return mx.tidy(sp.vstack(in_blocks(pruned, size, BLOCK)))
