"""Inputs and kinds of Scorer that several models have in common."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from recsys_tasks.data import matrices as mx
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.ranking.allowed import Allowed
from recsys_tasks.ranking.engine import Product
from recsys_tasks.ranking.neighbours import Neighbours, as_product, nearest
from recsys_tasks.ranking.reasons import FixedReason, LikedItemReason
from recsys_tasks.ranking.scorer import Scorer

Signal = Literal["liked", "rating"]
MAX_ITEMS_PER_GROUP = 1000


def signal(dataset: Dataset, kind: Signal) -> Sparse:
    """Returns the (users, items) matrix that similarities are computed from.

    If the source has no ratings, "rating" gives the strengths of the likes.
    """
    if kind == "liked":
        return mx.binary(dataset.liked)
    return dataset.ratings if dataset.counts.ratings.any() else dataset.liked


def from_neighbours(
    dataset: Dataset,
    neighbours: Sparse,
    all_similarities: Product | None = None,
    is_content: bool = False,
) -> Scorer:
    """Returns a Scorer that sums an item's weights from the user's likes, times their strengths.

    `neighbours` has the shape (items, items). `all_similarities` completes the lists of similar
    items that `neighbours` cannot fill. With `is_content`, a reason may name a shared attribute.
    """
    return Scorer(
        users=Product(dataset.liked, neighbours),
        reason=LikedItemReason(dataset.liked, neighbours, is_content),
        similar=Neighbours(neighbours, all_similarities)
        if all_similarities
        else as_product(neighbours),
        sums_links=True,
    )


def links_of(scorer: Scorer, dataset: Dataset) -> Sparse:
    """Returns a Scorer's (items, items) weights, which are empty if it has none."""
    if isinstance(scorer.reason, LikedItemReason) and not isinstance(scorer.reason.links, Product):
        return scorer.reason.links
    return mx.empty((dataset.shape[1],) * 2)


def summed_neighbours(
    dataset: Dataset, of_part: Callable[[Dataset, int], Sparse], k: int
) -> Sparse:
    """Returns (items, items): each item's `k` highest weights, summed over the dataset's parts.

    `of_part` gives so many of one part's highest weights. With several parts, three times `k` are
    kept along the way, so only a neighbour that is weak in every part can be missed.
    """
    if not dataset.others:
        return of_part(dataset, k)
    total = mx.empty((dataset.shape[1],) * 2)
    for part in dataset.parts():
        total = nearest(as_product(mx.tidy(total + of_part(part, 3 * k))), 3 * k)
    return nearest(as_product(total), k)


def group_shares(groups: Sparse, likes: Sparse) -> Sparse:
    """Returns (groups, items): the share of each group that likes each of its best items.

    `groups` has the shape (users, groups), and `likes` (users, items).
    """
    count = groups.shape[1]
    members = mx.column_sums(mx.scale_rows(groups, mx.row_counts(likes) > 0))
    shares = Product(mx.tidy(mx.scale_columns(groups, mx.safe_divide(1, members)).T), likes)
    allowed = Allowed.everything((count, likes.shape[1]))
    best = shares.top(np.arange(count), MAX_ITEMS_PER_GROUP, allowed)
    return best.matrix(likes.shape[1])


def no_lists(dataset: Dataset, note: str) -> Scorer:
    """Returns a Scorer that lists nothing, for data that the model cannot use.

    `note` says why in the run's summary. The lists that are served then come from the fallbacks.
    """
    users, items = dataset.shape
    zeros = Product(np.zeros((users, 1), np.float32), np.zeros((1, items), np.float32))
    return Scorer(zeros, FixedReason("catalogue"), notes=[note])


def co_liked(liked: Sparse, item_likes: np.ndarray | None = None) -> Sparse:
    """Removes isolated likes: those that are both the user's only like and the item's only like.

    Factors fitted to those are rounding noise, which would be mistaken for recommendations.
    `item_likes` has each item's likes, if `liked` holds only some users.
    """
    is_isolated = mx.repeat_rows(liked, mx.row_counts(liked) == 1)
    counts = mx.column_counts(liked) if item_likes is None else item_likes
    is_isolated[is_isolated] = counts[liked.indices[is_isolated]] == 1
    return mx.keep(liked, ~is_isolated)
