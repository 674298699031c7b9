"""Sends a flow run's log and summary to Prefect, and sends notifications."""

import logging
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact
from prefect.blocks.core import Block
from prefect.utilities.asyncutils import run_coro_as_sync

from recsys_pipelines.logs import sending_logs_to
from recsys_pipelines.run_summary import run_summary
from recsys_pipelines.terminal import escape_controls
from recsys_tasks.config.loading import load_config
from recsys_tasks.config.schema import Config
from recsys_tasks.errors import InputError, RecsysError
from recsys_tasks.redaction import redacted
from recsys_tasks.workspace.config_lookup import find_config_file
from recsys_tasks.workspace.run import Run
from recsys_tasks.workspace.workspace import Workspace

log = logging.getLogger(__name__)
# These describe the data set and not the night, so they would be sent every night.
CHRONIC_WARNINGS = "short_lists", "beats_popularity", "one_list_for_all"


@contextmanager
def logging_to_prefect() -> Iterator[None]:
    """Forwards the product's log records, redacted, to the flow run's log."""
    flow_log = get_run_logger()

    def forward(record: logging.LogRecord) -> None:
        flow_log.log(record.levelno, "%s", escape_controls(redacted(record.getMessage())))

    for name in "prefect.flow_runs", "prefect.task_runs", "prefect.engine":
        logging.getLogger(name).addFilter(_without_traceback)
    with sending_logs_to(forward, logging.INFO):
        yield


def _without_traceback(record: logging.LogRecord) -> bool:
    """Removes the traceback from the log record of a RecsysError. Lets every record through."""
    if record.exc_info and isinstance(record.exc_info[1], RecsysError):
        record.exc_info = None
    return True


def attach_summary(runs: list[Run]) -> None:
    """Attaches the runs' summaries to the flow run, as a Markdown artifact."""
    lines = [line for run in runs for line in run_summary(run)] or ["Nothing was left to run."]
    # Indented, so that Markdown shows file names as they are.
    create_markdown_artifact(textwrap.indent("\n".join(lines), "    "), key="nightly-recs")


def notification_block(name: str) -> Any:
    """Loads the Prefect notification block of this name, or raises InputError."""
    import prefect.blocks.notifications  # noqa: F401  Only imported block types can be loaded.

    try:
        block = Block.load(name)
    except ValueError, KeyError:
        block = None
    if not hasattr(block, "notify"):
        raise InputError(f"notify: Prefect has no notification block {name!r}.")
    return block


def notify(flow: Any, flow_run: Any, state: Any) -> None:
    """Reports a failed or crashed flow run to the config's `notify` block, if it names one.

    This is a state hook, so that the worker calls it even when the run's own process was killed.
    """
    file, directory = (flow_run.parameters.get(name) for name in ("config_file", "workspace"))
    try:
        workspace = Workspace(Path(directory or "workspace"))
        name = load_config(Path(file) if file else find_config_file(workspace, None)).notify
    except InputError:
        return  # the run has failed with the same message
    subject = f"{flow.name} {state.name.lower()}: {flow_run.name}"
    _send_notification(name, subject, state.message or subject)


def notify_warnings(config: Config, runs: list[Run]) -> None:
    """Reports the warnings of passed nightly runs to the config's `notify` block."""
    for run in (run for run in runs if run.manifest.kind != "backfill"):
        warnings = [
            f"{check.name}: {check.detail}"
            for check in run.checks
            if check.status == "warning" and check.name not in CHRONIC_WARNINGS
        ]
        if warnings:
            subject = f"nightly-recs passed with warnings: run {run.run_id}"
            _send_notification(config.notify, subject, "\n".join(warnings))


def _send_notification(block_name: str | None, subject: str, body: str) -> None:
    if not block_name:
        return
    try:
        if sending := notification_block(block_name).notify(body, subject=subject):
            run_coro_as_sync(sending)  # some blocks are only asynchronous
    except Exception as error:
        # Only the error's type is logged, because its text may hold the webhook's secret address.
        cause = error if isinstance(error, InputError) else type(error).__name__
        log.warning("The notification was not sent: %s", cause)
