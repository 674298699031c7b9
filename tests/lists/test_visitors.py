"""A list for someone who is not in the data."""

import polars as pl
import pytest
from builders import cinema, films, ratings

import recsys_tasks
from recsys_pipelines.cli.commands.run import DEMO_SHOP
from recsys_tasks.errors import InputError


@pytest.mark.parametrize("model", ["hybrid", "als", "ease", "tfidf", "svd", "user_knn"])
def test_a_few_comedies_bring_other_comedies(model):
    rows = recsys_tasks.fit(cinema(), model, top_n=4).recommend_from([0, "3.0", "no such film"])
    assert rows["rank"].to_list() == [1, 2, 3, 4]
    assert all(item % 3 == 0 and item > 3 for item in rows["item_id"])
    assert set(rows["because_item_id"]) <= ({None} if model == "user_knn" else {0, 3})


@pytest.mark.parametrize("model", ["ease", "als"])
def test_it_is_the_list_of_a_known_user_with_those_items(model):
    data = recsys_tasks.from_frames(ratings().select("user_id", "item_id"), films())
    fitted = recsys_tasks.fit(data, model)
    items = data.event_table().filter(user_id=7)["item_id"]
    own = fitted.recommend([7])["item_id", "score", "reason"].head(5)
    assert fitted.recommend_from(items)["item_id", "score", "reason"].head(5).equals(own)


def test_the_rules_apply_with_the_visitors_attributes():
    users = pl.DataFrame({"user_id": range(90), "budget": [1, 2, 3] * 30})
    rules = {"eligible": "stock >= user.budget", "block": [15], "pins": [{"rank": 2, "item": 7}]}
    data = recsys_tasks.from_frames(ratings(), films(), users)
    fitted = recsys_tasks.fit(data, "als", config={"rules": rules})
    for items in [0, 3], []:
        listed = fitted.recommend_from(items, budget=3)["item_id"].to_list()
        assert listed[1] == 7 and set(listed) == set(range(3, 36, 4)) - {15, *items}
    assert fitted.recommend_from([0]).is_empty()
    for wrong in {"colour": "red"}, {"budget": "plenty"}:
        with pytest.raises(InputError, match="attribute"):
            fitted.recommend_from([0], **wrong)


def test_a_visitor_gets_their_size_and_no_other_size_of_their_item():
    catalogue = pl.read_csv(DEMO_SHOP / "products.csv")
    fitted = recsys_tasks.fit(recsys_tasks.load(DEMO_SHOP), "als", top_n=40)
    rows = fitted.recommend_from([7]).join(catalogue, "item_id")
    assert "Cycling jersey" not in rows["title"]
    assert set(rows["size"]) & {"S", "M", "L", "XL"} == {"S"}
