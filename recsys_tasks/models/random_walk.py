"""Item-to-item weights from a two-step random walk, as in RP3beta (Paudel et al., 2016)."""

import numpy as np

from recsys_tasks.data import matrices as mx
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.ranking.engine import Product


def random_walk(
    sources: Sparse,
    targets: Sparse,
    source_weights: np.ndarray,
    target_weights: np.ndarray,
    group_weights: np.ndarray | None = None,
) -> Product:
    """Returns the (items, items) weights of a walk from an item to a group, and on to an item.

    A group is a user, or a part of a user's history. `sources` and `targets` have the shape
    (groups, items), and hold the items by which the walk enters and leaves each group. The weights
    of items have the shape (items,), and those of groups (groups,).
    """
    first_step = mx.scale_rows(mx.tidy(sources.T), source_weights)
    second_step = mx.scale_columns(targets, target_weights)
    if group_weights is not None:
        second_step = mx.scale_rows(second_step, group_weights)
    return Product(first_step, second_step)
