"""Replays the past to get the ranker's examples: candidates, their features and their labels."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from recsys_tasks.data import matrices as mx
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.evaluation import metrics
from recsys_tasks.evaluation.splits import Split
from recsys_tasks.models.fit_context import Context
from recsys_tasks.models.fit_store import FitStore
from recsys_tasks.models.hybrid import folds
from recsys_tasks.models.hybrid.candidates import fit_candidates
from recsys_tasks.models.hybrid.plan import Needs, Plan
from recsys_tasks.models.ranker.candidates import Candidates
from recsys_tasks.models.ranker.examples import ENOUGH_LISTS, Examples
from recsys_tasks.ranking.allowed import Allowed
from recsys_tasks.ranking.top_n import EMPTY, top_columns

log = logging.getLogger(__name__)
K = 10
HELD_OUT_USERS = 4000
MIN_FOLD_USERS = 20  # a smaller fold is not worth a fit of every member


@dataclass(frozen=True)
class HeldOut:
    """Users' candidates before their next visit, on which the alternatives are compared."""

    users: np.ndarray  # each user once
    items: np.ndarray  # (users, candidates), padded with EMPTY
    table: np.ndarray  # (features, candidates that are not EMPTY)
    truth: Sparse  # (all users, items): what they then liked
    member_lists: dict[str, np.ndarray]  # (users, K): each member's own lists

    def ranked(self, scores: np.ndarray) -> np.ndarray:
        """Returns (users, K): the best candidates, given a positive score for each."""
        padded = np.zeros(self.items.shape, np.float32)
        padded[self.items != EMPTY] = scores
        return top_columns(padded, K).among(self.items).items

    def ndcg(self, lists: np.ndarray) -> np.ndarray:
        """Returns each user's nDCG, given (users, K) items."""
        hits = metrics.hits_in(self.truth, self.users, lists)
        return metrics.ndcg(hits, mx.row_counts(self.truth)[self.users])


@dataclass
class Replay:
    """All that the ranker learns from and is tested on."""

    held_out: HeldOut | None = None
    latest: list[Examples] = field(default_factory=list)  # from the same time as `held_out`
    earlier: list[Examples] = field(default_factory=list)
    # From before `held_out` too. Each user is cut at a time of their own, so features that read
    # the clock do not mean in these what they mean tonight.
    last_visits: list[Examples] = field(default_factory=list)
    fits: FitStore | None = None  # those of the latest fold, if tonight's may start from them


class Fold:
    """The members and features as they were at one split. They are fitted when first needed."""

    def __init__(self, split: Split, plan: Plan, context: Context) -> None:
        self.split, self.plan, self.context = split, plan, context.for_dataset(split.train)
        self.user_count = len(self._labels(split, len(split.train.users))[0])

    def examples(self, split: Split, max_users: int) -> list[Examples]:
        """Returns the examples that `split` labels, if it has any."""
        users, truth = self._labels(split, max_users)
        if not len(users):
            return []
        candidates, rows, allowed = self._folded_in(users)
        items = candidates.draw(rows, allowed)
        found = Examples.sample(candidates, rows, items, metrics.hits_in(truth, users, items))
        return [replace(found, users=np.sort(users)[found.users])] if len(found.users) else []

    def held_out(self, split: Split, max_users: int) -> HeldOut | None:
        """Returns the test that `split` labels, or None if it has no labels."""
        split = folds.next_visits(split) if Needs.TIMES in self.plan.met else split
        users, truth = self._labels(split, max_users)
        if not len(users):
            return None
        candidates, rows, allowed = self._folded_in(users)
        items = candidates.draw(rows, allowed)
        member_lists = {
            member.name: member.product.top(rows, K, allowed).items
            for member in candidates.members
            if member.share
        }
        return HeldOut(users, items, candidates.features(rows, items), truth, member_lists)

    def _folded_in(self, users: np.ndarray) -> tuple[Candidates, np.ndarray, Allowed]:
        """Returns the candidates of only these users, their rows there, and what they may get."""
        log.debug("fit hybrid: replaying the past for %d users", len(users))
        part = self.split.train.of_users(rising := np.sort(users))
        candidates = fit_candidates(self.plan, self.context.for_users(part))
        return candidates, np.searchsorted(rising, users), Allowed(self._hidden(part), part.known)

    def _hidden(self, dataset: Dataset) -> Sparse:
        return dataset.disliked if Needs.REPEATS in self.plan.met else dataset.seen

    def _labels(self, split: Split, max_users: int) -> tuple[np.ndarray, Sparse]:
        """Returns a sample of the users who then liked something, and what they all liked."""
        truth = split.truth(self._hidden(self.split.train))
        users = np.flatnonzero(mx.row_counts(truth) * bool(split.train.liked.nnz))
        return np.random.default_rng(0).permutation(users)[:max_users], truth


def replay(plan: Plan, context: Context) -> Replay:
    """Returns the examples of as many folds as the budget allows. The latest fold is the test."""
    has_times, budget, result = Needs.TIMES in plan.met, plan.budget, Replay()
    splits = (folds.windows if has_times else folds.random_folds)(context.dataset)
    latest = next(splits)
    fold, lists = Fold(latest, plan, context), budget.training_lists
    if budget.single_fold:
        early, late = folds.early_and_late(latest)
        result.earlier = fold.examples(early, lists)
        result.held_out = fold.held_out(late, HELD_OUT_USERS)
        result.fits = fold.context.store
    else:
        result.latest = fold.examples(latest, lists // 2)
        result.held_out = fold.held_out(latest, HELD_OUT_USERS)
    found = min(fold.user_count, lists // 2)
    del fold  # its members take much memory
    if not budget.single_fold:
        result.earlier, count = _gather(splits, plan, context, lists - found)
        found += count
    if has_times and found < ENOUGH_LISTS:
        # These lists teach less, so two of them make up for each that is missing.
        splits = islice(folds.visit_folds(latest.train), 1 if budget.single_fold else None)
        result.last_visits, _ = _gather(splits, plan, context, 2 * (ENOUGH_LISTS - found))
    return result


def _gather(
    splits: Iterator[Split], plan: Plan, context: Context, wanted: int
) -> tuple[list[Examples], int]:
    """Returns examples from one fold after another, and their users' number: about `wanted`."""
    examples, found = [], 0
    for split in splits:
        fold = Fold(split, plan, context)
        if fold.user_count >= MIN_FOLD_USERS:
            examples += fold.examples(split, wanted - found)
            found += min(fold.user_count, wanted - found)
        if found >= 7 / 8 * wanted:
            break
    return examples, found
