"""The `recsys` command."""

import atexit
import errno
import gc
import io
import signal
import sys

import click

from recsys_pipelines.cli.commands import (
    check_input,
    evaluate,
    experiment,
    export,
    operations,
    predict,
    quarantine,
    query,
    report,
    run,
    tune,
)
from recsys_pipelines.terminal import say
from recsys_tasks.errors import RecsysError, causing_signal

DISK_ERRORS = errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="nightly-recs")
def cli() -> None:
    """Turn ratings or events into top-N tables in DuckDB, every night.

    Start with `recsys demo`, then `recsys run YOUR_DATA`.
    """


for module in (
    report,
    evaluate,
    experiment,
    tune,
    predict,
    check_input,
    operations,
    quarantine,
    export,
    query,
    run,
):
    for command in vars(module).values():
        if isinstance(command, click.Command):
            cli.add_command(command)


def main() -> None:
    """Runs the command line, and turns expected errors and signals into messages and exit codes."""
    # Garbage collection of the libraries' objects would take a third of start-up and exit time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # SIGTERM raises SystemExit, so that the run is recorded and Prefect's temporary server stops.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        # Windows would write a pipe or a file in a code page that lacks most characters.
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)
    try:
        cli()
    except Exception as error:
        if number := causing_signal(error):
            sys.exit(128 + number)
        if isinstance(error, RecsysError):
            say(f"Error: {error}", err=True)
            sys.exit(error.exit_code)
        if not (isinstance(error, OSError) and error.errno in DISK_ERRORS):
            raise
        say(f"Error: {error}. The served tables are unchanged.", err=True)
        sys.exit(1)
