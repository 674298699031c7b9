"""Options that several commands share."""

from collections.abc import Callable
from datetime import date, datetime
from pathlib import Path
from typing import Any

import click


def split_names(_: object, __: object, text: str | None) -> list[str] | None:
    """Parses an option of the form A,B."""
    return None if text is None else text.replace(",", " ").split()


source_argument = click.argument("source", required=False)
direct_option = click.option("--direct", is_flag=True, help="Run in this process, without Prefect.")
force_option = click.option("--force", is_flag=True, help="Publish even if a gate fails.")
top_n_option = click.option("--top-n", type=int, metavar="N", help="The length of a list.  [20]")
models_option = click.option(
    "--models",
    metavar="A,B",
    help="The models, such as als,tfidf.",
    callback=split_names,
)
format_option = click.option(
    "--format", "form", type=click.Choice(["table", "csv", "json"]), default="table"
)
FILE = click.Path(dir_okay=False, path_type=Path)
split_option = click.option(
    "--split",
    "split_method",
    type=click.Choice(["time", "latest", "random"]),
    help="Hold out the latest visits overall, each user's latest, or random items."
    "  [time, else random]",
)
# A command that needs no server accepts the flag, so that scripts can pass it everywhere.
ignored_direct = click.option("--direct", is_flag=True, hidden=True, expose_value=False)


def common(command: Callable) -> Callable:
    """Adds the `--workspace` and `--config` options to a command."""
    workspace = click.option(
        "--workspace",
        type=click.Path(file_okay=False, path_type=Path),
        default="workspace",
        metavar="DIR",
        help="Where the lake, the runs and the warehouse are.  [./workspace]",
    )
    config = click.option(
        "--config",
        "config_file",
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="The config.  [the workspace's own, or ./recsys.toml]",
    )
    return workspace(config(command))


def date_option(*names: str, **attributes: Any) -> Callable:
    """Returns an option that takes YYYY-MM-DD and passes a `date` to the command."""

    def to_date(_: object, __: object, moment: datetime | None) -> date | None:
        return moment and moment.date()

    return click.option(
        *names, type=click.DateTime(["%Y-%m-%d"]), callback=to_date, metavar="DATE", **attributes
    )
