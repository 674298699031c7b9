"""`Kept`: the best candidates of some users, which a later night can score again."""

from dataclasses import dataclass

import numpy as np

from recsys_tasks.common.serialization import Serializable
from recsys_tasks.data import matrices as mx
from recsys_tasks.ranking.allowed import Allowed
from recsys_tasks.ranking.top_n import EMPTY, Lists

UNEXPLAINED = -1  # the origin of a spare candidate, which no list has shown yet


@dataclass(frozen=True)
class Kept(Serializable):
    """Each array has a row for each user."""

    items: np.ndarray  # (users, depth), padded with EMPTY
    origins: np.ndarray  # (users, depth), as in `Lists`
    # (users, members, 2): the mean and the deviation of each member's scores over all the
    # candidates that were drawn. The ranker's standardised scores need them.
    moments: np.ndarray

    @classmethod
    def of(cls, lists: Lists, moments: np.ndarray | None = None) -> Kept:
        none = np.zeros((len(lists.items), 0, 2), np.float32)
        return cls(lists.items, lists.origins, none if moments is None else moments)

    def __getitem__(self, rows: np.ndarray | slice) -> Kept:
        return Kept(*(part[rows] for part in vars(self).values()))

    def __setitem__(self, rows: np.ndarray, other: Kept) -> None:
        for target, source in zip(vars(self).values(), vars(other).values(), strict=True):
            target[rows] = source

    def blank(self, users: int) -> Kept:
        """Returns the same shapes for so many users, who have no candidates."""
        items, origins, moments = (
            np.zeros((users, *part.shape[1:]), part.dtype) for part in vars(self).values()
        )
        return Kept(items + EMPTY, origins, moments)

    def unhidden(self, rows: np.ndarray, allowed: Allowed) -> Kept:
        """Returns those that `rows` may get, in the order of their ids, as when drawn."""
        pairs = np.repeat(rows, self.items.shape[1]), self.items.ravel()
        is_hidden = mx.find(allowed.hidden, *pairs).reshape(self.items.shape) >= 0
        items = np.where(is_hidden, EMPTY, self.items).astype(np.int64)
        both = np.sort((items & 0xFFFFFFFF) << 8 | self.origins.view(np.uint8), axis=1)
        return Kept((both >> 8).astype(np.int32), both.astype(np.int8), self.moments)
