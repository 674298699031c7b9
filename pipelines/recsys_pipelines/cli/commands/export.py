"""The `export` command, which copies served tables to files and databases."""

from contextlib import suppress
from pathlib import Path

import click

from recsys_pipelines.cli import options
from recsys_pipelines.terminal import progress, say
from recsys_tasks.errors import BusyError, InputError


@click.command()
@click.argument("table", required=False)
@click.argument("to", required=False)
@click.option("--into", metavar="NAME", help="The target table, or Redis's prefix.  [like TABLE]")
@click.option(
    "--key", metavar="A,B", callback=options.split_names, help="The columns that identify a row."
)
@click.option("--take-over", is_flag=True, help="Write even if another workspace owns the target.")
@options.common
def export(
    table: str | None,
    to: str | None,
    into: str | None,
    key: list[str] | None,
    take_over: bool,
    workspace: Path,
    config_file: Path | None,
) -> None:
    """Write TABLE, or a query in its place, to a file, a bucket, a database or Redis.

    TO is a .parquet, .csv or .jsonl file, which may be in s3://, gs:// or az://; or
    an SQLAlchemy URL such as mysql://USER@HOST/DATABASE; or redis://HOST/0. Passwords are taken
    from PGPASSWORD (PostgreSQL), RECSYS_EXPORT_PASSWORD (another database) and REDIS_PASSWORD.
    With no arguments, run the exports named in the config.

    A path that ends in .delta is written as a Delta table.
    """
    if table is None and into is None and key is None:
        return _export_configured(workspace, config_file, take_over)
    if table is None or to is None:
        raise click.UsageError("Give a table and a target: recsys export user_lists lists.parquet")
    from pydantic import ValidationError

    from recsys_pipelines import maintenance
    from recsys_tasks.config.exports import Export
    from recsys_tasks.workspace import config_lookup
    from recsys_tasks.workspace.workspace import Workspace
    from recsys_warehouse.exports import dispatch as exporting
    from recsys_warehouse.exports.ownership import ExportRequest

    try:
        rows: dict = {"query" if len(table.split()) > 1 else "table": table}
        requested = Export(**rows, to=to, into=into, key=tuple(key or ()))
    except ValidationError as error:
        raise InputError(f"Cannot export: {error.errors()[0]['ctx']['error']}.") from None
    space = Workspace(workspace.resolve())
    with progress(), suppress(InputError):  # An invalid config leaves the last valid rules.
        maintenance.reconcile_before_export(
            space, config_lookup.load_serving_configs(space, config_file)
        )
    request = ExportRequest(space, requested, take_over, is_by_hand=True)
    with progress(), exporting.connect_for_export(space, is_writer=False) as db:
        message = exporting.write_export(db, request)
    say(message)


def _export_configured(workspace: Path, config_file: Path | None, take_over: bool) -> None:
    """Applies today's rules to the served lists, then runs the config's `[[exports]]`."""
    from recsys_pipelines import maintenance
    from recsys_tasks.workspace import config_lookup
    from recsys_tasks.workspace.workspace import Workspace
    from recsys_warehouse.after_publish import write_reports
    from recsys_warehouse.exports.dispatch import connect_for_export, write_exports

    space = Workspace(workspace.resolve())
    if not (config := config_lookup.load_experiment_config(space, config_file)).exports:
        raise InputError("The config has no [[exports]]. Give a table and a target instead.")
    if not space.exists:
        raise InputError(f"There is no workspace in {workspace}.")
    with progress():
        maintenance.reconcile_before_export(space, [config])
        try:
            with connect_for_export(space, is_writer=False) as db:
                write_exports(db, space, config.exports, take_over)
        finally:
            # Without the lock, a report could come back that a running erasure had deleted.
            with suppress(BusyError, InputError), space.lock_for_writing():
                write_reports(space, [])
