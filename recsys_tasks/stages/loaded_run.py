"""A run together with its users, rules and fits, which the stages in one process share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, reduce
from itertools import pairwise
from operator import add
from pathlib import Path

import numpy as np

from recsys_tasks.common import serialization
from recsys_tasks.common.parallel import locked_cached_property
from recsys_tasks.common.serialization import Serializable
from recsys_tasks.config.schema import Config
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.event_store import EventStore, Positions
from recsys_tasks.data.item_counts import ItemCounts
from recsys_tasks.data.population import Population
from recsys_tasks.data.reference import Reference
from recsys_tasks.data.user_groups import Group
from recsys_tasks.data.variants import Variants
from recsys_tasks.lists.named import NamedList
from recsys_tasks.lists.recommender import Recommender
from recsys_tasks.models.fit_context import Context
from recsys_tasks.models.fit_store import FitStore
from recsys_tasks.ranking.reason_texts import ReasonTexts
from recsys_tasks.ranking.rules import Rules
from recsys_tasks.ranking.variant_choice import VariantChoice
from recsys_tasks.stages.partition_events import partition_loaders
from recsys_tasks.workspace.lifecycle import get_run_config
from recsys_tasks.workspace.run import Run
from recsys_tasks.workspace.workspace import get_workspace


@dataclass(frozen=True)
class Layout(Serializable):
    """What `build_dataset` finds. It has a row for each user and item, and none for an event."""

    dataset: Dataset
    references: tuple[Reference, Reference]  # of the items, and of the products
    positions: list[Positions]
    before: int
    event_counts: np.ndarray  # (users,)
    groups: list[Group]  # those that are learned from
    outliers: Group
    shard_starts: list[int]


class LoadedRun:
    """A run that loads, on first use, what its earlier stages have saved.

    Stages run in concurrent threads, and must share one copy of each loaded value.
    """

    def __init__(self, run: Run) -> None:
        self.run = run

    def saved(self, name: str) -> Path:
        """Returns the folder of something that one stage saves for the later ones."""
        return self.run.temporary_directory / name

    @locked_cached_property
    def config(self) -> Config:
        return get_run_config(self.run)

    # After `build_dataset`

    @locked_cached_property
    def layout(self) -> Layout:
        return serialization.load(self.saved("layout"))

    @property
    def shards(self) -> list[slice]:
        """The range of user positions of each shard."""
        return [slice(*bounds) for bounds in pairwise(self.layout.shard_starts)]

    @property
    def counted_groups(self) -> list[Group]:
        """The groups that are learned from, and then the outliers if there are any."""
        outliers = self.layout.outliers
        return self.layout.groups + [outliers] * bool(len(outliers.users))

    @locked_cached_property
    def uncounted(self) -> Population:
        """The population, before its items have their counts."""
        layout, partitions = self.layout, [load for _, load in partition_loaders(self.run)]
        store = EventStore(partitions, layout.positions, layout.dataset.shape[1], layout.before)
        variants = Variants(layout.dataset).measured_by(layout.references)
        return Population(variants, store, layout.groups)

    @locked_cached_property
    def sample(self) -> Variants:
        """The training users and their events."""
        return self.uncounted.load(self.layout.groups[0])

    # After `count_items`

    @locked_cached_property
    def population(self) -> Population:
        totals = self._totals(len(self.layout.groups))
        variants = self.uncounted.variants.measured_by(self.layout.references, totals)
        return replace(self.uncounted, variants=variants)

    @locked_cached_property
    def all_counts(self) -> ItemCounts:
        """The items' counts with the outliers' events, which models do not see."""
        return self._totals(len(self.counted_groups))[0]

    def _totals(self, groups: int) -> tuple[ItemCounts, ...]:
        saved = (serialization.load(self.saved(f"counts-{number}")) for number in range(groups))
        return reduce(lambda totals, more: tuple(map(add, totals, more, strict=True)), saved)

    @property
    def dataset(self) -> Dataset:
        """All users and items, with the counts of the events but not the events."""
        return self.population.variants.dataset

    @locked_cached_property
    def training(self) -> Context:
        """The context in which models are fitted."""
        return self._context(self.population.for_training(self.sample.products))

    def _context(self, dataset: Dataset) -> Context:
        return Context(dataset, self.config.configured, self._fits, get_workspace(self.run).cache)

    @locked_cached_property
    def _fits(self) -> FitStore:
        previous = self.run.manifest.previous
        directory = get_workspace(self.run).get_run(previous).models if previous else None
        return FitStore(self.run.models, directory)

    # After `resolve_rules`

    @locked_cached_property
    def _resolved(self) -> tuple[Rules, list[NamedList]]:
        return serialization.load(self.saved("resolved"))

    @property
    def rules(self) -> Rules:
        return self._resolved[0]

    @property
    def lists(self) -> list[NamedList]:
        return self._resolved[1]

    @locked_cached_property
    def _texts(self) -> ReasonTexts:
        return ReasonTexts(self.config.reasons, VariantChoice(self.population.variants))

    def for_users(self, users: np.ndarray) -> tuple[Recommender, list[NamedList]]:
        """Loads the events of only these users, and returns their recommender and named lists."""
        variants = self.population.load(Group(users))
        context = replace(self._context(variants.products), load_training=lambda: self.training)
        texts, rules = self._texts.for_part(variants), self.rules.of_users(users)
        lists = [replace(each, rules=each.rules.of_users(users)) for each in self.lists]
        return Recommender(context, texts, rules, self.config.top_n), lists

    def for_items(self) -> tuple[Recommender, list[NamedList]]:
        """Is `for_users` with no users."""
        return self.for_users(np.arange(0))

    def unload(self, with_fits: bool = True) -> None:
        """Frees the training users' events and the fits. Their next use reads the files again."""
        for name in "sample", "training", *["_fits"] * with_fits:
            vars(self).pop(name, None)

    def __reduce__(self) -> tuple[Callable[[Run], LoadedRun], tuple[Run]]:
        """Pickles only the run's folder. A Dask worker loads the rest itself."""
        return _on_this_worker, (self.run,)


@lru_cache(maxsize=1)
def _on_this_worker(run: Run) -> LoadedRun:
    """Returns a cached LoadedRun, so that a run's stages on one worker share one copy."""
    return LoadedRun(run)
