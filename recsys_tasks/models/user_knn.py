"""User-based nearest neighbours (Resnick et al., 1994)."""

from typing import Annotated

import numpy as np
from pydantic import Field

from recsys_tasks.data import matrices as mx
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.data.statistics import decayed_likes, row_means
from recsys_tasks.models.base import Range
from recsys_tasks.models.fit_context import Context
from recsys_tasks.models.item_knn import Knn
from recsys_tasks.models.peers import nearest_peers
from recsys_tasks.ranking.engine import Product
from recsys_tasks.ranking.neighbour_ratings import neighbour_means
from recsys_tasks.ranking.neighbours import similarity
from recsys_tasks.ranking.reasons import FixedReason
from recsys_tasks.ranking.scorer import Scorer


class UserKnn(Knn):
    """Recommends what the most similar users liked."""

    name = "user_knn"

    centred: bool = True
    """Predict from how far each neighbour's rating is from their own mean."""
    half_life_days: Annotated[float | None, Field(gt=0), Range(1, 3000)] = None
    """A neighbour's like counts half as much for every so many days of its age."""

    def fit(self, dataset: Dataset, context: Context) -> tuple[Sparse, Sparse]:
        """Keeps the training users' vectors and their likes."""
        context.training_positions()
        days = self.half_life_days
        return self.vectors(dataset), decayed_likes(dataset, days) if days else dataset.liked

    def fold_in(self, fit: tuple[Sparse, Sparse], dataset: Dataset, context: Context) -> Scorer:
        """Finds each user's nearest users. A score sums their likes, weighted by similarity."""
        others, likes = fit
        scores = similarity(self.vectors(dataset), self.similarity, self.shrinkage, others)
        peers = nearest_peers(scores, self.neighbours, context)
        return Scorer(Product(peers, likes), FixedReason("similar_taste"))

    def predict(
        self, dataset: Dataset, context: Context, users: np.ndarray, items: np.ndarray
    ) -> np.ndarray:
        """Returns the weighted mean of the item's ratings by the most similar users who rated it.

        With `centred`, it averages their deviations from their own means, and adds the user's mean.
        """
        ratings = dataset.ratings
        means = row_means(ratings) if self.centred else np.zeros(dataset.shape[0])
        by_item = mx.tidy(mx.with_values(ratings, ratings.data - mx.repeat_rows(ratings, means)).T)
        similarities = self.similarities(dataset, items=False)
        return means[users] + neighbour_means(similarities, users, by_item, items, self.neighbours)
