"""`by_category`: a user's best categories, as rows that each hold their best items."""

from dataclasses import replace

import numpy as np
import polars as pl
import scipy.sparse as sp

from recsys_tasks.data import ids
from recsys_tasks.data import matrices as mx
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.lists.assembly import Source
from recsys_tasks.lists.for_you import with_fallbacks
from recsys_tasks.lists.recommender import Recommender
from recsys_tasks.lists.rows import owners, user_rows
from recsys_tasks.models.popular import Popular
from recsys_tasks.ranking.allowed import Allowed, UserCondition
from recsys_tasks.ranking.engine import Product
from recsys_tasks.ranking.top_n import EMPTY

MAX_CATEGORIES = 1000  # of more, those with the most recent likes are used
TRIES_PER_ROW = 3  # a category is passed over if it has nothing left for the user
EVIDENCE = 30  # how many of a user's best new items speak for their categories
TREND_WEIGHT = 0.01


def by_category(
    recommender: Recommender,
    source: Source,
    users: np.ndarray,
    categories: tuple[Sparse, pl.Series],
    rows: int,
) -> pl.DataFrame:
    """Returns up to `rows` lists for each user. No product is in two of them.

    `categories` has the (items, values) membership of a column, and its values.
    """
    members, names, trend = _in_use(recommender, *categories)
    best = _best_categories(recommender, source, users, members, trend, TRIES_PER_ROW * rows)
    # Items with the same categories share a column of the condition.
    signatures = members @ np.random.default_rng(0).random(members.shape[1])
    _, firsts, item_groups = np.unique(signatures, return_index=True, return_inverse=True)
    is_in = np.vstack([members[firsts].astype(bool).toarray().T, np.zeros(len(firsts), bool)])
    builder, shape = recommender.user_builder, recommender.context.dataset.shape
    counts, tables = np.zeros(shape[0], np.int32), []
    for attempt, category in enumerate(best.T):
        is_waiting = (counts[users] < rows) & (category != EMPTY)
        if attempt and not is_waiting.any():
            break
        waiting, of_user = users[is_waiting], np.full(shape[0], len(names), np.int32)
        of_user[waiting] = category[is_waiting]
        narrow = builder.within(True, (UserCondition(of_user, item_groups, is_in),))
        made = with_fallbacks(recommender, source, waiting, narrow)
        counts[waiting] += made.lists.filled[:, 0]
        owner, products = owners(made.lists, waiting), made.lists.items[made.lists.filled]
        place = pl.DataFrame({"row_rank": counts[owner], "category": ids.at(names, of_user[owner])})
        tables.append(user_rows(recommender, made).hstack(place))
        hidden = mx.binary(builder.allowed.hidden) + mx.from_entries(owner, products, 1, shape)
        builder = replace(builder, allowed=replace(builder.allowed, hidden=mx.tidy(hidden)))
    keys = "user_id", "row_rank", "category"
    return pl.concat(tables).sort("user_id", maintain_order=True).select(*keys, pl.exclude(keys))


def _in_use(
    recommender: Recommender, members: Sparse, names: pl.Series
) -> tuple[Sparse, pl.Series, np.ndarray]:
    """Returns the categories that have an item to list, and each one's share of recent likes."""
    scorer = recommender.context.fit(Popular(ranking="trending"))
    assert isinstance(scorer.users, Product)
    trend = scorer.users.right[0][recommender.variants.product_of] * (recommender.rules.weights > 0)
    trend = members.T @ trend
    kept = np.sort(np.argsort(-trend, kind="stable")[: min((trend > 0).sum(), MAX_CATEGORIES)])
    return mx.tidy(members[:, kept]), names.gather(kept), trend[kept] / trend[kept].sum()


def _best_categories(
    recommender: Recommender,
    source: Source,
    users: np.ndarray,
    members: Sparse,
    trend: np.ndarray,
    count: int,
) -> np.ndarray:
    """Returns (users, count): by their share of the user's likes and of their best new items."""
    of_products = recommender.variants.product_categories(members)
    new = source.scores.top(users, EVIDENCE, recommender.user_builder.allowed, source.min_score)
    new.scores[:] = 1 / np.arange(2, EVIDENCE + 2)
    evidence = recommender.context.dataset.liked[users], new.matrix(of_products.shape[0])
    own, expected = (mx.scale_rows(each, mx.safe_divide(1, mx.row_sums(each))) for each in evidence)
    left = sp.hstack([(own + 0.5 * expected) @ of_products, np.ones((len(users), 1))])
    right = sp.vstack([mx.identity(len(trend)), TREND_WEIGHT * trend[None]])
    scores = Product(mx.tidy(left), mx.tidy(right))
    return scores.top(
        np.arange(len(users)), count, Allowed.everything((len(users), len(trend)))
    ).items
