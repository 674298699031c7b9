"""A two-tower network, trained by sampled softmax with a sampling correction (Yi et al., 2019)."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
from pydantic import Field

from recsys_tasks.common import extras
from recsys_tasks.data import matrices as mx
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.models import shared
from recsys_tasks.models.base import Model, Range
from recsys_tasks.models.fit_context import Context
from recsys_tasks.models.tfidf import Tfidf
from recsys_tasks.models.two_tower.inputs import UserInputs, item_inputs, user_inputs
from recsys_tasks.ranking.approximate import similar_vectors
from recsys_tasks.ranking.engine import Product
from recsys_tasks.ranking.reasons import FixedReason
from recsys_tasks.ranking.scorer import Scorer

LIKES_PER_BATCH, RANDOM_NEGATIVES = 256, 256
MIN_STEPS, MAX_STEPS = 100, 4000
ROWS_PER_BATCH = 8192


class TwoTower(Model):
    """Two small networks map user and item features to vectors. The score is their dot product."""

    name = "two_tower"
    reads_content = True

    size: Annotated[int, Field(ge=1, le=1024), Range(8, 128)] = 32
    """The length of the vectors."""
    hidden: Annotated[int, Field(ge=1, le=4096), Range(32, 256)] = 128
    """The width of each tower's hidden layer."""
    epochs: Annotated[float, Field(gt=0), Range(1, 20)] = 4
    """Passes over the likes, within 100 to 4,000 steps of 256."""
    learning_rate: Annotated[float, Field(gt=0, le=1), Range(0.001, 0.03)] = 0.005
    """For AdamW. It falls to 0 by the last step."""

    @property
    def extra(self) -> str:
        return "neural"

    def fit(self, dataset: Dataset, context: Context) -> tuple[dict, np.ndarray] | Scorer:
        """Trains the towers to pick each liked item out of a batch of others.

        It returns the user tower, and a vector of length `size` for every item.
        """
        extras.require(self.extra, "The model two_tower")
        from recsys_tasks.models.two_tower import network

        if not dataset.liked.nnz:
            return shared.no_lists(dataset, "there are no likes to learn from")
        users, random = user_inputs(dataset), np.random.default_rng(0)
        items = item_inputs(dataset, context.settings(Tfidf).terms(dataset, context))
        widths = users.rows(np.arange(1)).shape[1], items.shape[1]
        user_tower, item_tower = (
            network.new_tower(width, self.hidden, self.size, random) for width in widths
        )
        steps = int(
            np.clip(self.epochs * dataset.liked.nnz / LIKES_PER_BATCH, MIN_STEPS, MAX_STEPS)
        )
        examples = batches(dataset, users, items, steps, random)
        user_tower, item_tower = network.train(
            (user_tower, item_tower), examples, steps, self.learning_rate
        )
        blocks = _blocks(items.shape[0])
        right = np.vstack([network.vectors(item_tower, items[block].toarray()) for block in blocks])
        # Only differences between a user's scores mean anything. With the mean item at the origin,
        # the better half of the items score above 0 and can be listed.
        right -= right[dataset.known].mean(axis=0)
        return {name: np.array(weights) for name, weights in user_tower.items()}, right

    def fold_in(self, fit: tuple[dict, np.ndarray], dataset: Dataset, context: Context) -> Scorer:
        from recsys_tasks.models.two_tower import network

        (tower, right), users = fit, user_inputs(dataset)
        blocks = _blocks(dataset.shape[0])
        left = np.vstack([network.vectors(tower, users.rows(block)) for block in blocks])
        return Scorer(Product(left, right.T), FixedReason("profile"), similar_vectors(right))


def _blocks(count: int) -> list[np.ndarray]:
    return np.array_split(np.arange(count), 1 + count // ROWS_PER_BATCH)


def batches(
    dataset: Dataset, users: UserInputs, items: Sparse, steps: int, random: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yields training batches of (user features, item features, score offsets).

    A like's negatives are the batch's other items, and RANDOM_NEGATIVES items drawn uniformly. The
    offsets have the shape (likes, likes + RANDOM_NEGATIVES).
    """
    liked, known = dataset.liked, np.flatnonzero(dataset.known)
    chance = LIKES_PER_BATCH * mx.column_counts(liked) / liked.nnz + RANDOM_NEGATIVES / len(known)
    seen = mx.binary(dataset.seen)
    for _ in range(steps):
        entries = random.integers(liked.nnz, size=LIKES_PER_BATCH, dtype=np.int32)
        batch_users, positives = (
            np.searchsorted(liked.indptr, entries, "right") - 1,
            liked.indices[entries],
        )
        batch_items = np.concatenate([positives, random.choice(known, RANDOM_NEGATIVES)])
        # The other items that a user has seen must not count as negatives.
        is_seen = seen[batch_users][:, batch_items].toarray() > 0
        np.fill_diagonal(is_seen, False)
        offsets = (-np.log(chance[batch_items]) - 1e4 * is_seen).astype(np.float32)
        yield users.rows(batch_users, without=positives), items[batch_items].toarray(), offsets
