"""The `evaluate` command, which compares models and other systems' lists on held-out data."""

from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from recsys_pipelines.cli import options
from recsys_pipelines.cli.row_output import print_rows
from recsys_pipelines.terminal import percent_change, print_table, progress, say

if TYPE_CHECKING:
    import polars as pl

    from recsys_tasks.experiments.evaluator import Evaluator


@click.command()
@options.source_argument
@options.common
@options.models_option
@click.option(
    "--lists",
    "list_files",
    type=options.FILE,
    multiple=True,
    help="Another system's lists (user_id, rank, item_id), to give the lift over.",
)
@click.option(
    "--kind", help="A kind of list, or a list of the config.  [by the file, else for_you]"
)
@options.date_option("--from", "first", help="Hold out all from this day, when --lists was made.")
@click.option(
    "--test", type=options.FILE, help="The held-out pairs. All of SOURCE is then for training."
)
@options.split_option
@click.option(
    "--share", type=click.FloatRange(0.001, 0.9), default=0.1, help="The share to hold out.  [0.1]"
)
@click.option(
    "-k", "--k", type=click.IntRange(1, 1000), default=10, help="The list length to score.  [10]"
)
@options.format_option
@options.ignored_direct
def evaluate(
    workspace: Path,
    config_file: Path | None,
    list_files: tuple[Path, ...],
    kind: str | None,
    first: date | None,
    test: Path | None,
    split_method: Any,
    share: float,
    k: int,
    form: str,
    **overrides: Any,
) -> None:
    """Compare models, and the lists that you show today, on held-out data."""
    if len(list_files) > 1:
        raise click.UsageError("Give one --lists file at a time.")
    if first and (test or split_method not in (None, "time")):
        raise click.UsageError("--from splits by time, so it goes with no --test or other --split.")
    with progress():
        from recsys_tasks.data.load import from_lake
        from recsys_tasks.experiments import holdout
        from recsys_tasks.experiments.comparison import compare
        from recsys_tasks.experiments.evaluator import Evaluator
        from recsys_tasks.experiments.outside_lists import baseline_of, kind_of
        from recsys_tasks.ingest.list_files import read_lists
        from recsys_tasks.workspace import config_lookup
        from recsys_tasks.workspace.lifecycle import get_start_of_day
        from recsys_tasks.workspace.workspace import Workspace

        config = config_lookup.load_experiment_config(
            space := Workspace(workspace), config_file, **overrides
        )
        config.require_extras()
        outside = read_lists(list_files[0], config) if list_files else None
        with holdout.lake_for(config, space) as lake:
            if test:
                split = holdout.split_by_test_file(lake, config, test, bool(kind or outside))
            else:
                start = get_start_of_day(first, config.timezone) if first else None
                split = holdout.split(from_lake(lake, config), split_method, share, start)
        kind = kind or (kind_of(outside, config, split) if outside else None)
        # Unless models are named, popularity is shown too: it is the one to beat.
        names = config.models if overrides["models"] else dict.fromkeys([*config.models, "popular"])
        evaluator = Evaluator(split, config, k, space.cache, kind)
        theirs = baseline_of(outside, evaluator, bool(test)) if outside else None
        table = compare(evaluator, [config.configured[name] for name in names], theirs)
    if form != "table":
        print_rows(table.columns, table.rows(), form)
        return
    say(_heading(evaluator) + "\n")
    _print_metrics(table)
    if theirs and theirs.doubt and not first:
        say(f"\nNo verdict. {theirs.doubt}")
    elif theirs:
        say("\n" + _verdict(table.row(0, named=True), table["model"][-1]))
        if not (first or test):
            say("That holds only if those lists were made before the held-out events.")


def _heading(evaluator: Evaluator) -> str:
    """Says which list was measured, and on what."""
    table, train, test = evaluator.table, evaluator.split.train, evaluator.split.test
    is_later = evaluator.split.is_at_one_time
    return (
        f"The list {table.name}. " * bool(table.kind)
        + f"At k = {evaluator.k}, over {len(evaluator.keys):,}"
        + f" {'users' if table.is_for_users else 'items'}: trained on {len(train.events):,} events"
        + (f" up to {train.newest_event:%Y-%m-%d %H:%M} UTC" if is_later else "")
        + f", tested on {len(test.events):,}. ± and brackets give the 95% interval."
    )


def _print_metrics(table: pl.DataFrame) -> None:
    """Prints a column for each model."""
    intervals = "_margin", "_low", "_high"
    shown = [name for name in table.columns[1:] if not name.endswith(intervals) and name != "users"]
    rows = [
        [name, *(_format_metric(row, name) for row in table.iter_rows(named=True))]
        for name in shown
    ]
    print_table(["", *table["model"]], rows)


def _format_metric(row: dict[str, Any], name: str) -> str:
    """Formats one metric of a model's row, with its interval if it has one."""
    value, margin = row[name], row.get(f"{name}_margin")
    if value is None or name == "fit_seconds":
        return "" if value is None else f"{value:.1f}"
    if f"{name}_low" in row:
        low, high = row[f"{name}_low"], row[f"{name}_high"]
        interval = f" ({percent_change(low)} to {percent_change(high)})" * (low != high)
        return percent_change(value) + interval
    return f"{value:.4f}" + ("" if margin is None else f" ±{margin:.4f}")


def _verdict(row: dict[str, Any], outside: str) -> str:
    """Says how the first model compares with the outside lists."""
    how = "better" if row["lift_low"] > 0 else "worse" if row["lift_high"] < 0 else None
    claim = f"is {how} than" if how else "cannot be told apart from"
    return f"{row['model']} {claim} {outside}: its lift in nDCG is {_format_metric(row, 'lift')}."
