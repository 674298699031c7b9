"""The `report` command, which opens the HTML report of a run."""

import sys
from contextlib import suppress
from pathlib import Path

import click

from recsys_pipelines.cli import options
from recsys_pipelines.terminal import say
from recsys_tasks.errors import BusyError, InputError


@click.command()
@click.argument("run_id", metavar="[RUN]", required=False)
@options.common
@click.option("--no-open", is_flag=True, help="Only print the report's path.")
def report(run_id: str | None, workspace: Path, config_file: Path | None, no_open: bool) -> None:
    """Open the report of the latest run, or of RUN (an id or its number)."""
    import webbrowser

    from recsys_tasks.workspace.workspace import Workspace
    from recsys_warehouse.report.page import Reports, report_path

    space = Workspace(workspace.resolve())
    runs = [run for run in space.list_runs() if run.manifest.status != "running"]
    if run_id:
        runs = [run for run in runs if run.has_name(run_id)]
    if not runs:
        which = f"run {run_id!r}" if run_id else "run"
        raise InputError(f"There is no finished {which} in {workspace}. `recsys runs` lists them.")
    path, reports = report_path(runs[-1]), Reports(space)
    # Without the lock, a running erasure could miss this file.
    if not path.exists():
        with space.lock_for_writing():
            reports.write(runs[-1])
    elif reports.has_old_status(runs[-1]):
        with suppress(BusyError, InputError), space.lock_for_writing():
            reports.update_status(runs[-1])
    say(str(path))
    if sys.stdout.isatty() and not no_open:
        webbrowser.open(path.as_uri())
