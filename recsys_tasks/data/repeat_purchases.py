"""How often and how lately each user has bought each item."""

from functools import cached_property

import numpy as np

from recsys_tasks.data import matrices as mx
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.data.statistics import fading
from recsys_tasks.data.visits import visit_numbers


class RepeatPurchases:
    """Counts the events that `mask` marks, of pairs that are likes. A pair counts once a visit.

    Arrays have a value for each entry of `pairs`, unless they say otherwise. Times are in days.
    """

    def __init__(self, dataset: Dataset, mask: np.ndarray) -> None:
        self.dataset, counts = dataset, dataset.pairs.events
        mask = mask & np.repeat(dataset.is_like, counts)
        pair = np.repeat(np.arange(len(counts), dtype=np.int64), counts)[mask]
        events = dataset.events.take(mask)
        if events.at is None:  # each event then counts as a visit
            visit, days = (
                np.arange(len(events)) - np.searchsorted(pair, pair),
                np.zeros(len(events)),
            )
        else:
            visit, days = visit_numbers(events), dataset.days_ago(events.at)
        _, kept = np.unique(pair * (visit.max(initial=0) + 1) + visit, return_index=True)
        self.user_visits = np.zeros(dataset.shape[0], np.int32)  # (users,)
        np.maximum.at(self.user_visits, events.user, visit.astype(np.int32) + 1)
        # These have a value for each purchase, by pair and then from oldest to newest.
        self.days, self.items, self.users = days[kept], events.item[kept], events.user[kept]
        self.later_visits = self.user_visits[self.users] - 1 - visit[kept]
        self.units = np.ones(len(kept)) if events.quantity is None else events.quantity[kept]

        bounds = np.flatnonzero(np.diff(pair[kept], prepend=-1, append=-1))
        self.first, self.last, self.count = bounds[:-1], bounds[1:] - 1, np.diff(bounds)
        self.item, self.user = self.items[self.first], self.users[self.first]
        starts = np.searchsorted(self.user, np.arange(dataset.shape[0] + 1))
        self.pairs: Sparse = mx.csr(self.count, self.item, starts, dataset.shape[1])
        self.idle, self.age = self.days[self.last], self.days[self.first]

    def sums(self, by_purchase: np.ndarray) -> np.ndarray:
        return np.add.reduceat(by_purchase, self.first, dtype=float)

    def item_sums(self, by_pair: np.ndarray) -> np.ndarray:
        """Returns (items,)."""
        return np.bincount(self.item, by_pair, self.dataset.shape[1])

    def user_sums(self, by_pair: np.ndarray) -> np.ndarray:
        """Returns (users,)."""
        return np.bincount(self.user, by_pair, self.dataset.shape[0])

    def share_of_visits(self, half_life: float) -> np.ndarray:
        """The share of the user's visits that held the item, if visits fade with later ones."""
        decay = 0.5 ** (1 / half_life)
        total = (1 - decay**self.user_visits) / (1 - decay)
        faded = fading(self.later_visits, half_life)
        return self.sums(faded) / (total[self.user] + 0.5)

    def faded(self, half_life_days: float) -> np.ndarray:
        """The number of purchases, if they fade with their age."""
        return self.sums(fading(self.days, half_life_days))

    def item_surge(self, half_life_days: float) -> np.ndarray:
        """(items,): the log of its recent repeats, over those that its buyers' habits predict.

        It is high during a promotion or a season.
        """
        weights = fading(self.days, half_life_days)
        weights[self.first] = 0
        repeats, habits = np.bincount(self.items, weights, self.pairs.shape[1]), self._item_habits
        return np.log((repeats + 1) / (habits * repeats.sum() / max(habits.sum(), 1e-9) + 1))

    @cached_property
    def _item_habits(self) -> np.ndarray:
        return self.item_sums(self.share_of_visits(30))

    @cached_property
    def usual_gap(self) -> float:
        """The median of the pairs' mean gaps between purchases; a month if there is none."""
        gaps = ((self.age - self.idle) / (self.count - 1).clip(1))[self.age > self.idle]
        return max(float(np.median(gaps)), 1) if len(gaps) else 30.0

    @cached_property
    def item_gap(self) -> np.ndarray:
        """(items,): the mean gap between two purchases by one user, drawn towards the usual one."""
        return (self.item_sums(self.age - self.idle) + self.usual_gap) / (
            self.item_sums(self.count - 1) + 1
        )

    @cached_property
    def gap(self) -> np.ndarray:
        """The user's mean gap between purchases of the item, drawn towards that of all users."""
        return (self.age - self.idle + 0.5 * self.item_gap[self.item]) / (self.count - 0.5)

    @cached_property
    def gap_spread(self) -> np.ndarray:
        """The standard deviation of those gaps, as a share of `gap`; 1 if there are none."""
        gaps = -np.diff(self.days, prepend=0) / np.repeat(self.gap, self.count)
        gaps[self.first] = 0
        return np.sqrt(self.sums((gaps - 1) ** 2) / self.count)

    @cached_property
    def item_repeat_rate(self) -> np.ndarray:
        """(items,): the share of the visits after a user's first purchase that held it again."""
        chances = self.later_visits[self.first]
        weights = 1 / (chances + 5)  # so that the heaviest users do not decide it
        again, chances = (
            self.item_sums((self.count - 1) * weights),
            self.item_sums(chances * weights),
        )
        return (again + 2 * again.sum() / max(chances.sum(), 1e-9)) / (chances + 2)
