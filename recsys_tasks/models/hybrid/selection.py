"""Chooses what the hybrid serves: the ranker, unless something simpler beats it on later visits."""

from dataclasses import dataclass, replace

import numpy as np

from recsys_tasks.common.serialization import Serializable, digest
from recsys_tasks.evaluation import metrics
from recsys_tasks.models.drift import Drift, LastNight
from recsys_tasks.models.fit_context import Context
from recsys_tasks.models.hybrid import examples
from recsys_tasks.models.hybrid.blend import Blend
from recsys_tasks.models.hybrid.candidates import fit_candidates
from recsys_tasks.models.hybrid.plan import Plan
from recsys_tasks.models.ranker import training
from recsys_tasks.ranking.scorer import Validation, ValidationScore

RANKER, BLEND = "ranker", "blend"
MIN_USERS = 30  # with fewer held out, no alternative can be shown to be better


@dataclass(frozen=True)
class Selection(Serializable):
    """The trained ranker and the comparison that chose it, which later nights may reuse."""

    validation: Validation  # `chosen` is RANKER, BLEND or the name of a member
    ranker: training.Ranker | Blend
    feature_key: str
    drift: Drift

    @property
    def notes(self) -> list[str]:
        chosen, was_trained = self.validation.chosen, RANKER in self.validation.scores
        why = (
            "the ranker did worse"
            if was_trained
            else "too few users have a later like to learn from"
        )
        return [] if chosen == RANKER else [f"serving its {chosen}, as {why}"]


def select_ranker(plan: Plan, context: Context, trees: int) -> Selection:
    """Trains the ranker, and compares it with each member and with a fixed blend of them.

    Tonight's members are fitted after those of the folds, and on large data start from them.
    """
    replay = examples.replay(plan, context)
    context.start_from(replay.fits)
    candidates = fit_candidates(plan, context.without_users)
    context.start_from(None)
    blend = Blend.of(candidates.members)
    ranker = training.train(replay.earlier, replay.last_visits, candidates, trees)
    ndcg = {}
    if test := replay.held_out:
        lists = test.member_lists | {BLEND: test.ranked(blend.scores(test.table))}
        if ranker:
            lists[RANKER] = test.ranked(ranker.scores(test.table))
        ndcg = {name: test.ndcg(items) for name, items in lists.items()}
    chosen = _choose(RANKER if ranker else BLEND, ndcg)
    if chosen == RANKER and replay.latest:  # it has passed, so it may now learn from the test too
        ranker = training.train(
            replay.latest + replay.earlier, replay.last_visits, candidates, trees
        )
    served = (
        replace(ranker, credit_trees=plan.budget.credit_trees)
        if ranker and chosen == RANKER
        else blend
    )
    means = {name: metrics.mean(values) for name, values in ndcg.items()}
    scores = {
        name: ValidationScore(each.value, each.margin, each.count) for name, each in means.items()
    }
    return Selection(Validation(chosen, scores), served, _feature_key(plan, context), Drift())


def _choose(favourite: str, ndcg: dict[str, np.ndarray]) -> str:
    """Returns the best alternative that beats `favourite` by more than chance, or else `favourite`.

    Of a dozen alternatives, one would often win on a few hundred users by luck alone.
    """
    gains = {name: metrics.mean(values - ndcg[favourite]) for name, values in ndcg.items()}
    better = {
        name: gain.value
        for name, gain in gains.items()
        if len(ndcg[name]) >= MIN_USERS and gain.value > (gain.margin or 0)
    }
    return max(better, key=better.__getitem__, default=favourite)


def reused(last: LastNight | None, plan: Plan, context: Context) -> Selection | None:
    """Returns last night's selection, a night older, unless it is too old or the data moved."""
    if last is None or (earlier := last.fit.selection).feature_key != _feature_key(plan, context):
        return None
    if not (drift := earlier.drift + last.drift).keeps_ranker(plan.budget):
        return None
    validation = replace(earlier.validation, age_nights=drift.nights)
    return replace(earlier, validation=validation, drift=drift)


def _feature_key(plan: Plan, context: Context) -> str:
    """Equal where the features have the same meaning."""
    return digest(plan.key, *(model.key for model in context.configured.values()))
