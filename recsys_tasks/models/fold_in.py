"""Folds other users into a model whose `fit` gives a Scorer of the training users."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from recsys_tasks.data import ids
from recsys_tasks.data import matrices as mx
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.errors import InputError
from recsys_tasks.ranking.engine import Product
from recsys_tasks.ranking.reasons import LikedItemReason
from recsys_tasks.ranking.scorer import Scorer


def fold_in(fit: Scorer, dataset: Dataset, training_positions: Callable[[], np.ndarray]) -> Scorer:
    """Returns a Scorer for the dataset's users, from one that a fit gave for the training users.

    Unless it sums links, users keep their rows, and those who were not trained on get no scores.
    """
    users, reason = fit.users, fit.reason
    if isinstance(reason, LikedItemReason):
        if fit.sums_links:
            users, reason = reason.applied_to(dataset.liked)
            return replace(fit, users=users, reason=reason)
        reason = replace(reason, history=dataset.liked)
    if not isinstance(users, Product):
        if np.array_equal(training_positions(), np.arange(dataset.user_count)):
            return fit
        raise InputError("A model whose scores are not a Product needs a `fold_in` method.")
    rows = training_positions()
    columns = {name: ids.at(column, rows) for name, column in fit.user_columns.items()}
    users = replace(users, left=mx.take_rows(users.left, rows))
    return replace(fit, users=users, reason=reason, user_columns=columns)


def without_history(fit: Scorer) -> Scorer:
    """Drops the training users' likes from a Scorer, if `fold_in` does not need them."""
    if not (fit.sums_links and isinstance(fit.reason, LikedItemReason)):
        return fit
    users, reason = fit.reason.applied_to(mx.empty((0, fit.reason.history.shape[1])))
    return replace(fit, users=users, reason=reason)
