"""What counts as a like: the scale of the ratings, and acts that contradict each other."""

import random

import polars as pl
import pytest

import recsys_tasks

BELL = {1: 5, 2: 10, 3: 30, 4: 35, 5: 20}
TEN = {1: 12, 2: 11, 3: 18, 4: 34, 5: 67, 6: 129, 7: 222, 8: 241, 9: 140, 10: 124}


def rated(recsys, counts, config=""):
    values = [value for value, count in counts.items() for _ in range(count)]
    rows = "".join(f"{n // 5},{n},{value}\n" for n, value in enumerate(values))
    source = recsys.write("ratings.csv", "user,item,rating\n" + rows)
    data = recsys_tasks.load(source, recsys.write("recsys.toml", config))
    ratings = data.pairs.rating
    return data, sorted(set(ratings[data.is_like & (ratings == ratings)].tolist()))


@pytest.mark.parametrize(
    ("counts", "scale", "likes"),
    [
        (BELL | {7: 1}, (1, 5), [4, 5]),
        (BELL | {6: 1, 9: 1}, (1, 5), [4, 5]),
        (BELL | {8: 4}, (1, 5), [4, 5]),
        (BELL | {-2: 1}, (1, 5), [4, 5]),
        (TEN | {11: 3, 17: 1}, (1, 10), [7, 8, 9, 10]),
        ({0: 60, 1: 40, 4: 1}, (0, 1), [1, 4]),
        ({1: 30, 2: 40, 3: 20, 4: 9, 5: 1}, (1, 5), [4, 5]),  # a rare top grade
        (TEN | {0: 4}, (0, 10), [7, 8, 9, 10]),  # real zeros
        ({0: 500, 1: 250, 2: 120, 3: 60, 4: 30}, (0, 4), [3, 4]),  # grades that thin out
        (TEN | {0: 1200}, (1, 10), [7, 8, 9, 10]),
        (TEN | {-1: 200}, (1, 10), [7, 8, 9, 10]),
        (dict.fromkeys(range(-5, 6), 10), (-5, 5), [2, 3, 4, 5]),
    ],
)
def test_the_scale_comes_from_the_bulk(recsys, counts, scale, likes):
    data, found = rated(recsys, counts)
    assert (data.scale, found) == (scale, likes)
    assert f"scale of {scale[0]} to {scale[1]}" in recsys("check", "ratings.csv").out


@pytest.mark.parametrize("marker", [0, -1])
def test_a_marker_is_an_event_with_no_rating(recsys, marker):
    data, _ = rated(recsys, TEN | {marker: 1200})
    assert (data.seen.nnz, data.ratings.nnz) == (2198, 998)
    assert f"{marker} means no rating" in recsys("check", "ratings.csv").out
    assert rated(recsys, TEN | {marker: 1200}, "input.rating_scale = [1, 10]")[0].ratings.nnz == 998
    assert (
        rated(recsys, TEN | {marker: 1200}, "input.rating_scale = [-1, 10]")[0].ratings.nnz == 2198
    )


def test_one_stray_rating_changes_no_like_of_movielens(public_data, tmp_path):
    text = (public_data / "ml-latest-small" / "ratings.csv").read_text()
    (tmp_path / "ratings.csv").write_text(text + "1,2,7,964982703\n")
    assert recsys_tasks.load(tmp_path).liked.nnz == 61_716
    frame = pl.read_csv(
        tmp_path / "ratings.csv", new_columns=["user_id", "item_id", "rating", "seconds"]
    )
    assert recsys_tasks.from_frames(frame).liked.nnz == 61_716


# Each step is an event type, with a quantity after * or a rating after =. None: not even seen.
STORIES = {
    "view cart purchase return": False,
    "like unlike": False,
    "view view view dislike": False,
    "dislike view view view": False,
    "purchase*12 return": True,
    "purchase*12 return*-1": True,
    "purchase*12 return*5 return*7": False,
    "purchase*2 purchase*-2": False,
    "checkout purchase refund": False,
    "purchase return purchase": True,
    "return*3 purchase": True,
    "like unlike like": True,
    "dislike like": True,
    "purchase*12 dislike": False,
    "view add_to_cart remove_from_cart": False,
    "cart purchase remove_from_cart": True,
    "favorite unfavorited": False,
    "like undo_like": False,
    "view downvoted": False,
    "subscribe unsubscribe": False,
    "purchase returns": False,
    "dislike add_to_wishlist": True,
    "view wishlist remove_from_wishlist": False,
    "view order_completed order_refunded": False,
    "view_return_policy": True,
    "rate=5 return": False,
    "rate=5 dislike": False,
    "dislike rate=5": True,
    "rate=1 purchase": True,
    "purchase rate=1 comment view": False,
    "impression impression": None,
    "product_impression": None,
    "impression click": True,
}


@pytest.mark.parametrize("seed", range(2))
def test_the_latest_explicit_act_stands_in_any_row_order(recsys, seed):
    rows = []
    for item, story in enumerate(STORIES):
        for moment, step in enumerate(story.split()):
            (step, _, rating), at = step.partition("="), 1_700_000_000 + moment
            rows.append("1,{},{},{},{},{}\n".format(item, *step.partition("*")[::2], rating, at))
    random.Random(seed).shuffle(rows)
    source = recsys.write(
        "events.csv", "user,item,event,quantity,rating,timestamp\n" + "".join(rows)
    )
    data = recsys_tasks.load(source)
    found = dict(zip(data.pairs.item.tolist(), data.is_like.tolist(), strict=True))
    assert {story: found.get(item) for item, story in enumerate(STORIES)} == STORIES


def test_an_item_that_was_only_shown_can_be_listed(recsys):
    recsys.write("events.csv", "user,item,event\n1,a,view\n1,b,impression\n2,a,view\n2,b,view\n")
    recsys("run", "events.csv", "--direct", "--models", "popular")
    assert recsys.sql("select user_id, item_id from recommendations") == [(1, "b")]


def test_a_test_file_is_weighed_as_the_source_is(recsys):
    header = "user,item,event,quantity\n"
    recsys.write("events.csv", header + "1,a,purchase,1\n2,a,purchase,1\n3,b,purchase,1\n")
    recsys.write("test.csv", header + "1,b,return,-2\n2,b,purchase,1\n3,a,dislike,1\n")
    out = recsys("evaluate", "events.csv", "--test", "test.csv", "--models", "popular").out
    assert "over 1 users" in out
