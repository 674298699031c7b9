"""The stages that fit one model or one list, and save it."""

from recsys_tasks import tables
from recsys_tasks.lists.for_you import popular_fallbacks
from recsys_tasks.lists.learning import LearnedList
from recsys_tasks.lists.named import LEARNED
from recsys_tasks.models.hybrid.model import Hybrid
from recsys_tasks.models.rating_mf import RatingMf
from recsys_tasks.models.tfidf import Tfidf
from recsys_tasks.ranking.scorer import Validation, ValidationScore
from recsys_tasks.stages.loaded_run import LoadedRun
from recsys_tasks.workspace.lifecycle import record_stage
from recsys_tasks.workspace.stage_log import HELD_OUT_NDCG, Metric, ModelChoice


def fits_in_rounds(loaded: LoadedRun) -> list[list[tuple]]:
    """Returns the calls of `fit` and `fit_list`. Those of one round can run at the same time.

    The hybrid comes first, because on large data the models that it uses start from its folds.
    """
    config, has_ratings = loaded.config, "rating" in loaded.run.manifest.input.roles
    models = dict.fromkeys([*config.models, *[RatingMf.name] * has_ratings])
    independent = {Tfidf.name, RatingMf.name}.difference(config.configured[Hybrid.name].depends_on)
    early = {Hybrid.name, *independent} if Hybrid.name in models else set(models)
    calls = [(name in early, (fit, loaded, name)) for name in models]
    calls += [(each.kind in LEARNED, (fit_list, loaded, each.name)) for each in loaded.lists]
    return [[call for is_early, call in calls if is_early == first] for first in (True, False)]


def fit(loaded: LoadedRun, name: str) -> None:
    """Fits and saves one model, and records its notes and metrics in the stage log."""
    with record_stage(loaded.run, f"fit {name}") as entry:
        context = loaded.training.without_users
        scorer = context.fit(context.configured[name])
        if name == loaded.config.models[0]:  # or else a shard would load the training users
            for model in popular_fallbacks(context):
                context.learned(model)
        entry.notes = [f"{name}: {note}." for note in scorer.notes]
        entry.metrics = [Metric(model=name, metric=k, value=v) for k, v in scorer.metrics.items()]
        if validation := scorer.validation:
            entry.metrics += _held_out_metrics(name, validation)
            entry.choice = ModelChoice(
                model=name, chosen=validation.chosen, age_nights=validation.age_nights
            )


def fit_list(loaded: LoadedRun, name: str) -> None:
    """Fits what a named list needs beyond the models, and records its held-out comparison."""
    named = next(each for each in loaded.lists if each.name == name)
    model, label = named.model(loaded.config.chosen[0]), f"{tables.NAMED}.{name}"
    with record_stage(loaded.run, f"fit {label}") as entry:
        if validation := loaded.training.without_users.fit(model).validation:
            compared = {
                f"{label}: {key}": score
                for key, score in validation.scores.items()
                if isinstance(model, LearnedList)
            }
            if validation.chosen in validation.scores:
                compared[label] = validation.scores[validation.chosen]
            entry.metrics = _as_metrics(compared)
            entry.choice = ModelChoice(
                model=label, chosen=validation.chosen, age_nights=validation.age_nights
            )


def _held_out_metrics(model: str, validation: Validation) -> list[Metric]:
    """Returns each alternative's held-out nDCG. The model gets that of the one that it chose."""
    scores = dict(validation.scores)
    if validation.chosen in scores:
        scores[model] = scores[validation.chosen]
    return _as_metrics(scores)


def _as_metrics(scores: dict[str, ValidationScore]) -> list[Metric]:
    return [
        Metric(
            model=name,
            metric=HELD_OUT_NDCG,
            value=score.ndcg,
            margin=score.margin,
            users=score.users,
        )
        for name, score in scores.items()
    ]
