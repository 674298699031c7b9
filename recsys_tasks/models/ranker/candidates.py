"""Draws each user's candidates from the members, and builds the ranker's table of features.

In the lists that belong to items, the item takes the place of the user.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recsys_tasks.common.parallel import kernel
from recsys_tasks.common.serialization import Serializable
from recsys_tasks.data import matrices as mx
from recsys_tasks.ranking.allowed import Allowed
from recsys_tasks.ranking.engine import Product, ScoreSource
from recsys_tasks.ranking.reasons import Reason
from recsys_tasks.ranking.top_n import EMPTY

NO_MEMBER = -1
# The kinds of evidence. A row's reason comes from the family that adds most to its score.
BEHAVIOUR, CONTENT, POPULARITY = range(3)


@dataclass(frozen=True)
class Member(Serializable):
    """A fitted member."""

    name: str
    family: int
    share: float
    blend: float
    product: Product  # scores of shape (users, items)
    reason: Reason | None  # without one, it never supplies a row's reason
    ranked: ScoreSource | None = None  # gives the same lists as `product`, if that is quicker


@dataclass(frozen=True)
class Candidates(Serializable):
    """The fitted members and the features of one dataset."""

    members: list[Member]
    per_user: int  # candidates drawn, before duplicates among the members are dropped
    item_features: np.ndarray  # (item features, items)
    user_features: np.ndarray  # (user features, users)
    differences: list[tuple[int, int]]  # a row of `item_features` and one of `user_features`
    feature_names: list[str]  # for each row of the table that `features` gives
    credited_members: np.ndarray  # for each such row, a position in `members` or NO_MEMBER
    reads_clock: np.ndarray  # for each such row, whether it is measured back from the present

    def draw(self, users: np.ndarray, allowed: Allowed) -> np.ndarray:
        """Item positions of shape (users, candidates): distinct, rising, and padded with EMPTY."""
        unit = self.per_user / sum(member.share for member in self.members)
        drawn = [
            (member.ranked or member.product)
            .top(users, max(round(unit * member.share), 1), allowed)
            .items
            for member in self.members
            if member.share
        ]
        items = np.sort(np.hstack(drawn), axis=1)
        items[:, 1:][items[:, 1:] == items[:, :-1]] = EMPTY
        items = np.sort(items.view(np.uint32), axis=1).view(np.int32)  # EMPTY goes last
        return np.ascontiguousarray(items[:, : max((items != EMPTY).sum(axis=1).max(initial=0), 1)])

    def features(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """A table of shape (features, candidates), for the entries of `items` that are not EMPTY.

        Its rows are the members' scores, those scores standardised within each user's candidates,
        the item features, the user features and the differences.
        """
        return self.features_and_moments(users, items)[0]

    def features_and_moments(
        self, users: np.ndarray, items: np.ndarray, moments: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Also returns what the scores were standardised by, which may be given. See `Kept`."""
        counts = (items != EMPTY).sum(axis=1)
        scores = np.array([member.product.scores(users, items) for member in self.members])
        moments = _moments(scores, counts) if moments is None else np.ascontiguousarray(moments)
        table = np.empty((len(self.feature_names), counts.sum()), np.float32)
        of_users = np.ascontiguousarray(self.user_features[:, users].T)
        differences = np.array(self.differences, np.int64).reshape(-1, 2)
        _fill_table(scores, moments, items, counts, self._by_item, of_users, differences, table)
        return table, moments

    @cached_property
    def _by_item(self) -> np.ndarray:
        return np.ascontiguousarray(self.item_features.T)


def _moments(scores: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Takes (members, users, candidates), padded with 0, and returns (users, members, 2)."""
    sums = _sums_and_squares(scores)
    mean, squares = (mx.safe_divide(each, counts[:, None]) for each in sums)
    spread = np.sqrt((squares - mean**2).clip(0)) + 1e-3 * np.abs(mean)
    return np.stack([mean, spread.clip(1e-30)], axis=2).astype(np.float32)


@kernel
def _sums_and_squares(scores: np.ndarray) -> np.ndarray:
    members, users, width = scores.shape
    result = np.empty((2, users, members))
    for member in range(members):
        for user in range(users):
            total = squares = 0.0
            for k in range(width):
                value = np.float64(scores[member, user, k])
                total, squares = total + value, squares + value * value
            result[0, user, member], result[1, user, member] = total, squares
    return result


@kernel
def _fill_table(
    scores: np.ndarray,
    moments: np.ndarray,
    items: np.ndarray,
    counts: np.ndarray,
    of_items: np.ndarray,
    of_users: np.ndarray,
    differences: np.ndarray,
    table: np.ndarray,
) -> None:
    """Each row of `items` has its `counts` entries first."""
    members, start = len(scores), np.uint64(0)
    first_item_row = 2 * members
    first_user_row = first_item_row + of_items.shape[1]
    first_gap_row = first_user_row + of_users.shape[1]
    for user in range(len(items)):
        count = np.uint64(counts[user])
        for member in range(members):
            mean, spread = moments[user, member, 0], moments[user, member, 1]
            for k in range(count):
                table[member, start + k] = scores[member, user, k]
            for k in range(count):
                table[members + member, start + k] = (scores[member, user, k] - mean) / spread
        for row in range(of_items.shape[1]):
            for k in range(count):
                table[first_item_row + row, start + k] = of_items[np.uint32(items[user, k]), row]
        for row in range(of_users.shape[1]):
            for k in range(count):
                table[first_user_row + row, start + k] = of_users[user, row]
        for row in range(len(differences)):
            own, theirs = first_item_row + differences[row, 0], of_users[user, differences[row, 1]]
            for k in range(count):
                table[first_gap_row + row, start + k] = table[own, start + k] - theirs
        start += count
