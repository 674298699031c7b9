"""Limits the disk that runs use. Manifests, metrics and checks are never deleted."""

import shutil
from enum import Enum, auto

from recsys_tasks.workspace.history import History, link_history
from recsys_tasks.workspace.run import CORRUPT_SUFFIX, FILTERED, Run
from recsys_tasks.workspace.workspace import Workspace


class RetentionLevel(Enum):
    """What a run keeps besides its manifest and stage logs."""

    EVERYTHING = auto()
    TABLES = auto()
    HISTORY = auto()
    NOTHING = auto()


class Retention:
    """Applies `keep_runs` and `keep_dates`. A later call touches only the runs that changed."""

    def __init__(self, history: History, keep_runs: int, keep_dates: int | None) -> None:
        self.history = history
        self.keep_runs = keep_runs
        self.keep_dates = keep_dates
        self._applied: dict[Run, RetentionLevel] = {}

    def prune(self) -> None:
        """Deletes the runs' files that the settings do not keep."""
        expected = self._plan_retention()
        for run, level in expected.items():
            if level != self._applied.get(run, RetentionLevel.EVERYTHING):
                _delete_files(run, level)
        self._applied = expected

    def _plan_retention(self) -> dict[Run, RetentionLevel]:
        """Returns how much of each run is to be kept."""
        workspace = self.history.workspace
        manifests = self.history.manifests
        generation = workspace.state.generation
        servable = workspace.list_servable_runs()
        served = set(servable[-1:])
        for_rollback = set(servable[-self.keep_runs :])
        dated = set(list(self.history.get_runs_by_date().values())[-(self.keep_dates or 0) :])
        latest = next((run for run in reversed(manifests) if manifests[run].is_decided), None)
        expected = {}
        for run, manifest in manifests.items():
            is_of_earlier_source = manifest.generation != generation and manifest.status == "passed"
            is_last_refusal = manifest.status == "refused" and run == latest  # kept to inspect
            if run in served or manifest.status == "running":
                expected[run] = RetentionLevel.EVERYTHING
            elif run in for_rollback or is_of_earlier_source or is_last_refusal:
                expected[run] = RetentionLevel.TABLES
            else:
                expected[run] = RetentionLevel.HISTORY if run in dated else RetentionLevel.NOTHING
        return expected


def prune(workspace: Workspace, keep_runs: int, keep_dates: int | None) -> None:
    """Deletes what the settings do not keep, and updates `history/` to match."""
    Retention(History(workspace), keep_runs, keep_dates).prune()
    link_history(workspace)


def _delete_files(run: Run, level: RetentionLevel) -> None:
    """Deletes the run's files, except for what `level` covers."""
    if level == RetentionLevel.EVERYTHING:
        return
    for directory in run.models, run.temporary_directory, run.tables / FILTERED:
        shutil.rmtree(directory, ignore_errors=True)
    if level == RetentionLevel.TABLES:
        return
    run.table_index.unlink(missing_ok=True)
    retained = [table.directory for table in run.history_tables if level == RetentionLevel.HISTORY]
    for directory in run.tables.glob("*"):
        if directory.is_dir() and directory.name.removesuffix(CORRUPT_SUFFIX) not in retained:
            shutil.rmtree(directory)
    if level == RetentionLevel.NOTHING and run.manifest.status == "passed":
        (run.directory / "report.html").unlink(missing_ok=True)
