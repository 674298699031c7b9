"""Which items follow which in users' histories: sequential rules (Ludewig and Jannach, 2018)."""

import numpy as np

from recsys_tasks.common.parallel import in_blocks, kernel, prefetch
from recsys_tasks.data import matrices as mx
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.events import counting_sort, sort_by_time
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.data.visits import VISIT_GAP
from recsys_tasks.ranking.top_n import from_heaps, new_heaps, push

STEPS = 10  # how far apart two items may be in a history
BACKWARD = 0.3  # the weight of a step back in time, against one forward
SIMULTANEOUS = 0.2  # the weight of two events at one time, such as the lines of an order
MAX_PLACES = 1000  # an item with more users is counted on an even sample of them


class Transitions:
    """All users' items in the order in which they first had them, as one long sequence.

    Items that were not liked are in it too: what a user tried says where they go next.
    """

    def __init__(self, dataset: Dataset, item_users: np.ndarray) -> None:
        """`item_users` counts each item's users in all parts, so that the parts' weights add up."""
        self.item_users = item_users
        pairs, self.width = dataset.pairs, dataset.shape[1]
        assert pairs.first_at is not None
        order = sort_by_time(pairs.first_at, pairs.starts)
        self.items, self.times = pairs.item[order], pairs.first_at[order]
        self.users, self.is_like = dataset.pair_users, dataset.is_like[order]
        self.counts = mx.bincount(self.items, self.width)
        self.by_item = counting_sort(np.arange(len(order), dtype=np.int32), self.items, self.width)

    def nearby(self, k: int) -> Sparse:
        """Returns (items, items): the `k` items most often liked just after or before each."""
        return self._weights(k, np.arange(1, len(self.items) + 1, dtype=np.int32), BACKWARD)

    def next_visit(self, k: int) -> Sparse:
        """Returns (items, items): the `k` items most often liked on the visits after each."""
        opens = np.ones(len(self.items) + 1, bool)
        opens[1:-1] = (np.diff(self.times) > VISIT_GAP) | (np.diff(self.users) != 0)
        starts = np.flatnonzero(opens).astype(np.int32)
        return self._weights(k, np.repeat(starts[1:], np.diff(starts)), 0.0)

    def _weights(self, k: int, ahead: np.ndarray, backward: float) -> Sparse:
        """`ahead` gives, for each place in the sequence, where its steps forward begin."""
        heaps, starts = new_heaps(self.width, k, 0), np.cumsum([0, *self.counts], dtype=int)
        damping = (self.item_users.clip(1) ** -0.3).astype(np.float32)
        sequence = self.users, self.items, self.times, self.is_like, ahead
        fixed = *sequence, self.by_item, starts, damping, backward, heaps
        in_blocks(lambda items: _count_steps(*fixed, items.start, items.stop), self.width)
        return mx.scale_rows(from_heaps(heaps).matrix(self.width), (self.item_users + 2) ** -0.7)


@kernel
def _count_steps(
    users: np.ndarray,
    items: np.ndarray,
    times: np.ndarray,
    is_like: np.ndarray,
    ahead: np.ndarray,
    by_item: np.ndarray,
    starts: np.ndarray,
    damping: np.ndarray,
    backward: float,
    heaps: np.ndarray,
    first: int,
    end: int,
) -> None:
    """Fills the heap of each item from `first` to `end` with the items that its steps lead to."""
    sums, touched = np.zeros(len(damping), np.float32), np.empty(len(damping) + 1, np.int32)
    for item in range(first, end):
        count = 0
        places = by_item[starts[item] : starts[item + 1]]
        sample = places[:: 1 + len(places) // MAX_PLACES]
        for k, place in enumerate(sample):
            soon = sample[min(k + 4, len(sample) - 1)]
            for at in soon - 8, soon + 8:
                prefetch(users, at), prefetch(items, at), prefetch(times, at)
            prefetch(times, soon), prefetch(is_like, soon), prefetch(ahead, soon)
            user, time, onward = users[place], times[place], ahead[place]
            low = max(place - STEPS, 0) if backward else onward
            for other in range(np.uint64(low), np.uint64(min(onward + STEPS, len(items)))):
                steps = np.int64(other) - place
                if times[other] == time:
                    weight = np.float32(SIMULTANEOUS * (steps != 0))
                elif steps < 0:
                    weight = np.float32(backward) / np.float32(-steps)
                else:
                    into_visit = steps + place - onward + 1
                    weight = np.float32(1) / np.sqrt(np.float32(steps * into_visit))
                # An `if` for these would often be mispredicted.
                weight *= np.float32(is_like[other] & (users[other] == user))
                target = np.uint32(items[other])
                touched[np.uint64(count)] = target
                count += (sums[target] == 0) & (weight > 0)
                sums[target] += weight
        scale = np.float32(len(places) / max(len(sample), 1))
        for neighbour in touched[:count]:
            push(heaps, item, sums[neighbour] * damping[neighbour] * scale, neighbour)
            sums[neighbour] = 0
