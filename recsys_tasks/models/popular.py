"""The `popular` model: the most liked, trending or top-rated items."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from recsys_tasks.data import matrices as mx
from recsys_tasks.data import statistics
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.models import shared
from recsys_tasks.models.base import Choice, Model, Range
from recsys_tasks.models.fit_context import Context
from recsys_tasks.ranking.engine import Product
from recsys_tasks.ranking.reasons import CODES, FixedReason, ItemReason
from recsys_tasks.ranking.scorer import Scorer

Ranking = Literal["popular", "trending", "top_rated"]
SEGMENTS = 200
MIN_SCORE = 1e-6  # above 0, so that an item that nobody likes yet can still fill a list


class Popular(Model):
    """The same list for everyone, or for everyone in a segment."""

    name = "popular"

    ranking: Annotated[Ranking, Choice(("popular", "trending"))] = "popular"
    """By the count of likes, by likes that fade with age, or by Bayesian average rating."""
    half_life_days: Annotated[float | None, Field(gt=0), Range(0.5, 1000)] = None
    """How fast likes fade for `trending`. By default, it follows how fast events arrive."""
    by_segment: bool = False
    """Rank by the likes of users who share an attribute. Users without attributes get no rows."""

    def fit(self, dataset: Dataset, context: Context) -> Sparse | tuple[np.ndarray, ItemReason]:
        """Gives each item one score for all users, or with `by_segment` one for each segment."""
        if self.by_segment:
            groups, _ = dataset.user_segments(SEGMENTS)
            return shared.group_shares(groups, self.like_weights(dataset))
        return self.item_scores(dataset), ItemReason(self._reasons(dataset))

    def fold_in(self, fit: Any, dataset: Dataset, context: Context) -> Scorer:
        if self.by_segment:
            return Scorer(Product(dataset.user_segments(SEGMENTS)[0], fit), FixedReason("segment"))
        scores, reason = fit
        return Scorer(Product.same_for_all(dataset.shape[0], scores), reason)

    def like_weights(self, dataset: Dataset) -> Sparse:
        """Returns each like's weight, as (users, items): 1, or for `trending` fading with age."""
        if self.ranking != "trending":
            return mx.binary(dataset.liked)
        return statistics.votes(dataset, self.half_life_days or dataset.trend_days)

    def item_scores(self, dataset: Dataset) -> np.ndarray:
        """Returns (items,): a positive score for each item. Anonymous visits count too."""
        counts = dataset.counts
        if self.ranking == "top_rated" and counts.ratings.any():
            # Scores must be positive, so a scale that dips below zero is lifted.
            means = statistics.bayesian_ratings(counts.ratings, counts.rating_sums)
            scores = means - counts.lowest_rating
        else:
            scores = (
                self._votes(dataset)[0] if self.ranking == "trending" else counts.everyones_likes
            )
        return np.fmax(scores, MIN_SCORE).astype(np.float32)

    def _votes(self, dataset: Dataset) -> np.ndarray:
        if days := self.half_life_days:
            return dataset.summed(lambda part: statistics.trend_votes(part.everyone, days))
        return dataset.counts.trend

    def _reasons(self, dataset: Dataset) -> np.ndarray:
        """Returns the code of each item's reason."""
        names = "catalogue", "popular", "trending", "trending_week", "top_rated"
        kinds = (dataset.counts.everyones_likes > 0).astype(int)
        if self.ranking == "top_rated" and dataset.counts.ratings.any():
            kinds *= 4
        elif self.ranking == "trending" and dataset.everyone.has_times:
            every, *periods = self._votes(dataset)
            for kind, within in enumerate(periods, 2):  # whichever period gave most of the score
                kinds[2 * within > every] = kind
        return np.array([CODES[name] for name in names], np.int32)[kinds]
