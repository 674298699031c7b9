"""Writes tables and queries of the served warehouse to their targets."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import duckdb
from duckdb import DuckDBPyConnection

from recsys_tasks.config.exports import Export
from recsys_tasks.errors import BusyError, InputError, RecsysError
from recsys_tasks.redaction import redacted, sensitive
from recsys_tasks.workspace.workspace import Workspace
from recsys_warehouse import queries
from recsys_warehouse.exports import export_log
from recsys_warehouse.exports.locking import create_temporary_path, lock_exports
from recsys_warehouse.exports.outcomes import Outcome, save_outcomes
from recsys_warehouse.exports.ownership import ExportRequest, OtherOwnerError
from recsys_warehouse.exports.rows import ExportRows
from recsys_warehouse.exports.targets.base import connect_target

log = logging.getLogger(__name__)


class ExportError(RecsysError):
    """The warehouse was published, but an export of it failed."""

    exit_code = 5


@contextmanager
def connect_for_export(workspace: Workspace, is_writer: bool) -> Iterator[DuckDBPyConnection]:
    """Holds the export lock, and yields a connection to the release that is served by then.

    Args:
        workspace: The workspace to export from.
        is_writer: Whether the caller holds the writer's lock and has published. Any other caller
            gets BusyError during an erasure, as the release may still have the erased users.
    """
    with lock_exports(workspace):
        if workspace.state.erasing and not is_writer:
            raise BusyError(f"An erasure in {workspace.directory} has not finished. Try later.")
        with (
            create_temporary_path(workspace) as spill_directory,
            queries.connect_served(workspace.directory, spill_directory=spill_directory) as db,
        ):
            yield db


def write_exports(
    db: DuckDBPyConnection,
    workspace: Workspace,
    exports: Sequence[Export],
    take_over: bool = False,
    may_be_trial: bool = False,
) -> None:
    """Runs every export from one release, and then raises ExportError if any of them failed.

    With `may_be_trial`, a new workspace only warns of a target that another workspace owns.
    """
    problems = []
    outcomes = []
    for export in exports:
        outcomes.append(Outcome.from_export(export))
        try:
            log.info("%s", write_export(db, ExportRequest(workspace, export, take_over)))
        except InputError as error:
            outcomes[-1].error = redacted(error.marked)
            if may_be_trial and isinstance(error, OtherOwnerError) and error.is_trial:
                log.warning("Not exported: %s", error)
            else:
                problems.append(error.marked)
    if served := queries.served_run_id(db):
        save_outcomes(workspace.get_run(served), outcomes)
    if problems:
        summary = (
            f"The warehouse is published, but {len(problems)} of {len(exports)} exports failed."
        )
        raise ExportError("\n".join([summary, *problems, "`recsys export` tries again."]))


def write_export(db: DuckDBPyConnection, request: ExportRequest) -> str:
    """Writes one export, adds it to the export log, and returns a message for the user."""
    export = request.export
    if not queries.served_run_id(db):
        raise InputError("No run is served yet, and an empty table would replace a good one.")
    try:
        rows = ExportRows.from_export(db, export)
        with connect_target(request.workspace, rows) as target:
            state = target.read_state()
            if request.only_if_exists and not state.exists:
                return f"{export.to} no longer has the export of {export.subject}"
            note = request.claim_target(state)
            # The log goes first, so that an erasure also reaches an export that was killed.
            with export_log.record_export(request.workspace, export, request.is_by_hand):
                target.replace_rows(note)
        return f"Exported {rows.row_count:,} rows of {export.subject} to {export.to}"
    except (OSError, duckdb.Error) as error:
        # Only an error in evaluating a query can quote its rows.
        is_plain = isinstance(error, OSError | duckdb.IOException | duckdb.ProgrammingError)
        is_plain &= not isinstance(error, duckdb.InvalidInputException)
        reason = error if is_plain else sensitive(error)
        raise InputError(f"Cannot export {export.subject} to {export.to}: {reason}") from None
