"""The top-N engine that all models use: scores are `left[rows] @ right`."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from recsys_tasks.common.parallel import in_blocks
from recsys_tasks.common.serialization import Serializable
from recsys_tasks.data import matrices as mx
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.ranking import dense, sparse
from recsys_tasks.ranking.allowed import Allowed
from recsys_tasks.ranking.top_n import Lists, from_heaps, new_heaps


class ScoreSource(Protocol):
    """Anything that can rank items for users, or for other items."""

    def top(self, rows: np.ndarray, n: int, allowed: Allowed, min_score: float = 0) -> Lists:
        """Returns the best `n` items for each of `rows`, by score times weight."""
        ...


class ScoreMatrix(ScoreSource, Protocol):
    """A `ScoreSource` that knows its number of columns."""

    @property
    def width(self) -> int: ...


@dataclass(frozen=True)
class Product(Serializable):
    """A score matrix `left @ right` that is never computed whole.

    `left` has the shape (rows, k), and `right` (k, items). Both are dense, or both are sparse.
    """

    left: Sparse | np.ndarray
    right: Sparse | np.ndarray
    # Sparse only: turns each dot product into a similarity, from the two squared lengths.
    measure: int = sparse.DOT
    sizes: tuple[np.ndarray, np.ndarray] | None = None  # of the rows, and of the columns
    shrinkage: float = 0.0

    @classmethod
    def same_for_all(cls, rows: int, scores: np.ndarray) -> Product:
        """Returns a matrix in which each of so many rows has the (items,) `scores`."""
        return cls(np.ones((rows, 1), np.float32), scores[None].astype(np.float32, copy=False))

    @property
    def width(self) -> int:
        """The number of columns, which are usually items."""
        return int(self.right.shape[1])

    def top(self, rows: np.ndarray, n: int, allowed: Allowed, min_score: float = 0) -> Lists:
        """Returns the best `n` columns for each of `rows`. See `ScoreSource.top`."""
        lists, places = Lists.empty(len(rows), n), np.flatnonzero(allowed.has_any(rows))
        rows, weights = rows[places].astype(np.int32), allowed.bounds
        if not (len(rows) and self.width):
            return lists
        tiles = dense.Tiles(self._vectors, weights) if self._is_dense else None
        score_to_sum = np.float32(0.99999) / max(weights.max(), sparse.MIN_POSITIVE_SCORE)
        limits = mx.arrays(allowed.hidden), allowed.shares

        def fill(block: slice) -> None:
            heaps = new_heaps(len(rows[block]), n, min_score)
            if tiles:
                users = np.ascontiguousarray(self.left[rows[block]], np.float32)
                tiles.collect(users, rows[block], *limits, heaps)
            else:
                sparse.collect(*self._operands, weights, score_to_sum, rows[block], *limits, heaps)
            lists[places[block]] = from_heaps(heaps)

        in_blocks(fill, len(rows), dense.USERS_PER_TILE if tiles else None)
        return lists

    def scores(self, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Returns the score of each of `items`, which has the shape (rows, k); 0 for EMPTY."""
        rows, items = rows.astype(np.int32), np.ascontiguousarray(items, np.int32)
        out = np.zeros(items.shape, np.float32)
        left = np.ascontiguousarray(self.left, np.float32) if self._is_dense else None
        vectors = self._vectors if self._is_dense else None

        def fill(block: slice) -> None:
            some = rows[block], items[block], out[block]
            if self._is_dense:
                dense.pair_scores(left, vectors, *some)
            else:
                sparse.pair_scores(
                    *self._operands, sparse.new_slots(self.width, items.shape[1]), *some
                )

        in_blocks(fill, len(rows))
        return out

    @property
    def _is_dense(self) -> bool:
        return isinstance(self.right, np.ndarray)

    @property
    def _vectors(self) -> np.ndarray:
        return np.ascontiguousarray(self.right.T, np.float32)

    @property
    def _operands(self) -> tuple[dense.Csr, dense.Csr, sparse.Measure]:
        """The arguments that the sparse kernels start with: left, right and the measure."""
        row_sizes, column_sizes = self.sizes or np.zeros((2, 0))
        measure = self.measure, row_sizes, column_sizes, np.float32(self.shrinkage)
        return mx.arrays(self.left), mx.arrays(self.right), measure
