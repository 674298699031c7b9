"""The `experiment` command, which gives the result of an A/B test."""

from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from recsys_pipelines.cli import options
from recsys_pipelines.cli.row_output import print_rows
from recsys_pipelines.terminal import percent_change, print_table, progress, say

if TYPE_CHECKING:
    from recsys_tasks.experiments.ab_test import AbResult

MAX_DAYS = 365  # a test that needs more is not worth waiting for
LOGGING_CAVEAT = (
    "Not tested: if one arm loses a part of each user's events, or the events of a few or of "
    "occasional users, that cannot be told apart from a true effect. The lift holds only if both "
    "arms are logged alike."
)


@click.command()
@options.source_argument
@options.common
@options.date_option("--from", "first_day", required=True, help="The first day to read.")
@options.date_option("--to", "last_day", help="The planned last day.  [that of the newest event]")
@options.date_option(
    "--split-from", "split_day", help="The day on which the split began.  [the workspace's record]"
)
@options.format_option
@options.ignored_direct
def experiment(
    source: str | None,
    workspace: Path,
    config_file: Path | None,
    first_day: date,
    last_day: date | None,
    split_day: date | None,
    form: str,
) -> None:
    """Give the result of the A/B test: the users who got the lists, against the hold-out."""
    if last_day and last_day < first_day:
        raise click.UsageError(f"--to {last_day} is before --from {first_day}.")
    if split_day and first_day < split_day:
        raise click.UsageError(f"--from {first_day} is before --split-from {split_day}.")
    with progress():
        from recsys_tasks.experiments import ab_test, holdout
        from recsys_tasks.workspace import config_lookup
        from recsys_tasks.workspace.workspace import Workspace

        space = Workspace(workspace)
        config = config_lookup.load_experiment_config(space, config_file, source=source)
        with holdout.lake_for(config, space) as lake:
            dataset = holdout.load_dataset_with_users(lake, config)
        result = ab_test.read_test(dataset, space, config, first_day, last_day, split_day)
    table = result.analysis.table
    if form == "table":
        _print_lifts(result)
        _print_checks(result, to_stderr=False)
        _print_verdicts(result)
    else:
        print_rows(table.columns, table.rows(), form)
        _print_checks(result, to_stderr=True)
    for warning in result.warnings:
        say(f"Warning: {warning}", err=True)


def _print_lifts(result: AbResult) -> None:
    design = result.design
    table = result.analysis.table
    if result.analysis.is_adjusted:
        population = f"users known before {design.baseline_end.date()}"
        method = "allows for each user's activity before the split"
    else:
        population = "all users"
        method = "compares the arms' totals, each divided by its intended share"
    say(
        f"From {design.first_day} to {design.last_day}, for {population}: "
        f"{table['treated_users'][0]:,} treated and {table['holdout_users'][0]:,} held out. "
        f"Conversion is the share who {'bought' if result.has_purchases else 'had an event'}; "
        "the other measures are per user.\n"
    )
    mean_columns = ["metric", "treated", "holdout"]
    lift_columns = ["lift", "low", "high"]
    print_table(
        mean_columns + lift_columns,
        [
            [row[name] for name in mean_columns]
            + [percent_change(row[name]) for name in lift_columns]
            for row in table.rows(named=True)
        ],
    )
    say(f"\nThe lift {method}. Low to high is its 95% interval.\n")


def _print_checks(result: AbResult, to_stderr: bool) -> None:
    for check in result.analysis.checks.values():
        if check.message:
            say(f"Warning: {check.message}" if check.is_blocking else check.message, err=to_stderr)
    say(LOGGING_CAVEAT, err=to_stderr)


def _print_verdicts(result: AbResult) -> None:
    say()
    for row in result.analysis.table.rows(named=True):
        say(f"{row['metric'].capitalize()}: {_format_verdict(row)}")


def _format_verdict(row: dict[str, Any]) -> str:
    if row["verdict"] == "invalid":
        return "no verdict, as a check failed."
    if row["verdict"] != "unclear":
        return f"clearly {row['verdict']} with the lists."
    if row["low"] > 0 or row["high"] < 0:
        return "not clear enough to stop early. On the planned last day, pass it as --to."
    if (days := row["more_days"]) is None:
        return "no clear answer yet, and too few events to say how many more days it needs."
    if days > MAX_DAYS:
        return f"no clear answer, and a lift this small needs over {MAX_DAYS} more days to show."
    if not days:
        return "no effect worth waiting for."
    unit = "day" if days == 1 else "days"
    return f"no clear answer yet. A lift of this size needs about {days:,} more {unit}."
