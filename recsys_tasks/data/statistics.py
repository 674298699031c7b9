"""Counts, averages and trends of a dataset's items and users."""

from typing import TYPE_CHECKING

import numpy as np

from recsys_tasks.common.parallel import kernel
from recsys_tasks.data import matrices as mx
from recsys_tasks.data.events import NO_TIME
from recsys_tasks.data.matrices import Sparse

if TYPE_CHECKING:
    from recsys_tasks.data.dataset import Dataset

MAX_HALVINGS = 60
MIN_VOTE = 1e-5  # once likes have faded away, their count still orders the items


def column_means(ratings: Sparse) -> np.ndarray:
    """Returns the mean of each column's stored entries, or NaN if it has none."""
    counts = mx.column_counts(ratings)
    return mx.column_sums(ratings) / np.where(counts > 0, counts, np.nan)


def row_means(ratings: Sparse) -> np.ndarray:
    """Returns the mean of each row's stored entries, or NaN if it has none."""
    counts = mx.row_counts(ratings)
    return mx.row_sums(ratings) / np.where(counts > 0, counts, np.nan)


def bayesian_ratings(counts: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Returns the Bayesian average of each item, given its ratings' number and sum; NaN if unrated.

    The prior is the mean of the item means. Its weight is a rated item's mean number of ratings.
    """
    rated = counts > 0
    if not rated.any():
        return np.full(len(counts), np.nan)
    weight, prior = counts[rated].mean(), (sums[rated] / counts[rated]).mean()
    return np.where(rated, (weight * prior + sums) / (weight + counts), np.nan)


def decayed_likes(dataset: Dataset, half_life_days: float) -> Sparse:
    """Returns the (users, items) likes, weighted 1 at the newest time and halved each half-life."""
    return mx.with_values(dataset.liked, fading(dataset.like_ages, half_life_days))


def votes(dataset: Dataset, half_life_days: float) -> Sparse:
    """Returns (users, items): what each like adds to its item's trend."""
    weights = fading(dataset.like_ages, half_life_days)
    return mx.with_values(dataset.liked, np.maximum(weights, np.float32(MIN_VOTE), out=weights))


def trend_votes(dataset: Dataset, half_life_days: float) -> np.ndarray:
    """Returns (3, items): all the votes, those within two half-lives, and those within a week."""
    every, ages = votes(dataset, half_life_days), dataset.like_ages
    recent = (np.flatnonzero(ages <= days) for days in (2 * half_life_days, 7))
    sums = (np.bincount(every.indices[at], every.data[at], every.shape[1]) for at in recent)
    return np.array([mx.column_sums(every), *sums])


def days_since(dataset: Dataset, owners: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the days since the first and the last event of each item, or of each user.

    `owners` has the one of each pair. Without an event they are 0 and infinite; without times, 0.
    """
    pairs = dataset.pairs
    if not dataset.has_times or pairs.first_at is None or pairs.last_at is None:
        return np.zeros(count, np.float32), np.zeros(count, np.float32)
    first, last = _first_and_last(owners, pairs.first_at, pairs.last_at, count)
    return dataset.days_ago(first), np.where(first > last, np.inf, dataset.days_ago(last))


@kernel
def _first_and_last(
    owners: np.ndarray, first_at: np.ndarray, last_at: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    first, last = np.full(count, -NO_TIME), np.full(count, NO_TIME)
    for pair, owner in enumerate(owners):
        first[owner] = min(first[owner], first_at[pair])
        last[owner] = max(last[owner], last_at[pair])
    return first, last


def fading(ages: np.ndarray, half_life: float) -> np.ndarray:
    """Returns weights that are 1 at age 0, and halve with every `half_life`."""
    # Numbers near the smallest that a float can hold are slow, and count for nothing.
    halvings = np.minimum(ages / np.float32(half_life), MAX_HALVINGS, dtype=np.float32)
    return np.exp2(-halvings, out=halvings)
