"""The `cooccurrence` model: item neighbours by the number of users that two items share."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from recsys_tasks.data import matrices as mx
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.statistics import column_means
from recsys_tasks.models import shared
from recsys_tasks.models.base import Model, Range
from recsys_tasks.models.fit_context import Context
from recsys_tasks.ranking.engine import Product
from recsys_tasks.ranking.neighbours import nearest
from recsys_tasks.ranking.scorer import Scorer


class Cooccurrence(Model):
    """For each item, the other items that its users had, by count."""

    name = "cooccurrence"

    signal: Literal["liked", "seen"] = "liked"
    """Count the users who `liked` both items, or all who have `seen` both."""
    weight: Literal["count", "rating", "amount"] = "count"
    """`rating` or `amount` (such as watch time) multiplies each count by the item's mean of it."""
    neighbours: Annotated[int, Field(ge=1, le=5000), Range(5, 1000)] = 100
    """How many neighbours are kept for each item."""

    def fit(self, dataset: Dataset, context: Context) -> Scorer:
        """Counts the users that each two items share, and keeps each item's highest counts.

        Each count is multiplied by the neighbour's mean rating or amount. With `weight = "count"`,
        the mean rating or amount only breaks ties.
        """
        pairs = dataset.pairs
        by_rating = self.weight != "amount" and dataset.ratings.nnz
        amounts = dataset.matrix(pairs.events if pairs.weight is None else pairs.weight)
        means = np.fmax(column_means(dataset.ratings if by_rating else amounts), 0)
        if self.weight == "count":
            users = dataset.counts.likes if self.signal == "liked" else dataset.counts.users
            # This is too small to outweigh a difference of one in the counts.
            tie_break = min(1e-4, 0.5 / max(users.max(initial=0), 1))
            means = 1 + tie_break * mx.safe_divide(means, means.max(initial=0, keepdims=True))

        def counts(part: Dataset) -> Product:
            interactions = mx.binary(part.liked if self.signal == "liked" else part.seen)
            return Product(mx.tidy(interactions.T), mx.scale_columns(interactions, means))

        neighbours = shared.summed_neighbours(
            dataset, lambda part, k: nearest(counts(part), k), self.neighbours
        )
        return shared.from_neighbours(
            dataset, neighbours, None if dataset.others else counts(dataset)
        )
