"""The Prefect flows: the jobs of `jobs.py`, with a task for each stage."""

import recsys_pipelines.prefect.environment  # noqa: F401, I001

import json
import os
from collections.abc import Callable
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any

from prefect import flow
from prefect.blocks.system import Secret
from prefect.context import FlowRunContext

from recsys_pipelines import jobs
from recsys_pipelines.prefect.errors import redacting
from recsys_pipelines.prefect.reports import attach_summary
from recsys_pipelines.prefect.reports import logging_to_prefect
from recsys_pipelines.prefect.reports import notify
from recsys_pipelines.prefect.reports import notify_warnings
from recsys_pipelines.prefect.runner import runner_for
from recsys_tasks.errors import InputError
from recsys_tasks.config.schema import Config
from recsys_pipelines.maintenance import load_config_or_recover
from recsys_tasks.workspace.run import Run
from recsys_tasks.workspace.workspace import Workspace

FLOW_OPTIONS: dict[str, Any] = {
    "persist_result": False,
    "on_failure": [notify],
    "on_crashed": [notify],
}


@flow(name="nightly-recs", **FLOW_OPTIONS)
def nightly(
    source: str | None = None,
    workspace: Path = Path("workspace"),
    config_file: Path | None = None,
    as_of: date | None = None,
    models: list[str] | None = None,
    top_n: int | None = None,
    force: bool = False,
    full_refresh: bool = False,
    new_source: bool = False,
    is_demo: bool = False,
) -> list[Run]:
    """Extract, train, rank, check and publish."""
    config = load_config_or_recover(
        Workspace(workspace.resolve()),
        config_file,
        force,
        source=source,
        models=models,
        top_n=top_n,
    )
    options = as_of, _scheduled_at(), force, full_refresh, new_source, is_demo
    return _run_job(jobs.nightly, workspace, config, *options)


@flow(name="nightly-recs-backfill", **FLOW_OPTIONS)
def backfill(
    first: date,
    last: date,
    source: str | None = None,
    workspace: Path = Path("workspace"),
    config_file: Path | None = None,
    every: int = 1,
    models: list[str] | None = None,
    top_n: int | None = None,
    force: bool = False,
) -> list[Run]:
    """Make a run for each date from `first` to `last`, from only the data before that date."""
    config = load_config_or_recover(
        Workspace(workspace.resolve()),
        config_file,
        force,
        source=source,
        models=models,
        top_n=top_n,
    )
    return _run_job(jobs.backfill, workspace, config, first, last, every, force)


def _run_job(job: Callable, workspace: Path, config: Config, *options: Any) -> list[Run]:
    """Runs a job with its stages as tasks, attaches its summary, and raises if a run is refused."""
    _load_secrets(config)
    is_unattended = _flow_run().deployment_id is not None
    with redacting(), logging_to_prefect(), runner_for(config) as runner:
        runs = job(Workspace(workspace.resolve()), config, runner, *options, wait=is_unattended)
    attach_summary(runs)
    jobs.raise_if_refused(runs)
    notify_warnings(config, runs)
    return runs


def _flow_run() -> Any:
    context = FlowRunContext.get()
    assert context
    return context.flow_run


def _scheduled_at() -> datetime | None:
    """Returns the time that this flow run was scheduled for, or None for a manual run.

    A deployment's run that someone started at once also counts as manual.
    """
    run = _flow_run()
    if run.deployment_id is None:
        return None
    is_immediate = abs(run.expected_start_time - run.created) < timedelta(minutes=1)
    return run.expected_start_time if run.auto_scheduled or not is_immediate else None


def _load_secrets(config: Config) -> None:
    """Sets the environment variables of `config.secrets` from Prefect's Secret blocks."""
    for variable, block in config.secrets.items():
        try:
            secret: Any = Secret.load(block)
        except ValueError:
            raise InputError(
                f"secrets.{variable}: Prefect has no Secret block {block!r}."
            ) from None
        value = secret.value.get_secret_value()  # `get()` would parse "12.50" as JSON
        os.environ[variable] = value if isinstance(value, str) else json.dumps(value)
