"""The default uses event types, low ratings and prices, and is not misled by quantities."""

import numpy as np
import polars as pl
import pytest
from builders import events, fitted, ratings

from recsys_tasks import from_frames
from recsys_tasks.data.prices import item_prices
from recsys_tasks.ranking.allowed import Allowed

GROUPS = 8


def test_what_a_user_bought_counts_for_more_than_what_they_viewed_as_often():
    """Each user views four groups of items again and again, but buys from only one of them."""
    random, rows = np.random.default_rng(0), []
    for user in range(400):
        groups = [user % GROUPS, *(user + random.permutation(GROUPS - 1)[:3] + 1) % GROUPS]
        for group in groups:
            for item in random.permutation(20)[:3] * GROUPS + group:
                day = random.uniform(0, 30)
                kind = "purchase" if group == groups[0] else "view"
                rows.append((user, int(item), kind, day))
    config = {"event_weights": {"purchase": 1, "view": 1}}
    served = fitted(from_frames(events(rows, "event", "at"), config=config), "hybrid", 5)
    members = served.recommender.context.fit(served.model).users.candidates.members
    everyone, hidden = np.arange(400), served.recommender.context.dataset.seen
    shares = {
        member.name: np.mean(
            member.product.top(everyone, 5, Allowed(hidden, np.ones(160))).items % GROUPS
            == everyone[:, None] % GROUPS
        )
        for member in members
    }
    assert shares["chosen_ease"] > 2 * shares["ease"]


def test_low_ratings_show_what_a_user_is_interested_in():
    """Users keep to one group of films, and a third of them have yet to like one."""
    random, rows = np.random.default_rng(0), []
    for user in range(600):
        for place, item in enumerate(random.permutation(15)[:6] * GROUPS + user % GROUPS):
            is_like = user % 3 and place > 3
            rows.append((user, int(item), 5.0 if is_like else 1.0, random.uniform(0, 60)))
    served = fitted(from_frames(events(rows, "rating", "at")), "hybrid", 3).recommend()
    hard_to_please = served.filter(pl.col("user_id") % 3 == 0)
    assert (hard_to_please["item_id"] % GROUPS == hard_to_please["user_id"] % GROUPS).mean() > 0.8


def test_a_user_is_shown_items_at_the_prices_that_they_pay():
    """The items on sale change every day, so only the price links them to a user's past."""
    random, rows = np.random.default_rng(0), []
    for day in range(40):
        for user in random.choice(400, 120, replace=False):
            item = 12 * (day + int(random.integers(6))) + 3 * int(random.integers(4)) + user % 3
            rows.append((int(user), int(item), 10.0 ** (item % 3), day + random.random()))
    model = fitted(from_frames(events(rows, "price", "at")), "hybrid", 3)
    candidates = model.recommender.context.fit(model.model).users.candidates
    item_ids = model.recommender.context.dataset.item_ids.to_numpy()
    users, items = np.arange(30), np.tile(np.arange(30, dtype=np.int32), (30, 1))
    gaps = candidates.features(users, items)[candidates.feature_names.index("price_gap")]
    expected = np.log(10) * (item_ids[items] % 3 - users[:, None] % 3)
    assert gaps == pytest.approx(expected.ravel(), abs=1e-4)
    served = model.recommend()
    assert (served["item_id"] % 3 == served["user_id"] % 3).mean() > 0.9


def test_a_price_is_what_was_paid_for_a_unit_or_else_the_catalogues():
    rows = [(1, 0, 2, 6.0, 0), (2, 0, 1, 6.0, 1), (2, 0, -1, -6.0, 2), (1, 1, 1, None, 3)]
    items = pl.DataFrame({"item_id": [0, 1, 2], "price": [99.0, 5.0, None]})
    data = from_frames(events(rows, "quantity", "line_total", "at"), items)
    assert item_prices(data).tolist() == [4, 5, 0]
    assert item_prices(from_frames(ratings())) is None


@pytest.mark.parametrize("typed", [False, True])
def test_a_purchase_counts_once_whatever_its_quantity_and_returns_still_count(typed):
    rows = [(1, 0, 90_000, 0), (1, 1, 1, 0), (1, 1, 1, 1), (1, 1, 1, 2), (1, 2, 1, 0)]
    rows += [(2, 0, 12, 0), (2, 0, -12, 1), (2, 1, 12, 0), (2, 1, -1, 1), (2, 2, 0, 0)]
    table = events(rows, "quantity", "at")
    data = from_frames(table.with_columns(event=pl.lit("purchase")) if typed else table)
    expected = np.log2(1 + np.array([[1, 3, 1], [0, 11 / 12, 0]]))
    assert data.liked.toarray() == pytest.approx(expected, abs=1e-5)
    assert data.event_table()["quantity"].max() == 90_000


@pytest.mark.parametrize("columns", [("plays", "at"), ("quantity",)])
def test_plays_and_totals_without_times_keep_their_size(columns):
    rows = [(1, 0, 7, 0), (1, 1, 1, 1), (2, 1, 1, 2)]
    data = from_frames(events([row[: 2 + len(columns)] for row in rows], *columns))
    assert data.liked.data.tolist() == [3, 1, 1]
