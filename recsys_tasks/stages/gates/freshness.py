"""The gate that checks that new events are still arriving."""

from datetime import timedelta
from itertools import pairwise
from statistics import median

import numpy as np

from recsys_tasks.config.schema import Config
from recsys_tasks.data.dataset import micros
from recsys_tasks.data.events import DAY, NO_TIME
from recsys_tasks.data.population import Population
from recsys_tasks.stages.gates.results import create_check, skip_check
from recsys_tasks.workspace.lifecycle import get_start_of_day
from recsys_tasks.workspace.run import Run
from recsys_tasks.workspace.run_manifest import RunManifest
from recsys_tasks.workspace.stage_log import Check
from recsys_tasks.workspace.workspace import get_workspace

NAME = "freshness"
# Limits on the days without new events: the lowest, and the default if no gap is known.
MIN_LIMIT_DAYS = 3.0
DEFAULT_LIMIT_DAYS = 7.0


def check_freshness(run: Run, population: Population, earlier: list[Run], config: Config) -> Check:
    """Checks that the input has not gone too many days without new events.

    A scheduled run is judged by the age of its newest event. A manual run, or one whose events have
    no times, is judged by when a run last saw new events.
    """
    manifest = run.manifest
    if not manifest.is_for_present:
        return skip_check(NAME, "A run for a date of one's own choice is not checked.")
    if manifest.kind == "manual" or not manifest.as_of or population.dataset.newest_time == NO_TIME:
        return _check_last_update(run, population, config)
    if not (earlier or config.gates.stale_days):
        return skip_check(NAME, "No earlier run to protect.")
    age_days = (
        micros(get_start_of_day(manifest.as_of, config.timezone)) - population.dataset.newest_time
    ) / DAY
    limit = config.gates.stale_days or compute_max_normal_gap_days(population)
    detail = f"The newest event is {age_days:.1f} days old; up to {limit:.1f} is accepted."
    return create_check(NAME, age_days <= limit, age_days, limit, detail)


def _check_last_update(run: Run, population: Population, config: Config) -> Check:
    """Checks how long ago a run last saw new events.

    It uses the runs' start times and not the events' own, so that a replay of old data passes.
    """
    current = run.manifest
    previous_runs = [
        old
        for previous in get_workspace(run).list_runs()
        if (old := previous.manifest).status == "passed" and not old.rolled_back
        if old.generation == current.generation and old.is_for_present
    ]
    updates: list[RunManifest] = []
    for manifest in [*previous_runs, current]:
        if not updates or _has_new_events(updates[-1], manifest):
            updates.append(manifest)
    if len(updates) < 2:
        return _check_unmoved_feed(run, updates[0], population, config)
    days = [(b.started_at - a.started_at) / timedelta(1) for a, b in pairwise([*updates, current])]
    *gaps, age_days = days
    limit = config.gates.stale_days or max(MIN_LIMIT_DAYS, 3 * median(gaps))
    if age_days > limit and not config.gates.stale_days:
        limit = max(limit, compute_max_normal_gap_days(population))
    detail = f"The feed last moved {age_days:.1f} days ago; up to {limit:.1f} is accepted."
    return create_check(NAME, age_days <= limit, age_days, limit, detail)


def _check_unmoved_feed(
    run: Run, first: RunManifest, population: Population, config: Config
) -> Check:
    """Checks a feed that has had no new event since the run of `first`.

    It may be a fixed data set instead. So this only warns, unless the events were current at the
    first run, it runs on most days, or `stale_days` is set.
    """
    age_days = (run.manifest.started_at - first.started_at) / timedelta(1)
    stale_days = config.gates.stale_days
    is_static = get_workspace(run).state.is_demo or not first.input.primary_event_count
    if is_static or age_days <= (stale_days or MIN_LIMIT_DAYS):
        return skip_check(NAME, "No new events are due yet.")
    limit = stale_days or compute_max_normal_gap_days(population)
    was_current = first.newest_event and first.started_at - first.newest_event <= timedelta(limit)
    start_times = (other.manifest.started_at for other in get_workspace(run).list_runs())
    run_day_count = len({time.date() for time in start_times if time >= first.started_at})
    is_feed = stale_days or was_current or run_day_count > age_days / 2
    detail = (
        f"The feed has not moved since the first run, {age_days:.1f} days ago; up to {limit:.1f} "
        'is accepted. For a fixed data set, set freshness = "off" under [gates.severity].'
    )
    return create_check(
        NAME, age_days <= limit, age_days, limit, detail, "failed" if is_feed else "warning"
    )


def _has_new_events(old: RunManifest, new: RunManifest) -> bool:
    """Returns whether `new` has a later event than `old` or, without times, another count."""
    if old.newest_event and new.newest_event:
        return new.newest_event > old.newest_event
    return new.input.primary_event_count != old.input.primary_event_count


def compute_max_normal_gap_days(population: Population) -> float:
    """Returns the longest normal gap between events, in days, judged by the last year of data.

    A whole year is used so that holidays are included.
    """
    if population.dataset.newest_time == NO_TIME:
        return DEFAULT_LIMIT_DAYS
    start = population.dataset.newest_time - 365 * DAY
    counts = np.zeros(365 * 24 + 1, int)
    store = population.store
    has_users = any(len(positions.users) for positions in store.positions)
    for times in store.times() if has_users else store.anonymous_times():
        counts += np.bincount((times[times > start] - start) // (DAY // 24), minlength=len(counts))
    hours = np.flatnonzero(counts) - counts.astype(bool).argmax()
    gaps = np.diff(hours)[np.diff(hours // 24) > 0] / 24  # from one active day to the next
    return (
        float(max(MIN_LIMIT_DAYS, 7 * np.quantile(gaps, 0.95), 1.5 * gaps.max()))
        if len(gaps)
        else DEFAULT_LIMIT_DAYS
    )
