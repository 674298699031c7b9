"""Biased matrix factorisation of explicit ratings (Koren, Bell and Volinsky, 2009)."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from pydantic import Field

from recsys_tasks.common.serialization import Serializable
from recsys_tasks.data import matrices as mx
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.item_counts import ItemCounts
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.models import shared
from recsys_tasks.models.base import Range, RatingModel
from recsys_tasks.models.fit_context import Context
from recsys_tasks.models.ridge import solve_rows
from recsys_tasks.models.size_budget import budget_for
from recsys_tasks.ranking.approximate import similar_vectors
from recsys_tasks.ranking.engine import Product
from recsys_tasks.ranking.reasons import FixedReason
from recsys_tasks.ranking.scorer import Scorer

BIAS_PENALTY, NOISE_SHARE = 5.0, 1.2
SAMPLED_RATINGS_PER_ITEM = 500  # on large data, an item is trained on at most about this many


@dataclass(frozen=True)
class RatingFactors(Serializable):
    """A fit of `rating_mf`. Ratings are fitted less their `mean` and in units of `deviation`."""

    items: np.ndarray  # (items, factors + 1); the last column is the bias
    mean: float
    deviation: float
    penalty: float
    prior: Prior | None  # of the users; large data has none
    offset: float  # added to every score, because scores must be positive and ratings may not be
    ratings_when_cold: int  # the number of ratings at the last fit from scratch

    def suits(self, totals: ItemCounts) -> bool:
        """Returns whether the ratings still have about the number and the mean that were fitted."""
        count = totals.ratings.sum()
        has_moved = abs(totals.rating_sums.sum() / count - self.mean) > 0.1 * self.deviation
        return bool(
            self.prior is None and 0.9 < count / self.ratings_when_cold < 1.1 and not has_moved
        )

    def standardised(self, ratings: Sparse) -> Sparse:
        values = (ratings.data - np.float32(self.mean)) / np.float32(self.deviation)
        return mx.with_values(ratings, values)


@dataclass(frozen=True)
class Prior(Serializable):
    """Predicts a user's or an item's vector from which ratings it has, whatever their values.

    Vectors shrink towards this rather than towards 0. That gives the benefit of SVD++ (Koren, 2008)
    for the cost of one regression.
    """

    spread: float
    coefficients: np.ndarray

    @classmethod
    def fit(cls, ratings: Sparse, rows: np.ndarray, others: np.ndarray) -> Prior:
        counts, features = mx.row_counts(ratings), _prior_features(ratings, others, 1)
        spread = float(features[:, :-2].std()) or 1.0
        features[:, :-2] /= spread
        weighted = features.T * (counts / (counts + 10))
        penalty = 100 * np.eye(features.shape[1])
        return cls(spread, np.linalg.solve(weighted @ features + penalty, weighted @ rows))

    def means(self, ratings: Sparse, others: np.ndarray) -> np.ndarray:
        return (_prior_features(ratings, others, self.spread) @ self.coefficients).astype(
            np.float32
        )


class RatingMf(RatingModel):
    """Biased matrix factorisation of the ratings. Lists are ordered by predicted rating."""

    name = "rating_mf"

    factors: Annotated[int, Field(ge=1, le=1024), Range(4, 128)] = 32
    """The length of a user's or an item's vector."""
    regularization: Annotated[float | None, Field(gt=0), Range(2, 100)] = None
    """In units of the ratings' standard deviation, so that it suits any scale.

    By default it follows the size of the patterns that noise alone would make.
    """
    iterations: Annotated[int | None, Field(ge=1, le=1000)] = None
    """For a fit from scratch. By default 15, and 4 on large data."""

    def fit(self, dataset: Dataset, context: Context) -> RatingFactors | Scorer:
        """Fits item factors and biases to the ratings, by alternating least squares.

        On large data they are trained on a sample, and kept until the ratings have grown or shrunk
        by a tenth, or their mean has moved.
        """
        totals, count = dataset.counts, int(dataset.counts.ratings.sum())
        if not dataset.ratings.nnz:
            return shared.no_lists(dataset, "the source has no ratings")
        is_large, offset = budget_for(count).samples_ratings, -float(totals.lowest_rating[0])
        last = context.last_night(self) if is_large else None
        old = last.fit if last and isinstance(last.fit, RatingFactors) else None
        if last and old and old.suits(totals):
            items = last.rows(old.items)
            is_new = ~items.any(axis=1)
            items[is_new, -1] = _biases(totals, old.mean, old.deviation)[is_new]
            return replace(old, items=items, offset=offset)

        ratings = dataset.ratings
        mean, deviation = float(ratings.data.mean(dtype=float)), float(ratings.data.std()) or 1.0
        counts = mx.row_counts(ratings), mx.column_counts(ratings)
        noise = sum(np.sqrt(side_counts[side_counts > 0].mean()) for side_counts in counts)
        penalty = float(self.regularization or min(NOISE_SHARE * noise, 18 if is_large else np.inf))
        users = np.zeros((dataset.shape[0], self.factors + 1), np.float32)
        items = np.random.default_rng(0).normal(0, 0.1, (dataset.shape[1], self.factors + 1))
        items[:, -1] = _biases(totals, mean, deviation)
        items = items.astype(np.float32)
        fit = RatingFactors(items, mean, deviation, penalty, None, offset, count)
        by_user = fit.standardised(_sample_ratings(ratings, counts[1]) if is_large else ratings)
        by_item, steps = mx.tidy(by_user.T), 2 if is_large else 3

        def updated(ratings: Sparse, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
            prior = None if is_large else Prior.fit(ratings, rows, others)
            return _solved(ratings, others, penalty, steps, prior, rows)

        for _ in range(self.iterations or (4 if is_large else 15)):
            users = updated(by_user, users, items)
            items = updated(by_item, items, users)
        return replace(
            fit, items=items, prior=None if is_large else Prior.fit(by_user, users, items)
        )

    def fold_in(self, fit: RatingFactors, dataset: Dataset, context: Context) -> Scorer:
        """Solves each user's factors and bias from all their ratings."""
        items, steps = fit.items, 12 if fit.prior else 4
        users = _solved(fit.standardised(dataset.ratings), items, fit.penalty, steps, fit.prior)
        users *= np.float32(fit.deviation)
        users[:, -1] += fit.mean + fit.offset
        right, similar = context.learn(
            f"{self.key}-vectors",
            lambda _: (
                np.column_stack([_with_ones(items), items[:, -1] * np.float32(fit.deviation)]),
                similar_vectors(items[:, :-1]),
            ),
        )
        left = np.column_stack([users, np.ones(len(users), np.float32)])
        metrics = {"lift": fit.offset, "ratings_when_cold": fit.ratings_when_cold}
        return Scorer(Product(left, right.T), FixedReason("predicted"), similar, metrics=metrics)

    def predict(
        self, dataset: Dataset, context: Context, users: np.ndarray, items: np.ndarray
    ) -> np.ndarray:
        """Returns each pair's score without the offset that made it positive."""
        scorer = context.fit(self)
        assert isinstance(scorer.users, Product)
        return scorer.users.scores(users, items[:, None])[:, 0] - scorer.metrics.get("lift", np.nan)


def _biases(totals: ItemCounts, mean: float, deviation: float) -> np.ndarray:
    """Returns each item's mean standardised rating, drawn towards 0."""
    return (
        (totals.rating_sums - mean * totals.ratings) / deviation / (totals.ratings + BIAS_PENALTY)
    )


def _sample_ratings(ratings: Sparse, counts: np.ndarray) -> Sparse:
    """Samples about SAMPLED_RATINGS_PER_ITEM of each item's ratings, or all if it has fewer."""
    chances = mx.safe_divide(SAMPLED_RATINGS_PER_ITEM, counts).astype(np.float32)[ratings.indices]
    return mx.keep(ratings, np.random.default_rng(0).random(ratings.nnz, np.float32) < chances)


def _solved(
    ratings: Sparse,
    others: np.ndarray,
    penalty: float,
    steps: int,
    prior: Prior | None,
    start: np.ndarray | None = None,
) -> np.ndarray:
    """Returns one side's vectors, with the other side's fixed. `ratings` is (rows, others)."""
    penalties = np.full(others.shape[1], penalty, np.float32)
    penalties[-1] = BIAS_PENALTY
    targets = mx.with_values(ratings, ratings.data - others[:, -1].copy()[ratings.indices])
    weights, means = (
        np.ones(ratings.nnz, np.float32),
        prior.means(ratings, others) if prior else None,
    )
    return solve_rows(targets, weights, _with_ones(others), penalties, steps, start, means)


def _with_ones(vectors: np.ndarray) -> np.ndarray:
    """Returns the vectors with 1 in place of the bias, which is what the other side's meets."""
    result = vectors.copy()
    result[:, -1] = 1
    return result


def _prior_features(ratings: Sparse, others: np.ndarray, spread: float) -> np.ndarray:
    counts = mx.row_counts(ratings)
    mean_others = (mx.binary(ratings) @ others) / (counts[:, None] + 2)
    return np.column_stack([mean_others / spread, np.log1p(counts), np.ones(len(counts))])
