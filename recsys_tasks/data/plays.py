"""Weights plays by their completion, so that an abandoned play is no like."""

import numpy as np

from recsys_tasks.ingest.vocabulary import actions

MAX_SKIP_COMPLETION = 0.1  # a play that ends by this fraction adds nothing
MIN_LIKE_COMPLETION = 0.5  # the least sum of a pair's other plays that is a like


def compute_play_weights(
    weight: np.ndarray | None,
    completion: np.ndarray,
    action: np.ndarray | None,
    pair_starts: np.ndarray,
) -> np.ndarray:
    """Return the (events,) weights, with that of each play multiplied by its completion.

    If the measured plays of a pair sum to less than `MIN_LIKE_COMPLETION`, its passive events
    weigh 0, also those without a completion. Approvals and purchases keep their weight.

    Args:
        weight: (events,) the weights, or None if each is 1.
        completion: (events,) the fraction played, or NaN where it is missing.
        action: (events,) the actions, or None if the events have no types.
        pair_starts: (pairs,) the index of the first event of each user-item pair.
    """
    weight = np.ones_like(completion) if weight is None else weight
    is_passive = weight > 0
    if action is not None:
        is_passive &= action <= actions.UNTYPED
    is_measured = is_passive & ~np.isnan(completion)
    is_counted = is_measured & (completion > np.float32(MAX_SKIP_COMPLETION))
    fraction = np.where(is_counted, np.minimum(completion, 1), np.float32(0))
    # Rounding makes float32 fractions such as 0.15 + 0.35 reach the threshold in any order.
    pair_fraction = np.add.reduceat(fraction, pair_starts, dtype=np.float64).round(6)
    is_abandoned = np.logical_or.reduceat(is_measured, pair_starts)
    is_abandoned &= pair_fraction < MIN_LIKE_COMPLETION
    event_counts = np.diff(pair_starts, append=len(completion))
    factor = np.where(is_measured, fraction, np.float32(1))
    factor[is_passive & np.repeat(is_abandoned, event_counts)] = 0
    return weight * factor
