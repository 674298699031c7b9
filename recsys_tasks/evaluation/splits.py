"""Train and test splits. The training part is a selection, so no held-out event reaches it."""

from dataclasses import dataclass

import numpy as np

from recsys_tasks.data import matrices as mx
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.events import NO_TIME, Events, counting_sort
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.data.visits import later_visits, visit_numbers


@dataclass(frozen=True)
class Split:
    """A training and a test dataset, with the same user and item positions."""

    train: Dataset
    test: Dataset

    @property
    def is_at_one_time(self) -> bool:
        """Whether every held-out event is later than every training event."""
        return self.train.has_times and self.test.oldest_time > self.train.newest_time

    def truth(self, hidden: Sparse) -> Sparse:
        """Returns the relevant pairs, as (users, items): held-out likes that are not in `hidden`.

        Users who have no training events are left out.
        """
        liked = mx.binary(self.test.liked)
        liked = mx.tidy(liked - liked * mx.binary(hidden))
        returning = mx.row_counts(self.train.seen) > 0
        return mx.keep(liked, (liked.data > 0) & mx.repeat_rows(liked, returning))

    def testing_only(self, mask: np.ndarray) -> Split:
        """Returns the split with only the held-out events that the (events,) `mask` marks."""
        return from_held_out(self.train, self.test.events.take(mask))


def from_held_out(train: Dataset, held_out: Events) -> Split:
    """Returns a Split whose test part has the `held_out` events.

    The test part uses the training part's rating scale, since a few ratings cannot reveal a scale.
    """
    return Split(train, train.with_events(held_out))


def at_time(dataset: Dataset, moment: int) -> Split:
    """Trains on the events before `moment`, in microseconds, and tests on the visits after it."""
    held_out = later_visits(dataset.events, dataset.shape[0], moment)
    return from_held_out(dataset.before(moment), held_out)


def holdout_start(dataset: Dataset, share: float) -> int:
    """Returns the time at which the latest `share` of the events starts.

    It is always after the oldest event, so that something is left to train on.
    """
    assert dataset.events.at is not None
    times = dataset.events.at[dataset.events.at != NO_TIME]
    nth = min(int(len(times) * (1 - share)), len(times) - 1)
    return max(int(np.partition(times, nth)[nth]), dataset.oldest_time + 1)


def last_visits(dataset: Dataset, share: float) -> Split:
    """Holds out the latest `share` of each user's visits: at least one, but never the first."""
    events, visit = dataset.events, visit_numbers(dataset.events)
    last = np.zeros(dataset.shape[0], np.int32)
    np.maximum.at(last, events.user, visit)
    kept = last + 1 - np.round(share * (last + 1)).clip(1)
    return _hold_out(dataset, visit >= kept.clip(1)[events.user])


def at_random(dataset: Dataset, share: float, part: int = 0) -> Split:
    """Holds out a random `share` of each user's items, and leaves at least one for training.

    Splits with different `part` numbers hold out different items.
    """
    pairs, random = dataset.pairs, np.random.default_rng(0)
    users, counts = dataset.pair_users, np.diff(pairs.starts)
    # Rounded at random, so that users with few items are held out in the right share too.
    rounding = random.random(len(counts))
    first, end = ((counts * share * k + rounding).astype(np.int32) for k in (part, part + 1))
    end = np.minimum(end, first + counts - 1)
    order = random.permutation(len(users))
    order = counting_sort(order.astype(np.int32), users[order], len(counts))
    from_last = pairs.starts[1:][users] - 1 - np.arange(len(users), dtype=np.int32)
    is_held_out = np.empty(len(users), bool)
    is_held_out[order] = (from_last >= first[users]) & (from_last < end[users])
    return _hold_out(dataset, np.repeat(is_held_out, pairs.events))


def _hold_out(dataset: Dataset, is_held_out: np.ndarray) -> Split:
    """Splits by a mask of shape (events,)."""
    return from_held_out(dataset.without(is_held_out), dataset.events.take(is_held_out))
