"""A fixed mix of the hybrid's members, which stands in for the ranker."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from recsys_tasks.common.serialization import Serializable
from recsys_tasks.models.ranker.candidates import BEHAVIOUR, CONTENT, POPULARITY, Member

FAMILY_WEIGHTS = {BEHAVIOUR: 1.0, CONTENT: 0.5, POPULARITY: 0.05}


@dataclass(frozen=True)
class Blend(Serializable):
    """A fixed mix of the members' relative scores, for data too small to learn from."""

    weights: np.ndarray

    @classmethod
    def of(cls, members: list[Member]) -> Blend:
        families = [member.family for member in members if member.share]
        weights = [
            FAMILY_WEIGHTS[member.family] / families.count(member.family)
            if member.share
            else member.blend
            for member in members
        ]
        return cls(np.array(weights, np.float32))

    def credit(self, table: np.ndarray) -> np.ndarray:
        """Returns (candidates, members): each member's standardised score, weighted."""
        count = len(self.weights)
        return table[count : 2 * count].T * self.weights

    def scores(self, table: np.ndarray) -> np.ndarray:
        return expit(self.credit(table).sum(axis=1))
