"""Finds, for any users, the most similar of the training users."""

import numpy as np

from recsys_tasks.data import matrices as mx
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.models.fit_context import Context
from recsys_tasks.ranking.engine import Product
from recsys_tasks.ranking.neighbours import nearest


def nearest_peers(similarities: Product, k: int, context: Context) -> Sparse:
    """Returns the `k` best of (users, training users) similarities. Nobody is their own peer."""
    own = context.training_positions()
    users = np.flatnonzero(own >= 0)
    themselves = mx.from_entries(users, own[users], 1, (len(own), similarities.width))
    return nearest(similarities, k, hidden=themselves)
