"""Builds the `similar_items` table: each item's nearest items, according to one model."""

import numpy as np
import polars as pl

from recsys_tasks import tables
from recsys_tasks.data import matrices as mx
from recsys_tasks.lists.assembly import Source, assemble
from recsys_tasks.lists.recommender import Recommender
from recsys_tasks.lists.rows import item_rows
from recsys_tasks.models.base import Model
from recsys_tasks.models.fit_context import Context
from recsys_tasks.ranking.neighbours import as_product
from recsys_tasks.ranking.reasons import FixedReason


def similar_items(recommender: Recommender, model: Model) -> pl.DataFrame:
    """Returns the table for one model. It is empty if the model has no item similarities."""
    source, products = neighbours(recommender.context, model), np.arange(recommender.variants.count)
    made = assemble(recommender.item_builder, lambda: [source], products)
    rows = item_rows(recommender, made, tables.SIMILAR_ITEMS.item, with_reasons=False)
    return rows.select(pl.lit(model.name).alias("model"), pl.all())


def neighbours(context: Context, model: Model) -> Source:
    """Returns a model's similarities between items, as a source of lists."""
    scorer, count = context.without_users.fit(model), context.dataset.shape[1]
    scores = scorer.similar or as_product(mx.empty((count, count)))
    return Source(model.name, scores, FixedReason("similar"), scorer.min_score)
