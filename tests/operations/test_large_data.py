"""What large data does, on small data: partitions, a sample, and nights that reuse the last."""

import shutil

import polars as pl
import pytest
from builders import films, ratings
from shop import holding

from recsys_tasks.data import partitions, user_groups
from recsys_tasks.models import drift, tfidf
from recsys_tasks.models.hybrid import selection
from recsys_tasks.models.ranker.candidates import Candidates
from recsys_tasks.stages import partition_events

pytestmark = pytest.mark.usefixtures("without_reports_or_comments")

ROWS = ratings(users=300, items=90).rename({"at": "timestamp"}).sort("timestamp")
OLD, NEW = ROWS[:-20], ROWS[-20:]
HYBRID = (
    'models = ["hybrid", "als"]\ntop_n = 5\nlists.related = false\nrules.eligible = "stock > 0"'
)


def night(recsys, files, config='models = ["als"]', items=None):
    for name, rows in files.items():
        recsys.write(f"data/ratings/{name}.csv", rows.write_csv())
    recsys.write("data/items.csv", (films(90) if items is None else items).write_csv())
    recsys.write("recsys.toml", config)
    return recsys("run", "data", "--direct").out


def lists(recsys, model="hybrid"):
    query = f"""select user_id, list(item_id order by rank) from model_recommendations
        where model = '{model}' group by all"""
    return dict(recsys.sql(query))


def stored(recsys):
    """Each partition's name, and the identity of its files."""
    directories = recsys.workspace.glob("runs/*/models/events/*/events")
    return {each.parent.name: {p.stat().st_ino for p in each.iterdir()} for each in directories}


def test_a_night_writes_only_its_new_events_and_small_partitions_are_merged(recsys, monkeypatch):
    monkeypatch.setattr(partitions, "PARTITION_EVENTS", 3000)
    monkeypatch.setattr(partition_events, "MAX_SMALL_PARTITIONS", 2)
    night(recsys, {"a": OLD})
    first = stored(recsys)
    for name, rows, count in ("b", NEW[:8], 2), ("c", NEW[8:14], 3), ("d", NEW[14:], 2):
        night(recsys, {name: rows})
        assert first.items() <= stored(recsys).items() and len(stored(recsys)) == count
    pairs = recsys.sql("select user_id, item_id, rating from user_items order by all")
    assert pairs == ROWS["user_id", "item_id", "rating"].sort(pl.all()).rows()


def test_a_changed_file_or_a_flipped_bit_is_not_reused(recsys):
    night(recsys, {"a": OLD})
    for path in recsys.workspace.glob("runs/*/models/events/*/events/*.npy"):
        content = bytearray(path.read_bytes())
        content[-1] ^= 1
        path.unlink()
        path.write_bytes(content)
    for rows in OLD, OLD.with_columns(rating=pl.col("rating").reverse()):
        night(recsys, {"a": rows}, 'models = ["popular"]\ngates.min_quality = 0')
        pairs = recsys.sql("select user_id, item_id, rating from user_items order by all")
        assert pairs == rows["user_id", "item_id", "rating"].sort(pl.all()).rows()


def test_with_little_memory_a_sample_trains_and_everyone_is_counted_and_served(recsys, as_if_large):
    def counted():
        queries = "from users", "from user_items", "select item_id, events, likes from items"
        popular = "from popular_items where list = 'popular'"
        return [recsys.sql(f"{query} order by all") for query in (*queries, popular)]

    as_if_large()
    countries = pl.DataFrame(
        {"user_id": range(300), "country": ["DE", "FR", "IT", "ES", "NL"] * 60}
    )
    recsys.write("data/users.csv", countries.write_csv())
    assert "models train on" not in night(recsys, {"a": ROWS}, HYBRID)
    whole = counted()
    shutil.rmtree(recsys.workspace)
    assert "Counts and lists cover all" in night(recsys, {}, f"memory_gb = 0.0012\n{HYBRID}")
    assert counted() == whole and "users of country: DE" in repr(whole)
    ((trained,),) = recsys.sql("select value from metrics where model = 'als' and metric = 'likes'")
    assert 0.2 < trained / (ROWS["rating"] > 3).sum() < 0.6
    for found in lists(recsys), lists(recsys, "als"):
        assert sum(user % 3 == items[0] % 3 for user, items in found.items()) > 0.9 * 300
    night(recsys, {}, HYBRID)  # with the memory back, the sample's fits are not reused
    assert recsys.sql(
        "select max(value) from metrics where metric in ('ranker_nights', 'items_reused')"
    ) == [(0,)]


def test_content_neighbours_are_not_sought_again_when_only_the_stock_changes(recsys, monkeypatch):
    night(recsys, {"a": OLD}, 'models = ["tfidf"]')
    before = lists(recsys, "tfidf")
    monkeypatch.setattr(tfidf, "nearest", None)
    night(recsys, {}, 'models = ["tfidf"]', films(90).with_columns(pl.col("stock") + 1))
    assert lists(recsys, "tfidf") == before


def test_ratings_that_have_all_risen_are_fitted_anew(recsys, as_if_large):
    as_if_large()
    for rows in OLD, ROWS.with_columns(pl.col("rating").clip(3)):
        night(recsys, {"a": rows}, 'models = ["popular"]')
    query = "select value from metrics where metric = 'ratings_when_cold' order by run_id"
    assert recsys.sql(query) == [(OLD.height,), (ROWS.height,)]


def test_too_little_memory_is_refused_at_once(recsys):
    recsys.write("ratings.csv", ROWS.write_csv())
    recsys.write("recsys.toml", "memory_gb = 0.000001")
    assert "too little for this data" in recsys("run", "ratings.csv", "--direct", code=2).err


def test_a_bot_is_in_the_tables_and_in_no_trend(recsys):
    clicks = pl.concat([OLD[-1:]] * 11_000).with_columns(
        user_id=pl.lit(999, pl.Int64),
        item_id=pl.int_range(pl.len()) % 5 + 85,
        rating=5.0,
        timestamp=pl.col("timestamp") - pl.duration(seconds=pl.int_range(pl.len())),
    )
    night(recsys, {"a": OLD})
    popular = recsys.sql("from popular_items order by all")
    shutil.rmtree(recsys.workspace)
    assert "no model learns from: 1." in night(recsys, {"a": pl.concat([OLD, clicks])})
    assert recsys.sql("from popular_items order by all") == popular
    assert recsys.sql("select sum(events) from items") == [(OLD.height + 11_000,)]
    assert len(lists(recsys, "als")[999]) == 20


def test_idle_users_keep_their_candidates_under_todays_rules(recsys, as_if_large, monkeypatch):
    def draw(self, users, allowed):
        drawn.extend(users)
        return real_draw(self, users, allowed)

    as_if_large()
    monkeypatch.setattr(user_groups, "USERS_PER_SHARD", 120)
    monkeypatch.setattr(drift, "MAX_ITEM_NEWS", 1)  # in so few events, chance alone could reach it
    monkeypatch.setattr(selection, "MIN_USERS", 1000)  # so that no member is served alone
    drawn, real_draw = [], Candidates.draw
    monkeypatch.setattr(Candidates, "draw", draw)
    night(recsys, {"a": OLD}, HYBRID)
    before, before_als = lists(recsys), lists(recsys, "als")

    drawn.clear()
    night(recsys, {}, HYBRID)
    assert (drawn, lists(recsys), lists(recsys, "als")) == ([], before, before_als)

    # A new first user and item move every position, and one item sells out.
    newcomer = NEW[:1].with_columns(user_id=pl.lit(-1, pl.Int64))
    gone = before[next(user for user in before if user not in NEW["user_id"])][0]
    items = films(90).with_columns(stock=pl.col("stock") * (pl.col("item_id") != gone))
    items = pl.concat([items[:1].with_columns(item_id=pl.lit(-1, pl.Int64)), items])
    night(recsys, {"b": pl.concat([NEW, newcomer])}, HYBRID, items)
    assert len(drawn) == NEW["user_id"].n_unique() + 1
    after, idle = lists(recsys, "als"), set(before_als) - set(NEW["user_id"])
    for user in idle:
        assert [item for item in before_als[user] if item != gone][:4] == after[user][:4]
    assert all(len(items) == 5 and gone not in items for items in lists(recsys).values())

    drawn.clear()  # many items are back in stock, which no kept candidate could be
    night(recsys, {}, HYBRID, items.with_columns(stock=1))
    assert len(drawn) == 301


def test_an_erasure_leaves_nothing_in_partitions_or_kept_candidates(recsys, as_if_large):
    as_if_large()
    night(recsys, {"a": OLD.with_columns(user_id=pl.format("person-{}-x", "user_id"))})
    assert any("candidates" in path for path in holding(recsys.workspace, "person-17-x"))
    recsys("erase", "person-17-x")
    assert not holding(recsys.workspace, "person-17-x")
    night(recsys, {})
    assert not holding(recsys.workspace, "person-17-x")


def test_a_list_of_items_is_reused_when_the_items_move(recsys, as_if_large):
    as_if_large()
    config = 'models = ["popular"]\nlists.related.top_n = 3'
    query = (
        "select item_id, rank, related_item_id from lists.related where item_id >= 0 order by all"
    )
    night(recsys, {"a": ROWS}, config)
    before = recsys.sql(query)
    unlike_any = pl.DataFrame({"item_id": [-1], "title": ["Zebra"]})
    night(recsys, {}, config, pl.concat([unlike_any, films(90)], how="diagonal"))
    assert len(before) == 270 and recsys.sql(query) == before
