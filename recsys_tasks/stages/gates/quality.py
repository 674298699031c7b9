"""The gates that compare the lists' accuracy, coverage and personalisation with recent runs'."""

from statistics import median

from recsys_tasks.config.schema import Config
from recsys_tasks.stages.gates.results import create_check, select_worst, skip_check
from recsys_tasks.tables import NAMED
from recsys_tasks.workspace.run import Run
from recsys_tasks.workspace.stage_log import HELD_OUT_NDCG, SERVED, Check, Metric

MIN_USERS = 50  # below this, a measure of the lists is mostly chance
RECENT_RUNS = 7  # how many earlier runs of the same config are compared with
MIN_PERSONALISATION = 0.02  # personalisation below this means that everyone has the same list


def check_quality(run: Run, earlier: list[Run], config: Config) -> list[Check]:
    """Returns the results of these gates. `earlier` has the most relevant run first."""
    similar = [old for old in earlier[:60] if old.manifest.config_key == config.key][:RECENT_RUNS]
    return [
        *(
            _check_metric(name, _get_metric_key(name, run, config), run, similar, config)
            for name in ("coverage", "personalisation", "accuracy")
        ),
        _check_list_accuracy(run, similar, config),
        _check_one_list_for_all(run, similar, config),
        _check_against_popularity(run, config),
    ]


def _get_metric_key(name: str, run: Run, config: Config) -> tuple[str, str]:
    """Returns the (model, metric) that a gate is judged by.

    For accuracy, that is the served model's held-out nDCG if this run measured it on enough users.
    Otherwise it is the realised nDCG of the previous date's lists.
    """
    if name != "accuracy":
        return SERVED, name
    held_out = (config.models[0], HELD_OUT_NDCG)
    choice = run.get_choice(config.models[0])
    is_from_this_run = _get_reliable_metric(run, *held_out) and not (choice and choice.age_nights)
    return held_out if is_from_this_run else (SERVED, "realised_ndcg")


def _get_reliable_metric(run: Run, model: str, metric: str) -> Metric | None:
    """Returns the run's metric, or None if it is missing or was measured on too few users."""
    result = run.get_metric(model, metric)
    return result if result and (result.users or 0) >= MIN_USERS else None


def _check_metric(
    name: str, metric_key: tuple[str, str], run: Run, same_config: list[Run], config: Config
) -> Check:
    """Checks that a metric is at least `min_quality` times its median over recent runs."""
    if not (current := _get_reliable_metric(run, *metric_key)):
        return skip_check(name, f"Fewer than {MIN_USERS} users to measure it on.")
    if name != "accuracy":
        # A model that rightly chooses a simpler alternative has less varied lists, so only runs
        # with the same choice are compared.
        same_config = [
            previous
            for previous in same_config
            if _get_chosen_alternative(previous, config) == _get_chosen_alternative(run, config)
        ]
    if not (
        recent := [
            result
            for previous in same_config
            if (result := _get_reliable_metric(previous, *metric_key))
        ]
    ):
        return skip_check(name, "No earlier run of this config to compare with.")
    minimum = config.gates.min_quality * median(
        metric.value - (metric.margin or 0) for metric in recent
    )
    # With no hit at all the interval has no width; 3 / n is the usual bound for that case.
    margin = max(current.margin or 0, 3 / (current.users or 1)) if name == "accuracy" else 0
    detail = (
        f"{current.value:.4f} (recent median: {median(metric.value for metric in recent):.4f})."
    )
    return create_check(name, current.value + margin >= minimum, current.value, minimum, detail)


def _check_list_accuracy(run: Run, same_config: list[Run], config: Config) -> Check:
    """Applies the accuracy gate to the held-out nDCG of each list that has a ranker of its own."""
    labels = [f"{NAMED}.{name}" for name in run.manifest.lists]
    results = [
        result.model_copy(update={"name": "list_accuracy", "detail": f"{label}: {result.detail}"})
        for label in labels
        if run.get_metric(f"{label}: rule", HELD_OUT_NDCG)
        if (
            result := _check_metric("accuracy", (label, HELD_OUT_NDCG), run, same_config, config)
        ).status
        != "skipped"
    ]
    return select_worst(
        "list_accuracy", results, "No list was measured in this and an earlier run."
    )


def _get_chosen_alternative(run: Run, config: Config) -> str | None:
    """Returns the name of the alternative that the served model chose in the run, if any."""
    choice = run.get_choice(config.models[0])
    return choice.chosen if choice else None


def _check_one_list_for_all(run: Run, same_config: list[Run], config: Config) -> Check:
    """Checks that users do not all get nearly the same list.

    It fails only if a recent run was clearly personalised. Otherwise it warns.
    """
    name = "one_list_for_all"
    current = _get_reliable_metric(run, SERVED, "personalisation")
    if not current or config.models[0] == "popular":
        return skip_check(name, "Too few users, or a model that is not personal.")
    result = create_check(
        name,
        current.value >= MIN_PERSONALISATION,
        current.value,
        MIN_PERSONALISATION,
        "Users' lists differ.",
    )
    if result.status == "failed":
        result.detail = "Nearly every user has the same list."
        recent = [
            _get_reliable_metric(previous, SERVED, "personalisation") for previous in same_config
        ]
        if not any(metric and metric.value > 10 * MIN_PERSONALISATION for metric in recent):
            result.status = "warning"  # there is no better table to keep
    return result


def _check_against_popularity(run: Run, config: Config) -> Check:
    """Warns if the served model does not beat popularity on held-out nDCG."""
    name = "beats_popularity"
    served = run.get_metric(config.models[0], HELD_OUT_NDCG)
    popular = run.get_metric("popular", HELD_OUT_NDCG)
    if not (served and popular):
        return skip_check(name, "No held-out comparison was made in this run.")
    detail = f"Held-out nDCG {served.value:.4f} against popularity's {popular.value:.4f}."
    result = create_check(name, served.value > popular.value, served.value, popular.value, detail)
    return result if result.status == "passed" else result.model_copy(update={"status": "warning"})
