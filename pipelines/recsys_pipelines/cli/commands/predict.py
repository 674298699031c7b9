"""The `predict` command, which predicts ratings."""

from pathlib import Path

import click

from recsys_pipelines.cli import options
from recsys_pipelines.cli.row_output import print_rows


@click.command()
@click.argument("pairs", type=options.FILE)
@options.common
@click.option("--source", help="The ratings to learn from.  [the config's or the workspace's]")
@click.option(
    "--model",
    type=click.Choice(["rating_mf", "item_knn", "user_knn", "tfidf"]),
    default="rating_mf",
    help="[rating_mf]",
)
@options.ignored_direct
def predict(
    pairs: Path, workspace: Path, config_file: Path | None, source: str | None, model: str
) -> None:
    """Print a predicted rating for each user and item in PAIRS, as CSV."""
    from recsys_tasks import api
    from recsys_tasks.experiments import holdout
    from recsys_tasks.experiments.in_memory import recommender_for
    from recsys_tasks.ingest.id_files import read_pairs
    from recsys_tasks.workspace import config_lookup
    from recsys_tasks.workspace.workspace import Workspace

    config = config_lookup.load_experiment_config(Workspace(workspace), config_file, source=source)
    id_pairs = read_pairs(pairs, config).select("user_id", "item_id")
    with holdout.lake_for(config, Workspace(workspace)) as lake:
        dataset = holdout.load_dataset_with_users(lake, config)
    fitted = api.Fitted(
        config.configured[model], recommender_for(dataset, config, config.top_n), config
    )
    table = fitted.predict(id_pairs)
    print_rows(
        table.columns, ((*pair, round(value, 4)) for *pair, value in table.iter_rows()), "csv"
    )
