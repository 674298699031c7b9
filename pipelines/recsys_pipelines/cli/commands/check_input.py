"""The commands that show what a run would read, without training: `check` and `init`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import click

from recsys_pipelines.cli.options import common, source_argument
from recsys_pipelines.terminal import one_line, print_table, say
from recsys_tasks.common import files
from recsys_tasks.errors import InputError

if TYPE_CHECKING:
    from recsys_tasks.ingest.settings import SourceSettings
    from recsys_tasks.lake.erasure import ErasedUsers
    from recsys_tasks.lake.reader import Lake
    from recsys_tasks.lake.summary.extract_summary import ExtractSummary


@click.command()
@source_argument
@click.option(
    "--rejected",
    "shown",
    type=click.IntRange(0),
    default=10,
    show_default=True,
    help="How many rejected rows to list.",
)
@common
def check(source: str | None, shown: int, workspace: Path, config_file: Path | None) -> None:
    """Show the files, column roles, counts and rejected rows that a run would use."""
    from recsys_tasks.ingest.parsing.parent_column import find_parent_column
    from recsys_tasks.lake.summary.details import format_details, list_file_rows
    from recsys_tasks.workspace import config_lookup, erasure
    from recsys_tasks.workspace.workspace import Workspace

    space = Workspace(workspace)
    settings = config_lookup.with_source(
        space, config_lookup.load_experiment_config(space, config_file, source=source)
    )
    with _temporary_extract(settings, erasure.load_erased_users(space)) as (summary, lake):
        summary.like_threshold = settings.like_threshold
        print_table(["files", "table", "rows", "rejected", "columns"], list_file_rows(summary))
        for line in summary.format_lines() + format_details(lake, summary):
            say(line)
        if parent := find_parent_column(lake.read_items(), settings.input.items):
            say(one_line(f"Items with the same {parent} are variants of one product."))
        if summary.rejected and shown:
            rejected = lake.read_rejected_rows().head(shown)
            print_table(rejected.columns, rejected.rows())


@click.command()
@source_argument
@click.option("--stdout", is_flag=True, help="Print the config instead of writing it.")
@click.option(
    "--interactive/--no-interactive",
    default=None,
    help="Whether to ask questions. By default it does in a terminal.",
)
@common
def init(
    source: str | None,
    stdout: bool,
    interactive: bool | None,
    workspace: Path,
    config_file: Path | None,
) -> None:
    """Ask about what is unclear in SOURCE, preview its events, and write recsys.toml."""
    from recsys_pipelines.cli.interview import Interview
    from recsys_tasks.common.urls import unmask_url
    from recsys_tasks.config.loading import load_config
    from recsys_tasks.ingest.settings import is_url
    from recsys_tasks.lake.summary.config_template import render_config

    target = config_file or Path("recsys.toml")
    if target.exists() and not stdout:
        raise InputError(
            f"{target} exists. Print a new one with --stdout, or name another --config."
        )
    if not target.parent.is_dir():
        raise InputError(f"The directory {target.parent} does not exist.")
    settings: SourceSettings = load_config(target if target.exists() else None, source=source)
    if interactive is None:
        interactive = sys.stdin.isatty() and sys.stderr.isatty()
    if interactive:
        settings, summary = Interview(settings, partial(_temporary_extract, erased=None)).run()
    else:
        with _temporary_extract(settings, None) as (summary, _):
            pass
    location = unmask_url(str(settings.source))
    if not is_url(location) and not Path(source or "").is_absolute():
        # A config's relative source is read from the config's own folder.
        location = files.relative(location, target.parent.resolve())
    text = render_config(location, settings, summary)
    if stdout:
        click.echo(text, nl=False)
    else:
        target.write_text(text, encoding="utf-8")
        say(f"Wrote {target}. Next: recsys run" + (f" --config {target}" if config_file else ""))


@contextmanager
def _temporary_extract(
    settings: SourceSettings, erased: ErasedUsers | None
) -> Iterator[tuple[ExtractSummary, Lake]]:
    """Extracts the source into a temporary lake. Yields the summary and that lake."""
    from recsys_tasks.lake.extract import extract
    from recsys_tasks.lake.reader import Lake

    with TemporaryDirectory(prefix="recsys-") as directory:
        lake = Lake(Path(directory) / "lake")
        yield extract(settings, lake.directory, erased=erased), lake
