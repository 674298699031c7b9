"""`recsys run` from files to tables."""

import time

import duckdb
import pytest
from builders import films, ratings

from recsys_pipelines import jobs
from recsys_tasks.data import partitions, user_groups
from recsys_tasks.stages import rank

pytestmark = pytest.mark.usefixtures("without_reports_or_comments")

RATINGS = ratings().rename({"at": "timestamp"})
TABLES = ["model_recommendations", "similar_items", "popular_items", "items", "users", "user_items"]


def contents(recsys):
    served = "select * exclude (run_id) from recommendations order by all"
    return [recsys.sql(served), *(recsys.sql(f"from {table} order by all") for table in TABLES)]


def test_row_order_time_zone_and_shards_change_no_table(recsys, monkeypatch):
    recsys.write("data/items.csv", films().write_csv())
    recsys.write("data/ratings.csv", RATINGS.write_csv(datetime_format="%F %T"))
    recsys("run", "data", "--direct")
    first = contents(recsys)
    recsys.workspace.rename(recsys.directory / "first")

    shuffled = RATINGS.sample(fraction=1, shuffle=True, seed=1)
    recsys.write("data/ratings.csv", shuffled.write_csv(datetime_format="%F %T"))
    recsys.write("data/items.csv", films().reverse().write_csv())
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", "Pacific/Auckland")
            patch.setattr(user_groups, "USERS_PER_SHARD", 25)
            patch.setattr(partitions, "PARTITION_EVENTS", 100)
            time.tzset()
            recsys("run", "data", "--direct")
            assert contents(recsys) == first
    finally:
        time.tzset()


@pytest.mark.parametrize(
    ("names", "kind"),
    [
        (["-9223372036854775808", "9223372036854775807", "9223372036854775806"], "BIGINT"),
        (["007", "7", "07"], "VARCHAR"),
        (["0b9e4c1a-0000-4000-8000-00000000000" + digit for digit in "123"], "VARCHAR"),
        (["Heat (1995)", "O'Brien; drop table items", "Amélie"], "VARCHAR"),
    ],
)
def test_ids_are_kept_apart_and_returned_exactly(recsys, names, kind):
    recsys.write("ratings.csv", "user_id,item_id\n" + "".join(f"{one},{one}\n" for one in names))
    recsys("run", "ratings.csv", "--direct")
    found = recsys.sql(
        "select user_id::varchar, item_id::varchar, typeof(item_id) from recommendations"
    )
    assert sorted(found) == sorted((a, b, kind) for a in names for b in names if a != b)


def test_a_catalogue_alone_gives_content_neighbours(recsys):
    recsys.write("data/items.csv", films().write_csv())
    recsys("run", "data", "--direct")
    assert recsys.sql(
        """select count(*), bool_and(item_id % 3 = similar_item_id % 3)
        from similar_items where model = 'tfidf' and rank = 1"""
    ) == [(36, True)]


@pytest.mark.parametrize(
    ("text", "config", "cause"),
    [
        (None, "", "does not exist"),
        ("user_id,rating\n1,5\n", "", "no item column"),
        ("user_id,item_id,rating\n1,1,5\n1,2,4\n2,1,five\n", "", "line 4"),
        ("user_id,item_id\n1,1\n", "top_m = 3", "Did you mean top_n"),
        ("user_id,item_id\n1,1\n", "[model.als]\nfactor = 3", "Did you mean factors"),
        ("user_id,item_id\n1,1\n", "top_n = 100000", "top_n"),
        ("user_id,item_id\n1,1\n", 'models = ["magic"]', "no model 'magic'"),
        ("user_id,item_id\n1,1\n", "top_n = ", "not TOML"),
    ],
)
def test_bad_input_names_its_cause_and_leaves_the_warehouse_alone(recsys, text, config, cause):
    source = recsys.write("ratings.csv", "user_id,item_id,rating\n1,1,5\n2,2,5\n")
    recsys("run", source, "--direct", "--models", "popular")
    release = (recsys.workspace / "recsys.duckdb").resolve()
    before = release.read_bytes()
    source.unlink() if text is None else source.write_text(text)
    recsys.write("recsys.toml", config)
    assert cause in recsys("run", source, "--direct", code=2).err
    assert (recsys.workspace / "recsys.duckdb").read_bytes() == before


@pytest.mark.parametrize(
    ("table", "damage", "gate"),
    [
        ("recommendations", "select * replace (rank * 2 as rank) from self", "ranks"),
        ("recommendations", "select * replace (35::bigint as item_id) from self", "repeats"),
        ("recommendations", "select * replace (item_id + 900 as item_id) from self", "items"),
        ("recommendations", "select * replace (user_id + 900 as user_id) from self", "users"),
        ("recommendations", "select * replace (item_id as because_item_id) from self", "reasons"),
        (
            "other_models",
            "select * replace ((item_id + 3) % 36 as item_id) from self",
            "seen",
        ),
        ("similar_items", "select * replace (item_id as similar_item_id) from self", "neighbours"),
    ],
)
def test_a_wrong_table_is_never_published_even_by_force(recsys, monkeypatch, table, damage, gate):
    write = rank.write

    def damaged(run, name, rows, *part):
        write(
            run,
            name,
            duckdb.sql(damage.replace("self", "rows")).pl() if name.name == table else rows,
            *part,
        )

    recsys.write("ratings.csv", RATINGS.write_csv())
    monkeypatch.setattr(rank, "write", damaged)
    refusal = recsys("run", "ratings.csv", "--direct", "--models", "als,svd", "--force", code=3)
    assert f"integrity_{gate}" in refusal.err
    assert recsys.sql("select count(*) from recommendations") == [(0,)]


def test_a_signal_that_a_library_turns_into_another_error_still_stops_quietly(recsys, monkeypatch):
    from prefect.exceptions import TerminationSignal

    def interrupted(*_):
        try:
            raise TerminationSignal(15)
        finally:
            raise ValueError("the clean-up failed too")

    recsys.write("ratings.csv", RATINGS.write_csv())
    monkeypatch.setattr(jobs, "describe", interrupted)
    assert "Error" not in recsys("run", "ratings.csv", "--direct", code=143).err
    assert "Interrupted." in recsys("runs").out
