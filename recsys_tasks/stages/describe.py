"""The stage that writes the tables that describe the data, such as `items` and `users`."""

import numpy as np
import polars as pl

from recsys_tasks import tables
from recsys_tasks.data import ids, statistics
from recsys_tasks.data import matrices as mx
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.events import NO_TIME
from recsys_tasks.data.item_counts import ItemCounts
from recsys_tasks.lake.reader import Lake
from recsys_tasks.lists.recommender import Recommender
from recsys_tasks.models.base import Model
from recsys_tasks.models.tfidf import Tfidf, keyword_lists
from recsys_tasks.stages.loaded_run import LoadedRun
from recsys_tasks.stages.rule_facts import write_item_facts
from recsys_tasks.workspace.lifecycle import record_stage
from recsys_tasks.workspace.table_files import write
from recsys_tasks.workspace.workspace import get_workspace


def describe(loaded: LoadedRun) -> None:
    """Writes the run's `items` and `rejected_rows` tables. Each shard describes its own users."""
    run = loaded.run
    with record_stage(run, "describe"):
        recommender, lists = loaded.for_items()
        dataset, rules, context = recommender.dataset, recommender.rules, recommender.context
        variants, terms = (
            recommender.variants,
            context.settings(Tfidf).terms(context.dataset, context),
        )
        item_columns = {
            "keywords": keyword_lists(terms).gather(variants.product_of),
            "eligible": pl.Series(rules.weights > 0),
            "repeatable": pl.Series(rules.repeatable),
        }
        for scorer in map(context.fit, loaded.config.chosen):
            item_columns |= {
                name: column.gather(variants.product_of)
                for name, column in scorer.item_columns.items()
            }
        items = items_table(
            dataset.items, loaded.all_counts, item_columns, run.manifest.input.is_anonymous
        )
        if variants.parent_ids is not None:
            items = items.drop(["parent_id"] * (dataset.parent == "parent_id"))
            items = _with_computed(items, parent_id=variants.parent_ids)
        write(run, tables.ITEMS, items)
        write(
            run,
            tables.REJECTED_ROWS,
            Lake(get_workspace(run).lake).pin_manifest().read_rejected_rows(),
        )
        write_item_facts(run, recommender, lists, loaded.config.timezone)


def items_table(
    table: pl.DataFrame, counts: ItemCounts, extra: dict[str, pl.Series], is_anonymous: bool = False
) -> pl.DataFrame:
    """Returns the `items` table: each item's attributes, its statistics and the `extra` columns.

    With `is_anonymous`, `events` and `likes` count the anonymous visits, as there are no users.
    """
    if "title" not in table.columns:  # always there, so that the same queries work on any source
        table = table.with_columns(title=pl.lit(None, pl.String))
    means = counts.rating_sums / np.where(counts.ratings > 0, counts.ratings, np.nan)
    return _with_computed(
        table,
        events=_int_series(counts.presence[1] if is_anonymous else counts.events),
        users=_int_series(counts.users),
        likes=_int_series(counts.everyones_likes if is_anonymous else counts.likes),
        ratings=_int_series(counts.ratings),
        mean_rating=_float_series(means),
        bayesian_rating=_float_series(
            statistics.bayesian_ratings(counts.ratings, counts.rating_sums)
        ),
        **extra,
    )


def users_table(recommender: Recommender, models: list[Model], holdout: pl.Series) -> pl.DataFrame:
    """Returns the `users` rows of a shard: attributes, statistics, and the models' columns."""
    dataset = recommender.dataset
    extra: dict[str, pl.Series] = {}
    for scorer in map(recommender.context.fit, models):
        extra |= scorer.user_columns
    return _with_computed(
        dataset.users,
        events=_int_series(mx.bincount(dataset.events.user, dataset.shape[0])),
        items=_int_series(mx.row_counts(dataset.seen)),
        likes=_int_series(mx.row_counts(dataset.liked)),
        ratings=_int_series(mx.row_counts(dataset.ratings)),
        mean_rating=_float_series(statistics.row_means(dataset.ratings)),
        holdout=holdout,
        suppressed=pl.Series(~recommender.rules.served),
        **extra,
    )


def user_items_table(dataset: Dataset) -> pl.DataFrame:
    """Returns the `user_items` rows, one for each user-item pair."""
    pairs = dataset.pairs

    def column(values: np.ndarray | None, dtype: type[pl.DataType]) -> pl.Series:
        if values is None:
            return pl.repeat(None, len(pairs.item), dtype=dtype, eager=True)
        return pl.Series(values, dtype=dtype, nan_to_null=True)

    last = column(pairs.last_at, pl.Int64)
    return pl.DataFrame(
        {
            "user_id": ids.at(dataset.user_ids, dataset.pair_users),
            "item_id": ids.at(dataset.item_ids, pairs.item),
            "rating": column(pairs.rating, pl.Float32),
            "weight": column(pairs.weight, pl.Float32),
            "events": np.ascontiguousarray(pairs.events),
            "last_at": last.set(last == NO_TIME, None).cast(pl.Datetime("us")),
            "liked": dataset.is_like,
        }
    )


def _with_computed(table: pl.DataFrame, **computed: pl.Series) -> pl.DataFrame:
    """Adds the computed columns. A source column with the same name is renamed `given_NAME`."""
    for name in computed.keys() & table.columns:
        new_name = f"given_{name}"
        while new_name in table.columns:
            new_name = f"given_{new_name}"
        table = table.rename({name: new_name})
    return table.with_columns(**computed)


def _int_series(values: np.ndarray) -> pl.Series:
    return pl.Series(values.astype(np.int64))


def _float_series(values: np.ndarray) -> pl.Series:
    return pl.Series(values, dtype=pl.Float64, nan_to_null=True)
