"""Starts a run, times its stages, and decides whether it is served."""

import logging
import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date, datetime
from importlib.metadata import version
from zoneinfo import ZoneInfo

from recsys_tasks.config.schema import Config
from recsys_tasks.errors import InputError, error_text
from recsys_tasks.redaction import redacted
from recsys_tasks.workspace import erasure
from recsys_tasks.workspace.run import Run, get_current_time
from recsys_tasks.workspace.run_manifest import Kind, RunManifest, SavedConfig
from recsys_tasks.workspace.stage_log import StageLog
from recsys_tasks.workspace.workspace import Workspace, get_workspace

log = logging.getLogger(__name__)
LIBRARIES = ["nightly-recs", "duckdb", "implicit", "lightgbm", "numba", "numpy", "polars", "scipy"]


def get_today(timezone: str) -> date:
    return get_current_time().astimezone(ZoneInfo(timezone)).date()


def get_start_of_day(day: date, timezone: str) -> datetime:
    """Returns the midnight at which the day begins in the time zone."""
    return datetime.combine(day, datetime.min.time(), ZoneInfo(timezone))


def refuse_future(day: date | None, timezone: str) -> None:
    """Raises InputError if the day is after today."""
    if day and day > get_today(timezone):
        raise InputError(f"{day} is in the future: today is {get_today(timezone)} in {timezone}.")


@contextmanager
def start_run(
    workspace: Workspace,
    config: Config,
    kind: Kind,
    as_of: date | None = None,
    scheduled_at: datetime | None = None,
    force: bool = False,
) -> Iterator[Run]:
    """Creates and yields a run. An exception before it passes or is refused marks it as failed."""
    run = workspace.create_run()
    erased = erasure.load_erased_users(workspace)
    run.save(
        RunManifest(
            run_id=run.run_id,
            kind=kind,
            as_of=as_of,
            scheduled_at=scheduled_at,
            started_at=get_current_time(),
            forced=force,
            generation=workspace.state.generation,
            config=SavedConfig(**config.model_dump(mode="json")),
            config_key=config.key,
            versions={name: version(name) for name in LIBRARIES}
            | {"python": platform.python_version()},
        )
    )
    try:
        yield run
    except BaseException as error:
        with suppress(OSError):  # if this fails, the next writer records the failure
            if run.manifest.status == "running":
                run.finish("failed", format_redacted_error(error))
        raise
    finally:
        # This waits until the end, because the stages read the full config from the manifest.
        with suppress(OSError):
            erasure.erase_from_manifest(run, erased)


def format_redacted_error(error: BaseException) -> str:
    """Returns the error's message without the user's data, so that it can be stored."""
    return redacted(error_text(error))


def get_run_config(run: Run) -> Config:
    """Returns the Config that is saved in the run's manifest."""
    return Config.model_validate(run.manifest.config.model_dump())


@contextmanager
def record_stage(run: Run | None, name: str) -> Iterator[StageLog]:
    """Times a stage, and yields its StageLog, which is saved in the run if the stage succeeds."""
    entry = StageLog(stage=name, started_at=get_current_time())
    began = time.perf_counter()
    log.debug("%s", name)
    yield entry
    entry.seconds = time.perf_counter() - began
    if run:
        run.log(entry)
    log.info("%-24s %6.1f s", name, entry.seconds)


def should_replace_served_run(run: Run) -> bool:
    """Returns whether the run will be served if it passes, rather than only join the history."""
    served = get_workspace(run).get_served_run()
    if served is None:
        return True
    new = run.manifest
    old = served.manifest
    if new.kind == "manual" or new.generation != old.generation:
        return True
    # A backfill has the catalogue of its date, no warm start and perhaps a trial's settings.
    if (
        new.kind == "backfill"
        and old.kind != "backfill"
        and (old.is_for_present or old.config_key != new.config_key)
    ):
        return False
    if new.scheduled_at:
        return not (old.scheduled_at and old.scheduled_at > new.scheduled_at)
    assert new.as_of and old.as_of
    return new.as_of >= old.as_of


def is_live(run: Run) -> bool:
    """Returns whether the run makes lists for the present, rather than for a date in the past."""
    return run.manifest.is_for_present and should_replace_served_run(run)
