"""Finds the hold-out group that was served during an A/B test, and when its split began."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from itertools import groupby
from zoneinfo import ZoneInfo

from recsys_tasks.config.schema import Config
from recsys_tasks.errors import InputError
from recsys_tasks.workspace.lifecycle import get_start_of_day
from recsys_tasks.workspace.run import Run
from recsys_tasks.workspace.run_manifest import Holdout, Serving
from recsys_tasks.workspace.serving_log import get_serving_log
from recsys_tasks.workspace.workspace import Workspace


@dataclass(frozen=True)
class Period:
    """A hold-out group, and the time from which it was served."""

    start_time: datetime  # in the config's time zone
    holdout: Holdout

    @property
    def first_day(self) -> date:
        """The first day on which the group was served from before noon."""
        return (self.start_time + timedelta(hours=12)).date()


@dataclass(frozen=True)
class Assignment:
    """The hold-out group of a test. No event before `split_time` depends on a user's arm."""

    holdout: Holdout
    split_time: datetime | None  # None if unknown
    warnings: list[str]


def find_assignment(
    workspace: Workspace,
    config: Config,
    newest_event: datetime,
    first_day: date,
    last_day: date,
    split_day: date | None,
) -> Assignment:
    """Returns the assignment from `first_day` to `last_day`. Raises unless there was exactly one.

    `split_day` is the value of --split-from. It can only move the recorded split time earlier.
    """
    serving_log = get_serving_log(workspace)
    generation = workspace.state.generation
    periods = _list_periods(
        [(run, serving) for run, serving in serving_log if run.manifest.generation == generation],
        newest_event,
        config.timezone,
    )
    configured = Holdout.from_settings(config.rules.holdout_share, config.rules.holdout_salt)
    period = _select_period(periods, first_day, last_day)
    holdout = period.holdout if period else configured
    if not holdout.share:
        hint = "Set rules.holdout_share, run, and show the lists only to the others."
        if first_test := next((period for period in periods if period.holdout.share), None):
            hint = f"One was first served on {first_test.first_day}."
        raise InputError(f"No users were held out from {first_day} to {last_day}. {hint}")

    warnings = []
    if holdout != configured:
        warnings.append(
            f"The arms are those that were served: {holdout}. The config's hold-out group has "
            f"since changed to {configured}."
        )
    first_use = _find_first_use(workspace, holdout.salt, newest_event, config.timezone)
    split_time = None
    if first_use and first_use.first_day <= first_day:
        if not _is_first_use_missing(workspace, holdout.salt):
            split_time = first_use.start_time
        if any(
            earlier.holdout != holdout and first_use.first_day <= earlier.first_day <= first_day
            for earlier in [first_use, *periods]
        ):
            warnings.append(
                f"The salt {holdout.salt!r} was also used from {first_use.first_day}, so the lift "
                "includes any lasting effect of that test. Use a new holdout_salt for each test."
            )
    elif first_use and first_use.first_day <= last_day and not split_day:
        raise InputError(
            f"The hold-out group was first served on {first_use.first_day}, so earlier days would "
            f"dilute the lift. Pass --from {first_use.first_day}, or --split-from DATE if the "
            "shop used this split earlier."
        )
    elif not split_day:
        warnings.append(
            f"This workspace had not served that hold-out group by {first_day}. The result holds "
            "only if the shop used it from that day."
        )
    if split_day:
        split_time = get_start_of_day(split_day, config.timezone)
        if first_use:
            split_time = min(split_time, first_use.start_time)
    return Assignment(holdout, split_time, warnings)


def _list_periods(
    serving_log: list[tuple[Run, Serving]], newest_event: datetime, timezone: str
) -> list[Period]:
    """Returns each change of the hold-out group in one generation's `serving_log`, oldest first.

    A log that begins after `newest_event` replays the past, so each run counts from its `as_of`.
    """
    is_replay = all(serving.since > newest_event for _, serving in serving_log)
    periods: list[Period] = []
    start_time = None
    for run, serving in serving_log:
        serving_time = serving.since.astimezone(ZoneInfo(timezone))
        if is_replay and run.manifest.as_of:
            serving_time = get_start_of_day(run.manifest.as_of, timezone)
        start_time = max(start_time or serving_time, serving_time)
        if not periods or periods[-1].holdout != serving.holdout:
            periods.append(Period(start_time, serving.holdout))
    return periods


def _select_period(periods: list[Period], first_day: date, last_day: date) -> Period | None:
    """Returns the period that overlaps those days, else the first with a hold-out group, or None.

    Raises InputError if several overlap them.
    """
    overlapping = [period for period in periods if period.first_day <= first_day][-1:]
    overlapping += [period for period in periods if first_day < period.first_day <= last_day]
    if len(overlapping) > 1:
        old, new = overlapping[:2]
        options = []
        if old.holdout.share:
            options.append(f"--to {new.first_day - timedelta(days=1)}")
        if overlapping[-1].holdout.share:
            options.append(f"--from {overlapping[-1].first_day}")
        raise InputError(
            f"On {new.first_day} the hold-out group changed from {old.holdout} to {new.holdout}, "
            f"so these days would mix the arms. Pass {' or '.join(options) or 'other days'}."
        )
    return next(iter(overlapping or [period for period in periods if period.holdout.share]), None)


def _find_first_use(
    workspace: Workspace, salt: str, newest_event: datetime, timezone: str
) -> Period | None:
    """Returns the earliest period with `salt`, with any share and in any generation.

    All groups with one salt are nested, so each is correlated with the treatment under the others.
    """
    serving_log = get_serving_log(workspace)
    for run in workspace.list_runs():
        manifest = run.manifest
        # Format 1 recorded no servings, and its migration adds none for a backfill.
        if manifest.format == 1 and manifest.status == "passed" and not manifest.servings:
            since = manifest.finished_at or manifest.started_at
            serving_log.append((run, Serving(since=since, holdout=manifest.holdout)))
    serving_log.sort(key=lambda entry: entry[1].since)
    periods = [
        period
        for _, entries in groupby(serving_log, key=lambda entry: entry[0].manifest.generation)
        for period in _list_periods(list(entries), newest_event, timezone)
        if _uses_salt(period.holdout, salt)
    ]
    return min(periods, key=lambda period: period.start_time, default=None)


def _is_first_use_missing(workspace: Workspace, salt: str) -> bool:
    """Returns whether a manifest is missing or corrupt just before the first serving of `salt`."""
    readable_numbers = {run.number for run in workspace.list_runs()}
    previous_number = 0
    for run, serving in get_serving_log(workspace):
        if _uses_salt(serving.holdout, salt):
            return not readable_numbers.issuperset(range(previous_number + 1, run.number))
        previous_number = run.number
    return False


def _uses_salt(holdout: Holdout, salt: str) -> bool:
    return holdout.share > 0 and holdout.salt == salt
