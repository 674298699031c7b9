"""The statistics of items and users from which the ranker's features are made."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from recsys_tasks.data import matrices as mx
from recsys_tasks.data import statistics
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.item_counts import HALF_LIVES
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.data.prices import item_prices
from recsys_tasks.data.visits import visit_numbers


class FeatureInputs:
    """Each statistic is computed once. Arrays have the shape (items,) or (users,).

    `counts` covers all users, and the rest only the dataset's. Without times, all days are 0.
    """

    def __init__(self, dataset: Dataset, item_features: dict[str, np.ndarray]) -> None:
        self.dataset, self.counts = dataset, dataset.counts
        self.item_features = item_features  # those computed so far
        self.user_likes = mx.row_counts(dataset.liked)

    @property
    def item_idle(self) -> np.ndarray:
        """The days since each item's last event."""
        return self._within_history(self.counts.last_days)

    @cached_property
    def user_days(self) -> tuple[np.ndarray, np.ndarray]:
        """The days since each user's first event, and since their last."""
        dataset = self.dataset
        first, last = statistics.days_since(dataset, dataset.pair_users, dataset.shape[0])
        return first, self._within_history(last)

    def _within_history(self, days: np.ndarray) -> np.ndarray:
        return np.minimum(days, self.dataset.days_ago(np.array([self.dataset.oldest_time])))

    def per_like(self, sums: np.ndarray) -> np.ndarray:
        """Turns one of the sums in `counts` into a mean over each item's likes."""
        return mx.safe_divide(sums, self.counts.likes)

    def item_sum(self, by_like: np.ndarray) -> np.ndarray:
        """Sums values of shape (likes,) for each item."""
        return mx.column_sums(mx.with_values(self.dataset.liked, by_like))

    def item_mean(self, by_like: np.ndarray) -> np.ndarray:
        return mx.safe_divide(self.item_sum(by_like), mx.column_counts(self.dataset.liked))

    def audience_mean(self, by_user: np.ndarray) -> np.ndarray:
        """For each item, the mean of a value over the users who like it."""
        return self.item_mean(self.by_like(by_user))

    def audience_spread(self, by_user: np.ndarray) -> np.ndarray:
        return _deviation(self.audience_mean, by_user)

    def by_like(self, by_user: np.ndarray) -> np.ndarray:
        """Repeats each user's value for each of their likes."""
        return mx.repeat_rows(self.dataset.liked, by_user.astype(np.float32))

    def choice_rate(self) -> np.ndarray:
        """The share of each item's users who chose it, drawn towards that of all items."""
        choices, users = self.counts.chosen, self.counts.users
        return (choices + 10 * choices.sum() / max(users.sum(), 1)) / (users + 10)

    def log_price(self) -> np.ndarray:
        """The log of each item's price. An unknown price is taken to be the median."""
        prices = item_prices(self.dataset)
        if prices is None or not prices.any():
            return np.zeros(self.dataset.shape[1])
        return np.log(np.where(prices > 0, prices, np.median(prices[prices > 0])))

    @cached_property
    def like_visits(self) -> np.ndarray:
        """For each like, the number of the user's visit in which they first had the item."""
        dataset = self.dataset
        firsts = np.cumsum(dataset.pairs.events) - dataset.pairs.events
        return np.minimum.reduceat(visit_numbers(dataset.events), firsts)[dataset.is_like]

    @cached_property
    def last_visit(self) -> np.ndarray:
        """For each user, the number of the latest visit in which they liked a new item."""
        last = np.zeros(self.dataset.shape[0], np.int32)
        np.maximum.at(last, self.dataset.pair_users[self.dataset.is_like], self.like_visits)
        return last

    @cached_property
    def last_visit_likes(self) -> Sparse:
        is_last = self.like_visits == self.by_like(self.last_visit)
        return mx.binary(mx.keep(self.dataset.liked, is_last))

    def main_number(self) -> np.ndarray:
        """Each item's year, or else its first numeric attribute."""
        numbers = self.dataset.item_attributes.numbers
        if not (names := sorted(numbers.columns, key=lambda name: "year" not in name)):
            return np.zeros(self.dataset.shape[1])
        return np.nan_to_num(numbers[names[0]].fill_null(numbers[names[0]].median()).to_numpy())

    def decayed_likes(self, half_life: float) -> np.ndarray:
        """Each item's decayed likes, anonymous ones too. `half_life` multiplies `trend_days`."""
        return self.counts.faded[HALF_LIVES.index(half_life)]

    def trend(self, half_life: float) -> np.ndarray:
        """Each item's share of the decayed likes, which is the same in busy and quiet weeks."""
        likes = self.decayed_likes(half_life)
        return likes / max(likes.sum(), 1e-9)

    def trend_among(self, weights: np.ndarray) -> np.ndarray:
        """Each item's share of the decayed likes, if these have `weights` of shape (likes,)."""
        faded = statistics.decayed_likes(self.dataset, self.dataset.trend_days)
        likes = self.item_sum(faded.data * weights)
        return likes / max(likes.sum(), 1e-9)

    def momentum(self, short: float, long: float) -> np.ndarray:
        """Each item's trend at a short half-life, divided by its trend at a long one."""
        return self.trend(short) / (self.trend(long) + 0.2 / max(self.decayed_likes(long).sum(), 1))

    def mean_of_likes(self, item_feature: str) -> np.ndarray:
        """For each user, the mean of an item feature over the items that they like."""
        return self._history @ self.item_features[item_feature]

    def spread_of_likes(self, item_feature: str) -> np.ndarray:
        return _deviation(self._history.dot, self.item_features[item_feature])

    def mean_of_last_visit(self, item_feature: str) -> np.ndarray:
        likes = self.last_visit_likes
        return mx.safe_divide(likes @ self.item_features[item_feature], mx.row_counts(likes))

    @cached_property
    def _history(self) -> Sparse:
        return mx.scale_rows(mx.binary(self.dataset.liked), mx.safe_divide(1, self.user_likes))

    def item_age_when_liked(self) -> np.ndarray:
        """For each user, the mean log age of items when they liked them. Some seek new items."""
        liked = self.dataset.liked
        days = (self.counts.first_days[liked.indices] - self.dataset.like_ages).clip(0)
        return mx.safe_divide(mx.row_sums(mx.with_values(liked, np.log1p(days))), self.user_likes)


def _deviation(mean: Callable[[np.ndarray], np.ndarray], values: np.ndarray) -> np.ndarray:
    """Returns the standard deviation within each group, given a function for the groups' means."""
    values = values - values.sum(dtype=float) / max(len(values), 1)
    return np.sqrt((mean(values**2) - mean(values) ** 2).clip(0))
