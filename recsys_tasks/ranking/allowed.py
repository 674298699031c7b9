"""`Allowed`: which items each list may hold and with what weight, as the engine needs it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recsys_tasks.common.parallel import kernel, leaf_kernel
from recsys_tasks.common.serialization import Serializable
from recsys_tasks.data import matrices as mx
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.ranking.top_n import EMPTY


@dataclass(frozen=True)
class UserCondition(Serializable):
    """A condition on a user and an item, evaluated once for each pair of distinct values."""

    user_groups: np.ndarray  # (users,): each user's row in `is_met`
    item_groups: np.ndarray  # (items,): each item's column in `is_met`
    is_met: np.ndarray  # (groups, classes)
    factors: tuple[float, float] = 0, 1  # the weight where it is not met, and where it is


@dataclass(frozen=True)
class Allowed:
    """A score is multiplied by its item's weight and by the factor of each condition.

    Only positive scores are listed. With `variants`, the engine ranks products: `weights` and
    `conditions` are then about variants, and a product weighs as much as its heaviest one.
    """

    hidden: Sparse  # (all rows, what is ranked): the pairs that may not be listed
    weights: np.ndarray
    conditions: tuple[UserCondition, ...] = ()
    variants: Sparse | None = None  # (products, variants)

    @classmethod
    def everything(cls, shape: tuple[int, int]) -> Allowed:
        return cls(mx.empty(shape), np.ones(shape[1]))

    @cached_property
    def bounds(self) -> np.ndarray:
        """The highest weight that each item has in any list."""
        bounds = self.weights.astype(np.float32)
        if self.variants is not None:
            bounds = np.maximum.reduceat(bounds[self.variants.indices], self.variants.indptr[:-1])
        return bounds * np.float32(np.prod([max(each.factors) for each in self.conditions]))

    @cached_property
    def shares(self) -> tuple:
        """The argument of `share_of_bound`."""
        conditions = self.conditions
        variants = self.variants
        if variants is None or not conditions:
            variants = mx.identity(len(self.weights) * bool(conditions))
        weights = self.weights[variants.indices].astype(np.float32)
        heaviest = np.maximum.reduceat(weights, variants.indptr[:-1])
        shape = len(conditions), -1 if conditions else 0
        starts = np.cumsum([0, *(each.is_met.size for each in conditions)])
        rows = [
            start + each.user_groups.astype(np.int64) * each.is_met.shape[1]
            for start, each in zip(starts, conditions, strict=False)
        ]
        columns = [each.item_groups[variants.indices] for each in conditions]
        factors = [np.divide(each.factors, max(each.factors)) for each in conditions]
        return (
            variants.indptr,
            mx.safe_divide(weights, mx.repeat_rows(variants, heaviest)).astype(np.float32),
            np.array(rows, np.int64).reshape(shape),
            np.array(columns, np.int32).reshape(shape),
            np.concatenate([np.zeros(0, np.uint8), *(each.is_met.ravel() for each in conditions)]),
            np.array(factors, np.float32).reshape(shape),
        )

    def has_any(self, rows: np.ndarray) -> np.ndarray:
        """Returns a (rows,) mask that is false where a condition leaves no item at all."""
        result = np.ones(len(rows), bool)
        for each in self.conditions:
            if not each.factors[0]:
                result &= each.is_met.any(axis=1)[each.user_groups[rows]]
        return result

    def pair_weights(self, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Returns the weight of each of `items`, of shape (rows, k). `hidden` is not applied."""
        weights = np.where(items == EMPTY, np.float32(0), self.bounds[items])
        if self.conditions:
            _apply_shares(self.shares, rows.astype(np.int32), np.ascontiguousarray(items), weights)
        return weights


@leaf_kernel
def share_of_bound(shares: tuple, row: int, item: int) -> np.float32:
    """Returns an item's weight in one list, as a share of its value in `Allowed.bounds`."""
    starts, variant_shares, rows, columns, is_met, factors = shares
    if not len(factors):
        return np.float32(1)
    best = np.float32(0)
    for variant in range(starts[item], starts[item + 1]):
        share = variant_shares[variant]
        for k in range(len(factors)):
            share *= factors[k, is_met[rows[k, row] + columns[k, variant]]]
        best = max(best, share)
    return best


@kernel
def _apply_shares(shares: tuple, rows: np.ndarray, items: np.ndarray, weights: np.ndarray) -> None:
    for place in range(len(rows)):
        for k in range(items.shape[1]):
            if items[place, k] != EMPTY:
                weights[place, k] *= share_of_bound(shares, rows[place], items[place, k])
