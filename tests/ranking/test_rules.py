"""Business rules hold on every path, and lists stay full where they can."""

import hashlib
from collections import Counter

import polars as pl
import pytest
from builders import cinema, films, fitted, lists, ratings

from recsys_tasks.errors import InputError
from recsys_tasks.lists import popular_items

DATA = cinema()
SEEN = lists(ratings())
STOCK, GENRE = films()["stock"], films()["genre"]


def every_list(model):
    yield from lists(model.recommend()).values()
    yield from lists(model.similar_items(), "item_id", "similar_item_id").values()
    popular = popular_items.popular_items(model.recommender)
    yield from lists(popular.with_columns(key=pl.col("list") + pl.col("segment")), "key").values()


@pytest.mark.parametrize("name", ["hybrid", "als", "tfidf"])
def test_eligibility_and_the_category_cap_hold_in_every_list(name):
    rules = {"eligible": "stock > 0", "category_cap": {"column": "genre", "limit": 2}}
    model = fitted(DATA, name, rules=rules)
    for items in every_list(model):
        assert all(STOCK[item] > 0 for item in items)
        assert max(Counter(GENRE[item] for item in items).values()) <= 2
    for user, items in lists(model.recommend()).items():
        left = Counter(GENRE[i] for i in range(36) if STOCK[i] and i not in SEEN[user])
        assert len(items) == sum(min(count, 2) for count in left.values())


def test_a_capped_list_draws_as_deep_as_it_must():
    data = cinema(items=900)
    data.items.insert_column(1, pl.Series("shelf", ["big"] * 899 + ["small"]))
    model = fitted(data, "popular", 3, rules={"category_cap": {"column": "shelf", "limit": 2}})
    unseen = [user for user in range(90) if not data.seen[[user]].indices.max() == 899]  # noqa: SIM201
    assert all(
        899 in items and len(items) == 3 for items in lists(model.recommend(unseen)).values()
    )


def test_neighbours_go_beyond_those_kept_when_rules_bar_them():
    model = fitted(DATA, "tfidf", rules={"allow": [0, 3, 6, 9]}, model={"tfidf": {"neighbours": 1}})
    assert set(lists(model.similar_items(), "item_id", "similar_item_id")[12]) == {0, 3, 6, 9}


def test_a_boost_multiplies_the_score():
    plain = fitted(DATA, "popular", 36).recommend([0])
    rules = {"boosts": [{"where": "genre = 'space'", "factor": 3}]}
    both = plain.join(fitted(DATA, "popular", 36, rules=rules).recommend([0]), on="item_id")
    expected = [3 if GENRE[item] == "space" else 1 for item in both["item_id"]]
    assert (both["score_right"] / both["score"]).to_list() == pytest.approx(expected)


def test_exclusions_lapse_after_their_cooldown(tmp_path):
    first, second = lists(fitted(DATA, "als").recommend([0]))[0][:2]
    sent = tmp_path / "sent.csv"
    sent.write_text(f"user_id,item_id,timestamp\n0,{first},2024-04-08\n0,{second},2024-01-05\n")
    forever = lists(fitted(DATA, "als", rules={"exclusions": sent}).recommend([0]))[0]
    cooled = fitted(DATA, "als", rules={"exclusions": sent, "cooldown_days": 30}).recommend([0])
    assert first not in forever and second not in forever
    assert lists(cooled)[0][0] == second and first not in lists(cooled)[0]


@pytest.mark.parametrize("name", ["hybrid", "popular"])
def test_repeats_bring_back_only_liked_items_that_meet_the_condition(name):
    served = fitted(DATA, name, rules={"repeats": "stock > 1"}).recommend()
    again = served.join(ratings(), on=["user_id", "item_id"])
    assert again.height and again["rating"].min() >= 4 and STOCK.gather(again["item_id"]).min() > 1


def test_diversity_mixes_genres_and_keeps_the_start_of_a_list():
    def served(n, diversity):
        return lists(fitted(DATA, "popular", n, rules={"diversity": diversity}).recommend())

    def genres(found):
        return sum(len({GENRE[item] for item in items}) for items in found.values())

    assert genres(served(3, 1)) > genres(served(3, 0))
    assert served(3, 1) == {user: items[:3] for user, items in served(20, 1).items()}


@pytest.mark.parametrize("condition", ["colour = 'red'", "stock +", "stock", "read_text('x')"])
def test_a_bad_condition_is_named(condition):
    with pytest.raises(InputError, match=r"rules\.eligible"):
        fitted(DATA, "als", rules={"eligible": condition})


def test_rules_from_files_through_a_run(recsys):
    recsys.write("data/ratings.csv", ratings().rename({"at": "timestamp"}).write_csv())
    expiry = (
        pl.when(pl.col("item_id") == 7).then(pl.date(2024, 2, 1)).otherwise(pl.date(2030, 1, 1))
    )
    recsys.write("data/items.csv", films().with_columns(expires=expiry).write_csv())
    recsys.write("config/blocked.txt", "0\n1\n")
    recsys.write("config/quiet.csv", "user_id,why\n5,asked\n")
    recsys.write(
        "config/recsys.toml",
        '[rules]\nblock = "blocked.txt"\nsuppress_users = "quiet.csv"\n'
        'eligible = "expires >= as_of"\nholdout_share = 0.3\nholdout_salt = "a"\n',
    )
    recsys("run", "data", "--direct", "--models", "als", "--config", "config/recsys.toml")
    for table in "recommendations", "model_recommendations", "popular_items":
        assert recsys.sql(f"select count(*) from {table} where item_id in (0, 1, 7)") == [(0,)]
    assert recsys.sql("select count(*) from similar_items where similar_item_id in (0, 1, 7)") == [
        (0,)
    ]
    assert recsys.sql("select user_id from users except select user_id from recommendations") == [
        (5,)
    ]
    held = [
        u for u in range(90) if int(hashlib.md5(f"a{u}".encode()).hexdigest()[:8], 16) < 0.3 * 2**32
    ]
    assert recsys.sql("select list(user_id order by user_id) from users where holdout") == [(held,)]
