"""Conversion of ratings, counts and event weights to one signal: the strength of a like."""

import numpy as np

from recsys_tasks.data.events import Pairs
from recsys_tasks.ingest.parsing.rating_scales import Scale, compute_like_threshold

MIN_STRENGTH, MAX_STRENGTH = 0.1, 8.0


def strengths(
    pairs: Pairs, scale: Scale | None, threshold: float | None, usual: float
) -> np.ndarray:
    """Returns the (pairs,) strengths: about 1 for an ordinary like on any scale, 0 for no like.

    Ratings from the threshold to the top of the scale give 0.5 to 1.5. A pair's amount is used
    instead if it has no rating, or if a later action contradicts the rating. `usual` is the amount
    that gives 1.
    """
    if pairs.rating is None or scale is None:
        return _from_amounts(_amounts(pairs), usual)
    lowest_like = _lowest_like(scale, threshold)
    span = scale[1] - float(lowest_like)
    rise = (pairs.rating - lowest_like) / np.float32(span) if span > 0 else np.float32(0.5)
    result = (np.float32(0.5) + np.minimum(rise, np.float32(1))) * (pairs.rating >= lowest_like)
    if (by_amount := _is_by_amount(pairs, lowest_like)).any():
        result[by_amount] = _from_amounts(_amounts(pairs)[by_amount], usual)
    return result


def usual_amount(pairs: Pairs, scale: Scale | None, threshold: float | None) -> float:
    """Returns the median of the positive amounts that decide a pair's strength, or 1."""
    amounts = _amounts(pairs)
    if pairs.rating is not None and scale is not None:
        amounts = amounts[_is_by_amount(pairs, _lowest_like(scale, threshold))]
    positive = amounts[amounts > 0]
    return float(np.median(positive)) if len(positive) else 1.0


def _lowest_like(scale: Scale, threshold: float | None) -> np.float32:
    return np.float32(compute_like_threshold(*scale) if threshold is None else threshold)


def _amounts(pairs: Pairs) -> np.ndarray:
    return next(each for each in (pairs.net_weight, pairs.weight, pairs.events) if each is not None)


def _is_by_amount(pairs: Pairs, lowest_like: np.float32) -> np.ndarray:
    assert pairs.rating is not None
    by_amount = np.isnan(pairs.rating)
    if pairs.opinion is not None:
        by_amount |= (pairs.opinion < 0) | ((pairs.opinion > 0) & (pairs.rating < lowest_like))
    return by_amount


def _from_amounts(amounts: np.ndarray, usual: float) -> np.ndarray:
    """Returns log2(1 + amount / usual), clipped, so neither the unit nor a huge count matters."""
    relative = np.maximum(amounts, 0, dtype=np.float32) / np.float32(usual)
    return np.log2(1 + relative).clip(MIN_STRENGTH, MAX_STRENGTH) * (amounts > 0)
