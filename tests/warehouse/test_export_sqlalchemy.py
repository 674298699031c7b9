"""Exports through SQLAlchemy, to a real MariaDB and to SQLite."""

import json
import sqlite3
from contextlib import closing
from datetime import date, datetime
from decimal import Decimal

import pytest
from mariadb_server import mariadb, mariadb_server  # noqa: F401

from recsys_warehouse.exports.targets.sqlalchemy_writers import TableWriter


@pytest.fixture
def server(mariadb):  # noqa: F811
    return mariadb


@pytest.fixture
def export(awkward, server):
    """Returns a function that exports a query to the table `x`, and returns the error output."""

    def export_query(query, *options, code=0):
        return awkward("export", query, server.url, "--into", "x", *options, code=code).err

    return export_query


def test_tables_arrive_whole(awkward, server):
    for table in "items", "users", "recommendations", "user_lists", "runs":
        awkward("export", table, server.url)
        count_query = f"select count(*) from {table}"
        assert server.execute(count_query) == awkward.sql(count_query)
    query = "select item_id, title, mean_rating, eligible from items"
    assert sorted(server.execute(query)) == sorted(awkward.sql(query))
    query = "select user_id, item_ids from user_lists order by 1"
    assert [(user, json.loads(ids)) for user, ids in server.execute(query)] == awkward.sql(query)


def test_values_keep_their_types(export, server):
    expected = {
        "true": 1,
        "18446744073709551615::ubigint": 2**64 - 1,
        "1.50::decimal(5, 2)": Decimal("1.50"),
        "0.1::double": 0.1,
        "'nan'::double": None,
        "date '2024-03-01'": date(2024, 3, 1),
        "timestamptz '2024-03-01 12:00:00.000005+02'": datetime(2024, 3, 1, 10, 0, 0, 5),
        "'\\xFF'::blob": b"\xff",
        "'a''\\%s' || chr(0)": "a'\\%s\0",
        "[{'id': '😀', 'score': 'nan'::double}]": '[{"id":"😀","score":null}]',
        "null::int[]": None,
    }
    cells = ", ".join(f'{sql} as "%({index})s :a"' for index, sql in enumerate(expected))
    for _ in range(2):
        export(f"select {cells}")
        assert server.execute("select * from x") == [tuple(expected.values())]


def test_ids_differ_in_case_trailing_space_and_four_byte_characters(export, server):
    ids = ["a", "A", "a ", "á", "😀", "😁"]
    for _ in range(2):
        export(f"select unnest({ids}) as user_id")
    assert server.execute("show keys from x")[0][2:5] == ("PRIMARY", 1, "user_id")
    for user_id in ids:
        assert server.execute(f"select * from x where user_id = '{user_id}'") == [(user_id,)]
    server.execute("create table shoppers (id text charset utf8mb4) select 'a' as id")
    assert server.execute("select user_id from x join shoppers on id = user_id") == [("a",)]


def test_reader_sees_old_rows_until_commit(export, server, monkeypatch):
    observations = []
    insert_batch = TableWriter._insert_batch

    def insert_and_observe(*arguments):
        insert_batch(*arguments)
        has_table = server.execute("show tables like 'x'")
        observations.append(server.execute("select count(*) from x")[0][0] if has_table else None)

    monkeypatch.setattr(TableWriter, "_insert_batch", insert_and_observe)
    monkeypatch.setattr(TableWriter, "max_batch_values", 2)
    export("select range as user_id from range(4)")
    with server.connect() as connection, connection.cursor() as reader:
        reader.execute("begin")
        assert reader.execute("select * from x") == 4
        export("select range as user_id from range(6)")
        assert reader.execute("select * from x") == 4
    assert observations == [None, None, 4, 4, 4]
    assert server.execute("select count(*) from x") == [(6,)]
    assert server.execute("show tables") == [("x",)]


def test_failure_leaves_old_rows_or_no_table(export, server, monkeypatch):
    monkeypatch.setattr(TableWriter, "max_batch_values", 2)
    export("select (repeat('[', 40) || repeat(']', 40))::json as too_deep", code=2)
    assert server.execute("show tables") == []
    export("select 1 as user_id")
    server.execute("alter table x add constraint small check (user_id < 5)")
    assert "small" in export("select range as user_id from range(6)", code=2)
    assert "primary key" in export("select 2 as user_id from range(2)", code=2)
    assert server.execute("select * from x") == [(1,)]


def test_staging_table_of_interrupted_export_is_dropped(export, server):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TableWriter, "get_operations", raise_interrupt)
        export("select 1 as user_id", code=1)
    ((name,),) = server.execute("show tables")
    assert name.startswith("recsys_staging_")
    export("select 2 as user_id")
    assert server.execute("show tables") == [("x",)]


def test_columns_are_added_and_converted_and_indexes_stay(export, server):
    export("select 7 as user_id, 1 as weight, 'old' as dropped")
    server.execute("alter table x add note int default 5, add index by_weight (weight)")
    export("select '007' as user_id, 1.5::double as weight, [1] as added")
    assert server.execute("select * from x") == [("007", 1.5, None, 5, "[1]")]
    assert [row[2] for row in server.execute("show keys from x")] == ["PRIMARY", "by_weight"]
    assert "too long" in export("select 'a' || repeat(' ', 900) as user_id", code=2)
    server.execute("drop table x")
    export("select repeat('😀', 1000) as user_id")
    assert server.execute("select * from x") == [("😀" * 1000,)]


def test_decimal_column_never_rounds(export, server):
    for sql, expected in ("1.5", Decimal("1.5")), ("1.125", Decimal("1.125")), ("1 / 3", 1 / 3):
        export(f"select {sql} as margin")
        assert server.execute("select * from x") == [(expected,)]


@pytest.mark.parametrize(
    ("statements", "cause"),
    [
        (["create table t select 1 as other"], "left alone"),
        (["create table t select 1 as user_id"], "left alone"),
        (["create table t engine = MyISAM select '1' as user_id"], "no transactions"),
        (["create table y select '1' as user_id", "create view t as select * from y"], "(view)"),
        (
            ["create table t (user_id text charset latin1) select '1' as user_id"],
            "Incorrect string",
        ),
        (
            [
                "create table t (user_id char(9) primary key) select '1' as user_id",
                "create table y (a char(9) references t (user_id) on delete cascade)",
            ],
            "ON DELETE CASCADE",
        ),
    ],
)
def test_unsuitable_table_is_unchanged(awkward, server, statements, cause):
    server.execute(*statements)
    rows = server.execute("select * from t")
    assert (
        cause in awkward("export", "select '😀' as user_id", server.url, "--into", "t", code=2).err
    )
    assert server.execute("select * from t") == rows


def test_account_without_ddl_privileges_fills_prepared_table(awkward, server):
    server.execute(
        "create table x (USER_ID int, `rank` varchar(3))",
        "grant select, insert, delete on shop.x to loader@'127.0.0.1' identified by 'loader'",
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RECSYS_EXPORT_PASSWORD", "loader")
        url = server.url.replace("recs@", "loader@")
        result = awkward("export", "select 1 as user_id, 2 as rank", url, "--into", "x")
    assert "ALTER privilege" in result.err
    assert server.execute("select * from x") == [(1, "2")]


def test_export_to_source_database_follows_rollback_erasure_and_ownership(recsys, server):
    server.execute(
        """create table plays select seq % 20 as user_id, (seq * 7) % 23 as item_id
        from seq_1_to_100"""
    )
    recsys.write("recsys.toml", f'models = ["popular"]\n[[exports]]\nto = "{server.url}"')
    query = "select count(distinct user_id), max(`rank`) from recommendations"
    recsys("run", server.url, "--direct", "--top-n", 2)
    recsys("run", server.url, "--direct", "--top-n", 3)
    assert server.execute(query) == [(20, 3)]
    assert recsys.sql("select sum(events) from users") == [(100,)]
    assert "Not exported" in recsys("run", server.url, "--direct", "--workspace", "trial").err
    recsys("rollback")
    assert server.execute(query) == [(20, 2)]
    recsys("erase", 7)
    assert server.execute(query) == [(19, 2)]
    recsys("export", "--workspace", "trial", "--take-over")
    assert "--take-over" in recsys("export", code=5).err


def test_password_is_not_shown(awkward, server, monkeypatch):
    monkeypatch.setenv("RECSYS_EXPORT_PASSWORD", "battery-staple")
    for url in server.url, server.url.replace("@", ":battery@"), f"{server.url}?passwd=battery":
        message = awkward("export", "items", url, code=2).err
        assert "RECSYS_EXPORT_PASSWORD" in message
        assert "battery" not in message


def test_sqlite_is_written_through_the_generic_writer(awkward, tmp_path):
    path = tmp_path / "serving.db"
    for query in "select 7 as user_id", "select '007' as user_id, date '2024-03-01' as day":
        awkward("export", query, f"sqlite:///{path}", "--into", "x")
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("select * from x").fetchall() == [("007", "2024-03-01")]
    assert "absolute path" in awkward("export", "items", "sqlite:///serving.db", code=2).err
