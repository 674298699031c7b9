"""Each user's likes, weighted by how many likes came after them."""

import numpy as np

from recsys_tasks.common.parallel import in_blocks, kernel
from recsys_tasks.data import matrices as mx
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.matrices import Sparse


class RecentLikes:
    """Each user's likes in the order of time."""

    def __init__(self, dataset: Dataset) -> None:
        assert dataset.pairs.last_at is not None
        self.liked, times = dataset.liked, dataset.pairs.last_at[dataset.is_like]
        self.later = np.empty(self.liked.nnz, np.int32)  # how many likes are strictly later
        fixed = self.liked.indptr, times, self.later
        in_blocks(lambda rows: _order(*fixed, rows.start, rows.stop), dataset.shape[0])

    def weighted(self, half_life: float) -> Sparse:
        """Returns (users, items): likes whose weight halves with every `half_life` later likes."""
        near = self.later < 5 * half_life
        weights = np.exp2(self.later[near].astype(np.float32) / np.float32(-half_life))
        kept = mx.keep(self.liked, near)
        return mx.with_values(kept, kept.data * weights)


@kernel
def _order(
    starts: np.ndarray,
    times: np.ndarray,
    later: np.ndarray,
    first: int,
    end: int,
) -> None:
    for row in range(first, end):
        start = starts[row]
        order = np.argsort(-times[start : starts[row + 1]], kind="mergesort")
        for k in range(len(order)):
            at, before = start + order[k], start + order[k - 1]
            later[at] = later[before] if k and times[at] == times[before] else k
