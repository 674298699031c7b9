"""Items and users with little or no history."""

import numpy as np
import polars as pl
import pytest
from builders import cinema, events, films, fitted, lists, ratings

from recsys_tasks import from_frames
from recsys_tasks.lists import popular_items
from recsys_tasks.models.two_tower.inputs import item_inputs, user_inputs
from recsys_tasks.models.two_tower.model import batches

LANDS = ["Norway", "Chile", "Kenya"]
PEOPLE = pl.DataFrame({"user_id": range(93), "country": [LANDS[user % 3] for user in range(93)]})


@pytest.mark.parametrize("name", ["hybrid", "tfidf", "keywords", "semantic", "two_tower"])
def test_a_new_item_reaches_the_users_that_it_suits(name):
    catalogue = films(120)
    rows = ratings(users=300, items=120).filter(pl.col("item_id") != 30)
    served = fitted(from_frames(rows, catalogue), name).recommend().filter(item_id=30, model=name)
    places = served.group_by(suits=pl.col("user_id") % 3 == 0).agg((21 - pl.col("rank")).sum())
    weight = dict(places.iter_rows())
    assert weight[True] > 2 * weight.get(False, 0)


def test_the_default_keeps_ranks_for_new_items():
    rows = ratings(items=120)
    unseen = set(range(150)) - set(rows["item_id"])
    served = (
        fitted(from_frames(rows, films(150)), "hybrid")
        .recommend()
        .filter(pl.col("item_id").is_in(unseen))
    )
    early = served.filter(pl.col("rank") <= 12)
    assert early["user_id"].n_unique() == 90
    assert served["reason"].str.starts_with("Matches your interest in").mean() > 0.9


@pytest.mark.parametrize("name", ["hybrid", "als"])
def test_an_item_missing_from_the_catalogue_can_be_recommended(name):
    assert 0 in fitted(from_frames(ratings(), films()[1:]), name, 3).recommend()["item_id"]


@pytest.mark.parametrize("name", ["hybrid", "als", "tfidf"])
def test_one_event_gives_a_personal_list(name):
    newcomers = events([(100 + k, 3 + k, 5.0, 99.0) for k in range(3)], "rating", "at")
    data = from_frames(pl.concat([ratings(), newcomers]), films())
    served = lists(fitted(data, name, 3).recommend([100, 101, 102]))
    assert all(item % 3 == user - 100 for user, items in served.items() for item in items)


@pytest.mark.parametrize("name", ["hybrid", "als", "two_tower"])
def test_attributes_alone_give_a_list(name):
    served = fitted(from_frames(ratings(), films(), PEOPLE), name, 3).recommend([90, 91, 92])
    assert (served["item_id"] % 3 == served["user_id"] % 3).all()
    assert name == "two_tower" or served["reason"][0] == "Popular with people like you"


def test_unknown_visitors_are_served_overall_and_by_segment():
    rows = ratings(users=180)
    people = pl.DataFrame({"user_id": range(180), "country": LANDS * 60})
    table = popular_items.popular_items(
        fitted(from_frames(rows, films(), people), "popular", 3).recommender
    )
    found = lists(table.filter(list="popular"), "segment")
    counts = rows.filter(pl.col("rating") >= 4).group_by("item_id").len()
    best = counts.sort("len", "item_id", descending=[True, False])["item_id"]
    assert found["all"] == best[:3].to_list()
    assert (
        found["genre: horror"]
        == found["users of country: Chile"]
        == best.filter(best % 3 == 1)[:3].to_list()
    )
    assert set(table["list"]) == {"popular", "trending", "top_rated"}


@pytest.mark.parametrize("name", ["hybrid", "tfidf", "keywords", "semantic"])
def test_twins_are_both_kept_and_each_is_the_others_neighbour(name):
    catalogue = pl.concat([films(37), films(37)[36:].with_columns(item_id=pl.lit(37, pl.Int64))])
    similar = lists(
        fitted(from_frames(ratings(), catalogue), name).similar_items(),
        "item_id",
        "similar_item_id",
    )
    assert (similar[36][0], similar[37][0]) == (37, 36)


def test_the_user_tower_never_sees_the_item_being_predicted():
    data = cinema()
    users = user_inputs(data)
    item = data.liked[[4]].indices[:1]
    never = from_frames(
        ratings().filter((pl.col("user_id") != 4) | (pl.col("item_id") != item[0])), films()
    )
    reference = type(users)(
        users.attributes, user_inputs(never).feedback, users.popular, users.genres
    )
    assert (users.rows(np.array([4]), without=item) == reference.rows(np.array([4]))).all()

    model = fitted(data, "tfidf")
    items = item_inputs(data, model.model.terms(data, model.recommender.context))
    user_rows, item_rows, _ = next(batches(data, users, items, 1, np.random.default_rng(0)))
    width = users.popular.shape[1]
    had, predicted = user_rows[:, :width], item_rows[: len(user_rows), -width:]
    assert had.any() and predicted.any() and not (had * predicted).any()
