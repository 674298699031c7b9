"""Searches a model's settings with Optuna, on a validation split."""

import itertools
import logging
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import optuna
import tomlkit

from recsys_tasks.common import files
from recsys_tasks.config.schema import Config
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.events import DAY
from recsys_tasks.errors import InputError
from recsys_tasks.experiments import holdout
from recsys_tasks.experiments.evaluator import Evaluator
from recsys_tasks.models.base import Choice, Model, Range
from recsys_tasks.models.rating_mf import RatingMf

log = logging.getLogger(__name__)
MIN_USERS = 100
WINDOW_SHARES = (1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32)  # of the training data's time span


@dataclass(frozen=True)
class TuningResult:
    """The result of tuning one model: the metric before and after, and the best settings."""

    model: str
    metric: str
    before: float
    after: float
    trials: int
    settings: dict[str, Any]  # empty if nothing beat the settings given


def validation_evaluator(
    dataset: Dataset, config: Config, how: holdout.SplitKind | None, cache: Path | None
) -> Evaluator:
    """Returns an evaluator on a validation split.

    The split is cut from the training part of `evaluate`'s split, so tuning never sees the test
    set.
    """
    train = holdout.split(dataset, how).train
    evaluator = Evaluator(holdout.split(train, how), config, cache=cache)
    if how is None and train.has_times and len(evaluator.keys) < MIN_USERS:
        evaluator = Evaluator(holdout.split(train, "latest", 0.2), config, cache=cache)
    evaluator.require_questions()
    return evaluator


def search_space(model: type[Model]) -> dict[str, optuna.distributions.BaseDistribution]:
    """Returns an Optuna distribution for each setting that has a `Range` or `Choice` hint."""
    space: dict[str, optuna.distributions.BaseDistribution] = {}
    for name, field in model.model_fields.items():
        for hint in field.metadata:
            if isinstance(hint, Choice):
                space[name] = optuna.distributions.CategoricalDistribution(hint.values)
            elif isinstance(hint, Range) and field.annotation in (int, int | None):
                space[name] = optuna.distributions.IntDistribution(
                    int(hint.low), int(hint.high), hint.log
                )
            elif isinstance(hint, Range):
                space[name] = optuna.distributions.FloatDistribution(hint.low, hint.high, hint.log)
    return space


def tune(
    evaluator: Evaluator, model: Model, seconds: float, max_trials: int | None = None
) -> TuningResult:
    """Searches for the model's best settings with TPE (Bergstra et al., 2011).

    It starts no new trial after `seconds`. `rating_mf` is tuned for RMSE, and the others for nDCG.
    """
    by_rmse = isinstance(model, RatingMf)
    if by_rmse and not evaluator.split.test.ratings.nnz:
        raise InputError("rating_mf cannot be tuned: the source has no ratings.")
    space, train = search_space(type(model)), evaluator.split.train
    test_times = evaluator.split.test.events.at
    # Time decay and windows can be tuned only if the whole test set follows the training data.
    if by_rmse or test_times is None or test_times.min() <= train.newest_time:
        space.pop("half_life_days", None)
    else:
        days = [
            round((train.newest_time - train.oldest_time) / DAY * share, 1) or 0.1
            for share in WINDOW_SHARES
        ]
        space["window_days"] = optuna.distributions.CategoricalDistribution([None, *days])

    def quality(settings: dict[str, Any]) -> float:
        candidate = model.model_copy(update=settings)
        if by_rmse:
            return -evaluator.rating_metrics(evaluator.unfitted().context, candidate)["rmse"].value
        return evaluator.ndcg(candidate)

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    deadline, before = time.monotonic() + seconds, quality({})
    sampler = optuna.samplers.TPESampler(n_startup_trials=8, seed=0)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    for number in itertools.count(1):
        log.debug("tune %s: trial %d", model.name, number)
        trial = study.ask(space)
        study.tell(trial, quality({key: _rounded(param) for key, param in trial.params.items()}))
        if number == max_trials or time.monotonic() > deadline:
            break
    best = {name: _rounded(value) for name, value in study.best_params.items()}
    return TuningResult(
        model=model.name,
        metric="rmse" if by_rmse else "ndcg",
        before=abs(before),
        after=abs(max(before, study.best_value)),
        trials=len(study.trials),
        settings=best if study.best_value > before else {},
    )


def _rounded(value: Any) -> Any:
    return float(f"{value:.3g}") if isinstance(value, float) else value


def write_settings(path: Path, tuned: TuningResult, base: Path) -> None:
    """Writes the tuned settings into the model's section of a config file.

    The rest of the file stays, comments included. A new file starts as a copy of `base`.
    """
    start = path if path.exists() else base
    document = tomlkit.parse(start.read_text(encoding="utf-8-sig") if start.exists() else "")
    sections = document.setdefault("model", tomlkit.table(is_super_table=True))
    section = sections.setdefault(tuned.model, tomlkit.table())
    for name, value in tuned.settings.items():
        if value is None:
            section.pop(name, None)
        else:
            section[name] = value
    files.write_text(path, tomlkit.dumps(document))
