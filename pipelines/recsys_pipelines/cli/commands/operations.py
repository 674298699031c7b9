"""The commands for operating a workspace: `schedule`, `runs`, `rollback` and `erase`."""

from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from recsys_pipelines.cli import options
from recsys_pipelines.cli.row_output import print_rows
from recsys_pipelines.terminal import progress, say
from recsys_tasks.errors import InputError

if TYPE_CHECKING:
    from recsys_tasks.workspace.workspace import Workspace


@click.command()
@options.source_argument
@options.common
@click.option("--cron", metavar="FIELDS", help='When to run.  ["0 2 * * *"]')
@click.option("--timezone", metavar="ZONE", help="The zone of --cron.  [the config's]")
@options.models_option
@options.top_n_option
@click.option("--name", help="A suffix for the deployments, if workspaces share a server.")
@click.option(
    "--port", type=click.IntRange(1, 65535), default=4200, help="The local server's port.  [4200]"
)
def schedule(
    workspace: Path,
    config_file: Path | None,
    cron: str | None,
    timezone: str | None,
    name: str | None,
    port: int,
    **overrides: Any,
) -> None:
    """Run every night, through the configured Prefect server or a local one."""
    from recsys_tasks.workspace import config_lookup
    from recsys_tasks.workspace.workspace import Workspace

    config = config_lookup.load_run_config(
        Workspace(workspace), config_file, cron=cron, **overrides
    )
    config.require_extras()
    if name and not name.replace("-", "_").isidentifier():
        raise InputError("--name takes letters, digits and hyphens, and starts with a letter.")
    # Only command-line options are stored in the deployment. Each run reads the config again.
    parameters = overrides | {
        "source": overrides["source"] and config.source,
        "workspace": str(workspace.resolve()),
        "config_file": config.file and str(config.file.resolve()),
    }
    from recsys_pipelines import deployments

    suffix = f"-{name}" if name else ""
    deployments.schedule(config, parameters, timezone or config.timezone, port, suffix)


@click.command()
@options.common
@click.option("--limit", type=click.IntRange(1), default=20, help="How many to show.  [20]")
@options.format_option
def runs(workspace: Path, config_file: Path | None, limit: int, form: str) -> None:
    """List the latest runs, failed ones included."""
    from recsys_tasks.workspace.workspace import Workspace

    space = Workspace(workspace)
    if not (all_runs := space.list_runs()):
        raise InputError(f"There are no runs in {workspace} yet. Try `recsys demo` or `run`.")
    served_labels = dict.fromkeys(space.list_servable_runs(), "can be") | {
        space.get_served_run(): "yes"
    }
    rows = []
    for run in reversed(all_runs[-limit:]):
        manifest = run.manifest
        seconds = manifest.finished_at and round(
            (manifest.finished_at - manifest.started_at).total_seconds(), 1
        )
        status = "rolled back" if manifest.rolled_back else manifest.status
        events = manifest.counts.events if manifest.counts else None
        rows.append(
            [
                manifest.run_id,
                manifest.as_of,
                manifest.kind,
                status,
                served_labels.get(run),
                events,
                seconds,
                manifest.error,
            ]
        )
    columns = ["run_id", "as_of", "kind", "status", "served", "events", "seconds", "error"]
    print_rows(columns, iter(rows), form)
    _warn_of_missed_nights(space)


def _warn_of_missed_nights(workspace: Workspace) -> None:
    """Prints the backfill command for any dates between scheduled runs that have no lists."""
    from recsys_tasks.workspace.history import get_runs_by_date

    history = get_runs_by_date(workspace)
    nights = [day for day, run in history.items() if run.manifest.kind == "scheduled"]
    span = range((nights[-1] - nights[0]).days) if nights else []
    if missed := sorted({nights[0] + timedelta(days) for days in span} - set(history)):
        say(
            f"Dates between scheduled runs that have no lists: {len(missed)}. To fill them: "
            f"recsys backfill --from {missed[0]} --to {missed[-1]}",
            err=True,
        )


@click.command()
@click.argument("run", required=False)
@options.common
def rollback(run: str | None, workspace: Path, config_file: Path | None) -> None:
    """Serve an earlier run again: RUN (its id or number), or else the one before."""
    from recsys_pipelines import maintenance
    from recsys_tasks.workspace.workspace import Workspace

    with progress():
        served = maintenance.rollback(Workspace(workspace.resolve()), run, config_file)
    say(f"Serving run {served.run_id}, as of {served.manifest.as_of}.")


@click.command()
@click.argument("user_ids", nargs=-1, metavar="[USER_ID]...")
@click.option(
    "--file", type=click.Path(path_type=Path), help="Ids, one a line or in a user_id column."
)
@options.common
def erase(
    user_ids: tuple[str, ...], file: Path | None, workspace: Path, config_file: Path | None
) -> None:
    """Remove users from the whole workspace, and keep them out of later runs."""
    from recsys_pipelines import maintenance
    from recsys_tasks.workspace.workspace import Workspace

    if named_files := [text for text in user_ids if Path(text).suffix and Path(text).is_file()]:
        raise InputError(f"{named_files[0]} is a file. To erase the ids in it, use --file.")
    with progress():
        space = Workspace(workspace.resolve())
        removed, unknown = maintenance.erase(space, list(user_ids), file, config_file)
    outcome = f"Erased {removed:,} rows." if removed else "No row held these ids."
    say(f"{outcome} Later runs leave them out.")
    if unknown:
        shown_ids = ", ".join(unknown[:20]) + (
            f" and {len(unknown) - 20:,} more" if unknown[20:] else ""
        )
        say(f"Warning: no user has the id {shown_ids}. Check the spelling.", err=True)
