"""`Population`: all of a run's users, of whom only one group's events are in memory at a time."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.event_store import EventStore
from recsys_tasks.data.user_groups import Group
from recsys_tasks.data.variants import Variants


@dataclass(frozen=True)
class Population:
    """The users and items, the store of their events, and the groups that models learn from."""

    variants: Variants  # of a dataset that has every user and no events
    store: EventStore
    groups: list[Group]  # the sample comes first

    @property
    def dataset(self) -> Dataset:
        return self.variants.dataset

    def load(self, group: Group) -> Variants:
        """Returns the items and the products with only one group's users and events."""
        anonymous = self.store.of_visits(*group.visits) if group.visits[1] else None
        return self.variants.part(group.users, self.store.of_users(group.users), anonymous)

    def for_training(self, sample: Dataset) -> Dataset:
        """Returns the first group's products, with a way to reach the other groups."""
        others = tuple(partial(self._products, group) for group in self.groups[1:])
        return sample.measured_like(self.variants.products, others)

    def _products(self, group: Group) -> Dataset:
        return self.load(group).products

    def users_with_events_after(self, moment: int) -> np.ndarray:
        """Returns their rising positions."""
        is_active = np.zeros(self.dataset.shape[0], bool)
        for events in self.store.scan(after=moment):
            is_active[events.user] = True
        return np.flatnonzero(is_active)
