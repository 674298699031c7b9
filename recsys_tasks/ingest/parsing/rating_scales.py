"""Detects the rating scale from the bulk of the ratings, so that a few outliers cannot move it."""

import numpy as np
import polars as pl

Scale = tuple[float, float]
COMMON_MAXIMA = (1, 5, 10, 100)
OUTLIER_FRACTION = 0.02
MIXED_SCALE_FRACTION = 0.05
MAX_SAMPLED_RATINGS = 2_000_000  # enough to detect a scale
# A like starts five eighths up the scale: 3.5 of 5 with half stars, 4 of 5 without, 7 of 10.
LIKE_LEVEL = 0.625


def compute_like_threshold(low: float, high: float) -> float:
    """Return the lowest rating that counts as a like on a scale from `low` to `high`."""
    if low == high:
        return low
    # Scales start at 1 or below: a file of only 4s and 5s holds no low rating.
    scale_minimum = min(low, 1)
    return scale_minimum + LIKE_LEVEL * (high - scale_minimum)


def count_ratings(ratings: pl.LazyFrame) -> pl.DataFrame:
    """Return each distinct `rating` in ascending order, with its count in `len`."""
    counts = ratings.group_by("rating").len().collect(engine="streaming")
    return counts.drop_nulls().drop_nans().sort("rating")


def compute_trimmed_range(counts: pl.DataFrame, trim_count: int) -> Scale:
    """Return the lowest and highest rating, after leaving out `trim_count` ratings at each end."""
    cumulative = counts["len"].cum_sum()
    ratings = counts["rating"]
    low = ratings.filter(cumulative > trim_count)[0]
    high = ratings.filter(cumulative >= cumulative[-1] - trim_count)[0]
    return low, high


def scale_from_counts(counts: pl.DataFrame) -> Scale | None:
    """Return the lowest and highest rating of the scale, from the result of `count_ratings`.

    A rare high rating is part of the scale if it follows the bulk without a gap, and does not
    exceed the next common maximum, such as 5 or 10.
    """
    if counts.is_empty():
        return None
    values = counts["rating"].to_numpy()
    total = int(counts["len"].sum())
    low, high = compute_trimmed_range(counts, max(int(total * OUTLIER_FRACTION), total >= 20))
    # A larger fraction counts as outliers if it is far above a common maximum.
    _, trimmed_high = compute_trimmed_range(counts, int(total * MIXED_SCALE_FRACTION))
    high = (
        trimmed_high
        if trimmed_high in COMMON_MAXIMA[1:] and values[-1] > 1.4 * trimmed_high
        else high
    )
    lowest = values[values >= 0][0] if low >= 0 else values[0]
    if high <= 0:
        return float(lowest), float(values[-1])
    step = max(np.diff(values[values <= high]).max(initial=1), (high - low) / 10)
    scale_maximum = next((maximum for maximum in COMMON_MAXIMA if maximum >= high), np.inf)
    high_ratings = values[(values >= high) & (values <= scale_maximum)]
    gaps = np.flatnonzero(np.diff(high_ratings) > step)
    return float(lowest), float(high_ratings[gaps[0] if len(gaps) else -1])


def scale_from_ratings(ratings: np.ndarray | None) -> Scale | None:
    """Return the scale of an array of ratings (events,), or None if there are none."""
    if ratings is None:
        return None
    sample = ratings[:: 1 + len(ratings) // MAX_SAMPLED_RATINGS]
    return scale_from_counts(count_ratings(pl.LazyFrame({"rating": sample})))


def find_unrated_markers(counts: pl.DataFrame) -> list[float]:
    """Return which of -1 and 0 evidently mean "no rating", below a scale that starts near 1."""
    grades = counts.filter(pl.col("rating") > 0)
    if (
        grades.height < 3
        or (scale := scale_from_counts(grades)) is None
        or (scale_maximum := scale[1]) < 4
    ):
        return []

    def count_matching(condition: pl.Expr) -> int:
        return int(counts.filter(condition)["len"].sum())

    rating = pl.col("rating")
    minus_one_count = count_matching(rating == -1)
    zero_count = count_matching(rating == 0)
    if count_matching(rating < 0) - minus_one_count > OUTLIER_FRACTION * count_matching(rating > 0):
        return []  # the scale itself runs below zero
    # A real zero is about as common as the grades next to it, or the start of a falling curve.
    low_count = count_matching((rating > 0) & (rating <= max(scale_maximum / 3, 2)))
    is_decreasing = count_matching(rating > scale_maximum / 2) < 0.8 * count_matching(
        (rating > 0) & (rating <= scale_maximum / 2)
    )
    is_zero_outlier = zero_count > 2 * low_count or zero_count > 1.5 * int(
        grades["len"].to_numpy().max()
    )
    markers = [-1.0] if minus_one_count else []
    if zero_count >= 3 and is_zero_outlier and not is_decreasing:
        markers.append(0.0)
    return markers
