"""The features that the two towers read."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from recsys_tasks.data import matrices as mx
from recsys_tasks.data import statistics
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.data.terms import Terms

POPULAR_ITEMS = 1000
SEGMENTS, GENRES, GROUPS, TOPICS = 100, 32, 8, 32


@dataclass(frozen=True)
class UserInputs:
    """The sources of the user tower's features.

    Features are computed for each batch, so that the item being predicted can be left out.
    """

    attributes: Sparse  # (users, segments)
    feedback: Sparse  # (users, items): a like's strength, or -0.5 for a pair that is no like
    popular: Sparse  # (items, most popular items): one-hot
    genres: Sparse  # (items, categories)

    def rows(self, users: np.ndarray, without: np.ndarray | None = None) -> np.ndarray:
        """Returns the (users, features) inputs. `without` holds an item to omit for each user."""
        history = self.feedback[users]
        if without is not None:
            history = mx.keep(mx.tidy(history), history.indices != mx.repeat_rows(history, without))
        popular_history = mx.unit_rows(mx.tidy(history @ self.popular)).toarray()
        counts = (mx.binary(history) @ self.genres).toarray()
        by_genre = (history @ self.genres).toarray() / (counts + 1)
        activity = np.log1p(mx.row_counts(history))[:, None] / 5
        parts = [
            self.attributes[users].toarray(),
            3 * popular_history,
            by_genre,
            mx.unit_rows(counts),
            activity,
        ]
        return np.hstack(parts, dtype=np.float32)


def user_inputs(dataset: Dataset) -> UserInputs:
    seen = dataset.seen
    return UserInputs(
        attributes=dataset.user_segments(SEGMENTS)[0],
        feedback=mx.with_values(seen, np.where(dataset.is_like, seen.data, np.float32(-0.5))),
        popular=_most_popular(dataset),
        genres=dataset.item_attributes.segments(GENRES, binned=False)[0],
    )


def item_inputs(dataset: Dataset, terms: Terms) -> Sparse:
    """Returns the (items, features) inputs: attributes, statistics, topics and one-hot ids.

    Only the most popular items have a one-hot id.
    """
    attributes = dataset.item_attributes
    numbers = [*attributes.numbers.to_numpy().T, np.log1p(dataset.counts.likes)]
    if dataset.ratings.nnz:
        groups = dataset.user_segments(GROUPS)[0].toarray().T
        for members in np.ones(dataset.shape[0]), *groups:
            theirs = mx.tidy(dataset.ratings[members > 0])
            sums = mx.column_counts(theirs), mx.column_sums(theirs)
            numbers.append(statistics.bayesian_ratings(*sums))
    if dataset.has_times:
        trend = statistics.decayed_likes(dataset, dataset.trend_days)
        numbers.append(np.log1p(mx.column_sums(trend)))
    dense = np.column_stack([*map(_standardise, numbers), _topics(terms.weights)])
    return mx.tidy(
        sp.hstack([sp.csr_array(dense), attributes.segments(SEGMENTS)[0], _most_popular(dataset)])
    )


def _most_popular(dataset: Dataset) -> Sparse:
    """Returns an (items, most popular items) matrix that one-hot encodes the most liked items."""
    counts = dataset.counts.likes
    best = np.argsort(-counts, kind="stable")[: min(POPULAR_ITEMS, (counts > 0).sum())]
    return mx.from_entries(best, np.arange(len(best)), 1, (len(counts), len(best)))


def _standardise(values: np.ndarray) -> np.ndarray:
    """Returns z-scores, clipped to 8 either way. Missing values count as the mean."""
    if not (present := np.isfinite(values)).any():
        return np.zeros(len(values))
    centred = np.where(present, values - values[present].mean(), 0)
    return (centred / (centred.std() or 1)).clip(-8, 8)


def _topics(terms: Sparse) -> np.ndarray:
    """Reduces (items, terms) weights to unit vectors of up to TOPICS numbers, by truncated SVD."""
    from sklearn.utils.extmath import randomized_svd

    if not terms.nnz:
        return np.zeros((terms.shape[0], 0))
    left, singular_values, _ = randomized_svd(mx.unit_rows(terms), TOPICS, n_iter=3, random_state=0)
    return mx.unit_rows(left * singular_values)
