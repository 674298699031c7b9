import random
import uuid
from datetime import timedelta

import pytest
from builders import BOOKSHOP
from ingest.test_databases import PASSWORD, postgres  # noqa: F401

from recsys_tasks.ingest.sources.database_drivers import connect

psycopg = pytest.importorskip("psycopg")


@pytest.fixture
def url(postgres, monkeypatch):  # noqa: F811
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    return postgres


@pytest.fixture
def server(url):
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("drop schema public cascade; create schema public")
        yield lambda sql: (done := connection.execute(sql)).description and done.fetchall()


def test_every_table_arrives_whole(awkward, url, server):
    for (table,) in awkward.sql("show tables"):
        awkward("export", table, url)
        count = f"select count(*) from {table}"
        assert server(count) == awkward.sql(count)
    for query in (
        "select item_id, title, keywords, mean_rating, eligible from items",
        "select * from user_lists",
    ):
        assert sorted(server(query)) == sorted(awkward.sql(query))
    assert server("select config ->> 'top_n' from runs") == [("5",)]


def test_views_stay_and_an_open_reader_holds_nothing_up(awkward, url, server):
    export = "export", "recommendations", url, "--into", "public.My 100% lists"
    awkward(*export)
    server('create view mine as select * from "My 100% lists"; delete from mine where rank > 1')
    with psycopg.connect(url) as reader:
        reader.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        assert reader.execute("select count(*) from mine").fetchall() == [(24,)]
        awkward(*export)
        assert reader.execute("select count(*) from mine").fetchall() == [(24,)]
    assert server("select count(*) from mine") == [(120,)]


def test_a_failure_half_way_leaves_the_old_rows(awkward, url, server):
    awkward("export", "recommendations", url)
    server("delete from recommendations where rank > 3")
    server("alter table recommendations add check (rank <= 3)")
    assert "check constraint" in awkward("export", "recommendations", url, code=2).err
    assert server("select count(*) from recommendations") == [(72,)]


def test_other_columns_replace_only_a_table_of_our_own(awkward, url, server):
    server("create table users as select 'precious' as name")
    assert "left alone" in awkward("export", "users", url, code=2).err
    assert server("select * from users") == [("precious",)]
    awkward("export", "items", url, "--into", "ours")
    awkward("export", "users", url, "--into", "ours")
    assert server("select count(user_id) from ours") == [(24,)]


def test_a_table_is_altered_and_keeps_its_grants_and_added_columns(awkward, url, server):
    awkward("export", "recommendations", url)
    server(
        """alter table recommendations add loaded_at date default now(), drop column reason,
            alter column item_id type bigint using null, alter column score type numeric;
        grant select on recommendations to public;
        create index by_user on recommendations (user_id)"""
    )
    awkward("export", "recommendations", url)
    server("comment on table recommendations is 'For the shop'")
    awkward("export", "recommendations", url)
    assert server(
        """select count(loaded_at), count(reason), count(item_id), pg_typeof(min(score))::text,
            has_table_privilege('public', 'recommendations', 'select'), to_regclass('by_user')::text
        from recommendations"""
    ) == [(120, 120, 120, "numeric", True, "by_user")]


def test_a_table_belongs_to_the_workspace_that_exports_to_it(recsys, url, server):
    recsys.write("recsys.toml", f'models = ["popular"]\n[[exports]]\nto = "{url}"')
    recsys("run", BOOKSHOP, "--direct", "--top-n", 2)
    assert "Not exported" in recsys("run", BOOKSHOP, "--direct", "--workspace", "scratch").err
    assert server("select max(rank) from recommendations") == [(2,)]


def test_exported_table_is_not_listed_as_source(awkward, url, server):
    server("create table plays (user_id int)")
    awkward("export", "recommendations", url.replace("postgresql", "postgresql+psycopg"))
    assert server("select count(*) from recommendations") == [(120,)]
    with connect(url) as database:
        assert [table.name for table in database.list_tables()] == ["plays"]


def test_a_wrong_password_is_explained_and_not_shown(awkward, url, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", "battery-staple")
    err = awkward("export", "items", url, code=2).err
    assert "PGPASSWORD" in err and "battery" not in err


def primary_key(server, table):
    query = (
        f"select pg_get_constraintdef(oid) from pg_constraint where conrelid = '{table}'::regclass"
    )
    return [definition for (definition,) in server(query)]


@pytest.mark.parametrize(
    ("arguments", "key"),
    [
        (["recommendations"], "user_id, rank"),
        (["items"], "item_id"),
        (["recommendation_history"], "as_of, user_id, rank"),
        (["from model_recommendations"], "model, user_id, rank"),
        (["select user_id, sum(rank), list(score) from recommendations group by all"], "user_id"),
        (
            ["select reason, count(*) from recommendations group by all", "--key", "reason"],
            "reason",
        ),
        (["select reason from recommendations"], None),
    ],
)
def test_a_table_has_its_key_and_can_be_published(awkward, url, server, arguments, key):
    export = "export", arguments[0], url, "--into", "x", *arguments[1:]
    awkward(*export)
    server("create publication feed for table x")
    awkward(*export)
    server("drop publication feed")
    assert primary_key(server, "x") == [f"PRIMARY KEY ({key})"] * bool(key)


def test_a_published_table_gains_a_key_which_changes_only_when_asked(awkward, url, server):
    def export(query, *more, code=0):
        return awkward("export", query, url, "--into", "x", *more, code=code)

    export(best := "select user_id, score from recommendations where rank = 1")
    ((name,),) = server("select conname from pg_constraint where conrelid = 'x'::regclass")
    server(f"alter table x drop constraint {name}; create publication feed for table x")
    export(best)
    assert primary_key(server, "x") == ["PRIMARY KEY (user_id)"]
    every = "select user_id, rank, score from recommendations"
    assert "name them in `key`" in export(every, code=2).err
    export(every, "--key", "user_id,rank")
    assert primary_key(server, "x") == ["PRIMARY KEY (user_id, rank)"]
    assert "repeated or empty" in export(every, "--key", "user_id", code=2).err
    server(f"alter table x drop constraint {name}, add id serial primary key")
    export(every)
    server("drop publication feed")
    assert primary_key(server, "x") == ["PRIMARY KEY (id)"]


@pytest.fixture
def export(awkward, url):
    """Returns a function that exports a query into the table `x`."""
    return lambda query, *more, code=0: awkward(
        "export", query, url, "--into", "x", *more, code=code
    )


def test_rows_that_stay_keep_the_references_to_them(export, server):
    export("select range as user_id, 'old' as text, 'a' as email from range(4)")
    server(
        """create table notes (user_id bigint references x on delete cascade);
        insert into notes select user_id from x; alter table x add note text"""
    )
    query = "select range as user_id, if(range = 1, 'new', 'old') as text from range(1, 5)"
    export(query)
    assert server("select * from notes order by 1") == [(1,), (2,), (3,)]
    assert server("select text, email from x where user_id < 3 order by user_id") == [
        ("new", None),
        ("old", None),
    ]
    server("update x set note = 'mine'; comment on table x is 'For the shop'")
    before = server("select xmin::text, * from x order by user_id")
    export(query)
    assert server("select xmin::text, * from x order by user_id") == before


@pytest.mark.parametrize("index", ["", "create unique index on x (user_id, item_id)"])
@pytest.mark.parametrize("columns", ["user_id, rank, item_id", "item_id % 2 as parity"])
def test_the_table_equals_each_of_a_series_of_exports(export, server, columns, index):
    generator = random.Random(0)
    for night in range(4):
        rows = [
            (user, rank, item)
            for user in generator.sample(range(5), 3)
            for rank, item in enumerate(generator.sample(range(4), generator.randint(2, 4)))
        ]
        values = f"(values {str(rows)[1:-1]}) t (user_id, rank, item_id)"
        export(query := f"select {columns} from {values}")
        assert sorted(server("select * from x")) == sorted(server(query))
        if index and night == 0 and "rank" in columns:
            server(index)


@pytest.mark.parametrize(
    ("existing", "value", "expected"),
    [
        ("integer", "2::bigint", "integer"),
        ("integer", "3000000000", "bigint"),
        ("smallint", "40000", "integer"),
        ("integer", "1.5::double", "double precision"),
        ("real", "0.5::double", "real"),
        ("real", "0.123456789012::double", "double precision"),
        ("real", "16777217", "integer"),
        ("bigint", "'007'", "text"),
        ("varchar(3)", "'long'", "text"),
        ("varchar(9)", "'long'", "character varying"),
        ("numeric(4, 1)", "2.5::double", "numeric"),
        ("bigint", "date '2026-01-01'", "date"),
    ],
)
def test_a_column_is_widened_only_if_a_value_needs_it(
    awkward, export, server, existing, value, expected
):
    export("select 1 as user_id, 1 as value")
    server(f"alter table x alter value type {existing}")
    export(f"select 1 as user_id, {value} as value")
    assert server("select pg_typeof(value)::text, value from x") == [
        (expected, *awkward.sql(f"select {value}")[0])
    ]


def test_long_names_work_on_the_second_night(export, server):
    prefix = "é" * 40
    for night in 1, 2:
        query = f"select 1 as {prefix}a, {night} as {prefix}b"
        export(query, "--key", f"{prefix}a")
        assert server("select * from x") == [(1, night)]


def test_values_keep_their_types(export, server):
    key = uuid.UUID(int=7)
    expected = {
        f"'{key}'::uuid": key,
        f"['{key}'::uuid, null]": [key, None],
        "[true]": [True],
        "[]::date[]": [],
        "[0.5, 1]::float[2]": [0.5, 1.0],
        "[[1], [2, 3]]": [[1], [2, 3]],
        "[{'id': 1, 'score': 'nan'::double}]": [{"id": 1, "score": None}],
        "{'text': 'a' || chr(0) || '\\u0000'}": {"text": "a\\u0000"},
        "map {'a': 1}": {"a": 1},
        "'\\xFF'::blob": b"\xff",
        "18446744073709551615::ubigint": 2**64 - 1,
        "interval 90 minute": timedelta(minutes=90),
        "null::struct(a int)": None,
    }
    cells = ", ".join(f"{sql} as c{index}" for index, sql in enumerate(expected))
    for _ in range(2):
        export(f"select {cells}")
        assert server("select * from x") == [tuple(expected.values())]
