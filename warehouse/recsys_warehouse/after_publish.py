"""Writes the reports and the exports after a release is published."""

import logging
from collections.abc import Sequence
from pathlib import Path

from duckdb import DuckDBPyConnection

from recsys_tasks import tables
from recsys_tasks.config.exports import Export
from recsys_tasks.errors import InputError, error_text
from recsys_tasks.workspace import config_lookup
from recsys_tasks.workspace.run import Run
from recsys_tasks.workspace.serving_log import get_serving_log
from recsys_tasks.workspace.workspace import Workspace
from recsys_warehouse.exports import dispatch as exporting
from recsys_warehouse.exports import export_log
from recsys_warehouse.exports.locking import lock_exports
from recsys_warehouse.exports.ownership import ExportRequest, OtherOwnerError
from recsys_warehouse.report.page import Reports

log = logging.getLogger(__name__)


def deliver(workspace: Workspace, runs: list[Run], exports: Sequence[Export]) -> None:
    """Exports, then writes the reports of the newly added `runs`. Only a failed export raises."""
    try:
        if exports and workspace.get_served_run():
            with exporting.connect_for_export(workspace, is_writer=True) as db:
                exporting.write_exports(db, workspace, exports, may_be_trial=bool(runs))
    finally:
        write_reports(workspace, runs)


def write_reports(workspace: Workspace, runs: list[Run]) -> None:
    """Writes the reports of `runs`, and corrects what recent ones say is served and exported."""
    reports = Reports(workspace)
    recent = [run for run, _ in get_serving_log(workspace)[-2:]] + workspace.list_runs()[-1:]
    for run in dict.fromkeys([*runs, *recent]):
        try:
            if run not in runs:
                reports.update_status(run)
            # keep_dates may have pruned the lists of a backfill's date already.
            elif run.manifest.status != "passed" or run.list_parts(tables.RECOMMENDATIONS):
                reports.write(run)
        except Exception as error:  # the lists are published, so the job has not failed
            log.warning(
                "The report of run %s could not be written: %s", run.run_id, error_text(error)
            )


def refresh_earlier_exports(workspace: Workspace, current: Sequence[Export]) -> list[str]:
    """Rewrites the earlier export targets that are not in `current`, after an erasure.

    The config does not name those targets any more, but they may still hold the erased users. A
    file or table that was exported by hand only gets a warning. Returns a message for each other
    target that could not be rewritten.
    """
    if not workspace.get_served_run():
        with lock_exports(workspace):  # Taking it deletes what a killed export left.
            return []
    with exporting.connect_for_export(workspace, is_writer=True) as db:
        return _rewrite_logged_exports(db, workspace, current)


def _rewrite_logged_exports(
    db: DuckDBPyConnection, workspace: Workspace, current: Sequence[Export]
) -> list[str]:
    logged = export_log.recorded_exports(workspace)
    # The export log may be incomplete, so the last run's config is read too.
    saved = [(each, False) for each in config_lookup.load_last_run_config(workspace).exports]
    done = {each.target for each in current}
    problems = []
    for export, is_by_hand in [*logged, *saved]:
        if export.target in done or (isinstance(export.to, Path) and not export.to.exists()):
            continue
        done.add(export.target)
        # The user may want it as a record of that day. But Redis only serves lists.
        if is_by_hand and not export.target_type.is_cache:
            log.warning("%s may still hold erased users. It was exported by hand.", export.to)
            continue
        try:
            request = ExportRequest(workspace, export, is_by_hand=is_by_hand, only_if_exists=True)
            log.info("%s", exporting.write_export(db, request))
        except OtherOwnerError:
            continue
        except InputError as error:
            entry = export_log.entry_path(workspace, export)
            problems.append(
                f"{export.to} may still hold erased users. {error.marked} Once that is mended, "
                f"erase again. If it is gone for good, delete {entry}."
            )
    return problems
