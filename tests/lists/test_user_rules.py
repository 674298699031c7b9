"""Rules that depend on the user, pins and several caps, against a naive reference."""

from collections import Counter
from functools import cache

import numpy as np
import polars as pl
import pytest
from builders import films, lists, ratings

from recsys_tasks import fit, from_frames
from recsys_tasks.errors import InputError
from recsys_tasks.ranking import conditions

COUNTRIES = ["DE", "FR", "UK"]
ITEMS = films(60).with_columns(
    countries=pl.Series(["DE|FR", "UK", "DE", "FR|UK", "DE|FR|UK"] * 12),
    min_age=pl.Series([0, 0, 12, 18] * 15),
    seller=pl.Series([None if item % 7 == 0 else item % 9 for item in range(60)]),
    brand=pl.Series(list("vwxyz") * 12),
)
USERS = pl.DataFrame(
    {"user_id": range(90), "country": [*(COUNTRIES * 30)[:89], None], "age": np.arange(90) % 30 + 5}
)
ITEM, USER = (table.rows(named=True) for table in (ITEMS, USERS))
TESTS = {
    "stock > 0 and contains(countries, user.country) and min_age <= user.age": lambda i, u: (
        i["stock"] > 0 and str(u["country"]) in i["countries"] and i["min_age"] <= u["age"]
    ),
    "seller <> user.user_id": lambda i, u: i["seller"] not in (None, u["user_id"]),
    "seller is null or user.user_id != seller": lambda i, u: i["seller"] != u["user_id"],
    "countries is distinct from user.country": lambda i, u: i["countries"] != u["country"],
    "stock > 1 or USER.age between 10 and 20": lambda i, u: i["stock"] > 1 or 10 <= u["age"] <= 20,
}


@cache
def data():
    return from_frames(ratings(items=60), ITEMS, USERS)


def served(model, n=5, **rules):
    return fit(data(), model, n, {"rules": rules}).recommend()


@cache
def everything(model):
    return served(model, 60)


@pytest.mark.parametrize("model", ["als", "item_knn"])
@pytest.mark.parametrize("condition", TESTS)
def test_a_list_is_the_best_of_what_its_user_may_see(model, condition):
    expected = {
        user: [item for item in items if TESTS[condition](ITEM[item], USER[user])][:5]
        for user, items in lists(everything(model)).items()
    }
    assert lists(served(model, eligible=condition)) == {u: x for u, x in expected.items() if x}


@pytest.mark.parametrize("model", ["popular", "item_knn"])
def test_a_boost_may_depend_on_the_user(model):
    boost = {"where": "countries = user.country", "factor": 3}
    before = {
        (u, i): score for u, i, score in everything(model)["user_id", "item_id", "score"].rows()
    }
    rows = served(model, 60, boosts=[boost]).filter(is_fallback=False)
    for user, item, score in rows["user_id", "item_id", "score"].rows():
        factor = 3 if ITEM[item]["countries"] == USER[user]["country"] else 1
        assert score == pytest.approx(before[user, item] * factor, rel=1e-3, abs=1e-6)
    assert rows.select((pl.col("score").diff() <= 0).over("user_id").all()).item()


def test_several_caps_hold_at_once_in_full_lists():
    caps = [{"column": "genre", "limit": 2}, {"column": "brand", "limit": 1}]
    for user, items in lists(served("als", category_cap=caps)).items():
        expected = []
        for item in lists(everything("als"))[user]:
            genres, brands = (
                Counter(ITEM[i][c] for i in [*expected, item]) for c in ("genre", "brand")
            )
            expected += [item] * (max(genres.values()) <= 2 and max(brands.values()) <= 1)
        assert items == expected[:5]


def test_pins_take_their_ranks_unless_the_user_may_not_see_them():
    pins = [{"item": 41, "rank": 2}, {"where": "brand = 'x'", "rank": 4}, {"item": 4, "rank": 1}]
    table = served("als", eligible="stock > 0", pins=pins)
    plain = lists(served("als", 60, eligible="stock > 0"))
    for user, items in lists(table).items():
        promoted = next(item for item in plain[user] if ITEM[item]["brand"] == "x")
        expected = [item for item in plain[user] if item not in (41, promoted)]
        expected[1:1] = [41] * (41 in plain[user])
        assert items[:3] + items[4:] == expected[:4] and ITEM[items[3]]["brand"] == "x"
    assert set(table.filter(rank=4)["model", "reason"].rows()) == {("pinned", "Featured")}
    assert table.filter(model="als").height > 200


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"eligible": "countries = user.land"}, "users have no column 'land'"),
        ({"eligible": "colour = user.country"}, "The item columns are"),
        ({"eligible": "min_age + user.age"}, "not true or false"),
        ({"eligible": "user.age >"}, "rules.eligible"),
        ({"repeats": "user.age > 3"}, "cannot depend on the user"),
        ({"eligible": "item_id < user.user_id"}, "90 values of users with 60 of items"),
        ({"pins": [{"rank": 1}]}, "either an `item` or a `where`"),
    ],
)
def test_a_bad_rule_names_its_cause(rules, message, monkeypatch):
    monkeypatch.setattr(conditions, "MAX_PAIRS", 1000)
    with pytest.raises(InputError, match=message):
        served("popular", **rules)


def test_the_countries_that_an_item_ships_to_are_not_its_content():
    random, codes = (
        np.random.default_rng(0),
        np.array([f"C{letter}" for letter in "abcdefghijklmnop"]),
    )
    items = films(150).with_columns(
        ships=pl.Series(["|".join(codes[random.random(16) < 0.5]) for _ in range(150)])
    )
    assert set(from_frames(ratings(), items).item_attributes.labels["field"]) == {"genre"}


REGIONS = ["Ireland", "Northern Ireland", "Niger", "Nigeria"]


@pytest.mark.parametrize("separator", ["|", ", ", "/", None])
@pytest.mark.parametrize(
    "condition",
    [
        "contains(regions, user.region)",
        "user.region in regions",
        "regions.contains(user.region)",
        "not (not contains(lower(coalesce(regions, '')), lower(user.region)))",
    ],
)
def test_contains_tests_membership_of_a_list_attribute(condition, separator):
    random = np.random.default_rng(0)
    counts = random.integers(1, 4 if separator else 2, 60)
    regions = [random.choice(REGIONS, count, replace=False).tolist() for count in counts]
    cells = pl.Series([(separator or "").join(values) for values in regions])
    items = films(60).with_columns(regions=cells, user=pl.lit("a seller"))
    users = pl.DataFrame({"user_id": range(90), "region": (REGIONS * 23)[:90]})
    dataset = from_frames(ratings(items=60), items, users)
    unfiltered = lists(fit(dataset, "popular", 60).recommend())
    filtered = lists(fit(dataset, "popular", 60, {"rules": {"eligible": condition}}).recommend())
    assert {user: set(items) for user, items in filtered.items()} == {
        user: {item for item in items if REGIONS[user % 4] in regions[item]}
        for user, items in unfiltered.items()
    }


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("contains(tags, 'red')", {1}),
        ("contains(string_split(tags, '|'), 'red')", {1}),
        ("tags like '%red%'", {1, 2}),
        ("not contains(banned_in, market)", {2, 3}),
        ("contains(title, 'hat')", {1, 2}),
        ("contains(aisle, 'hat')", {1, 2, 3}),
    ],
)
def test_contains_follows_the_kind_of_column(condition, expected):
    items = pl.DataFrame(
        {
            "item_id": [1, 2, 3],
            "title": ["Red hat | Acme", "Old hats", "Cap"],
            "tags": ["red|wool", "dark red|felt", "blue"],
            "banned_in": ["AT DE CH", "AT", "DEU"],
            "market": ["DE"] * 3,
            "aisle": ["hats and caps"] * 3,
        }
    )
    dataset = from_frames(pl.DataFrame({"user_id": [1, 2, 2, 2], "item_id": [4, 1, 2, 3]}), items)
    model = fit(dataset, "popular", config={"rules": {"eligible": condition}})
    assert set(lists(model.recommend())[1]) == expected
