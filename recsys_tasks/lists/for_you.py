"""`for_you`: the new items that each user is likely to want. `recommendations` is one such list.

In every function, `users` is a 1-D array of the users' positions in the dataset.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl

from recsys_tasks.lists.assembly import PINNED, Assembled, Source, assemble, trending
from recsys_tasks.lists.recommender import Recommender
from recsys_tasks.lists.rows import owners, user_rows
from recsys_tasks.models.base import Model
from recsys_tasks.models.fit_context import Context
from recsys_tasks.models.popular import Popular
from recsys_tasks.models.rating_mf import RatingMf
from recsys_tasks.models.rating_predictions import predict_ratings
from recsys_tasks.models.tfidf import Tfidf
from recsys_tasks.ranking.list_builder import ListBuilder
from recsys_tasks.ranking.top_n import Lists


def model_lists(recommender: Recommender, model: Model, users: np.ndarray) -> Lists:
    """Returns one model's lists under the rules. They have no fallbacks, so they may be short."""
    scorer = recommender.context.fit(model)
    return recommender.user_builder.top(scorer.users, users, scorer.min_score)


def model_recommendations(
    recommender: Recommender, model: Model, users: np.ndarray
) -> pl.DataFrame:
    """Returns one model's lists, without fallbacks or pins, as a table with a `model` column."""
    made = assemble(
        recommender.user_builder, lambda: [Source.of(recommender.context, model)], users
    )
    rows = user_rows(recommender, made, with_reasons=False)
    return rows.select(pl.lit(model.name).alias("model"), pl.all())


def recommendations(recommender: Recommender, source: Source, users: np.ndarray) -> pl.DataFrame:
    """Returns the lists to serve, with each row's model and predicted rating."""
    context, made = recommender.context, with_fallbacks(recommender, source, users)
    lists, origins = made.lists, made.origins[made.lists.filled]
    rows = user_rows(recommender, made)
    rows = (
        rows[:, :4]
        .with_columns(
            model=pl.Series(made.names).gather(origins),
            is_fallback=origins != made.names.count(PINNED),
        )
        .hstack(rows[:, 4:])
    )
    if not context.dataset.counts.ratings.any():
        return rows
    pairs = owners(lists, users), lists.items[lists.filled]
    ratings = predict_ratings(context.settings(RatingMf), context, *pairs)
    return rows.with_columns(predicted_rating=pl.Series(ratings, dtype=pl.Float32))


def with_fallbacks(
    recommender: Recommender, source: Source, users: np.ndarray, builder: ListBuilder | None = None
) -> Assembled:
    """Returns the source's lists with the pins, filled up from the fallbacks."""
    context, pins = recommender.context, recommender.rules.pins
    any_item = trending(context, context.dataset.shape[0]) if pins else None
    sources = partial(_sources, context, source)
    return assemble(builder or recommender.user_builder, sources, users, pins, any_item)


def _sources(context: Context, first: Source) -> Iterator[Source]:
    """Yields `first`, then similar content, what is popular by segment, and what is trending."""
    yield first
    yield Source.of(context, context.settings(Tfidf))
    for model in popular_fallbacks(context):
        yield Source.of(context, model)


def popular_fallbacks(context: Context) -> list[Popular]:
    by_segment = [Popular(by_segment=True)] if context.dataset.has_user_segments else []
    return [*by_segment, Popular(ranking="trending")]
