"""Sparse matrices in the one layout that the kernels take: CSR, float32, int32 positions."""

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from recsys_tasks.common.parallel import kernel, leaf_kernel
from recsys_tasks.common.serialization import digest

type Sparse = sp.csr_array


def csr(data: ArrayLike, columns: np.ndarray, starts: np.ndarray, width: int) -> Sparse:
    """Builds a matrix from CSR arrays. SciPy calls `starts` indptr, and `columns` indices."""
    parts = (
        np.ascontiguousarray(data, np.float32),
        columns.astype(np.int32, copy=False),
        starts.astype(np.int32, copy=False),
    )
    return sp.csr_array(parts, shape=(len(starts) - 1, width))


def tidy(matrix: sp.sparray | np.ndarray) -> Sparse:
    """Converts any matrix to float32 CSR, with each row's columns sorted and duplicates summed."""
    rows = sp.csr_array(matrix)
    rows.sum_duplicates()
    return csr(rows.data, rows.indices, rows.indptr, rows.shape[1])


def from_entries(
    rows: ArrayLike, columns: ArrayLike, values: ArrayLike, shape: tuple[int, int]
) -> Sparse:
    """Builds a matrix from coordinates and values. Entries at the same coordinates are summed."""
    coordinates = np.asarray(rows, np.int32), np.asarray(columns, np.int32)
    data = np.broadcast_to(np.asarray(values, np.float32), coordinates[0].shape)
    return tidy(sp.coo_array((data, coordinates), shape=shape))


def empty(shape: tuple[int, int]) -> Sparse:
    return from_entries([], [], 1, shape)


def identity(size: int) -> Sparse:
    return csr(np.ones(size), np.arange(size), np.arange(size + 1), size)


def arrays(matrix: Sparse) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns a matrix as kernels take it: row starts, columns and values."""
    return matrix.indptr, matrix.indices, matrix.data


def content_digest(matrix: Sparse) -> str:
    """Returns a hash of the matrix, for caching what is computed from it."""
    return digest(*(part.tobytes() for part in arrays(matrix)))


def with_values(matrix: Sparse, values: ArrayLike) -> Sparse:
    """Returns a matrix with the same stored positions and new `values`, of shape (entries,)."""
    return csr(values, matrix.indices, matrix.indptr, matrix.shape[1])


def binary(matrix: Sparse) -> Sparse:
    """Returns the matrix with every stored entry set to 1, stored zeros included."""
    return with_values(matrix, np.ones(matrix.nnz, np.float32))


def keep(matrix: Sparse, mask: np.ndarray) -> Sparse:
    """Returns the matrix with only the entries that `mask`, of shape (entries,), marks."""
    if mask.all():
        return matrix
    starts, columns, values = _keep(*arrays(matrix), mask, int(mask.sum()))
    return csr(values, columns, starts, matrix.shape[1])


def take_rows[Matrix: (Sparse, np.ndarray)](matrix: Matrix, rows: np.ndarray) -> Matrix:
    """Returns these rows of a matrix. A negative position gives a row of zeros."""
    places = np.flatnonzero(rows >= 0)
    choice = from_entries(places, rows[places], 1, (len(rows), matrix.shape[0]))
    return choice @ matrix if isinstance(matrix, np.ndarray) else tidy(choice @ matrix)


def find(matrix: Sparse, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Returns where in `matrix.data` each (row, column) is stored, or -1."""
    return _find(arrays(matrix), rows.astype(np.int32), columns.astype(np.int32))


def values_at(matrix: Sparse, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Returns the value of each (row, column), which is 0 if none is stored."""
    entries, values = find(matrix, rows, columns), np.zeros(len(rows), np.float32)
    values[entries >= 0] = matrix.data[entries[entries >= 0]]
    return values


def row_counts(matrix: Sparse) -> np.ndarray:
    """Returns the number of stored entries in each row."""
    return np.diff(matrix.indptr)


def column_counts(matrix: Sparse) -> np.ndarray:
    """Returns the number of stored entries in each column, as floats."""
    return bincount(matrix.indices, matrix.shape[1])


def row_sums(matrix: Sparse) -> np.ndarray:
    return _row_sums(matrix.indptr, matrix.data)


def column_sums(matrix: Sparse) -> np.ndarray:
    return _column_sums(matrix.indices, matrix.data, matrix.shape[1])


def repeat_rows(matrix: Sparse, by_row: np.ndarray) -> np.ndarray:
    """Repeats each row's value once for each of its entries: from (rows,) to (entries,)."""
    return np.repeat(by_row, row_counts(matrix))


def scale_rows(matrix: Sparse, factors: np.ndarray) -> Sparse:
    return with_values(matrix, matrix.data * repeat_rows(matrix, factors.astype(np.float32)))


def scale_columns(matrix: Sparse, factors: np.ndarray) -> Sparse:
    return with_values(matrix, matrix.data * factors.astype(np.float32)[matrix.indices])


def squared_lengths(matrix: Sparse) -> np.ndarray:
    """Returns the squared Euclidean length of each row."""
    return row_sums(with_values(matrix, matrix.data**2))


def safe_divide(numerator: ArrayLike, denominator: np.ndarray) -> np.ndarray:
    """Divides element by element, and gives 0 where the denominator is 0."""
    return np.asarray(numerator) / np.where(denominator == 0, np.inf, denominator)


def unit_rows[Matrix: (Sparse, np.ndarray)](matrix: Matrix) -> Matrix:
    """Scales each row to length 1. Rows of zeros stay zero."""
    if isinstance(matrix, np.ndarray):
        return safe_divide(matrix, np.linalg.norm(matrix, axis=1, keepdims=True)).astype(np.float32)
    return scale_rows(matrix, safe_divide(1, np.sqrt(squared_lengths(matrix))))


@leaf_kernel
def entry_of(matrix: tuple, row: int, column: int) -> int:
    """Returns where (row, column) is stored, or -1, by binary search in the sorted row."""
    starts, columns, _ = matrix
    at, size = np.int64(starts[row]), np.int64(starts[row + 1] - starts[row])
    if size == 0:
        return -1
    while size > 1:
        half = size >> 1
        at += half * (columns[at + half] <= column)
        size -= half
    return int(at) if columns[at] == column else -1


@kernel
def _find(matrix: tuple, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    entries = np.empty(len(rows), np.int32)
    for k in range(len(rows)):
        entries[k] = entry_of(matrix, rows[k], columns[k])
    return entries


@kernel
def _keep(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, mask: np.ndarray, total: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    new_starts = np.zeros(len(starts), np.int32)
    new_columns, new_values = np.empty(total + 1, np.int32), np.empty(total + 1, np.float32)
    count = 0
    for row in range(len(starts) - 1):
        for at in range(starts[row], starts[row + 1]):
            new_columns[count], new_values[count] = columns[at], values[at]
            count += mask[at]  # an `if` here would often be mispredicted
        new_starts[row + 1] = count
    return new_starts, new_columns[:total], new_values[:total]


@kernel
def bincount(columns: np.ndarray, width: int) -> np.ndarray:
    """Counts each value below `width`. np.bincount would first copy the values to 64 bits."""
    counts = np.zeros(width)
    for column in columns:
        counts[column] += 1
    return counts


# These two sum in float64 without a copy. SciPy's float32 sums lose precision over many entries.


@kernel
def _row_sums(starts: np.ndarray, values: np.ndarray) -> np.ndarray:
    sums = np.zeros(len(starts) - 1)
    for row in range(len(sums)):
        total = 0.0
        for at in range(starts[row], starts[row + 1]):
            total += values[at]
        sums[row] = total
    return sums


@kernel
def _column_sums(columns: np.ndarray, values: np.ndarray, width: int) -> np.ndarray:
    sums = np.zeros(width)
    for at in range(len(columns)):
        sums[np.uint32(columns[at])] += values[at]
    return sums
