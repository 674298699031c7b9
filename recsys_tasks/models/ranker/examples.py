"""What the ranker learns from: lists of candidates, with their features and labels."""

from dataclasses import dataclass

import numpy as np

from recsys_tasks.models.ranker.candidates import Candidates
from recsys_tasks.ranking.top_n import EMPTY

NEGATIVE_SHARE = 0.3  # the share of the candidates that were not liked that is trained on
ENOUGH_LISTS = 1000  # with fewer in the windows, users' last visits are learned from too


@dataclass(frozen=True)
class Examples:
    """Lists of candidates to learn from. Each has a liked candidate and a sample of the others."""

    users: np.ndarray  # (lists,)
    sizes: np.ndarray  # (lists,): how many candidates each has
    table: np.ndarray  # (features, candidates)
    liked: np.ndarray  # (candidates,): the labels

    @classmethod
    def sample(
        cls, candidates: Candidates, users: np.ndarray, items: np.ndarray, labels: np.ndarray
    ) -> Examples:
        """`items` and `labels` have the shape (users, candidates). A label of 0 is no like."""
        has_hit = labels.any(axis=1)  # nothing can be learned from the other lists
        users, items, labels = users[has_hit], items[has_hit], labels[has_hit]
        is_sampled = np.random.default_rng(0).random(items.shape) < NEGATIVE_SHARE
        kept = (items != EMPTY) & ((labels > 0) | is_sampled)
        table = candidates.features(users, items)[:, kept[items != EMPTY]]
        return cls(users, kept.sum(axis=1), table, labels[kept])

    @classmethod
    def join(cls, parts: list[Examples]) -> Examples:
        return cls(*map(np.hstack, zip(*(vars(each).values() for each in parts), strict=True)))

    def first(self, lists: int) -> Examples:
        end = self.sizes[:lists].sum()
        return Examples(
            self.users[:lists], self.sizes[:lists], self.table[:, :end], self.liked[:end]
        )


def list_count(examples: list[Examples]) -> int:
    return sum(len(each.users) for each in examples)
