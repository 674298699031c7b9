"""RP3beta: a random walk with a penalty on popular items (Paudel et al., 2016)."""

from typing import Annotated

import numpy as np
from pydantic import Field

from recsys_tasks.data import matrices as mx
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.models import shared
from recsys_tasks.models.base import Choice, Model, Range
from recsys_tasks.models.fit_context import Context
from recsys_tasks.models.random_walk import random_walk
from recsys_tasks.ranking.engine import Product
from recsys_tasks.ranking.neighbours import nearest
from recsys_tasks.ranking.scorer import Scorer


class Rp3beta(Model):
    """A random walk from item to user to item, with popular destinations held back."""

    name = "rp3beta"

    alpha: Annotated[float, Field(ge=0, le=4), Range(0.1, 1.5, log=False)] = 0.6
    """The power of each step's probability."""
    beta: Annotated[float, Field(ge=0, le=4), Range(0, 0.8, log=False)] = 0.3
    """A destination's weight is divided by its popularity to this power."""
    neighbours: Annotated[int, Field(ge=1, le=5000), Range(10, 1000)] = 200
    """How many destinations are kept for each item."""
    normalise: Annotated[bool, Choice((False, True))] = False
    """Make each item's kept weights add up to 1."""

    def fit(self, dataset: Dataset, context: Context) -> Scorer:
        """Computes the (items, items) weights of a walk from an item to a user to an item.

        Each step's probability is raised to `alpha`, and each weight is divided by the
        destination's popularity to the power `beta`. Each item keeps its `neighbours` largest
        weights.
        """
        popularity = dataset.counts.likes.clip(1)

        def walk(part: Dataset) -> Product:
            liked, activity = mx.binary(part.liked), mx.row_counts(part.liked).clip(1)
            weights = popularity**-self.alpha, popularity**-self.beta, activity**-self.alpha
            return random_walk(
                _thinned(liked, popularity, context.budget.walk_users), liked, *weights
            )

        own = walk(dataset)
        neighbours = shared.summed_neighbours(
            dataset,
            lambda part, k: nearest(own if part is dataset else walk(part), k),
            self.neighbours,
        )
        if self.normalise:
            factors = mx.safe_divide(1, mx.row_sums(neighbours))
            neighbours = mx.scale_rows(neighbours, factors)
            own = Product(mx.scale_rows(own.left, factors), own.right)
        return shared.from_neighbours(dataset, neighbours, None if dataset.others else own)


def _thinned(liked: mx.Sparse, popularity: np.ndarray, most: int | None) -> mx.Sparse:
    """Keeps about `most` likes of each item, and weights them to stand for all."""
    if most is None:
        return liked
    chances = (most / popularity).clip(max=1).astype(np.float32)
    draws = np.random.default_rng(0).random(liked.nnz, np.float32)
    return mx.scale_columns(mx.keep(liked, draws < chances[liked.indices]), 1 / chances)
