"""Item-based nearest neighbours (Sarwar et al., 2001; Deshpande and Karypis, 2004)."""

from typing import Annotated

import numpy as np
from pydantic import Field

from recsys_tasks.data import matrices as mx
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.models import shared
from recsys_tasks.models.base import Choice, Range, RatingModel
from recsys_tasks.models.fit_context import Context
from recsys_tasks.ranking.engine import Product
from recsys_tasks.ranking.neighbour_ratings import neighbour_means
from recsys_tasks.ranking.neighbours import Similarity, nearest, similarity
from recsys_tasks.ranking.scorer import Scorer


class Knn(RatingModel):
    """The settings that both kinds of neighbour model have."""

    similarity: Annotated[Similarity, Choice(("cosine", "jaccard"))] = "cosine"
    """`cosine`, `pearson` (centred cosine; always on ratings), `jaccard` or `euclidean`."""
    signal: Annotated[shared.Signal, Choice(("liked", "rating"))] = "liked"
    """Compare who `liked` what, or the `rating` values."""
    neighbours: Annotated[int, Field(ge=1, le=5000), Range(5, 1000)] = 100
    """How many neighbours count."""
    shrinkage: Annotated[float, Field(ge=0), Range(0.1, 1000)] = 10
    """Added to the similarity's denominator, so that a few shared events count for little."""

    def similarities(self, dataset: Dataset, items: bool) -> Product:
        """Returns the (items, items) similarities if `items`, or else the (users, users) ones."""
        vectors = self.vectors(dataset)
        return similarity(mx.tidy(vectors.T) if items else vectors, self.similarity, self.shrinkage)

    def vectors(self, dataset: Dataset) -> mx.Sparse:
        """Returns the (users, items) matrix whose rows or columns are compared."""
        # Likes are all equal, so centring them would leave nothing.
        return shared.signal(dataset, "rating" if self.similarity == "pearson" else self.signal)


class ItemKnn(Knn):
    """Recommends the nearest neighbours of the items that a user liked."""

    name = "item_knn"

    def fit(self, dataset: Dataset, context: Context) -> Scorer:
        """Finds each item's nearest items. A score sums the similarities to the user's likes."""
        similarities = self.similarities(dataset, items=True)
        return shared.from_neighbours(dataset, nearest(similarities, self.neighbours), similarities)

    def predict(
        self, dataset: Dataset, context: Context, users: np.ndarray, items: np.ndarray
    ) -> np.ndarray:
        """Returns the weighted mean of the user's ratings of the most similar items."""
        similarities = self.similarities(dataset, items=True)
        return neighbour_means(similarities, items, dataset.ratings, users, self.neighbours)
