"""Rules apply from any folder, on today's date, and to whatever is served."""

from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from builders import BOOKSHOP
from shop import ROWS, served, stock

from recsys_tasks.common import extras

pytestmark = pytest.mark.usefixtures("without_reports_or_comments")

EXPORT = '[[exports]]\nto = "out/lists.csv"\n'
LISTED = """select item_id from recommendations union select item_id from model_recommendations
    union select item_id from popular_items union select similar_item_id from similar_items"""
TODAY = datetime.now(UTC).date()


def listed(recsys):
    return {item for (item,) in recsys.sql(LISTED)}


def exported(recsys):
    return pl.read_csv(recsys.directory / "out" / "lists.csv")


def catalogue(recsys, **columns):
    items = pl.read_csv(BOOKSHOP / "items.csv").with_columns(**columns)
    recsys.write("data/items.csv", items.write_csv())


def test_a_workspace_remembers_its_config_from_any_folder(recsys, tmp_path_factory):
    stock(recsys, config=f"rules = {{ block = [1], suppress_users = [2] }}\n{EXPORT}")
    recsys("run", "--direct")
    cron = type(recsys)(tmp_path_factory.mktemp("home"))
    cron.write("recsys.toml", "top_n = 1  # another project's")
    cron("run", "--direct", "--workspace", recsys.workspace)
    assert served(recsys) == 2 and 1 not in listed(recsys)
    assert exported(recsys).height == 239 * 20
    cron("erase", 3, "--workspace", recsys.workspace)
    assert {2, 3}.isdisjoint(exported(recsys)["user_id"])

    (recsys.directory / "recsys.toml").unlink()
    assert "does not exist" in cron("run", "--direct", "--workspace", recsys.workspace, code=2).err
    cron("erase", 4, "--workspace", recsys.workspace)  # an erasure cannot wait for that
    assert 4 not in exported(recsys)["user_id"]


@pytest.mark.parametrize("occasion", ["rollback", "refusal", "backfill"])
def test_todays_rules_filter_earlier_lists(recsys, occasion):
    stock(recsys, config=f"rules.repeats = true\n{EXPORT}")
    recsys("run", "--direct")
    recsys("run", "--direct")
    ((user, item),) = recsys.sql(
        "select user_id, item_id from recommendations where user_id = 9 and rank = 1"
    )
    recsys.write("sent.csv", f"user_id,item_id\n{user},{item}\n")
    rules = """block = [1, 2]\nsuppress_users = [5]\neligible = "item_id <> 3"
        exclusions = "sent.csv"\ncategory_cap = { column = "genre", limit = 4 }"""
    stock(recsys, ROWS[:500] if occasion == "refusal" else ROWS, f"[rules]\n{rules}\n{EXPORT}")
    if occasion == "rollback":
        recsys("rollback")
    elif occasion == "refusal":
        recsys("run", "--direct", code=3)
    else:
        recsys("backfill", "--direct", "--from", "2026-04-01", "--to", "2026-04-01")

    assert served(recsys) == (1 if occasion == "rollback" else 2)
    lists = exported(recsys)
    assert sorted(lists["user_id", "rank", "item_id"].rows()) == recsys.sql(
        "select user_id, rank, item_id from recommendations order by all"
    )
    assert {1, 2}.isdisjoint(listed(recsys)) and 5 not in lists["user_id"]
    assert lists.filter(user_id=user, item_id=item).is_empty()
    assert lists.select(
        (pl.col("rank") == pl.int_range(1, pl.len() + 1)).over("user_id").all()
    ).item()
    assert recsys.sql("select count(*) > 0 from recommendation_history where item_id = 1") == [
        (True,)
    ]
    if occasion != "refusal":  # that night's own lists were short, so its conditions are in doubt
        assert 3 not in listed(recsys)
        assert not recsys.sql("from recommendations join user_items using (user_id, item_id)")
        most = """select count(*) as n from recommendations join items using (item_id)
            group by user_id, genre order by n desc limit 1"""
        assert recsys.sql(most) == [(4,)]


def test_a_rollback_lists_nothing_that_has_sold_out_or_been_delisted(recsys):
    stock(recsys, config='rules.eligible = "stock > 0"')
    catalogue(recsys, stock=1)
    recsys("run", "--direct")
    assert {1, 60} <= listed(recsys)
    items = pl.read_csv(BOOKSHOP / "items.csv").with_columns(stock=pl.col("item_id") - 1)
    recsys.write("data/items.csv", items[:-1].write_csv())
    recsys("run", "--direct")
    assert recsys.sql("select item_id, title is not null from items where not eligible") == [
        (1, True),
        (60, True),
    ]
    recsys("rollback")
    assert {1, 60}.isdisjoint(listed(recsys))

    stock(recsys, config='rules.eligible = "false"')
    assert "leave no row" in recsys("rollback", 2, code=2).err
    assert served(recsys) == 1


def test_as_of_is_today_for_lists_that_are_served_now(recsys):
    stock(recsys, config='rules.eligible = "as_of between launch and expires"')
    day, item = timedelta(1), pl.col("item_id")
    long_ago = datetime(2020, 1, 1).date()
    catalogue(
        recsys,
        launch=pl.when(item == 1).then(TODAY + day).otherwise(long_ago),
        expires=pl.when(item == 2)
        .then(TODAY - day)
        .when(item == 3)
        .then(TODAY)
        .otherwise(TODAY + day),
    )
    recsys("run", "--direct", "--as-of", "2026-06-01")
    assert listed(recsys) & {1, 2, 3} == {2, 3}
    recsys("run", "--direct")
    assert listed(recsys) & {1, 2, 3} == {3}
    assert recsys.sql("select as_of::varchar from runs where served") == [("2026-06-30",)]
    recsys("run", "--direct", "--as-of", "2026-06-30")  # it takes the place of lists made for now
    assert (served(recsys), listed(recsys) & {1, 2, 3}) == (3, {3})


def test_ids_are_read_as_the_sources_are_and_strangers_are_reported(recsys):
    stock(
        recsys,
        config='rules = { suppress_users = ["8.0", " 9", 10.0, "nobody"], block = ["1.0", 777] }',
    )
    told = recsys("run", "--direct")
    assert recsys.sql("select user_id from users where suppressed") == [(8,), (9,), (10,)]
    assert 1 not in listed(recsys)
    assert "the id nobody" in told.err and "the id 777" in told.err
    assert "rules.suppress_users: ids that match nothing in the data: 1." in told.out

    assert "no user has the id 9999" in recsys("erase", "11.0", "9999").err
    assert not recsys.sql("from users where user_id = 11")


def test_side_files_are_read_as_the_source_is(recsys):
    recsys.write(
        "log.csv", "Kunde;Artikel;Datum\n1.0;a;01.02.24\n1;b;01.02.24\n2;c;03.02.24\n2;d;03.02.24\n"
    )
    yesterday = f"{TODAY - timedelta(1):%d.%m.%y}"
    recsys.write("sent.csv", f"Kunde;Artikel;Datum\n1;c;{yesterday}\n1;d;01.02.24\n")
    recsys.write("quiet.csv", "user_id,why\n1.0,asked\n")
    recsys.write(
        "recsys.toml",
        """models = ["popular"]
        rules = { exclusions = "sent.csv", cooldown_days = 5, suppress_users = "quiet.csv" }
        [input]\nexact_ids = true\nseparator = ";"\ntime_format = "%d.%m.%y"
        interactions = { user = "Kunde", item = "Artikel", time = "Datum" }""",
    )
    recsys("run", "log.csv", "--direct")
    found = recsys.sql(
        "select user_id, list(item_id order by item_id) from recommendations group by 1 order by 1"
    )
    assert found == [("1", ["a", "d"]), ("2", ["a", "b"])]


@pytest.mark.parametrize(
    "setting",
    [
        "rules.cooldown_days = 3",
        'rules.holdout_salt = "a"',
        'input.items.rating = "stars"',
        'input.interactions.types = { a = "text" }',
        'model.semantic.word_vectors = "a.txt"\nmodel.semantic.vector_column = "b"',
    ],
)
def test_a_setting_with_no_effect_is_an_error(recsys, setting):
    stock(recsys, config=setting)
    assert f"{setting.split()[0]} has no effect" in recsys("check", code=2).err


def test_the_extras_of_hybrid_members_are_checked_before_any_work(recsys, monkeypatch):
    monkeypatch.setitem(extras.MODULES, "neural", ["absent"])
    stock(recsys, config='model.hybrid.members = ["two_tower"]')
    assert "`neural` extra" in recsys("run", "--direct", "--models", "hybrid", code=2).err
    assert not recsys.workspace.exists()


def test_a_trial_config_does_not_make_the_projects_own_lapse(recsys, tmp_path_factory):
    stock(recsys)
    (recsys.directory / "recsys.toml").unlink()
    recsys("run", "data", "--direct", "--models", "popular")
    stock(recsys, config=f"rules.block = [1]\n{EXPORT}")
    cron = type(recsys)(tmp_path_factory.mktemp("home"))
    recsys.write("broken.toml", 'rules.eligible = "absent > 1"')
    for _ in range(2):
        cron("run", "--direct", "--workspace", recsys.workspace)
        assert 1 not in listed(recsys)
        recsys("run", "--direct", "--config", "broken.toml", code=2)

    recsys("run", "--direct", "--config", recsys.write("trial.toml", 'models = ["popular"]'))
    cron("erase", 8, "--workspace", recsys.workspace)
    assert 8 not in exported(recsys)["user_id"]
    recsys("rollback", 2)
    assert 1 not in listed(recsys) and 1 not in exported(recsys)["item_id"]


def test_an_export_by_hand_obeys_todays_rules(recsys):
    stock(recsys, config=EXPORT)
    recsys("run", "--direct")
    stock(recsys, config=f"rules.block = [1]\n{EXPORT}")
    recsys("export")
    assert 1 not in exported(recsys)["item_id"]


def write_orders(recsys, name, rows):
    columns = ["user_id", "item_id", "order_id", "date"]
    recsys.write(f"data/{name}", pl.DataFrame(rows, columns, orient="row").write_csv())


@pytest.fixture
def grocery(recsys):
    """Every user bought the large milk and the tea a month ago. Returns a config writer."""
    items = "item_id,parent_id,title\nmilk-l,milk,Milk L\nmilk-s,milk,Milk S\ntea,,Tea\n"
    recsys.write("data/items.csv", items)
    rows = [
        (user_id, item_id, f"order-{user_id}", TODAY - timedelta(30))
        for user_id in range(1, 4)
        for item_id in ("milk-l", "tea")
    ]
    write_orders(recsys, "orders-1.csv", rows)
    config = 'source = "data"\nmodels = ["popular"]\nrules.repeats = true\n'
    return lambda rules: recsys.write("recsys.toml", config + rules)


def get_listed_pairs(recsys):
    query = "select user_id, item_id from recommendations union select user_id, item_id from "
    return set(recsys.sql(query + "lists.buy_again"))


@pytest.mark.parametrize(
    "rule", ["rules.not_bought_days = 7", 'rules.exclusions = "sent.csv"'], ids=["bought", "sent"]
)
def test_earlier_lists_lose_the_same_products_as_a_full_run(recsys, grocery, rule):
    config = f'{rule}\nlists.buy_again.kind = "buy_again"'
    grocery(config)
    recsys.write("sent.csv", "user_id,item_id\n2,absent\n")
    recsys("run", "--direct")
    expected = get_listed_pairs(recsys) - {(1, "milk-l")}
    assert len(expected) == 5

    recsys.write("sent.csv", "user_id,item_id\n2,absent\n1,milk-s\n")
    write_orders(recsys, "orders-2.csv", [(1, "milk-s", "order-4", TODAY - timedelta(1))])
    grocery(f'{config}\nrules.eligible = "no_such_column"')
    recsys("run", "--direct", code=2)
    assert get_listed_pairs(recsys) == expected

    grocery(config)
    recsys("run", "--direct")
    assert {pair for pair in get_listed_pairs(recsys) if pair[0] == 1} == {(1, "tea")}


@pytest.mark.parametrize("content", ["", "{header}\n1\n2\n"])
def test_the_earlier_ids_hold_while_their_file_is_short(recsys, content):
    def write_ids(name, header, count):
        recsys.write(name, "\n".join([header, *map(str, range(1, count + 1))]))

    def count_forbidden_rows():
        return exported(recsys).filter((pl.col("user_id") <= 20) | (pl.col("item_id") <= 9)).height

    stock(recsys, config=f'rules = {{ suppress_users = "out.csv", block = "gone.csv" }}\n{EXPORT}')
    write_ids("out.csv", "user_id", 10)
    write_ids("gone.csv", "item_id", 9)
    recsys("run", "--direct", "--models", "popular")
    write_ids("out.csv", "user_id", 20)
    recsys("export")
    name, header = ("gone.csv", "item_id") if content else ("out.csv", "user_id")
    recsys.write(name, content.format(header=header))
    for _ in range(2):
        assert "entries" in recsys("run", "--direct", "--models", "popular", code=3).err
        recsys("backfill", "--direct", "--from", "2026-04-01", "--to", "2026-04-01", "--force")
    assert "--force" in recsys("rollback", 1, code=2).err
    assert served(recsys) == 1 and count_forbidden_rows() == 0
    recsys("run", "--direct", "--models", "popular", "--force")
    assert count_forbidden_rows() > 0
    recsys("rollback")


def test_a_rule_on_users_and_a_pin_work_beside_a_column_named_user(recsys):
    rules = "eligible = \"shelf = user.shelf or user = 'x'\", pins = [{ item = 60, rank = 1 }]"
    stock(recsys, config=f"rules = {{ {rules} }}")
    catalogue(recsys, user=pl.lit("seller"), shelf=pl.col("item_id") % 2)
    recsys.write("data/users.csv", "user_id,shelf\n" + "".join(f"{n},0\n" for n in range(1, 241)))
    recsys("run", "--direct")
    assert recsys.sql("select max(item_id % 2), bool_or(is_fallback) from recommendations") == [
        (0, True)
    ]
    assert recsys.sql(
        "select distinct max(rank) = count(*) from model_recommendations group by model, user_id"
    ) == [(True,)]


def test_a_workspace_path_with_a_question_mark_is_refused_at_once(recsys):
    stock(recsys)
    assert "has a `?`" in recsys("run", "--direct", "--workspace", "shop?/recs", code=2).err
    assert not (recsys.directory / "shop?").exists()
