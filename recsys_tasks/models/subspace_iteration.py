"""Leading singular vectors by subspace iteration, as a start for factor models."""

import numpy as np

from recsys_tasks.common.parallel import in_blocks, one_blas_thread, threads_for, vector_kernel
from recsys_tasks.data import matrices as mx
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.ranking.dense import Csr

PARTS = 4  # fixed, so that sums are made in the same order on any machine


def leading_singular_vectors(matrix: Sparse, start: np.ndarray, rounds: int) -> np.ndarray:
    """Returns an approximate orthonormal basis of the leading right singular vectors.

    `matrix` has the shape (rows, columns). `start` and the result have the shape (columns, k).
    """
    vectors, rows, threads = start, matrix.shape[0], threads_for(matrix.nnz)
    if not matrix.nnz:
        return np.zeros_like(start)

    def gram_product(block: slice) -> np.ndarray:
        out = np.zeros_like(vectors)
        _add_gram_product(mx.arrays(matrix), block.start, block.stop, vectors, out)
        return out

    for _ in range(rounds):
        vectors = np.sum(in_blocks(gram_product, rows, -(-rows // PARTS), threads), axis=0)
        with one_blas_thread():
            eigenvalues, eigenvectors = np.linalg.eigh(vectors.T.astype(float) @ vectors)
        # The matrix's rank may be less than the number of vectors. The rest become 0.
        lengths = np.sqrt(np.where(eigenvalues > 1e-12 * eigenvalues[-1], eigenvalues, 0))
        vectors = vectors @ mx.safe_divide(eigenvectors, lengths).astype(np.float32)
    return vectors


@vector_kernel
def _add_gram_product(
    matrix: Csr, first: int, end: int, vectors: np.ndarray, out: np.ndarray
) -> None:
    """Adds Xᵀ @ X @ vectors to `out`, where X is the matrix's rows from `first` to `end`.

    It takes one pass, where SciPy would take two slower ones.
    """
    starts, columns, values = matrix
    image = np.empty(vectors.shape[1], np.float32)
    for row in range(first, end):
        image[:] = 0
        for at in range(starts[row], starts[row + 1]):
            column, value = np.uint32(columns[at]), values[at]
            for k in range(len(image)):
                image[k] += value * vectors[column, k]
        for at in range(starts[row], starts[row + 1]):
            column, value = np.uint32(columns[at]), values[at]
            for k in range(len(image)):
                out[column, k] += value * image[k]
