"""Named lists through a workspace's life: publish, gates, audits, history, rollback and erasure."""

import shutil

import duckdb
import polars as pl
import pytest

from recsys_pipelines.cli.commands.run import DEMO_SHOP
from recsys_tasks.stages import rank

EVENTS, PRODUCTS = (pl.read_csv(DEMO_SHOP / f"{name}.csv") for name in ("events", "products"))
CONFIG = """source = "data"
models = ["als"]
top_n = 5
rules.eligible = "stock > 0 and contains(countries, user.country)"
rules.holdout_share = 0.3
lists.buy_again = true
lists.bought_together = true
lists.email = { kind = "for_you", top_n = 3, rules.eligible = "price >= 15" }
lists.home = { kind = "by_category", column = "category", rows = 2, top_n = 2 }
exports = [{ table = "lists.email", to = "email.csv" }]
"""
NAMES = ["bought_together", "buy_again", "email", "home"]


def stock(recsys, config=CONFIG, **columns):
    countries = pl.when(pl.col("item_id") % 4 == 0).then(pl.lit("DE")).otherwise(pl.lit("DE|FR"))
    items = PRODUCTS.with_columns(countries=countries).with_columns(**columns)
    users = pl.DataFrame({"user_id": range(1, 241), "country": ["DE", "FR"] * 120})
    for name, rows in {"events": EVENTS, "products": items, "users": users}.items():
        recsys.write(f"data/{name}.csv", rows.write_csv())
    recsys.write("recsys.toml", config)


def one(recsys, query):
    return recsys.sql(query)[0][0]


@pytest.fixture(scope="module")
def two_nights(module_recsys):
    stock(module_recsys)
    module_recsys("backfill", "--from", "2026-06-01", "--to", "2026-06-01", "--direct")
    module_recsys("run", "--direct")
    return module_recsys


@pytest.fixture
def shop(two_nights, recsys):
    shutil.copytree(two_nights.directory, recsys.directory, symlinks=True, dirs_exist_ok=True)
    return recsys


def test_lists_are_full_views_under_their_rules(two_nights):
    views = "select table_name from information_schema.tables where table_schema = 'lists'"
    assert sorted(two_nights.sql(views)) == [(name,) for name in NAMES]
    assert two_nights.sql(
        """select count(*), bool_and(price >= 15 and stock > 0 and contains(countries, country)),
            bool_and(email.holdout = users.holdout), count(distinct email.holdout)
        from lists.email join items using (item_id) join users using (user_id)"""
    ) == [(240 * 3, True, True, 2)]
    assert one(two_nights, "select count(*) from lists.home where rank = 1") == 240 * 2
    assert pl.read_csv(two_nights.directory / "email.csv").height == 240 * 3
    assert one(two_nights, "select count(*) from duckdb_columns where comment is null") == 0


def test_show_and_the_report_have_every_list(two_nights):
    shown = two_nights("show", "user", 2).out + two_nights("show", "item", "road bike").out
    page = sorted(two_nights.workspace.glob("runs/*/report.html"))[-1].read_text()
    assert all(f"\nlists.{name}\n" in shown and f"<h3>lists.{name}" in page for name in NAMES)
    assert "You bought this before" in page and "Bought together with Road bike" in shown


def test_each_date_is_kept_and_a_backfill_knows_only_the_past(two_nights):
    files = f"'{two_nights.workspace}/history/buy_again/*.parquet'"
    get_runs_by_date = "select as_of::varchar, count(*) from {} group by all order by all"
    counts = two_nights.sql(get_runs_by_date.format("list_history.buy_again"))
    assert counts == two_nights.sql(get_runs_by_date.format(files)) and len(counts) == 2
    bought = EVENTS.filter(pl.col("timestamp") < "2026-06-01", event="purchase")
    early = two_nights.sql(
        """select user_id, title from list_history.buy_again join items using (item_id)
        where as_of = '2026-06-01'"""
    )
    assert early and set(early) <= set(
        bought.join(PRODUCTS, on="item_id")["user_id", "title"].rows()
    )


def test_a_rollback_serves_the_earlier_lists_under_todays_rules(shop):
    stock(shop, CONFIG.replace("price >= 15", "price >= 40") + 'rules.block = ["P7", 3]')
    shop("rollback")
    assert one(shop, "select distinct as_of::varchar from lists.home") == "2026-06-01"
    assert one(shop, "select min(price) from lists.email join items using (item_id)") >= 40
    assert one(shop, "select min(price) from lists.home join items using (item_id)") < 40
    blocked = "select item_id from items where parent_id = 'P7' or item_id = 3"
    for schema, has_them in ("lists", False), ("list_history", True):
        rows = shop.sql(f"from {schema}.bought_together where related_item_id in ({blocked})")
        assert bool(rows) == has_them
    assert not shop.sql("select user_id from lists.home group by 1 having min(row_rank) > 1")
    assert not list(shop.workspace.glob("kept/*"))


def test_an_erased_user_is_in_no_list(shop):
    assert shop.sql("from lists.buy_again where user_id = 2")
    shop("erase", 2)
    for name in NAMES[1:]:
        for rows in (
            f"lists.{name}",
            f"list_history.{name}",
            f"'{shop.workspace}/history/{name}/*.parquet'",
        ):
            assert one(shop, f"select bool_and(user_id <> 2) from {rows}"), rows
    assert 2 not in pl.read_csv(shop.directory / "email.csv")["user_id"]


def test_a_feed_that_empties_one_list_is_refused_but_turning_it_off_is_not(shop):
    stock(shop, price=pl.col("price") / 100)
    assert "that lists.email.rules allow is 0" in shop("run", "--direct", code=3).err
    assert one(shop, "select count(*) from lists.email") == 240 * 3
    stock(shop, CONFIG.replace("bought_together = true", "bought_together = false"))
    shop("run", "--direct")
    assert not shop.sql("from duckdb_views where view_name = 'bought_together'")


def test_wrong_lists_are_never_published(recsys, monkeypatch):
    damage = {
        "email": "select * replace (4::bigint as item_id) from rows where rank = 1",  # not in FR
        "buy_again": "select * replace (1::bigint as item_id) from rows where rank = 1",
        "home": "select * replace ('Hiking' as category) from rows",
        "bought_together": "select * replace (9::bigint as item_id, 10::bigint as related_item_id)"
        " from rows limit 1",  # two sizes of one jersey
    }
    write = rank.write

    def damaged(run, table, rows, *part):
        write(run, table, duckdb.connect().sql(damage.get(table.name, "from rows")).pl(), *part)

    stock(recsys)
    monkeypatch.setattr(rank, "write", damaged)
    refusal = recsys("run", "--direct", "--force", code=3).err
    assert all(
        f"integrity_{name}" in refusal for name in ("conditions", "own", "rows", "neighbours")
    )


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("[lists.email]", "email needs a kind"),
        ('[lists."my list"]', "a-z, 0-9 and _"),
        ("[lists.by_category]", "needs a `column`"),
        ("[lists.related]\ntopn = 3", "Did you mean top_n?"),
        ('exports = [{to = "a.csv"}, {table = "users", to = "a.csv"}]', "to the same target"),
        ("[lists.related]\nrows = 3", "lists.related.rows has no effect"),
        ("[lists.related.rules]\nrepeats = true", "lists.related.rules.repeats has no effect"),
        ("[reasons]\nbougth = 'x'", "Did you mean bought?"),
    ],
)
def test_a_mistake_in_a_list_is_named(recsys, config, message):
    recsys.write("recsys.toml", config)
    assert message in recsys("run", DEMO_SHOP, "--direct", code=2).err
