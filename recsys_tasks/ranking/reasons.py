"""Why an item is in a list, derived from the numbers that made its score.

The words are chosen later, by `reason_texts.py`.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from recsys_tasks.common.parallel import in_blocks
from recsys_tasks.common.serialization import Serializable
from recsys_tasks.data import matrices as mx
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.ranking import dense, sparse
from recsys_tasks.ranking.engine import Product
from recsys_tasks.ranking.top_n import EMPTY, Lists
from recsys_tasks.ranking.wording import Wording

# The text of these three depends on what the user did with the item that they refer to.
OWN_ITEM, SIMILAR_CONTENT, SAME_ITEM = "own item", "similar content", "same item"
CODES = {
    name: code
    for code, name in enumerate([*Wording.model_fields, OWN_ITEM, SIMILAR_CONTENT, SAME_ITEM])
}


class Explanations(NamedTuple):
    """Arrays with a value for each filled entry of some lists, list by list."""

    codes: np.ndarray  # of `CODES`
    because: np.ndarray  # the position of the user's item that the reason refers to, or EMPTY


class Reason(Protocol):
    """Anything that can explain the entries of a model's lists."""

    def explain(self, rows: np.ndarray, lists: Lists) -> Explanations: ...


@dataclass(frozen=True)
class FixedReason(Serializable):
    """Gives every entry the same reason."""

    name: str  # a key of `CODES`

    def explain(self, rows: np.ndarray, lists: Lists) -> Explanations:
        items = lists.items[lists.filled]
        because = items if self.name == SAME_ITEM else np.full_like(items, EMPTY)
        return Explanations(np.full_like(items, CODES[self.name]), because)


@dataclass(frozen=True)
class ItemReason(Serializable):
    """Gives each item its own reason, which is the same for all users."""

    codes: np.ndarray  # (items,)

    def explain(self, rows: np.ndarray, lists: Lists) -> Explanations:
        items = lists.items[lists.filled]
        return Explanations(self.codes[items], np.full_like(items, EMPTY))


@dataclass(frozen=True)
class LikedItemReason(Serializable):
    """Refers to the liked item that adds most to the score."""

    history: Sparse  # (users, items): the likes
    links: Sparse | Product  # (items, items): what a liked item adds to another item's score
    is_content: bool = False  # whether the links come from the items' attributes and text

    def explain(self, rows: np.ndarray, lists: Lists) -> Explanations:
        because = top_contributors(self.history, self.links, rows, lists)
        code = CODES[SIMILAR_CONTENT if self.is_content else OWN_ITEM]
        return Explanations(np.where(because == EMPTY, CODES["similar_taste"], code), because)

    def applied_to(self, history: Sparse) -> tuple[Product, LikedItemReason]:
        """Returns the scores that the links give to other likes, and their reason."""
        links = self.links
        if isinstance(links, Product):
            return Product(history @ links.left, links.right), replace(self, history=history)
        return Product(history, links), replace(self, history=history)


@dataclass(frozen=True)
class MemberReason(Serializable):
    """Explains each entry with the reason of the member that gave it, by `Lists.origins`."""

    reasons: list[Reason]

    def explain(self, rows: np.ndarray, lists: Lists) -> Explanations:
        return merge_explanations(self.reasons, lists.origins, rows, lists)


def merge_explanations(
    reasons: list[Reason], reason_index: np.ndarray, rows: np.ndarray, lists: Lists
) -> Explanations:
    """Explains each entry with `reasons[k]`, where k is its value in `reason_index`, (rows, n)."""
    filled_index = reason_index[lists.filled]
    codes, because = np.empty((2, len(filled_index)), np.int32)
    for k in np.flatnonzero(np.bincount(filled_index)):
        subset = Lists(np.where(reason_index == k, lists.items, EMPTY), lists.scores, lists.origins)
        places = np.flatnonzero(filled_index == k)
        codes[places], because[places] = reasons[k].explain(rows, subset)
    return Explanations(codes, because)


def top_contributors(
    left: Sparse, links: Sparse | Product, rows: np.ndarray, lists: Lists
) -> np.ndarray:
    """Returns, for each filled entry, the column of `left` that adds most to `left @ links`.

    It is EMPTY if no column adds a positive amount.
    """
    rows, out = rows.astype(np.int32), np.full(lists.items.shape, EMPTY, np.int32)
    if isinstance(links, Product):
        targets = np.ascontiguousarray(links.right.T)
        operands: tuple = mx.arrays(left), np.ascontiguousarray(links.left), targets
        find = dense.top_contributors
    else:
        operands, find = (
            (mx.arrays(left), mx.arrays(links), links.shape[1]),
            sparse.top_contributors,
        )
    in_blocks(lambda block: find(*operands, rows[block], lists.items[block], out[block]), len(rows))
    return out[lists.filled]
