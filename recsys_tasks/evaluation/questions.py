"""What held-out events ask of a kind of list. A key is the user or item that a list belongs to."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from recsys_tasks.data import matrices as mx
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.evaluation import metrics
from recsys_tasks.ranking.top_n import Lists


@dataclass(frozen=True)
class Questions:
    """A question is a time when a list was needed, such as a later visit or an order."""

    asked: Sparse  # (keys, questions): how much each question counts for the key's list
    truth: Sparse  # (questions, items), binary: what the list should have held
    groups: np.ndarray  # (questions,): its user, order or session. Groups are independent.
    holds_key: bool = False  # whether the truth includes the item whose list it is

    @classmethod
    def of_users(cls, *truths: Sparse) -> Questions:
        """Returns a question for each user and each of the (users, items) `truths`."""
        users = truths[0].shape[0]
        asked = sp.hstack([mx.identity(users)] * len(truths))
        return cls(
            mx.tidy(asked), mx.tidy(sp.vstack(truths)), np.tile(np.arange(users), len(truths))
        )

    @cached_property
    def sizes(self) -> np.ndarray:
        """(questions,): the number of right answers."""
        return mx.row_counts(self.truth) - self.holds_key

    def sample(self, has_list: np.ndarray, max_groups: int) -> Questions:
        """Keeps some groups' questions that have an answer, of the keys that `has_list` marks."""
        asked = self.asked
        is_kept = mx.repeat_rows(asked, has_list) & (self.sizes > 0)[asked.indices]
        groups = np.unique(self.groups[asked.indices[is_kept]])
        is_kept &= np.isin(self.groups[asked.indices], groups[:: 1 + len(groups) // max_groups])
        return replace(self, asked=mx.keep(asked, is_kept))

    @cached_property
    def keys(self) -> np.ndarray:
        """The keys that are asked for, rising."""
        return np.flatnonzero(mx.row_counts(self.asked))

    def counts(self) -> np.ndarray:
        """Returns (groups,): how much each group of a `sample` counts."""
        return self._group_sums(np.ones(self.asked.nnz))

    def accuracy(self, lists: Lists, among: np.ndarray | None = None) -> dict[str, np.ndarray]:
        """Returns each metric's sum in each group of a `sample`. `lists` are those of `keys`.

        With the mask `among`, only the lists that it marks count.
        """
        rows = np.repeat(np.arange(len(self.keys)), mx.row_counts(self.asked)[self.keys])
        values = metrics.accuracy(lists[rows], self.asked.indices, self.truth, self.holds_key)
        counts = True if among is None else among[rows]
        return {name: self._group_sums(each * counts) for name, each in values.items()}

    def _group_sums(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._entry_groups, values * self.asked.data)

    @cached_property
    def _entry_groups(self) -> np.ndarray:
        """The group of each entry of `asked`, numbered without gaps."""
        return np.unique(self.groups[self.asked.indices], return_inverse=True)[1]


@dataclass(frozen=True)
class Answers:
    """The questions added up for each key, as labels to learn from."""

    gains: Sparse  # (keys, items): what an item at rank 1 adds to the sum of the questions' nDCG
    questions: np.ndarray  # (keys,): how often the list was needed

    @classmethod
    def of(cls, questions: Questions, k: int) -> Answers:
        asked, sizes = questions.asked, questions.sizes
        ideal = metrics.discounts(k).cumsum()[sizes.clip(1, k) - 1]
        return cls(mx.tidy(asked @ mx.scale_rows(questions.truth, 1 / ideal)), asked @ (sizes > 0))

    def ndcg(self, keys: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Returns, for each key, the sum of its questions' nDCG. `items` is (keys, k)."""
        return self.gains_of(keys, items) @ metrics.discounts(items.shape[1])

    def gains_of(self, keys: np.ndarray, items: np.ndarray) -> np.ndarray:
        rows = np.repeat(keys, items.shape[1])
        return mx.values_at(self.gains, rows, items.ravel()).reshape(items.shape)
