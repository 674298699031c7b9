"""Reasons are fit to show a customer, and true."""

import polars as pl
import pytest
from builders import events

from recsys_tasks import fit, from_frames
from recsys_tasks.errors import InputError

TITLES = pl.DataFrame({"item_id": [1, 2], "title": ["Mug {value} $1", "Pot"]})


def reason(column, value, items=TITLES, **wording):
    rows = [(user, item, value) for user, item in [(1, 1), (1, 2), (2, 1)]]
    rows = events(rows, column) if column else events([row[:2] for row in rows])
    model = fit(from_frames(rows, items), "item_knn", config={"reasons": wording})
    return model.recommend([2])["reason"][0]


@pytest.mark.parametrize(
    ("column", "value", "verb"),
    [
        ("order_id", 7, "bought {}"),
        ("event", "purchase", "bought {}"),
        ("event", "view_item", "viewed {}"),
        ("event", "add_to_cart", "put {} in your cart"),
        ("event", "wishlist", "saved {}"),
        ("event", "listen", "played {}"),
        ("event", "like", "liked {}"),
        ("event", "review", "showed interest in {}"),
        ("rating", 5, "liked {}"),
        (None, None, "showed interest in {}"),
    ],
)
def test_the_verb_is_that_of_the_event(column, value, verb):
    assert reason(column, value) == "Because you " + verb.format("Mug {value} $1")


def test_a_reason_can_be_translated():
    german = "Weil Sie {title} gekauft haben"
    assert reason("order_id", 7, bought=german) == "Weil Sie Mug {value} $1 gekauft haben"
    assert reason("order_id", 7, bought="Für Sie") == "Für Sie"
    with pytest.raises(InputError, match=r"may hold \{title\} once"):
        reason("order_id", 7, bought="Weil {titel}")


def test_an_item_without_a_title_is_named_by_its_category_and_never_by_its_id():
    items = pl.DataFrame({"item_id": [1, 2, 3], "category": ["Mugs", "Pots", "Pans"]})
    assert reason("order_id", 7, items) == "Because you bought Mugs"
    assert reason("order_id", 7, None) == "Because you bought a related item"


def test_content_names_a_whole_value_that_both_items_have_or_else_the_users_item():
    items = pl.DataFrame(
        {
            "item_id": range(9),
            "title": [f"Thing {2 * letter}" for letter in "abcdefghi"],
            "author": [
                "Ann Lee",
                "Ann Lee",
                "Bo Li",
                "Cy Ng",
                "0",
                "0",
                "Di Wu",
                "Ed Ho",
                "Flo Yu",
            ],
            "pack": ["1", "2", "12 oz", "12 oz", "3", "4", "5", "6", "7"],
        }
    )
    rows = events([(0, 0, 1), (2, 2, 2), (4, 4, 3)], "order_id")
    table = fit(from_frames(rows, items), "tfidf", 1).recommend()
    assert table["item_id", "reason"].rows() == [
        (1, "Matches your interest in Ann Lee"),
        (3, "Because you bought Thing cc"),
        (5, "Because you bought Thing ee"),
    ]
