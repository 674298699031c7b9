"""What every model must do, fallbacks included."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from builders import EVERY_MODEL, cinema, events, films, fitted, lists, ratings

from recsys_tasks import from_frames
from recsys_tasks.common import serialization
from recsys_tasks.lists.for_you import model_lists
from recsys_tasks.models.registry import MODELS
from recsys_tasks.ranking.allowed import Allowed

pytestmark = pytest.mark.parametrize("name", EVERY_MODEL)
DATA = cinema()
NOT_PERSONAL = {"popular"}
NO_NEIGHBOURS = {"popular", "user_knn", "clusters"}


@cache
def on_cinema(name):
    return fitted(DATA, name)


def under(name, n=20, **rules):
    """The same fit, listed under other rules."""
    model = fitted(DATA, name, n, rules=rules)
    model.recommender.context._fits.update(on_cinema(name).recommender.context._fits)
    return model


def test_lists_are_full_ordered_explained_and_unseen(name):
    served, given = on_cinema(name).recommend(), ratings()
    assert lists(served, item="rank") == {user: list(range(1, 21)) for user in range(90)}
    assert not served.select("user_id", "item_id").is_duplicated().any()
    assert served.join(given, on=["user_id", "item_id"]).is_empty()
    assert served["score"].is_finite().all() and (served["reason"].str.len_chars() > 5).all()
    assert (served.filter(rank=1)["model"] == name).all()
    assert (
        served.select((pl.col("score").diff().over("user_id", "model") > 0).any()).item() is False
    )
    credited = served.drop_nulls("because_item_id").select("user_id", item_id="because_item_id")
    assert credited.join(
        given.filter(pl.col("rating") >= 4), on=credited.columns, how="anti"
    ).is_empty()


def test_a_user_who_loves_one_genre_and_hates_another_gets_the_first(name):
    # Ratings alone show a taste only when there are more of them.
    model = (
        fitted(cinema(users=200, each=14, items=60), name)
        if name == "rating_mf"
        else on_cinema(name)
    )
    best = model.recommend().filter(pl.col("rank") <= 2)
    share = (best["user_id"] % 3 == best["item_id"] % 3).mean()
    assert share < 0.5 if name in NOT_PERSONAL else share > 0.75


def test_neighbours_are_of_the_same_kind_and_never_the_item_itself(name):
    similar = on_cinema(name).similar_items()
    assert similar.is_empty() == (name in NO_NEIGHBOURS)
    assert (similar["item_id"] != similar["similar_item_id"]).all()
    first = similar.filter(rank=1)
    assert (first["item_id"] % 3 == first["similar_item_id"] % 3).sum() >= 0.75 * first.height


def test_a_short_list_is_the_start_of_a_long_one(name):
    long = under(name, 100).recommend()
    for n in 5, 13:
        assert under(name, n).recommend().equals(long.filter(pl.col("rank") <= n))


def test_allow_and_block_lists_hold_in_every_list(name):
    model = under(name, allow=[0, 1, 2, 20], block=[0])  # 0 is the most popular of its genre
    seen = lists(ratings())
    served = lists(model.recommend())
    assert all(set(served.get(user, [])) == {1, 2, 20} - set(seen[user]) for user in seen)
    assert set(model.similar_items()["similar_item_id"]) <= {1, 2, 20}


def test_shuffled_rows_give_the_same_lists_and_so_does_a_saved_fit(name, tmp_path):
    shuffled = from_frames(ratings().sample(fraction=1, shuffle=True, seed=2), films().reverse())
    again = fitted(shuffled, name)
    again.recommender.context.store.directory = tmp_path
    assert again.recommend().equals(on_cinema(name).recommend())
    assert serialization.load_if_usable(tmp_path / again.model.key) is not None


def test_min_score_rejects_candidates(name):
    users = np.arange(90)
    plain = model_lists(on_cinema(name).recommender, on_cinema(name).model, users)
    bar = float(np.median(plain.scores[plain.filled]))
    strict = fitted(DATA, name, model={name: {"min_score": bar}})
    kept = model_lists(strict.recommender, strict.model, users)
    assert (kept.filled == (plain.filled & (plain.scores >= bar))).all()


def test_a_window_forgets_old_events_but_still_hides_them(name):
    old = ratings(seed=5).with_columns(pl.col("at") - pl.duration(days=1000))
    model = fitted(
        from_frames(pl.concat([ratings(), old]), films()), name, model={name: {"window_days": 200}}
    )
    assert model.recommend().join(old, on=["user_id", "item_id"]).is_empty()
    arguments = np.arange(90), 5, Allowed(DATA.seen, np.ones(36))
    windowed, recent = (
        each.recommender.context.fit(each.model).users.top(*arguments)
        for each in (model, on_cinema(name))
    )
    assert (windowed.items == recent.items).all()


def test_users_who_have_seen_nearly_everything(name):
    rows = [(1, 0), (1, 1), (1, 2), *((2, item) for item in range(4))]
    assert lists(fitted(from_frames(events(rows)), name, 6).recommend()) == {1: [3]}


def test_users_with_one_item_each_get_full_lists(name):
    served = fitted(from_frames(events([(k, k) for k in range(10)])), name, 5).recommend()
    assert served.height == 50 and served["score"].is_finite().all()


def test_wild_weights_give_finite_scores(name):
    amounts = [0.001, 0.5, 350_000.0, 0.0, -4.0]
    rows = [(user, (user + k) % 8, amount) for user in range(8) for k, amount in enumerate(amounts)]
    served = fitted(from_frames(events(rows, "weight")), name, 3).recommend()
    assert served.height == 24 and served["score"].is_finite().all()


def test_nothing_but_dislikes(name):
    data = from_frames(events([(1, 0, -1.0), (2, 1, -1.0)], "weight"), films(3))
    assert lists(fitted(data, name).recommend().sort("item_id")) == {1: [1, 2], 2: [0, 2]}


def test_every_setting_is_documented(name):
    assert MODELS[name].__doc__
    assert all(field.description for field in MODELS[name].model_fields.values())


def test_a_part_of_the_users_is_folded_in_with_the_lists_that_it_has_in_the_whole(name):
    whole, users = on_cinema(name).recommender.context, np.arange(3, 90, 7)
    part, model = whole.for_users(DATA.of_users(users)), on_cinema(name).model
    found = part.fit(model).users.top(np.arange(13), 5, Allowed(part.dataset.seen, np.ones(36)))
    expected = whole.fit(model).users.top(users, 5, Allowed(DATA.seen, np.ones(36)))
    assert found.scores == pytest.approx(expected.scores, rel=1e-4) and found.filled.any()
