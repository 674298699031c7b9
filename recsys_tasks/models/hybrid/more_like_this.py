"""The hybrid's similar items: those that are alike both in their audience and in their content."""

import numpy as np

from recsys_tasks.data import matrices as mx
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.models.ranker.candidates import Member
from recsys_tasks.ranking.neighbours import similarity
from recsys_tasks.ranking.reasons import LikedItemReason

ENOUGH_LIKES = 10  # with this many, an item's audience counts half as much as it can
CATEGORIES = 64


def more_like_this(dataset: Dataset, members: dict[str, Member]) -> Sparse:
    """Returns (items, items) scores for the pairs that are liked together or share words.

    Counts of shared users would favour best sellers, so audiences are compared by a cosine.
    """
    reason, count = members["tfidf"].reason, dataset.shape[1]
    words = (
        mx.tidy(reason.links) if isinstance(reason, LikedItemReason) else mx.empty((count, count))
    )
    pairs = mx.tidy(mx.binary(mx.tidy(members["rp3beta"].product.right)) + mx.binary(words))
    rows, columns = mx.repeat_rows(pairs, np.arange(count, dtype=np.int32)), pairs.indices

    def cosine(vectors: np.ndarray) -> np.ndarray:
        return similarity(vectors).scores(rows, columns[:, None])[:, 0].clip(0)

    likes = dataset.counts.likes.astype(np.float32)
    trust = np.sqrt(likes / (likes + ENOUGH_LIKES))
    audience = cosine(members["als"].product.right.T) * trust[rows] * trust[columns]
    groups, _ = dataset.item_attributes.segments(CATEGORIES)
    rarity = np.log((count + 1) / (mx.column_counts(groups) + 1))
    categories = cosine(np.pad(mx.scale_columns(groups, rarity).toarray(), ((0, 0), (0, 1))))
    content = 0.5 * categories**2 + 2 * mx.values_at(words, rows, columns)
    return mx.with_values(pairs, (audience**2 + 0.02 * (1.1 - trust[rows])) * (content + 0.05))
