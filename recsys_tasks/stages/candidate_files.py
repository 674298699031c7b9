"""Saves each shard's kept candidates beside the fits, and finds last night's for its idle users."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import polars as pl

from recsys_tasks.common.serialization import Serializable
from recsys_tasks.data import ids
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.lists.kept_candidates import Memory
from recsys_tasks.lists.recommender import Recommender
from recsys_tasks.models.base import Model
from recsys_tasks.ranking.kept import Kept
from recsys_tasks.ranking.top_n import EMPTY
from recsys_tasks.stages.loaded_run import LoadedRun

# Everyone's candidates are found anew once the items that have become listable, or have gained
# weight, since then have this share of the trend.
MAX_MISSED = 0.03


@dataclass(frozen=True)
class Overview(Serializable):
    """What all of a night's shards have in common."""

    first_users: pl.Series  # the id of each shard's first user
    item_ids: pl.Series
    weights: np.ndarray  # (items,): under the rules
    missed: float  # see MAX_MISSED; 0 if nothing is taken from the night before


@dataclass(frozen=True)
class Saved(Serializable):
    """One model's candidates of one shard."""

    user_ids: pl.Series
    fingerprints: np.ndarray
    kept: Kept


class CandidateFiles:
    """The files of one shard. A change of the config starts them afresh."""

    def __init__(self, loaded: LoadedRun, shard: int, recommender: Recommender) -> None:
        self.loaded, self.shard, self.context = loaded, shard, recommender.context
        self.store = self.context.store.within(f"candidates-{loaded.config.key}")
        self.users = np.flatnonzero(recommender.rules.served)
        self.user_ids = recommender.dataset.user_ids.gather(self.users)
        self.allowed = recommender.user_builder.allowed

    def memory(self, model: Model) -> Memory:
        return Memory(
            self.users, self.allowed, partial(self._recall, model), partial(self._save, model)
        )

    def _save(self, model: Model, kept: Kept) -> None:
        saved = Saved(self.user_ids, self._fingerprints, kept)
        self.store.save(f"{model.name}-{self.shard}", saved)

    def _recall(self, model: Model) -> Kept | None:
        user_ids = self.user_ids
        last = self._last_overview(model) if len(user_ids) else None
        if not (last and last.first_users.dtype == user_ids.dtype):
            return None
        ends = user_ids.gather([0, len(user_ids) - 1])
        first, end = last.first_users.search_sorted(ends, "right")
        moved = np.append(ids.positions(self.context.dataset.item_ids, last.item_ids), EMPTY)
        result = None
        for shard in range(max(first - 1, 0), end):
            if saved := self.store.last_nights(f"{model.name}-{shard}"):
                rows = ids.positions(saved.user_ids, user_ids)
                idle = np.flatnonzero(rows >= 0)
                idle = idle[saved.fingerprints[rows[idle]] == self._fingerprints[idle]]
                result = result or saved.kept.blank(len(user_ids))
                result[idle] = saved.kept[rows[idle]]
        if result:
            result.items[:] = moved[result.items]
        return result

    def _last_overview(self, model: Model) -> Overview | None:
        """Saves tonight's, and returns last night's if its candidates are still good."""
        key, dataset, weights = f"{model.name}-overview", self.context.dataset, self.allowed.bounds
        last = self.store.last_nights(key) if self.context.fit(model).is_reused else None
        missed = np.inf
        if last:
            rows, trend = ids.positions(last.item_ids, dataset.item_ids), dataset.counts.trend[0]
            has_gained = weights > np.append(last.weights, 0)[rows]
            missed = last.missed + trend[has_gained].sum() / max(trend[weights > 0].sum(), 1e-9)
        first_users = self.loaded.dataset.user_ids.gather(self.loaded.layout.shard_starts[:-1])
        is_good = missed < MAX_MISSED
        tonight = Overview(first_users, dataset.item_ids, weights, float(missed) if is_good else 0)
        self.store.save(key, tonight)
        return last if is_good else None

    @cached_property
    def _fingerprints(self) -> np.ndarray:
        return _fingerprints(self.context.dataset)[self.users]


def _fingerprints(dataset: Dataset) -> np.ndarray:
    """Returns (users,): a hash of each user's attributes and of all that they have done."""
    pairs = dataset.pairs
    columns = [dataset.item_ids.hash().to_numpy()[pairs.item], dataset.is_like]
    columns += [
        np.ascontiguousarray(each)
        for each in (pairs.events, pairs.rating, pairs.weight, pairs.net_weight, pairs.last_at)
        if each is not None
    ]
    sums = np.concatenate(
        [np.zeros(1, np.uint64), pl.DataFrame(columns).hash_rows().to_numpy()]
    ).cumsum()
    return np.diff(sums[pairs.starts]) + dataset.users.hash_rows().to_numpy()
