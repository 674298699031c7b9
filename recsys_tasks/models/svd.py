"""PureSVD: a truncated singular value decomposition (Cremonesi, Koren and Turrin, 2010)."""

from typing import Annotated

import numpy as np
from pydantic import Field

from recsys_tasks.data.dataset import Dataset
from recsys_tasks.models import shared
from recsys_tasks.models.base import Model, Range
from recsys_tasks.models.fit_context import Context
from recsys_tasks.ranking.approximate import similar_vectors
from recsys_tasks.ranking.engine import Product
from recsys_tasks.ranking.reasons import LikedItemReason
from recsys_tasks.ranking.scorer import Scorer

ZERO_TOLERANCE = 1e-6


class Svd(Model):
    """A truncated singular value decomposition of the likes."""

    name = "svd"

    factors: Annotated[int, Field(ge=1, le=2048), Range(2, 256)] = 32
    """How many singular vectors are kept: at most half as many as there are users or items."""

    def fit(self, dataset: Dataset, context: Context) -> Scorer:
        """Finds V, the (items, factors) leading singular vectors. Scores are `liked @ V @ Vᵀ`."""
        from sklearn.utils.extmath import randomized_svd

        liked = shared.co_liked(dataset.liked)
        if not liked.nnz:
            return shared.no_lists(dataset, "no two likes share a user or an item")
        # At full rank the likes come back exactly, and every unseen item scores 0.
        rank = max(min(self.factors, min(liked.shape) // 2), 1)
        _, singular_values, right = randomized_svd(liked, rank, n_iter=5, random_state=0)
        items = np.ascontiguousarray(
            right[singular_values > ZERO_TOLERANCE * singular_values[0]].T, np.float32
        )
        items[np.linalg.norm(items, axis=1) < ZERO_TOLERANCE] = 0
        return Scorer(
            users=Product(liked @ items, items.T),
            reason=LikedItemReason(liked, Product(items, items.T)),
            similar=similar_vectors(items * singular_values[: items.shape[1]]),
            sums_links=True,
        )
