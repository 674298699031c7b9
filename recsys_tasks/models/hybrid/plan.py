"""What the hybrid's members and features are chosen by: the data's traits and its budget."""

from dataclasses import dataclass
from enum import Flag, auto

from recsys_tasks.common.serialization import digest
from recsys_tasks.data import intent
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.prices import item_prices
from recsys_tasks.models.base import Model
from recsys_tasks.models.size_budget import MAX_COMPARED_IDS, Budget, budget_for, candidates_for


class Needs(Flag):
    """Conditions under which a member or a feature applies. `A | B` needs both."""

    NOTHING = 0
    TIMES = auto()
    CLOCK = auto()  # times too, and it is measured back from the present
    NO_TIMES = auto()
    DISLIKES = auto()
    EVENT_TYPES = auto()  # users both look at items and choose them
    PRICES = auto()
    USER_SEGMENTS = auto()
    SMALL_DATA = auto()  # the budget allows costly members
    FEW_IDS = auto()  # all pairs of users, or of items, can be compared
    REPEATS = auto()  # the ranker also learns which items users choose again


@dataclass(frozen=True)
class Plan:
    """Made from the counts of all users, so that every shard and fold has the same features."""

    met: Needs
    budget: Budget
    candidates: int  # for each user, before duplicates among the members are dropped
    extra_models: tuple[Model, ...]

    @property
    def key(self) -> str:
        """Equal where the members and features are the same."""
        return digest(
            repr((self.met.value, self.budget)), *(each.key for each in self.extra_models)
        )

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        extra_models: tuple[Model, ...] = (),
        candidates: int | None = None,
        repeats: bool = False,
    ) -> Plan:
        budget = budget_for(dataset.like_count)
        # If all events are anonymous, the dataset has their times but no user has any.
        has_times = dataset.has_times and bool(dataset.counts.events.any())
        conditions = {
            Needs.TIMES: has_times,
            Needs.CLOCK: has_times,
            Needs.NO_TIMES: not has_times,
            Needs.DISLIKES: dataset.like_count < dataset.counts.users.sum(),
            Needs.EVENT_TYPES: intent.has_both_kinds(dataset),
            Needs.PRICES: item_prices(dataset) is not None,
            Needs.USER_SEGMENTS: dataset.has_user_segments,
            Needs.SMALL_DATA: budget.costly_members,
            Needs.FEW_IDS: max(dataset.user_count, dataset.shape[1]) <= MAX_COMPARED_IDS,
            Needs.REPEATS: repeats,
        }
        met = Needs(sum(need.value for need, is_met in conditions.items() if is_met))
        return cls(met, budget, candidates or candidates_for(dataset.user_count), extra_models)
