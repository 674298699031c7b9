"""What each kind of list holds, on events whose right answer is known."""

import numpy as np
import polars as pl
import pytest
from builders import events, lists

from recsys_tasks import fit, from_frames
from recsys_tasks.data.purchases import is_purchase
from recsys_tasks.lists.named import LEARNED, lists_to_make
from recsys_tasks.models.fit_context import Context

MINUTE = 1 / 1440


def made(source, name, items=None, config=None, **settings):
    return fit(from_frames(source, items), "popular", config=config).list(name, **settings)


def of_items(table):
    return lists(table, "item_id", "related_item_id")


def orders(*baskets):
    """Each basket is a user, a day and items."""
    rows = [(u, item, 100 + n, day) for n, (u, day, items) in enumerate(baskets) for item in items]
    return events(rows, "order_id", "at")


def test_buy_again_holds_only_purchases_and_the_due_ones_come_first():
    milk = [("a", day, ["milk"]) for day in range(2, 94, 7)]  # the last is a week ago
    coffee = [("a", day, ["coffee"]) for day in (9, 39, 69, 99)]  # the last is a day ago
    razors = [("a", day, ["razors"]) for day in (10, 40, 70)]  # the last is a month ago
    table = made(orders(*milk, *coffee, *razors, ("b", 100, ["tea", "milk"])), "buy_again")
    assert lists(table)["a"] == ["milk", "razors", "coffee"]
    assert set(lists(table)["b"]) == {"tea", "milk"}
    assert set(table["reason"]) == {"You bought this before"}


def test_a_condition_on_repeats_and_a_recent_purchase_narrow_buy_again():
    rows = orders(("a", 1, ["milk", "sofa"]), ("a", 28, ["tea"]), ("b", 30, ["tea"]))
    config = {"rules": {"repeats": "item_id <> 'sofa'", "not_bought_days": 7}}
    assert lists(made(rows, "buy_again", config=config)) == {"a": ["milk"]}


def test_own_lists_tell_purchases_from_returns_views_and_emptied_carts():
    acts = {
        "kept": ["view", "purchase"],
        "returned": ["purchase", "return"],
        "viewed": ["view"],
        "carted": ["view", "cart"],
        "removed": ["cart", "remove_from_cart"],
        "seen_after": ["purchase", "view"],
    }
    rows = [("a", item, act, day) for item in acts for day, act in enumerate(acts[item])]
    rows = events(rows, "event", "at")
    assert set(lists(made(rows, "buy_again"))["a"]) == {"kept", "seen_after"}
    assert made(rows, "still_interested").select("item_id", "reason").rows() == [
        ("carted", "You put this in your cart"),
        ("viewed", "You viewed this"),
    ]


def test_bought_together_needs_a_shared_order_and_counts_anonymous_ones():
    riders = [
        (u, day, [bike, "helmet"]) for u in "abc" for day, bike in enumerate(["road", "trail"])
    ]
    rows = orders(*riders, *[(None, 3, ["road", "lock"])] * 5, (None, 3, ["trail"]))
    titles = {"road": "Fast bike", "trail": "Muddy ride", "new": "Fast bike 2", "lock": "Lock"}
    items = pl.DataFrame({"item_id": list(titles), "title": list(titles.values())})
    table = made(rows, "bought_together", items)
    found = of_items(table)
    assert (found["road"], found["trail"]) == (["lock", "helmet"], ["helmet"])
    assert found["new"] == ["lock", "helmet"]
    assert set(table.filter(item_id="new")["reason"]) == {
        "Bought together with items like Fast bike 2"
    }


def test_orders_that_each_user_numbers_from_one_stay_apart():
    rows = events([("a", "x", 1, 0), ("a", "y", 1, 0), ("b", "z", 1, 1)], "order_id", "at")
    assert of_items(made(rows, "bought_together")) == {"x": ["y"], "y": ["x"]}


def test_related_follows_sessions_that_gaps_in_time_give():
    steps = [("a", 0), ("b", MINUTE), ("c", 1), ("d", 1 + MINUTE)]
    rows = events(
        [(u, item, "view", u + at) for u in range(5) for item, at in steps], "event", "at"
    )
    assert of_items(made(rows, "related")) == {"a": ["b"], "b": ["a"], "c": ["d"], "d": ["c"]}


def test_related_counts_anonymous_sessions_and_gives_a_new_item_its_content_neighbours():
    steps = [("tent", 0), ("pegs", MINUTE), ("stove", 2 * MINUTE)]
    rows = [(None, item, "view", f"s{n}", n + at) for n in range(5) for item, at in steps]
    rows += [("a", "stove", "view", "t", 0), ("a", "stove", "view", "u", 5)]
    items = pl.DataFrame(
        {"item_id": ["tent", "new", "pegs"], "title": ["Red tent", "Big tent", "Pegs"]}
    )
    table = made(events(rows, "event", "session_id", "at"), "related", items)
    assert of_items(table)["tent"][:2] == ["pegs", "stove"]
    assert table.filter(item_id="new").row(0)[2::2] == ("tent", "Similar to Big tent")


def test_anonymous_events_count_for_trends_but_not_before_their_time():
    rows = orders(("a", 0, ["old"]), ("b", 5, ["old"]), *[(None, 5, ["hit"])] * 3, ("c", 5, ["x"]))
    data = from_frames(rows)
    assert lists(fit(data, "popular", ranking="trending").recommend())["c"] == ["hit", "old"]
    assert data.user_ids.to_list() == ["a", "b", "c"]
    assert len(data.before(data.newest_time).everyone.events) == 1


def test_a_home_page_has_the_users_categories_first_and_no_item_twice():
    names = ["garden", "kitchen", "toys", "garden|toys"]
    items = pl.DataFrame({"item_id": range(24), "aisle": names * 6})
    rows = [(user, item) for user in range(20) for item in (user % 3, user % 3 + 4)]
    config = {"rules": {"category_cap": {"column": "aisle", "limit": 1}}}
    table = made(events(rows), "by_category", items, config, column="aisle", rows=2, top_n=3)
    assert table.height == 20 * 2 * 3 == table.n_unique(["user_id", "item_id"])
    assert all(
        category in names[item % 4] for item, category in table["item_id", "category"].rows()
    )
    first = dict(table.filter(row_rank=1)["user_id", "category"].rows())
    assert first == {user: names[user % 3] for user in range(20)}


@pytest.mark.parametrize(
    ("more", "values", "expected"),
    [
        ([], [], []),
        (["rating", "at"], [5], ["related"]),
        (["order_id"], [7], ["buy_again", "bought_together"]),
        (["order_id", "at"], [7], ["buy_again", "bought_together", "related"]),
        (["event", "at"], ["view"], ["related"]),
    ],
)
def test_a_list_appears_only_where_the_data_supports_it(more, values, expected):
    rows = [(user, item, *values, user)[: 2 + len(more)] for user in (1, 2) for item in (3, 4)]
    assert list(lists_to_make({}, from_frames(events(rows, *more)), True)) == expected


def test_an_order_id_makes_a_purchase_of_an_unknown_type_only():
    rows = [(1, n, kind, 5) for n, kind in enumerate(["view", "till", None, "purchase", "refund"])]
    assert is_purchase(from_frames(events(rows, "event", "order_id"))).tolist() == [0, 1, 1, 1, 0]


def habits(are_regular):
    """Customers who mostly rebuy every third item, or else all their items every time."""
    random, baskets = np.random.default_rng(0), []
    for user in range(150):
        own = random.choice(80, 30, replace=False)
        for day in np.sort(random.choice(100, 10, replace=False)):
            odds = (own % 3 == 0) * 0.2 + 0.03 if are_regular else np.ones(30)
            baskets.append((user, int(day), own[random.random(30) < odds].tolist()))
    return from_frames(orders(*baskets))


@pytest.mark.parametrize(("has_pattern", "chosen"), [(True, "ranker"), (False, "rule")])
def test_the_ranker_is_used_only_where_it_beats_the_rule(has_pattern, chosen):
    validation = Context(habits(has_pattern)).fit(LEARNED["buy_again"]).validation
    ranker, rule = validation.scores["ranker"], validation.scores["rule"]
    assert validation.chosen == chosen
    assert (
        ranker.ndcg > rule.ndcg + 0.02
        if has_pattern
        else ranker.ndcg == rule.ndcg == pytest.approx(1)
    )
