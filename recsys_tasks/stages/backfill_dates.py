"""Works out which dates a backfill has to run."""

import logging
from datetime import date, timedelta

import polars as pl

from recsys_tasks.config.schema import Config
from recsys_tasks.errors import InputError, RefusedError
from recsys_tasks.lake.reader import Lake
from recsys_tasks.lake.summary.extract_summary import ExtractSummary
from recsys_tasks.stages.extract import refresh_lake
from recsys_tasks.workspace.history import get_runs_by_date
from recsys_tasks.workspace.lifecycle import get_start_of_day
from recsys_tasks.workspace.stage_log import Check, format_failures
from recsys_tasks.workspace.workspace import Workspace

log = logging.getLogger(__name__)
MAX_DATES = 3660


def dates_to_run(
    workspace: Workspace, config: Config, first: date, last: date, every: int
) -> tuple[ExtractSummary, list[Check], list[date]]:
    """Brings the lake up to date, and returns its summary, the gates' results and the dates.

    It skips dates with no earlier event, and dates already run with the same input and config.
    """
    if first > last or every < 1:
        raise InputError("--from must not be after --to, and --every must be at least 1.")
    if (count := (last - first).days // every + 1) > MAX_DATES:
        raise InputError(f"That is {count:,} dates; one backfill takes at most {MAX_DATES:,}.")
    summary, checks = refresh_lake(workspace, config)
    for check in checks:
        if check.status == "warning":
            log.warning("Warning (%s): %s", check.name, check.detail)
    # Dates can be run without a quarantined delivery, but not from a lake that fails as a whole.
    if (failures := format_failures(checks)) and not (
        summary.has_events and summary.new_delivery_ids
    ):
        raise RefusedError(failures)
    events = Lake(workspace.lake).scan_events(with_anonymous=summary.is_anonymous)
    oldest = "at" in events.collect_schema() and events.select(pl.min("at")).collect().item()
    if not oldest:
        raise InputError("The events have no times, so there is no past to backfill.")
    days = [first + timedelta(days=every * step) for step in range(count)]
    possible = [day for day in days if get_start_of_day(day, config.timezone) > oldest]
    if not possible:
        raise InputError(f"There are no events before {last}: the first is at {oldest}.")

    keys = summary.fingerprint, config.key, config.rule_files_key, workspace.state.generation
    done = {
        day
        for day, run in get_runs_by_date(workspace).items()
        if ((old := run.manifest).input_key, old.config_key, old.rules_key, old.generation) == keys
    }
    todo = [day for day in possible if day not in done]
    if len(possible) < len(days):
        log.info("Skipping %d dates before the first event", len(days) - len(possible))
    if len(todo) < len(possible):
        log.info(
            "Skipping %d dates already done from this input and config", len(possible) - len(todo)
        )
    return summary, checks, todo
