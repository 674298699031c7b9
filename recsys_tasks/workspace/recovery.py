"""Every writer's first step: migration, and recovery from crashes and corruption."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from recsys_tasks.common import files
from recsys_tasks.common.serialization import UNREADABLE
from recsys_tasks.errors import CorruptionError, RecsysError, causing_signal
from recsys_tasks.workspace import migrations
from recsys_tasks.workspace.history import get_runs_by_date, link_history
from recsys_tasks.workspace.rebuild import finish_rebuild
from recsys_tasks.workspace.run import CORRUPT_SUFFIX, Run
from recsys_tasks.workspace.table_files import is_readable
from recsys_tasks.workspace.workspace import Workspace

log = logging.getLogger(__name__)


@contextmanager
def open_for_writing(
    workspace: Workspace, wait: bool = False, force: bool = False
) -> Iterator[None]:
    """Holds the workspace's lock, and first repairs what an earlier writer left.

    It isolates corrupt tables, migrates an old format, and finishes an interrupted rebuild.
    """
    with workspace.lock_for_writing(wait):
        for run in workspace.list_run_directories():
            if not run.is_readable and run.tables.exists():
                log.warning("The manifest of run %s is corrupt, so it is left out", run.run_id)
        isolate_corrupt_tables(workspace, _list_runs_in_use(workspace), thorough=False)
        migrations.migrate_workspace(workspace, allow_missing_lake=force)
        finish_rebuild(workspace)
        try:
            yield
        except (Exception, *UNREADABLE) as error:
            # Reading every table in full is slow, so it is done only after an unexplained failure.
            is_explained = isinstance(error, RecsysError) or files.is_disk_full(error)
            if is_explained or causing_signal(error):
                raise
            if corrupt := isolate_corrupt_tables(
                workspace, _list_runs_in_use(workspace), thorough=True
            ):
                raise CorruptionError(
                    f"{corrupt[0]} was corrupt, and is no longer used. Try again."
                ) from None
            raise


def require_readable(workspace: Workspace, force: bool = False) -> None:
    """Migrates the workspace now, if its config and erased users cannot be read without that."""
    if not migrations.is_readable_as_stored(workspace):
        with open_for_writing(workspace, force=force):
            pass


def _list_runs_in_use(workspace: Workspace) -> list[Run]:
    """Returns the runs that the warehouse may read: the servable ones and the latest dates'."""
    latest = workspace.get_last_decided_run()
    days = latest.manifest.config.history_days if latest else 0
    return [
        *workspace.list_servable_runs(),
        *list(get_runs_by_date(workspace).values())[-days - 1 :],
    ]


def isolate_corrupt_tables(workspace: Workspace, runs: list[Run], thorough: bool) -> list[Path]:
    """Renames the directory of each table with a corrupt or missing file, and returns those files.

    A run with such a table cannot be served. With `thorough`, the files are read in full.
    """
    corrupt = []
    for run in dict.fromkeys(runs):
        indexed = (
            run.table_index.read_text("utf-8", errors="replace").split()
            if run.table_index.exists()
            else []
        )
        expected = {run.tables / name for name in indexed if name.endswith(".parquet")}
        for path in sorted({*expected, *run.tables.glob("*/*.parquet")}):
            table = path.parent
            is_isolated = (
                table.suffix == CORRUPT_SUFFIX or table.with_suffix(CORRUPT_SUFFIX).exists()
            )
            if not (is_isolated or is_readable(path, thorough)):
                log.warning("%s is corrupt or missing, so its table is no longer used", path)
                run.table_index.unlink(missing_ok=True)
                table.mkdir(exist_ok=True)
                table.rename(table.with_suffix(CORRUPT_SUFFIX))
                corrupt.append(path)
    if corrupt:
        link_history(workspace)
    return corrupt
