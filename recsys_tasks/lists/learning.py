"""The base of the kinds of list that learn a ranker of their own, by replaying the past."""

from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from itertools import islice
from typing import Any, ClassVar

import numpy as np

from recsys_tasks.common.serialization import Serializable, digest
from recsys_tasks.data import matrices as mx
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.evaluation import metrics
from recsys_tasks.evaluation.questions import Answers, Questions
from recsys_tasks.evaluation.splits import Split
from recsys_tasks.lists.assembly import Source
from recsys_tasks.models.base import Model
from recsys_tasks.models.drift import Aged, Drift, LastNight, LikesThen
from recsys_tasks.models.fit_context import Context
from recsys_tasks.models.hybrid.folds import windows
from recsys_tasks.models.ranker import training
from recsys_tasks.models.ranker.candidates import Candidates
from recsys_tasks.models.ranker.examples import Examples, list_count
from recsys_tasks.models.ranker.reranker import Reranker
from recsys_tasks.models.size_budget import budget_for
from recsys_tasks.models.tfidf import Tfidf
from recsys_tasks.ranking.allowed import Allowed
from recsys_tasks.ranking.engine import ScoreSource
from recsys_tasks.ranking.reasons import FixedReason, MemberReason
from recsys_tasks.ranking.scorer import Scorer, Validation, ValidationScore

RANKER, RULE = "ranker", "rule"
K = 10
MIN_LISTS, HELD_OUT_SHARE = 40, 0.3  # both are of the latest window's lists
# Short windows are the most like a night, but they must hold enough events to learn from.
WINDOW_EVENTS, WINDOW_SHARES = 10_000, (0.025, 0.1)


@dataclass(frozen=True)
class ListFit(Serializable):
    """A fit of a `LearnedList`."""

    learned: Aged  # what `learn` gave
    ranker: training.Ranker | None
    validation: Validation
    drift: Drift  # since the ranker was trained
    feature_key: str  # equal where the features have the same meaning


class LearnedList(Model):
    """A kind of list says what its candidates and labels are. The rest is the same for all."""

    is_for_users: ClassVar[bool]

    def is_supported(self, dataset: Dataset) -> bool:
        """Returns whether the data has the events that the list needs."""
        raise NotImplementedError

    def learn(self, dataset: Dataset, context: Context) -> Any:
        """Returns what the list knows about items. For a list of items, that is its `Candidates`.

        `dataset` may be of an earlier time than `context`, which is there for the items' content.
        """
        raise NotImplementedError

    def candidates(self, learned: Any, dataset: Dataset, context: Context) -> Candidates:
        """Returns the members and features. The first member is the simple rule."""
        return learned

    def own_events(self, dataset: Dataset) -> np.ndarray:
        """For a list of users, returns an (events,) mask of those whose items it may hold."""
        raise NotImplementedError

    def questions(self, split: Split) -> Questions:
        """Returns what the lists made from the training part should have held."""
        raise NotImplementedError

    def hidden(self, dataset: Dataset) -> Sparse:
        """Returns the (keys, items) pairs that are never listed."""
        return mx.empty(dataset.shape) if self.is_for_users else mx.identity(dataset.shape[1])

    def sources(self, context: Context) -> list[Source]:
        """Returns the ranker if it is in use, and the rule, which reaches beyond its candidates."""
        scorer = context.fit(self)
        rule = scorer.state or scorer
        assert isinstance(rule, Scorer)
        ranker = [Source(RANKER, scorer.users, scorer.reason)] if scorer.state else []
        return [*ranker, Source(RULE, rule.users, rule.reason)]

    def fallbacks(self, context: Context, served: Model) -> Iterator[Source]:
        """Yields the sources that fill the lists of items that the events say too little about."""
        yield from ()

    def fit(self, dataset: Dataset, context: Context) -> ListFit:
        """Trains a ranker, which is used if it beats the simple rule on held-out lists.

        On large data the ranker is reused for some nights, as are the members of a list of items.
        """
        last = context.last_night(self) if context.budget.reuse_nights > 1 else None
        key = digest(repr(context.budget), context.settings(Tfidf).key)
        drift = last.fit.drift + last.drift if last else Drift()
        if last and last.fit.feature_key == key and drift.keeps_ranker(context.budget):
            validation = replace(last.fit.validation, age_nights=drift.nights)
            learned = self._tonights(replace(last, fit=last.fit.learned), dataset, context)
            return ListFit(learned, last.fit.ranker, validation, drift, key)
        ranker, validation, latest = self._train(self._events(dataset), context)
        learned = self._tonights(latest, dataset, context)
        return ListFit(learned, ranker, validation, Drift(), key)

    def fold_in(self, fit: ListFit, dataset: Dataset, context: Context) -> Scorer:
        """Returns the ranker or else the rule. The `state` of a ranker's scorer is the rule."""
        candidates, validation = (
            self.candidates(fit.learned.value, dataset, context),
            fit.validation,
        )
        reasons = [member.reason or FixedReason("similar") for member in candidates.members]
        rule = Scorer(candidates.members[0].product, reasons[0], validation=validation)
        if fit.ranker is None:
            return rule
        source = Reranker(candidates, fit.ranker, np.ones(candidates.user_features.shape[1], bool))
        return Scorer(source, MemberReason(reasons), validation=validation, state=rule)

    def _events(self, dataset: Dataset) -> Dataset:
        """Returns what the list learns from: the training users, and for items also visitors."""
        dataset = dataset if self.is_for_users else dataset.everyone
        return dataset.measured_by(dataset.measures) if dataset.others else dataset

    def _tonights(self, last: LastNight | None, dataset: Dataset, context: Context) -> Aged:
        """Returns `learn` for tonight, or an earlier one of a list of items that is still good."""
        drift = last.fit.drift + last.drift if last else Drift()
        if last and not self.is_for_users and drift.keeps_items(context.budget):
            return Aged(_moved(last.fit.value, last), drift)
        return Aged(self.learn(self._events(dataset), context), Drift())

    def _train(
        self, dataset: Dataset, context: Context
    ) -> tuple[training.Ranker | None, Validation, LastNight | None]:
        """Also returns what was learned before the latest window, if tonight may reuse it."""
        budget, random, latest = budget_for(dataset.like_count), np.random.default_rng(0), None
        examples: list[Examples] = []
        test, share = None, np.clip(WINDOW_EVENTS / max(len(dataset.events), 1), *WINDOW_SHARES)
        for split in islice(windows(dataset, share), budget.list_windows):
            answers = Answers.of(self.questions(split), K)
            keys = random.permutation(np.flatnonzero(answers.questions))
            if test is None and len(keys) < MIN_LISTS:
                break
            learned = self.learn(split.train, context)
            candidates = self.candidates(learned, split.train, context)
            allowed = Allowed(self.hidden(split.train), split.train.known)
            keys = keys[: budget.list_examples - list_count(examples)]
            if test is None:
                held_out, keys = np.split(keys, [int(HELD_OUT_SHARE * len(keys))])
                test = candidates, allowed, answers, held_out
                if budget.reuse_nights > 1 and not self.is_for_users:
                    latest = LastNight.of(
                        Aged(learned, Drift()), LikesThen.of(split.train), dataset, 0
                    )
            items = candidates.draw(keys, allowed)
            examples.append(Examples.sample(candidates, keys, items, answers.gains_of(keys, items)))
            if list_count(examples) >= 7 / 8 * budget.list_examples:
                break
        if test is None:
            return None, Validation(RULE, {}), None
        candidates, allowed, answers, keys = test
        ranker = training.train_on_gains(Examples.join(examples), candidates)
        sources: dict[str, ScoreSource] = {RULE: candidates.members[0].product}
        if ranker:
            sources[RANKER] = Reranker(candidates, ranker, answers.questions > 0)
        sums = {
            name: answers.ndcg(keys, each.top(keys, K, allowed).items)
            for name, each in sources.items()
        }
        counts = answers.questions[keys]
        scores = {
            name: ValidationScore(*astuple(metrics.ratio(each, counts)))
            for name, each in sums.items()
        }
        gain = metrics.ratio(sums.get(RANKER, sums[RULE]) - sums[RULE], counts)
        if gain.value > (gain.margin or 0) / metrics.Z_95:  # by more than one standard error
            return ranker, Validation(RANKER, scores), latest
        return None, Validation(RULE, scores), latest


def _moved(candidates: Candidates, last: LastNight) -> Candidates:
    """Moves the members and features of a list of items to tonight's items."""
    members = [replace(each, product=last.scores(each.product)) for each in candidates.members]
    of_items, of_keys = (
        np.ascontiguousarray(last.rows(each.T).T)
        for each in (candidates.item_features, candidates.user_features)
    )
    return replace(candidates, members=members, item_features=of_items, user_features=of_keys)
