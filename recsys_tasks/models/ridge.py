"""Solves a small ridge regression for each row of a sparse matrix, by conjugate gradients."""

import numpy as np

from recsys_tasks.common.parallel import in_blocks, prefetch, vector_kernel
from recsys_tasks.data import matrices as mx
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.ranking.dense import Csr, dot

TOLERANCE = 1e-6  # a row is done once its squared residual has fallen to this share


def solve_rows(
    targets: Sparse,
    weights: np.ndarray,
    vectors: np.ndarray,
    penalties: np.ndarray,
    steps: int,
    start: np.ndarray | None = None,
    means: np.ndarray | None = None,
) -> np.ndarray:
    """Returns (rows, k): for each row, the x that is best after so many steps from `start`.

    It minimises the sum of weight * (target - x · vector)² over the row's entries, plus that of
    penalty * (x - mean)². `weights` has the shape (entries,), `vectors` (columns, k), `penalties`
    (k,), and `start` and `means` (rows, k). A row without entries gets zeros.
    """
    shape = targets.shape[0], vectors.shape[1]
    rows = np.zeros(shape, np.float32) if start is None else start.astype(np.float32)
    means = np.zeros((0, shape[1]), np.float32) if means is None else means
    fixed = mx.arrays(targets), weights, np.ascontiguousarray(vectors), penalties, means, steps
    in_blocks(lambda block: _solve(*fixed, block.start, block.stop, rows), len(rows))
    return rows


@vector_kernel
def _solve(
    targets: Csr,
    weights: np.ndarray,
    vectors: np.ndarray,
    penalties: np.ndarray,
    means: np.ndarray,
    steps: int,
    first: int,
    end: int,
    rows: np.ndarray,
) -> None:
    starts, columns, values = targets
    width, longest = rows.shape[1], 0
    for row in range(first, end):
        longest = max(longest, starts[row + 1] - starts[row])
    gathered = np.empty((longest, width), np.float32)  # gathered once, then read from the cache
    work = np.empty((3, width), np.float32)  # the residual, the direction, and its image
    for row in range(first, end):
        start, count = starts[row], starts[row + 1] - starts[row]
        for k in range(width):
            rows[row, k] *= count > 0
            mean = means[row, k] if len(means) and count else np.float32(0)
            work[0, k] = penalties[k] * (mean - rows[row, k])
        for at in range(count):
            column = np.uint32(columns[start + at])
            soon = np.int64(columns[min(start + at + 8, len(columns) - 1)]) * width
            for k in range(0, width, 16):
                prefetch(vectors, soon + k)
            for k in range(width):
                gathered[at, k] = vectors[column, k]
            error = weights[start + at] * (values[start + at] - dot(gathered, at, rows, row))
            for k in range(width):
                work[0, k] += error * gathered[at, k]
        for k in range(width):
            work[1, k] = work[0, k]
        squared_norm = dot(work, 0, work, 0)
        enough = max(TOLERANCE * squared_norm, 1e-12)
        for _ in range(steps):
            if squared_norm <= enough:
                break
            for k in range(width):
                work[2, k] = penalties[k] * work[1, k]
            for at in range(count):
                projection = weights[start + at] * dot(gathered, at, work, 1)
                for k in range(width):
                    work[2, k] += projection * gathered[at, k]
            step = squared_norm / dot(work, 1, work, 2)
            for k in range(width):
                rows[row, k] += step * work[1, k]
                work[0, k] -= step * work[2, k]
            previous_norm, squared_norm = squared_norm, dot(work, 0, work, 0)
            for k in range(width):
                work[1, k] = work[0, k] + squared_norm / previous_norm * work[1, k]
