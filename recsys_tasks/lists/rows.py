"""Turns lists of products into tables with the source's ids, and reasons in words, and back."""

from collections.abc import Callable

import numpy as np
import polars as pl

from recsys_tasks.data import ids
from recsys_tasks.lists.assembly import Assembled
from recsys_tasks.lists.recommender import Recommender
from recsys_tasks.ranking.allowed import Allowed
from recsys_tasks.ranking.top_n import Lists
from recsys_tasks.tables import ListTable

type Choose = Callable[[np.ndarray, np.ndarray, Allowed], np.ndarray]


def as_rows(lists: Lists, keys: pl.Series, items: pl.Series) -> pl.DataFrame:
    """Returns the lists as a table of key, rank, item and score.

    `keys` holds the id of each list, and `items` the id of each filled entry.
    """
    row, place = np.nonzero(filled := lists.filled)
    rank, score = pl.Series("rank", place + 1, pl.Int32), pl.Series("score", lists.scores[filled])
    return pl.DataFrame([ids.at(keys, row), rank, items, score])


def as_lists(
    recommender: Recommender, rows: pl.DataFrame, table: ListTable, keys: np.ndarray, k: int
) -> Lists:
    """Returns the first `k` products of the list of each of `keys`, from rows with source ids.

    An unknown item keeps its place, which stays empty, as does a repeat and a list's own product.
    A page of rows is read from its top left corner, one diagonal after another. A product takes the
    list of its first variant that has one.
    """
    key = key_positions(recommender, rows, table)
    variant = key if table.is_for_users else recommender.variants.item_positions(rows["item_id"])
    order = (
        ["rank"] if "row_rank" not in rows else [pl.col("rank") + pl.col("row_rank"), "row_rank"]
    )
    entries = (
        rows.select(
            "^(row_)?rank$",
            key=key,
            variant=variant,
            list=ids.positions(pl.Series(keys, dtype=pl.Int32), pl.Series(key)),
            product=recommender.variants.positions(rows[table.item]),
        )
        .filter(pl.col("list") != ids.UNKNOWN, pl.col("variant") == pl.min("variant").over("list"))
        .sort("list", *order)
        .with_columns(place=pl.int_range(pl.len()).over("list"))
        .filter(pl.col("place") < k, table.is_for_users | (pl.col("product") != pl.col("key")))
        .unique(["list", "product"], keep="first")
    )
    lists = Lists.empty(len(keys), k)
    lists.items[entries["list"].to_numpy(), entries["place"].to_numpy()] = entries["product"]
    return lists


def key_positions(recommender: Recommender, rows: pl.DataFrame, table: ListTable) -> np.ndarray:
    """Returns the position of the user or product whose list each row is in, or UNKNOWN."""
    if table.is_for_users:
        return ids.positions(recommender.dataset.user_ids, rows["user_id"])
    return recommender.variants.positions(rows["item_id"])


def owners(lists: Lists, rows: np.ndarray) -> np.ndarray:
    """Returns the one of `rows` that each filled entry belongs to."""
    return np.repeat(rows, lists.filled.sum(axis=1))


def user_rows(recommender: Recommender, made: Assembled, with_reasons: bool = True) -> pl.DataFrame:
    """Returns `user_id`, `rank`, `item_id` and `score`, then `reason` and `because_item_id`."""
    dataset, lists = recommender.dataset, made.lists
    users, products = owners(lists, made.rows), lists.items[lists.filled]
    items = _variants(
        recommender.choice.for_users, made, users, products, made.origins[lists.filled]
    )
    rows = as_rows(lists, dataset.user_ids.gather(made.rows), ids.at(dataset.item_ids, items))
    if not with_reasons:
        return rows
    return rows.hstack(recommender.texts.for_users(users, products, made.explain()))


def item_rows(
    recommender: Recommender, made: Assembled, column: str, with_reasons: bool = True
) -> pl.DataFrame:
    """Returns `item_id`, `rank`, `column` and `score`, then `reason`, for every variant.

    `made` has the list of every product.
    """
    dataset, product_of = recommender.dataset, recommender.variants.product_of
    lists = made.lists[product_of]
    keys, products = owners(lists, np.arange(len(product_of))), lists.items[lists.filled]
    origins = made.origins[product_of][lists.filled]
    items = _variants(recommender.choice.for_items, made, keys, products, origins)
    rows = as_rows(lists, dataset.item_ids, ids.at(dataset.item_ids, items).alias(column))
    if not with_reasons:
        return rows
    codes = np.zeros(made.origins.shape, np.int32)
    codes[made.lists.filled] = made.explain().codes
    return rows.with_columns(recommender.texts.texts(codes[product_of][lists.filled], keys))


def _variants(
    choose: Choose, made: Assembled, keys: np.ndarray, products: np.ndarray, origins: np.ndarray
) -> np.ndarray:
    """Returns the variant of each entry, among those that its origin allows."""
    items = products.copy()
    if made.builders[0].allowed.variants is not None:
        for number, builder in enumerate(made.builders):
            at = origins == number
            items[at] = choose(keys[at], products[at], builder.allowed)
    return items
