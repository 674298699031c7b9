"""Chooses the run that represents each date, and links its lists into `history/`."""

import shutil
from datetime import date, timedelta
from pathlib import Path

from recsys_tasks.common import files
from recsys_tasks.workspace.run import Run
from recsys_tasks.workspace.workspace import Workspace


class History:
    """The manifests of all runs, read once. A backfill adds each date as it finishes it."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.manifests = {run: run.manifest for run in workspace.list_runs()}  # oldest first

    def add(self, run: Run) -> None:
        self.manifests[run] = run.manifest

    def get_runs_by_date(self) -> dict[date, Run]:
        """Returns the passed run that represents each date, oldest date first.

        All are of one source. Within a date, the served run is preferred, then the latest run that
        was not rolled back, then the latest that was.
        """
        served = self.workspace.get_served_run()
        generation = served.manifest.generation if served else self.workspace.state.generation
        runs = {
            manifest.as_of: run
            for rolled_back in (True, False)
            for run, manifest in self.manifests.items()
            if manifest.rolled_back == rolled_back and manifest.as_of
            if manifest.status == "passed" and manifest.generation == generation
        }
        if served and (day := served.manifest.as_of):
            runs[day] = served
        return dict(sorted(runs.items()))

    def get_comparable_runs(self, run: Run, last: date | None) -> list[Run]:
        """Returns each date's run up to `last`, newest first, if it has the same source as `run`.

        Runs that were rolled back are left out.
        """
        generation = run.manifest.generation
        return [
            other
            for day, other in reversed(self.get_runs_by_date().items())
            if day <= (last or day) and (old := self.manifests[other]).generation == generation
            if not old.rolled_back
        ]

    def get_previous_date_run(self, run: Run) -> Run | None:
        """Returns the comparable run of the latest date before this run's date, if any."""
        as_of = run.manifest.as_of
        return next(iter(self.get_comparable_runs(run, as_of and as_of - timedelta(days=1))), None)


def get_runs_by_date(workspace: Workspace) -> dict[date, Run]:
    return History(workspace).get_runs_by_date()


def link_history(workspace: Workspace) -> None:
    """Updates `history/` to hold each date's lists, so that one glob finds them all.

    A named list has a subdirectory. The files are hard links, which take no extra disk space.
    """
    directory = workspace.directory / "history"
    directory.mkdir(exist_ok=True)
    expected: dict[Path, Path] = {
        directory / (table.name if table.kind else "") / f"{day}_{run.run_id}_{part.name}": part
        for day, run in get_runs_by_date(workspace).items()
        for table in run.history_tables
        for part in run.list_parts(table)
    }
    present = set(_list_linked_files(workspace))
    unreadable = [run.run_id for run in workspace.list_run_directories() if not run.is_readable]
    for path in present - set(expected):
        if not any(run_id in path.name for run_id in unreadable):
            path.unlink()
    for path in set(expected) - present:
        path.parent.mkdir(exist_ok=True)
        try:
            path.hardlink_to(expected[path])
        except OSError:  # a file system without hard links
            shutil.copyfile(expected[path], path.with_suffix(".draft"))
            path.with_suffix(".draft").replace(path)


def remove_history_links(workspace: Workspace) -> None:
    """Empties `history/`. Call it before rewriting lists, as a link would keep the old data."""
    for path in _list_linked_files(workspace):
        path.unlink()


def _list_linked_files(workspace: Workspace) -> list[Path]:
    top = workspace.directory / "history"
    directories = top, *top.glob("*/")
    return [
        path
        for directory in directories
        for path in files.list_matching(directory, files.HISTORY_NAME)
    ]
