"""`Context`: fits each model once on the training users, and folds in the users to be scored."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from recsys_tasks.data import ids
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.models.base import Model
from recsys_tasks.models.drift import Aged, Drift, LastNight, LikesThen
from recsys_tasks.models.fit_store import FitStore
from recsys_tasks.models.fold_in import fold_in, without_history
from recsys_tasks.models.size_budget import Budget, budget_for
from recsys_tasks.ranking.engine import ScoreSource
from recsys_tasks.ranking.scorer import Scorer

LIKES = "likes"  # the key of `LikesThen`


@dataclass
class Context:
    """Gives the models' scores for the users of one dataset."""

    dataset: Dataset
    configured: Mapping[str, Model] = field(default_factory=dict)  # the user's settings, by name
    store: FitStore = field(default_factory=FitStore)
    cache: Path | None = None  # a folder that is kept between runs
    # Gives the context to learn in, if that has other users. It is called only if something is not
    # in the store yet, so a shard does not load the training users.
    load_training: Callable[[], Context] | None = None
    _content: FitStore | None = None  # for `cached`, if that is not `store`
    _stand_in: FitStore | None = None  # fits that take the place of last night's
    _window_days: float | None = None
    _fits: dict[str, Scorer] = field(default_factory=dict, init=False)
    _ranked: dict[int, ScoreSource] = field(default_factory=dict, init=False)
    _windows: dict[float, Context] = field(default_factory=dict, init=False)

    @property
    def training(self) -> Context:
        return self.load_training() if self.load_training else self

    @property
    def budget(self) -> Budget:
        return budget_for(self.dataset.like_count)

    def settings[M: Model](self, model: type[M]) -> M:
        """Returns the user's settings for a model, or its defaults."""
        return cast(M, self.configured.get(model.name) or model())

    # Other contexts

    def for_users(self, dataset: Dataset) -> Context:
        """Returns a Context that has the same fits, and scores a part's users."""
        return replace(self, dataset=dataset, load_training=self.load_training or (lambda: self))

    @property
    def without_users(self) -> Context:
        """A Context for what the fits say about items alone."""
        return (
            self.for_users(self.dataset.of_users(np.arange(0))) if self.dataset.shape[0] else self
        )

    def for_dataset(self, dataset: Dataset) -> Context:
        """Returns a Context for another selection of the data.

        Its fits start from scratch, so that no event outside the selection reaches them.
        """
        content = self._content or self.store
        return Context(dataset, self.configured, cache=self.cache, _content=content)

    def unfitted(self) -> Context:
        """Returns a Context for the same users that has no fits."""
        fresh = self.for_dataset(self.training.dataset)
        return fresh.for_users(self.dataset) if self.load_training else fresh

    def windowed(self, model: Model) -> Context:
        """Returns a Context with only the events within the model's `window_days`, if it is set."""
        days = model.window_days
        if days is None or days == self._window_days:
            return self
        if days not in self._windows:
            name, recent = f"window-{days}", self.dataset.latest(days)
            context = replace(
                self.for_dataset(recent), store=self.store.within(name), _window_days=days
            )
            if self.load_training:
                context.load_training = lambda: self.training.windowed(model)
                whole = context.learn("whole", lambda t: (t.dataset.measures, t.dataset.counts))
                context.dataset = recent.measured_by(*whole)
            self._windows[days] = context
        return self._windows[days]

    # Fits

    def fit(self, model: Model) -> Scorer:
        """Returns the model's scores of these users, with `window_days` and `min_score` applied."""
        if model.key not in self._fits:
            context, fit = self.windowed(model), self.learned(model)
            if isinstance(fit, Scorer):
                scorer = fold_in(fit, context.dataset, context.training_positions)
            else:
                scorer = model.fold_in(fit, context.dataset, context)
            self._fits[model.key] = replace(scorer, min_score=model.min_score)
        return self._fits[model.key]

    def ranked(self, scores: ScoreSource) -> ScoreSource:
        """Returns what gives the lists of a fit's `users` most quickly."""
        return self._ranked.get(id(scores), scores)

    def rank_by(self, model: Model, source: ScoreSource) -> None:
        """Makes `source` give a model's lists from now on, to the hybrid as well."""
        self._ranked[id(self.fit(model).users)] = source

    def learned(self, model: Model) -> Any:
        """Returns what the model's `fit` gives for the training users."""

        def compute(training: Context) -> Any:
            fit = model.fit(training.dataset, training)
            if isinstance(fit, Scorer) and not fit.sums_links:
                training.training_positions()  # saves the ids that its rows belong to
            return without_history(fit) if isinstance(fit, Scorer) else fit

        return self.windowed(model).learn(model.key, compute)

    def learn[T](self, key: str, compute: Callable[[Context], T]) -> T:
        """Returns what `compute` gives for the training context. It is called once for a run."""
        return self.store.get(key, lambda: compute(self.training))

    def training_positions(self) -> np.ndarray:
        """Returns each user's position among the training users, or UNKNOWN."""
        trained = self.learn("user-ids", lambda training: training.dataset.user_ids)
        return ids.positions(trained, self.dataset.user_ids)

    def cached[T](self, key: str, compute: Callable[[], T]) -> T:
        """Returns the result cached under `key`, and computes it if there is none.

        All selections and nights share it, so `key` must cover everything that the result depends
        on.
        """
        return (self._content or self.store).get(key, compute, reuse=True)

    # Earlier fits

    def last_night(self, model: Model | str) -> LastNight | None:
        """Returns the previous fit with the same settings or key, or None if none is usable."""
        key = model if isinstance(model, str) else model.key
        self.store.get(LIKES, lambda: LikesThen.of(self.dataset))
        if self._stand_in and key in self._stand_in.values:
            values = self._stand_in.values
            return LastNight.of(values[key], values[LIKES], self.dataset, nights=0)
        fit, then = self.store.last_nights(key), self.store.last_nights(LIKES)
        return None if fit is None or then is None else LastNight.of(fit, then, self.dataset, 1)

    def start_from(self, earlier: FitStore | None) -> None:
        """Lets the fits of an earlier selection of tonight's data stand in for last night's."""
        self._stand_in = earlier

    def item_weights(self, key: str, compute: Callable[[Context], Sparse]) -> Sparse:
        """Is `learn` for (items, items) weights, which large data reuses until they drift."""

        def tonight(training: Context) -> Aged[Sparse]:
            budget = training.budget
            last = training.last_night(key) if budget.reuse_nights > 1 else None
            if last and (drift := last.fit.drift + last.drift).keeps_items(budget):
                return Aged(last.weights(last.fit.value), drift)
            return Aged(compute(training), Drift())

        return self.learn(key, tonight).value
