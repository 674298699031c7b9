"""What the hybrid's members share while they are fitted."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from recsys_tasks.data import matrices as mx
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.errors import InputError
from recsys_tasks.models.base import Model
from recsys_tasks.models.fit_context import Context
from recsys_tasks.models.hybrid.plan import Plan
from recsys_tasks.models.hybrid.recent_likes import RecentLikes
from recsys_tasks.models.hybrid.transitions import Transitions
from recsys_tasks.models.shared import links_of
from recsys_tasks.ranking.engine import Product
from recsys_tasks.ranking.reasons import LikedItemReason, Reason
from recsys_tasks.ranking.scorer import Scorer

# Scores of shape (users, items), and the reason for them if there is one to show.
type Scores = tuple[Product, Reason | None]


class Inputs:
    """Some users, the members' scores of them so far, and what several members are made from.

    What a member knows about items comes through `learn` or `links`, from the training users.
    """

    def __init__(self, plan: Plan, context: Context) -> None:
        self.plan, self.context, self.dataset = plan, context, context.dataset
        self.members: dict[str, Scores] = {}
        self._sequences: tuple[Dataset, Transitions] | None = None
        self._recent: dict[float, Sparse] = {}

    def fit(self, model: Model) -> Scores:
        scorer = self.context.fit(model)
        if not isinstance(scorer.users, Product):
            raise InputError(f"model.hybrid.members: {model.name} cannot be a member.")
        return scorer.users, scorer.reason

    def learn[T](self, key: str, compute: Callable[[Context], T]) -> T:
        return self.context.learn(f"hybrid-{key}-{self.plan.key}", compute)

    def links(self, key: str, compute: Callable[[Context], Sparse]) -> Sparse:
        """Is `learn` for (items, items) weights. See `Context.item_weights`."""
        return self.context.item_weights(f"hybrid-{key}", compute)

    def from_links(self, model: Model) -> Scores:
        """Returns the scores of a model that sums weights between items."""
        links = self.links(
            model.key, lambda training: links_of(_fitted(model, training), training.dataset)
        )
        liked = self.context.windowed(model).dataset.liked
        return Product(liked, links), LikedItemReason(liked, links)

    @cached_property
    def als_units(self) -> np.ndarray:
        """(items, factors): ALS's vectors at length 1."""
        return self.learn("als-units", lambda _: mx.unit_rows(self.members["als"][0].right.T))

    def capped[M: Model](self, kind: type[M], caps: dict[str, int], **defaults: Any) -> M:
        """Returns the user's settings for a model, but none above its cap.

        A setting that the user has not changed takes its cap, or its value in `defaults`.
        """
        usual = dict(kind())
        changed = {
            name: value for name, value in self.context.settings(kind) if value != usual[name]
        }
        capped = {name: min(changed.get(name, cap), cap) for name, cap in caps.items()}
        return kind(**defaults | changed | capped)

    def transitions(self, part: Dataset, item_users: np.ndarray) -> Transitions:
        """Returns a training part's sequences. The last are kept, as two members need them."""
        if self._sequences is None or self._sequences[0] is not part:
            self._sequences = None  # frees them first
            self._sequences = part, Transitions(part, item_users)
        return self._sequences[1]

    def recent_likes(self, half_life: float) -> Sparse:
        if half_life not in self._recent:
            self._recent[half_life] = self._in_order.weighted(half_life)
        return self._recent[half_life]

    @cached_property
    def _in_order(self) -> RecentLikes:
        return RecentLikes(self.dataset)


type Fit = Callable[[Inputs], Scores]


def _fitted(model: Model, training: Context) -> Scorer:
    """Fits outside the store, since only the weights are needed."""
    return training.for_dataset(training.dataset).learned(model)


def on_history(member: Scores, history: Sparse) -> Scores:
    """Applies a member's item weights to `history` in place of the likes."""
    product, reason = member
    if not isinstance(reason, LikedItemReason):  # the data gave that member nothing to fit
        return product, None
    return reason.applied_to(history)
