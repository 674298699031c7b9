"""Builds the `popular_items` table: the lists for visitors with no history."""

from functools import partial
from typing import get_args

import numpy as np
import polars as pl
import scipy.sparse as sp

from recsys_tasks.data import ids
from recsys_tasks.data import matrices as mx
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.lists.recommender import Recommender
from recsys_tasks.lists.rows import as_rows
from recsys_tasks.lists.user_segments import large_segments
from recsys_tasks.models.fit_context import Context
from recsys_tasks.models.popular import SEGMENTS, Popular, Ranking
from recsys_tasks.ranking.engine import Product
from recsys_tasks.ranking.neighbours import as_product

EVERYONE = "all"


def popular_items(recommender: Recommender) -> pl.DataFrame:
    """Returns the popular, trending and top-rated lists, as far as the data allows each.

    There are lists for all items and for each large item category. Popular and trending also have
    lists for each large group of users who share an attribute.
    """
    context, dataset = recommender.context, recommender.context.dataset
    categories, category_names = dataset.item_attributes.segments(SEGMENTS, binned=False)
    all_items = mx.tidy(np.ones((1, dataset.shape[1])))

    def table(ranking: Ranking, product: Product, names: pl.Series) -> pl.DataFrame:
        none_hidden = mx.empty((len(names), dataset.shape[1]))
        builder = recommender.builder(none_hidden)
        lists = builder.top(product, np.arange(len(names)))
        items = recommender.choice.most_liked(lists.items[lists.filled], builder.allowed)
        rows = as_rows(lists, names.alias("segment"), ids.at(recommender.dataset.item_ids, items))
        return rows.select(pl.lit(ranking).alias("list"), pl.all())

    possible = {
        "popular": True,
        "trending": dataset.has_times,
        "top_rated": dataset.counts.ratings.any(),
    }
    tables = []
    for ranking in filter(possible.get, get_args(Ranking)):
        model = context.settings(Popular).model_copy(update={"ranking": ranking})
        scores = model.item_scores(dataset)
        for members, names in (all_items, pl.Series([EVERYONE])), (categories.T, category_names):
            ranked = as_product(mx.scale_columns(mx.tidy(members), scores))
            tables.append(table(ranking, ranked, names))
        if ranking != "top_rated" and dataset.has_user_segments:
            votes, names = context.learn(f"segments-{model.key}", partial(_segment_votes, model))
            tables.append(table(ranking, as_product(votes), names))
    return pl.concat(tables)


def _segment_votes(model: Popular, training: Context) -> tuple[mx.Sparse, pl.Series]:
    """Returns the (segments, items) likes of each large group of users, and the groups' names."""
    dataset = training.dataset

    def votes_and_members(part: Dataset) -> mx.Sparse:
        has_likes = mx.tidy(mx.row_counts(part.liked).clip(max=1)[:, None])
        return part.user_segments(SEGMENTS)[0].T @ sp.hstack([model.like_weights(part), has_likes])

    totals = mx.tidy(dataset.summed(votes_and_members))
    is_large, names = large_segments(totals[:, -1].toarray(), dataset.user_segments(SEGMENTS)[1])
    return mx.tidy(totals[is_large, :-1]), names
