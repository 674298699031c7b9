"""The `tune` command, which searches the models' settings."""

from pathlib import Path
from typing import Any

import click

from recsys_pipelines.cli import options
from recsys_pipelines.terminal import print_table, progress, say
from recsys_tasks.errors import InputError


@click.command()
@options.source_argument
@options.common
@options.models_option
@click.option(
    "--budget",
    type=click.FloatRange(0.1),
    default=120,
    metavar="SECONDS",
    help="The time for all models together.  [120]",
)
@click.option("--trials", type=click.IntRange(1), help="At most this many for each model.")
@options.split_option
@click.option(
    "--output", type=options.FILE, help="Write into this config; a new one starts as a copy."
)
@options.ignored_direct
def tune(
    workspace: Path,
    config_file: Path | None,
    budget: float,
    trials: int | None,
    split_method: Any,
    output: Path | None,
    **overrides: Any,
) -> None:
    """Search the models' settings on a validation split, and write the best into the config."""
    with progress():
        from recsys_tasks.config.file_lookup import DEFAULT_FILE
        from recsys_tasks.data.load import from_lake
        from recsys_tasks.experiments import holdout, tuning
        from recsys_tasks.workspace import config_lookup
        from recsys_tasks.workspace.workspace import Workspace

        existing_file = config_file if config_file and config_file.exists() else None
        config = config_lookup.load_experiment_config(
            space := Workspace(workspace), existing_file, **overrides
        )
        base = config_file or config.file or DEFAULT_FILE
        target = output or base
        config.require_extras()
        if not (models := [model for model in config.chosen if tuning.search_space(type(model))]):
            raise InputError("Those models have no settings to search. Name others with --models.")
        with holdout.lake_for(config, space) as lake:
            dataset = from_lake(lake, config)
        validation, results = (
            tuning.validation_evaluator(dataset, config, split_method, space.cache),
            [],
        )
        for model in models:
            results.append(tuning.tune(validation, model, budget / len(models), trials))
            tuning.write_settings(target, results[-1], base)
    rows = [
        [
            each.model,
            each.metric,
            each.before,
            each.after,
            each.trials,
            _format_settings(each.settings),
        ]
        for each in results
    ]
    print_table(["model", "metric", "before", "after", "trials", "settings"], rows)
    say(
        f"\nWritten to {target}. `recsys evaluate` measures them on data that the search never saw."
    )


def _format_settings(settings: dict[str, Any]) -> str:
    """Formats tuned settings as `name = value` pairs, or as "unchanged" if there are none."""
    pairs = [f"{name} = {value}" for name, value in settings.items() if value is not None]
    return ", ".join(pairs) or "unchanged"
