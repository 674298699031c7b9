"""Resolution of conflicting events on a user-item pair: the latest explicit action wins."""

import numpy as np

from recsys_tasks.common.parallel import kernel
from recsys_tasks.ingest.vocabulary import actions

EARLIEST = -(2**59)  # replaces NO_TIME in sort keys, which need three bits for the action


@kernel
def latest_actions(
    action: np.ndarray,
    units: np.ndarray,
    weight: np.ndarray,
    is_rated: np.ndarray,
    at: np.ndarray,
    first: np.ndarray,
    counts: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Replays each pair's events in time order, and returns its net weight and its opinion.

    Both have the shape (pairs,); see `Pairs`. Pair k has the `counts[k]` events from `first[k]`.
    The other arrays have the shape (events,).
    """
    amounts, opinions = np.zeros(len(first), np.float32), np.zeros(len(first), np.int8)
    sort_keys = np.empty(counts.max(), np.int64)
    for pair in range(len(first)):
        start, count = first[pair], counts[pair]
        for k in range(count):
            row = start + k
            rank = max(action[row], actions.RATING) if is_rated[row] else action[row]
            sort_keys[k] = max(at[row], EARLIEST) * 8 + rank
        rows = np.argsort(sort_keys[:count]) if count > 1 else sort_keys[:0]
        amount, owned, opinion, has_rating, can_override_rating = 0.0, 0.0, 0, False, True
        for k in range(count):
            row = start + (rows[k] if count > 1 else 0)
            kind = action[row]
            if kind == actions.RETURN and owned > units[row] * 1.000001:
                amount *= 1 - units[row] / owned
                owned -= units[row]
            elif kind >= actions.RETURN or (kind == actions.REMOVAL and not (owned or has_rating)):
                amount, opinion = 0.0, -1
                owned = 0.0 if kind == actions.RETURN else owned
                continue
            elif kind < actions.REMOVAL:
                if kind >= actions.UNTYPED and weight[row] > 0:
                    opinion = (
                        1 if kind > actions.UNTYPED and can_override_rating else max(opinion, 0)
                    )
                    owned += units[row] * (kind != actions.APPROVAL)
                amount += weight[row] * (opinion >= 0)
            if is_rated[row]:
                # A rating with no time may be of any date, so no approval is known to be later.
                opinion, has_rating, can_override_rating = 0, True, at[row] > EARLIEST
        amounts[pair], opinions[pair] = amount, opinion
    return amounts, opinions
