"""The commands that run a flow: `run`, `demo` and `backfill`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from recsys_pipelines.cli import options
from recsys_pipelines.terminal import progress, say
from recsys_pipelines.warm_up import DEMO_SHOP, compiling_kernels

if TYPE_CHECKING:
    from recsys_tasks.workspace.run import Run

LISTS_QUERY = (
    "select user_id, rank, title, reason from recommendations join items using (item_id)"
    " order by user_id, rank limit 10"
)
NEIGHBOURS_QUERY = "select * from similar_items limit 10"


@click.command()
@options.source_argument
@options.common
@options.date_option("--as-of", help="Use only events from before this day began.")
@options.models_option
@options.top_n_option
@options.force_option
@click.option("--full-refresh", is_flag=True, help="Read every file again; drop vanished ones.")
@click.option("--new-source", is_flag=True, help="Start this workspace again on another source.")
@options.direct_option
def run(**arguments: Any) -> None:
    """Run the nightly job once on SOURCE: a file, folder, zip, URL or database."""
    (finished,) = _launch("nightly", **arguments)
    _print_summary(finished, arguments["workspace"])


@click.command()
@options.common
@options.direct_option
def demo(workspace: Path, config_file: Path | None, direct: bool) -> None:
    """Run the whole job on a small invented shop."""
    from recsys_pipelines.cli.commands.query import show_item, show_user

    # A recsys.toml in the current folder is for the user's own data, so only --config is used.
    file = config_file or DEMO_SHOP / "recsys.toml"
    (finished,) = _launch("nightly", workspace, file, direct, source=str(DEMO_SHOP), is_demo=True)
    say()
    show_user(workspace, "1", limit=3)
    say()
    show_item(workspace, "1", limit=3)
    _print_summary(finished, workspace)


@click.command()
@options.source_argument
@options.common
@options.date_option("--from", "first", required=True, help="The first date.")
@options.date_option("--to", "last", required=True, help="The last date.")
@click.option(
    "--every", type=click.IntRange(1), default=1, metavar="DAYS", help="Days between dates.  [1]"
)
@options.models_option
@options.top_n_option
@options.force_option
@options.direct_option
def backfill(**arguments: Any) -> None:
    """Run past dates, each from only what was known before it."""
    runs = _launch("backfill", **arguments)
    if runs and (deliveries := runs[-1].manifest.input.quarantine):
        say(f"\nIn quarantine: {', '.join(deliveries)}.")
    say(f"\nDates run: {len(runs)}. The latest are in recommendation_history, and all in history/.")


def _launch(
    job: str, workspace: Path, config_file: Path | None, direct: bool, **arguments: Any
) -> list[Run]:
    """Runs the job "nightly" or "backfill", directly or as a Prefect flow, and returns its runs."""
    with progress():
        from recsys_pipelines import jobs
        from recsys_pipelines.maintenance import load_config_or_recover
        from recsys_pipelines.runner import Runner
        from recsys_tasks.workspace.workspace import Workspace

        # The flow checks the config too. Checking it first reports a mistake at once.
        overrides = {name: arguments.pop(name, None) for name in ("source", "models", "top_n")}
        config = load_config_or_recover(
            Workspace(workspace.resolve()), config_file, arguments.get("force", False), **overrides
        )
        if direct:
            if config.dask_scheduler:
                say("--direct runs in this process, so dask_scheduler is not used.", err=True)
            runs = getattr(jobs, job)(Workspace(workspace.resolve()), config, Runner(), **arguments)
            jobs.raise_if_refused(runs)
            return runs
        from recsys_pipelines.prefect import environment

        environment.quiet()
        from recsys_pipelines import flows
        from recsys_pipelines.prefect import errors, server

        with server.connected(compiling_kernels(config.models)), errors.restoring():
            flow = getattr(flows, job)
            if overrides["source"]:  # Prefect stores the parameters, so it gets the masked URL.
                overrides["source"] = config.source
            return flow(workspace=workspace, config_file=config_file, **overrides, **arguments)


def _print_summary(finished: Run, workspace: Path) -> None:
    """Prints the run's summary and a query to try."""
    from recsys_pipelines.run_summary import run_summary

    say("\n" + "\n".join(run_summary(finished)))
    flag = "" if workspace == Path("workspace") else f" --workspace {shlex.quote(str(workspace))}"
    query = LISTS_QUERY if finished.manifest.counts.events else NEIGHBOURS_QUERY
    if finished.manifest.input.is_anonymous and finished.named_lists:
        query = f"select * from lists.{finished.named_lists[0].name} limit 10"
    say(f'Try: recsys sql{flag} "{query}"')
