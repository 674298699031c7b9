"""Tells the items that users chose, such as by buying them, from those they only looked at."""

from typing import TYPE_CHECKING

import numpy as np

from recsys_tasks.data import matrices as mx
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.ingest.vocabulary import actions

if TYPE_CHECKING:
    from recsys_tasks.data.dataset import Dataset


def has_both_kinds(dataset: Dataset) -> bool:
    """Returns whether some events are choices and some are not."""
    return bool(0 < dataset.counts.choice_events.sum() < dataset.counts.events.sum())


def chosen(dataset: Dataset) -> Sparse:
    """Returns the (users, items) likes that have an approval or a purchase among their events."""
    if dataset.events.action is None:
        return mx.empty(dataset.shape)
    return mx.keep(dataset.liked, dataset.pair_sums(is_choice(dataset))[dataset.is_like] > 0)


def is_choice(dataset: Dataset) -> np.ndarray:
    """Returns an (events,) mask of the approvals and purchases."""
    if (action := dataset.events.action) is None:
        return np.zeros(len(dataset.events), bool)
    return (action == actions.APPROVAL) | (action == actions.PURCHASE)
