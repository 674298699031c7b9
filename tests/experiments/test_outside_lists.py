"""`evaluate --lists`: known values for each kind of list, and files as people save them."""

import json
from math import log2

import polars as pl
import pytest
from builders import cinema, ratings

import recsys_tasks
from recsys_pipelines.cli.commands.run import DEMO_SHOP
from recsys_tasks.errors import InputError

# By popularity, users 1 and 2 are given item 30 and then 40.
TRAIN = "user_id,item_id\n1,10\n2,10\n3,30\n4,30\n5,30\n3,40\n4,40\n5,50\n"
TEST = "user_id,item_id\n1,30\n2,40\n"
OLD = "user_id,rank,item_id\n1,1,50\n1,2,30\n2,1,gone\n2,2,50\n2,3,40\n"


def evaluate(recsys, name, text, code=0):
    recsys.write("train.csv", TRAIN), recsys.write("test.csv", TEST), recsys.write(name, text)
    command = "evaluate", "train.csv", "--test", "test.csv", "--models", "popular", "--lists", name
    result = recsys(*command, "--format", "json", code=code)
    return result.err if code else {row["model"]: row for row in json.loads(result.out)}


@pytest.mark.parametrize(
    "text",
    [
        OLD,
        "\ufeffCustomer ID;Recommended SKU;Position\r\n"
        "2;40;7\r\n1;30.0;1\r\n2;50;1\r\n1;50;0\r\n2;9;0\r\n",
        "user_id,item_id,score\n1,30,0.2\n1,50,0.9\n2,40,-1\n2,50,3\n2,50,2\n",
        "user_id,item_id\n1,50\n2,50\n1,30\n2,9\n2,40\n",
        'user_id,item_ids\n1,"[50, 30]"\n2,"[9, 50, 40]"\n',
    ],
    ids=["clean", "saved by Excel", "scores and a repeat", "in order", "arrays"],
)
def test_known_values(recsys, text):
    rows = evaluate(recsys, "old.csv", text)
    theirs, ours = (1 / log2(3) + 1 / log2(4)) / 2, (1 + 1 / log2(3)) / 2
    assert (rows["old"]["ndcg"], rows["popular"]["ndcg"]) == pytest.approx((theirs, ours))
    assert rows["popular"]["lift"] == pytest.approx(ours / theirs - 1)
    assert rows["old"]["lift_over_popular"] == pytest.approx(theirs / ours - 1)


def test_fewer_users_or_shorter_lists_give_no_false_lift(recsys):
    rows = evaluate(recsys, "popular.csv", "user_id,rank,item_id\n1,1,30\n")
    assert rows["popular.csv"]["ndcg"] == 0.5 and rows["popular"]["lift"] == 0
    rows = evaluate(recsys, "old.csv", "user_id,rank,item_id\n1,1,30\n2,1,30\n")
    assert rows["popular"]["ndcg"] > rows["old"]["ndcg"] and rows["popular"]["lift"] == 0


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (OLD + "1,2,40\n", "old.csv, line 7: a second row for this user_id and rank"),
        (OLD + "1,top,40\n", "old.csv, line 7: the rank is not a number"),
        (OLD + "1,3,\n", "old.csv, line 7: no item id"),
        (OLD + ",3,40\n", "old.csv, line 7: no user_id"),
        ("user_id,rank,item_id\n", "has no rows"),
        ("user_id,item_id,p\n1,30,0.2\n1,50,0.9\n", "If p gives the order"),
        ("user_id,rank\n1,1\n", "needs the columns"),
        ("user_id,rank,item_id\nann,1,30\n", "no list for any of the 2 users"),
        ("user_id,rank,item_id\n1,1,SKU-30\n", "lists no item of the source"),
    ],
)
def test_a_bad_file_is_explained(recsys, text, cause):
    assert cause in evaluate(recsys, "old.csv", text, code=2)


def test_each_item_of_a_later_order_asks_for_the_others(recsys):
    header = "user_id,order_id,item_id\n"
    recsys.write("train.csv", header + "1,a,1\n1,a,2\n2,b,1\n2,b,2\n3,c,3\n4,d,3\n5,e,3\n")
    recsys.write("test.csv", header + "3,x,1\n3,x,2\n4,y,3\n")
    recsys.write("old.csv", "item_id,rank,related_item_id\n1,1,1\n1,2,2\n2,1,3\n")
    out = recsys(
        "evaluate", "train.csv", "--test", "test.csv", "--lists", "old.csv", "--format", "json"
    ).out
    assert {row["model"]: row["ndcg"] for row in json.loads(out)} == pytest.approx(
        {"bought_together": 1, "popular": 1 / log2(3), "old": 1 / log2(3) / 2}
    )


@pytest.fixture(scope="module")
def shop():
    return recsys_tasks.load(DEMO_SHOP)


@pytest.mark.parametrize(
    "kind",
    ["for_you", "by_category", "buy_again", "still_interested", "bought_together", "related"],
)
def test_our_own_lists_have_no_lift_over_themselves(shop, kind, tmp_path):
    from recsys_tasks.experiments import holdout

    settings = {"column": "category"} if kind == "by_category" else {}
    model = "popular" if kind == "for_you" else "item_knn"  # which needs no fallback here
    own = recsys_tasks.fit(holdout.split(shop).train, model).list(kind, **settings)
    own.write_parquet(path := tmp_path / f"our {kind}.parquet")
    table = recsys_tasks.evaluate(shop, [model], lists=path)
    assert table["lift"][0] == 0 and table["model"][-1] == f"our {kind}"
    assert table["ndcg"][0] == table["ndcg"][-1] > 0.1
    if kind == "related":
        with pytest.raises(InputError, match="--kind bought_together or related"):
            recsys_tasks.evaluate(shop, [model], lists=own, share=0.3)


def test_a_parents_id_stands_for_its_product(shop):
    rows = pl.DataFrame({"user_id": shop.user_ids, "item_id": "7"})
    by_variant, by_parent = (
        recsys_tasks.evaluate(shop, ["popular"], lists=each)["ndcg"][-1]
        for each in (rows, rows.with_columns(item_id=pl.lit("P7")))
    )
    assert by_parent == by_variant > 0


def test_a_random_split_gives_no_verdict(recsys):
    recsys.write("data.csv", ratings().select("user_id", "item_id").write_csv())
    recsys.write("old.csv", OLD)
    out = recsys(
        "evaluate", "data.csv", "--models", "popular", "--lists", "old.csv", "--share", 0.5
    ).out
    assert "No verdict" in out and "--test" in out and "better" not in out


def test_lists_that_saw_the_held_out_period_are_pointed_out(caplog, shop):
    early = recsys_tasks.fit(shop, "popular").recommend()
    recsys_tasks.evaluate(shop, ["popular"], lists=early, share=0.7)
    assert "first came in the held-out period" in caplog.text
    had = cinema().event_table().select("user_id", "item_id", score=pl.col("rating"))
    recsys_tasks.evaluate(cinema(), ["popular"], lists=had)
    assert "ones that the user already had" in caplog.text
