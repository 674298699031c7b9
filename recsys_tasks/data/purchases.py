"""Tells which events are purchases."""

import numpy as np

from recsys_tasks.data import matrices as mx
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.ingest.vocabulary import actions
from recsys_tasks.ingest.vocabulary.event_types import is_known_type


def is_purchase(dataset: Dataset) -> np.ndarray:
    """Returns an (events,) mask. A return is no purchase, but the purchase that it undoes is.

    An event of no known type is a purchase if it has an order id. In a source without orders,
    types or ratings, an amount or a quantity shows the same.
    """
    events = dataset.events
    if events.order is not None:
        result = events.order >= 0
    else:
        has_sales = events.amount is not None or events.units is not None
        result = np.full(len(events), has_sales and events.action is None and events.rating is None)
    if events.action is not None and events.type is not None and dataset.event_types is not None:
        is_unknown = np.array([*(not is_known_type(name) for name in dataset.event_types), True])
        result = (events.action == actions.PURCHASE) | (result & is_unknown[events.type])
    return result if events.weight is None else result & (events.weight > 0)


def bought(dataset: Dataset, since: int | None = None) -> Sparse:
    """Returns the (users, items) pairs with a purchase, or with one from the time `since` on."""
    is_counted = is_purchase(dataset)
    if since is not None and dataset.events.at is not None:
        is_counted &= dataset.events.at >= since
    return mx.binary(mx.keep(dataset.seen, dataset.pair_sums(is_counted) > 0))


def revenue(dataset: Dataset) -> np.ndarray:
    """Returns (events,): the amount of each purchase, minus that of each return, and else 0."""
    events = dataset.events
    if events.amount is None:
        return np.zeros(len(events))
    amount = np.nan_to_num(events.amount).astype(float)
    if events.action is not None:
        is_return = events.action == actions.RETURN
    else:
        is_return = np.zeros(len(events), bool) if events.weight is None else events.weight < 0
    return np.where(is_return, -np.abs(amount), amount * is_purchase(dataset))
