"""Sizes of one product: learned together, and listed once."""

import polars as pl
import pytest
from builders import events, lists

from recsys_tasks import fit, from_frames
from recsys_tasks.errors import InputError

SIZES = ["S", "M", "L"]
NAMES = ["shirt", "shorts", "coat", "hat"]
ITEMS = pl.DataFrame(
    [(f"{name}-{size}", name, f"{name.title()} {size}", size) for name in NAMES for size in SIZES],
    schema=["item_id", "parent_sku", "title", "size"],
    orient="row",
).with_columns(stock=(pl.col("item_id") != "coat-L").cast(int))
# Those who wear S buy everything. The others have only a shirt.
ROWS = [(user, f"{name}-S", user, 0) for user in "abc" for name in NAMES]
ROWS = events([*ROWS, ("m", "shirt-M", "o1", 1), ("l", "shirt-L", "o2", 2)], "order_id", "at")
IN_STOCK = {"rules": {"eligible": "stock > 0"}}


@pytest.mark.parametrize("columns", [[], ["size"], ["size", "title"]])
def test_a_list_has_each_product_once_in_the_users_size_or_else_one_in_stock(columns):
    model = fit(from_frames(ROWS, ITEMS.drop(columns)), "item_knn", config=IN_STOCK)
    table = model.recommend()
    assert {user: set(items) for user, items in lists(table).items()} == {
        "m": {"shorts-M", "coat-M", "hat-M"},
        "l": {"shorts-L", "coat-S", "hat-L"},
    }
    assert not table["is_fallback"].any()
    assert set(table.filter(user_id="l")["because_item_id"]) == {"shirt-L"}


def test_buy_again_names_the_variant_bought_where_it_is_eligible():
    rows = [
        ("a", "coat-L", 1, 0),
        ("a", "hat-S", 1, 0),
        ("a", "shirt-M", 2, 1),
        ("a", "shorts-M", 3, 2),
    ]
    model = fit(from_frames(events(rows, "order_id", "at"), ITEMS), "popular", config=IN_STOCK)
    assert set(model.list("buy_again")["item_id"]) == {"coat-M", "hat-S", "shirt-M", "shorts-M"}


def test_item_lists_have_rows_for_every_variant_in_its_own_size():
    model = fit(from_frames(ROWS, ITEMS), "item_knn", config=IN_STOCK)
    for table in model.list("bought_together"), model.similar_items():
        found = lists(table, "item_id", table.columns[table.columns.index("rank") + 1])
        assert set(found) == set(ITEMS["item_id"])
        assert set(found["hat-L"]) == {"shirt-L", "shorts-L", "coat-S"}


def test_rules_may_name_a_variant_or_its_parent():
    rules = {"block": ["hat", "shorts-M"], "pins": [{"item": "coat-S", "rank": 1}]}
    table = fit(from_frames(ROWS, ITEMS), "item_knn", config={"rules": rules}).recommend(["m"])
    assert table["item_id"].to_list() == ["coat-S", "shorts-S"]


def test_a_row_for_the_parent_itself_is_of_the_same_product_but_not_listed():
    parents = pl.DataFrame({"item_id": NAMES, "title": [name.title() for name in NAMES]})
    items = pl.concat([ITEMS, parents], how="diagonal")
    rows = pl.concat([ROWS, events([("p", "hat", "o3", 2)], "order_id", "at")])
    found = lists(fit(from_frames(rows, items), "popular").recommend())
    assert set(found["p"]) == {"shirt-S", "shorts-S", "coat-S"}


@pytest.mark.parametrize(
    ("name", "values", "is_parent"),
    [
        ("item_group_id", pl.col("parent_sku"), True),
        ("style_code", pl.col("parent_sku"), True),
        ("style_code", pl.col("size"), False),
        ("supplier_id", pl.col("parent_sku"), False),
        ("parent_id", pl.lit(0), False),
        ("parent_id", pl.col("item_id"), False),
    ],
)
def test_a_parent_is_found_only_where_it_is_evident(name, values, is_parent):
    items = ITEMS.with_columns(values.alias(name)).drop("parent_sku")
    assert from_frames(ROWS, items).parent == (name if is_parent else None)


def test_a_tree_of_categories_is_no_parent():
    items = pl.DataFrame({"item_id": range(90), "parent_id": [100, 101] * 45})
    assert from_frames(events([(1, 2), (3, 4)]), items).parent is None


def test_the_config_names_a_parent_or_turns_it_off():
    def parent(name):
        items = ITEMS.with_columns(Modell="parent_sku")
        return from_frames(ROWS, items, config={"input": {"items": {"parent": name}}}).parent

    assert (parent("Modell"), parent("")) == ("modell", None)
    with pytest.raises(InputError, match="no column 'Stil'"):
        parent("Stil")
