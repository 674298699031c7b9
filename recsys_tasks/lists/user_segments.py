"""Decides which user segments may be published. A small one would reveal what a few people like."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from recsys_tasks.data import personal_data
from recsys_tasks.ingest.vocabulary.spelling import to_snake_case
from recsys_tasks.models.popular import SEGMENTS

MIN_USERS = 50  # in a segment, counting only users who have a like
SEGMENT_PREFIX = "users of "
# The columns of the `users` table that a run computes. They are not attributes.
COMPUTED = "events", "items", "likes", "ratings", "mean_rating", "holdout", "suppressed", "cluster"


def large_segments(sizes: np.ndarray, names: pl.Series) -> tuple[np.ndarray, pl.Series]:
    """Returns a mask of the segments that are large enough to publish, and their names.

    `sizes` has each segment's number of users who have a like.
    """
    is_large = sizes >= MIN_USERS
    return is_large, SEGMENT_PREFIX + names.filter(is_large)


def without_private_segments(
    popular_items: pl.DataFrame, users: pl.DataFrame, personal_features: Sequence[str] = ()
) -> pl.DataFrame:
    """Returns a stored `popular_items` without the user segments that may not be published.

    Those are the segments that are too small in this `users` table, or based on personal data.
    """
    segment = pl.col("segment")
    if not popular_items["segment"].str.starts_with(SEGMENT_PREFIX).any():
        return popular_items
    usable = personal_data.non_private_attributes(
        users.drop(COMPUTED, strict=False), {}, tuple(map(to_snake_case, personal_features))
    )
    groups, names = usable.segments(SEGMENTS)
    _, names = large_segments(groups.T @ (users["likes"] > 0).to_numpy(), names)
    return popular_items.filter(
        ~segment.str.starts_with(SEGMENT_PREFIX) | segment.is_in(names.implode())
    )
