"""How far the likes have moved since a fit, and how an earlier fit is moved to tonight's items."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from recsys_tasks.common.serialization import Serializable
from recsys_tasks.data import ids
from recsys_tasks.data import matrices as mx
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.models.size_budget import Budget
from recsys_tasks.ranking.engine import Product

# A fit is reused while its drift is below these.
MAX_ITEM_CHANGE, MAX_ITEM_NEWS = 0.05, 0.01
MAX_RANKER_CHANGE, MAX_RANKER_NEWS = 0.1, 0.05


@dataclass(frozen=True)
class Drift(Serializable):
    """What has happened since a fit. That of several nights adds up."""

    nights: int = 0
    change: float = 0  # the share of the likes that were added, removed or changed
    # For a new like, the share of its item's other likes that are new too, less the share of all
    # likes that are new. It is 0 while tastes stay the same, and rises with new items and seasons.
    news: float = 0

    def __add__(self, other: Drift) -> Drift:
        return Drift(self.nights + other.nights, self.change + other.change, self.news + other.news)

    def keeps_items(self, budget: Budget) -> bool:
        """Returns whether what was learned about items is still good."""
        is_small = self.change < MAX_ITEM_CHANGE and self.news < MAX_ITEM_NEWS
        return is_small and self.nights < budget.reuse_nights and budget.reuse_nights > 1

    def keeps_ranker(self, budget: Budget) -> bool:
        is_small = self.change < MAX_RANKER_CHANGE and self.news < MAX_RANKER_NEWS
        return is_small and self.nights < budget.reuse_nights


@dataclass(frozen=True)
class Aged[T](Serializable):
    """Something that was learned, perhaps on an earlier night."""

    value: T
    drift: Drift


@dataclass(frozen=True)
class LikesThen(Serializable):
    """What a night records, for the next to measure its drift. See `ItemCounts`."""

    item_ids: pl.Series
    likes: np.ndarray
    sketch: np.ndarray
    sample_share: float

    @classmethod
    def of(cls, dataset: Dataset) -> LikesThen:
        counts = dataset.counts
        return cls(dataset.item_ids, counts.everyones_likes, counts.sketch, dataset.sample_share)


@dataclass(frozen=True)
class LastNight:
    """An earlier fit with the same settings, and what has changed since."""

    fit: Any
    items: np.ndarray  # (its items,): the current position, or UNKNOWN
    item_count: int  # tonight's
    drift: Drift  # from its night to this one

    @classmethod
    def of(cls, fit: Any, then: LikesThen, dataset: Dataset, nights: int) -> LastNight:
        counts, items = dataset.counts, ids.positions(dataset.item_ids, then.item_ids)
        moved = cls(fit, items, dataset.shape[1], Drift())
        likes = counts.everyones_likes
        growth = likes - moved.rows(then.likes)
        changed = np.abs(growth).sum() + then.likes[items == ids.UNKNOWN].sum()
        estimate = ((counts.sketch - moved.rows(then.sketch)) ** 2).sum()
        # The totals miss likes that replace others, which the sketch finds.
        change = max(changed / max(likes.sum(), 1), estimate / max(counts.strengths.sum(), 1))
        # With more or less memory, the likes that models train on change too.
        smaller, larger = sorted([then.sample_share, dataset.sample_share])
        change = max(change, 1 - smaller / larger)
        new = growth.clip(0)
        among_others = new @ ((new - 1) / (likes - 1).clip(1)) / max(new.sum(), 1)
        news = max(among_others - new.sum() / max(likes.sum(), 1), 0)
        return cls(fit, items, dataset.shape[1], Drift(nights, float(change), float(news)))

    @property
    def has_same_items(self) -> bool:
        return np.array_equal(self.items, np.arange(self.item_count))

    def rows(self, values: np.ndarray) -> np.ndarray:
        """Moves an array with a row for each of its items to tonight's. New items get zeros."""
        result, stays = (
            np.zeros((self.item_count, *values.shape[1:]), values.dtype),
            self.items >= 0,
        )
        result[self.items[stays]] = values[stays]
        return result

    def weights(self, matrix: Sparse) -> Sparse:
        """Moves one of its (items, items) matrices to tonight's items."""
        if self.has_same_items:
            return matrix
        rows, columns = mx.repeat_rows(matrix, self.items), self.items[matrix.indices]
        stays, shape = (rows >= 0) & (columns >= 0), (self.item_count, self.item_count)
        return mx.from_entries(rows[stays], columns[stays], matrix.data[stays], shape)

    def scores(self, product: Product) -> Product:
        """Moves the rows and columns of one of its (items, items) products to tonight's items."""
        if self.has_same_items:
            return product
        sources = self.rows(np.arange(1, len(self.items) + 1)) - 1
        left, right = (mx.take_rows(side, sources) for side in (product.left, product.right.T))
        return Product(left, right.T if isinstance(right, np.ndarray) else mx.tidy(right.T))
