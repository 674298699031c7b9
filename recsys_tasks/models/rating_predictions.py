"""Rating prediction for any user-item pair, on the source's rating scale."""

import numpy as np

from recsys_tasks.data import ids
from recsys_tasks.data import matrices as mx
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.errors import InputError
from recsys_tasks.models.base import RatingModel
from recsys_tasks.models.fit_context import Context

DAMPING = 5.0


def predict_ratings(
    model: RatingModel, context: Context, users: np.ndarray, items: np.ndarray
) -> np.ndarray:
    """Returns the model's rating for each pair, clipped to the scale. Arrays are (pairs,).

    Where an id is unknown, or the model cannot predict, the baseline is used instead.
    """
    ratings, scale = context.dataset.ratings, context.dataset.scale
    if scale is None or not context.dataset.counts.ratings.any():
        raise InputError("The source has no ratings, so none can be predicted.")
    known = (users != ids.UNKNOWN) & (items != ids.UNKNOWN)
    predicted = np.full(len(users), np.nan, np.float32)
    predicted[known] = model.predict(
        context.windowed(model).dataset, context, users[known], items[known]
    )
    if (missing := np.isnan(predicted)).any():
        predicted[missing] = baseline(ratings, users[missing], items[missing])
    return predicted.clip(*scale)


def baseline(ratings: Sparse, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Returns, for each pair, the overall mean plus damped item and user biases (Koren, 2008)."""
    mean = ratings.data.mean(dtype=float)
    residuals = mx.with_values(ratings, ratings.data - mean)
    item_bias = mx.column_sums(residuals) / (mx.column_counts(residuals) + DAMPING)
    residuals = mx.with_values(residuals, residuals.data - item_bias[residuals.indices])
    user_bias = mx.row_sums(residuals) / (mx.row_counts(residuals) + DAMPING)
    # UNKNOWN is -1, which picks the appended zero.
    return mean + np.append(user_bias, 0)[users] + np.append(item_bias, 0)[items]
