"""Every kind of list on data that leaves it little or nothing."""

import polars as pl
import pytest
from builders import events, lists

from recsys_tasks import fit, from_frames, tables

ITEMS = pl.DataFrame(
    {
        "item_id": [1, 2, 3, 4],
        "title": ["Postage stamp album", "POSTAGE", "Mug", "Bank charges"],
        "aisle": ["a", None, "b", None],
        "nothing": [None] * 4,
    }
)
ORDERS = events([(1, item, 7, 0) for item in (1, 2, 3, 4)] + [(2, 1, 8, 1)], "order_id", "at")


@pytest.mark.parametrize("kind", tables.KINDS)
@pytest.mark.parametrize("source", [ORDERS, ORDERS.drop("at"), ORDERS.drop("at", "order_id")])
def test_rules_that_leave_nothing_give_a_table_with_no_rows(source, kind):
    more = {"column": "aisle"} if kind == "by_category" else {}
    model = fit(from_frames(source, ITEMS), "popular")
    rules = {"eligible": "false", "pins": [{"item": 3, "rank": 1}]}
    nothing = model.list(kind, rules=rules, **more)
    assert nothing.is_empty() and nothing.schema == model.list(kind, **more).schema


@pytest.mark.parametrize(("list_fees", "expected"), [(False, {3}), (True, {2, 3, 4})])
def test_fees_are_listed_only_on_request(list_fees, expected):
    model = fit(from_frames(ORDERS, ITEMS), "popular", config={"rules": {"list_fees": list_fees}})
    assert set(lists(model.recommend())[2]) == expected
    assert 1 in model.list("bought_together")["related_item_id"]


def test_an_item_that_only_stock_corrections_name_is_not_listed():
    rows = [("a", "mug", "Mug", 1, 1, 5.0), (None, "pot", "Pot", 2, 1, 9.0)]
    rows += [(None, "x", "damaged", 3, -4, 0.0), (None, "y", "found", 4, 2, 0.0)]
    data = from_frames(events(rows, "description", "order_id", "quantity", "price"))
    assert lists(fit(data, "popular").recommend()) == {"a": ["pot"]}


@pytest.mark.parametrize(
    ("title", "prices", "is_viewed", "is_listed"),
    [
        ("Manual", [20.0, 20.0, 15.0], False, True),
        ("Manual", [0.5, 2.0, 300.0], False, False),
        ("Depth Charges", [9.0, 9.0, 9.0], False, True),
        ("Porto", [9.0, 9.0, 9.0], True, True),
        ("Porto", [9.0, 9.0, 9.0], False, False),
    ],
)
def test_a_product_with_the_title_of_a_fee_is_listed(title, prices, is_viewed, is_listed):
    rows = [(user, "x", title, "purchase", user, price) for user, price in enumerate(prices)]
    rows += [(user, "mug", "Mug", "purchase", user, 5.0) for user in (0, 9)]
    rows += [(1, "x", title, "view", None, None)] * is_viewed
    data = from_frames(events(rows, "description", "event", "order_id", "price"))
    assert ("x" in lists(fit(data, "popular").recommend()).get(9, [])) == is_listed
