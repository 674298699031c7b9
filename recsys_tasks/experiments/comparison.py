"""The table of `evaluate`: each model's metrics, and its lift over the lists to beat."""

import logging
import time
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import polars as pl

from recsys_tasks.evaluation.metrics import Estimate
from recsys_tasks.experiments.evaluator import Evaluator
from recsys_tasks.experiments.lift import paired_lift
from recsys_tasks.experiments.outside_lists import Baseline
from recsys_tasks.models.base import Model
from recsys_tasks.models.popular import Popular
from recsys_tasks.ranking.top_n import Lists

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Contender:
    """The lists behind one row of the table."""

    name: str
    lists: Lists
    rating_errors: dict[str, Estimate] = field(default_factory=dict)
    fit_seconds: float | None = None


def compare(
    evaluator: Evaluator, models: list[Model], theirs: Baseline | None = None
) -> pl.DataFrame:
    """Fits and measures each model, and returns a table with a row for each, and for `theirs`.

    The column `NAME_margin` is half the width of the 95% confidence interval of `NAME`. That of a
    lift is from `NAME_low` to `NAME_high`.
    """
    evaluator.require_questions()
    if evaluator.learned:  # such a list has a ranker of its own, whichever model is served
        personal = [model for model in models if not isinstance(model, Popular)]
        models = [*personal[:1], Popular()]
    contenders = [each for model in models for each in _fitted(evaluator, model)]
    baselines = {}
    if theirs and (file := theirs.outside):
        is_taken = any(each.name == file.name for each in contenders)
        contenders.append(Contender(file.path.name if is_taken else file.name, theirs.lists))
        baselines["lift"] = theirs
    best_sellers, everyone = (
        evaluator.best_sellers(evaluator.unfitted()),
        np.ones(len(evaluator.keys), bool),
    )
    baselines["lift_over_popular"] = Baseline(best_sellers, everyone, evaluator.k)
    table = pl.DataFrame([_row(evaluator, each, baselines) for each in contenders])
    last = ["users", "fit_seconds", "^lift.*$"]
    return table.drop("coverage_margin").select(pl.exclude(last), *last)


def _fitted(evaluator: Evaluator, model: Model) -> list[Contender]:
    """Returns a model's lists. With diversity, a second contender shows what that costs."""
    log.debug("fit %s", model.name)
    recommender, began = evaluator.unfitted(), time.perf_counter()
    is_baseline = isinstance(model, Popular) and evaluator.table.kind not in (None, "for_you")
    fitted = model if is_baseline else evaluator.model_for(model)
    recommender.context.fit(fitted)
    seconds = time.perf_counter() - began
    errors = evaluator.rating_metrics(recommender.context, fitted)
    variants = {fitted.name: recommender}
    if recommender.rules.diversity:
        plain = replace(recommender, rules=replace(recommender.rules, diversity=0.0))
        variants[f"{fitted.name} without diversity"] = plain
    lists_of = evaluator.best_sellers if is_baseline else partial(evaluator.lists, model=model)
    result = [Contender(name, lists_of(each), errors, seconds) for name, each in variants.items()]
    log.info("%-24s %6.1f s", fitted.name, time.perf_counter() - began)
    return result


def _row(evaluator: Evaluator, contender: Contender, baselines: dict[str, Baseline]) -> dict:
    row: dict[str, object] = {"model": contender.name}
    for name, estimate in (
        evaluator.list_metrics(contender.lists) | contender.rating_errors
    ).items():
        row |= {name: estimate.value, f"{name}_margin": estimate.margin}
    row |= {"users": len(evaluator.keys), "fit_seconds": contender.fit_seconds}
    for name, baseline in baselines.items():
        ours, theirs = (
            evaluator.questions.accuracy(each[:, : baseline.length], baseline.has_list)["ndcg"]
            for each in (contender.lists, baseline.lists)
        )
        lift = paired_lift(ours, theirs)
        row |= {name: lift.value, f"{name}_low": lift.low, f"{name}_high": lift.high}
    return row
