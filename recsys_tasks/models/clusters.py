"""The `clusters` model: k-means groups of users, each recommended what its members like."""

from typing import Annotated

import numpy as np
import polars as pl
from pydantic import Field
from threadpoolctl import threadpool_limits

from recsys_tasks.data import ids
from recsys_tasks.data import matrices as mx
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.models import shared
from recsys_tasks.models.als import Als
from recsys_tasks.models.base import Model, Range
from recsys_tasks.models.fit_context import Context
from recsys_tasks.ranking.allowed import Allowed
from recsys_tasks.ranking.engine import Product
from recsys_tasks.ranking.reasons import FixedReason
from recsys_tasks.ranking.scorer import Scorer

MAX_SAMPLE_USERS = 100_000  # this many users are enough to place the centres


class Clusters(Model):
    """Groups users by k-means on their ALS vectors, and recommends what the group likes."""

    name = "clusters"

    clusters: Annotated[int | None, Field(ge=1, le=10_000), Range(2, 300)] = None
    """By default, half the square root of the number of users."""

    def fit(self, dataset: Dataset, context: Context) -> tuple[np.ndarray, Sparse] | Scorer:
        """Clusters the users' normalised ALS vectors by k-means.

        An item's score is the share of the user's cluster that likes it.
        """
        from sklearn.cluster import KMeans

        tastes = _tastes(context)
        if not tastes.any():
            return shared.no_lists(dataset, "no two likes share a user or an item")
        fitted_users = np.flatnonzero(tastes.any(axis=1))
        sample = tastes[fitted_users[:: 1 + len(fitted_users) // MAX_SAMPLE_USERS]]
        count = self.clusters or max(round(len(fitted_users) ** 0.5 / 2), 2)
        count = min(count, len(np.unique(sample.round(3), axis=0)))
        with threadpool_limits(1):  # threads would add up the centres in a varying order
            centres = KMeans(count, max_iter=50, random_state=0).fit(sample).cluster_centers_
        groups = mx.take_rows(mx.identity(count), _nearest_centres(tastes, centres))
        return centres, shared.group_shares(groups, mx.binary(dataset.liked))

    def fold_in(self, fit: tuple[np.ndarray, Sparse], dataset: Dataset, context: Context) -> Scorer:
        centres, shares = fit
        labels = _nearest_centres(_tastes(context), centres)
        numbers = ids.at(pl.Series(np.arange(1, len(centres) + 1, dtype=np.int32)), labels)
        scores = Product(mx.take_rows(mx.identity(len(centres)), labels), shares)
        return Scorer(scores, FixedReason("similar_taste"), user_columns={"cluster": numbers})


def _tastes(context: Context) -> np.ndarray:
    factors = context.fit(context.settings(Als)).users
    assert isinstance(factors, Product)
    return mx.unit_rows(factors.left)


def _nearest_centres(tastes: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Returns the nearest centre to each unit vector, or -1 for a vector of zeros."""
    left = np.column_stack([tastes, tastes.any(axis=1)])
    right = np.column_stack([centres, 2 - (centres**2).sum(axis=1) / 2])  # 2 keeps scores positive
    allowed = Allowed.everything((len(left), len(right)))
    return Product(left, right.T).top(np.arange(len(left)), 1, allowed).items[:, 0]
