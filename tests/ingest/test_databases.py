"""PostgreSQL, SQLite and DuckDB, each a real one."""

import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import duckdb
import pytest

from recsys_tasks.errors import TransientError
from recsys_tasks.ingest.sources.database_drivers import DatabaseTable, connect

PASSWORD = "correct-horse"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture(scope="module")
def postgres():
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
    if not programs:
        pytest.skip("PostgreSQL is not installed")
    pytest.importorskip("psycopg")
    user, port = "postgres" if os.geteuid() == 0 else None, free_port()
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "password").write_text(PASSWORD)
        if user:
            shutil.chown(directory, user)

        def call(program, *arguments):
            command = [programs / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=directory, user=user, check=True, stdout=subprocess.DEVNULL)

        call("initdb", "-U", "recs", "-A", "scram-sha-256", "--pwfile=password", "-N", "-E", "UTF8")
        call("pg_ctl", "start", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {directory} -F")
        yield f"postgresql://recs@127.0.0.1:{port}/postgres"
        call("pg_ctl", "stop", "-m", "immediate")


@pytest.fixture(params=["postgres", "sqlite", "duckdb"])
def database(request, tmp_path, monkeypatch):
    """The source, and a function that runs SQL in it."""
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    source = str(tmp_path / "shop.db")
    open_connection = duckdb.connect
    if request.param == "sqlite":
        open_connection = sqlite3.connect
    if request.param == "postgres":
        source = request.getfixturevalue("postgres")
        open_connection = pytest.importorskip("psycopg").connect

    def execute(*statements):
        with closing(open_connection(source)) as connection:
            for statement in statements:
                connection.execute(statement)
            connection.commit()

    execute(*(f"drop table if exists {name}" for name in ("events", "products", "sales")))
    return source, execute


@pytest.mark.parametrize("kind", ["timestamp", "bigint"])
def test_changed_slices_are_read_again_and_purged_rows_stay(intake, database, kind):
    source, execute = database

    def insert(item, day, year=2024):
        seconds = (1_704_067_200 + (year - 2024) * 31_557_600 + (day - 1) * 86400) * 1000
        at = f"'{year}-01-{day:02} 00:00:00'" if kind == "timestamp" else seconds
        return f"insert into events values (1, {item}, {at if day else 'null'})"

    def read_items(**options):
        intake.run(source, max_rejected=0.5, **options)
        return [item for _, item in intake.events() if item < 100]

    execute(f"create table events (user_id int, item_id int, created_at {kind})")
    execute("create table products (id int, name text)", "insert into products values (1, 'A, é')")
    execute(insert(1, 1), insert(2, 7), insert(3, 9), insert(4, 0), insert(99, 1, year=2100))
    execute(*(insert(100 + number, day) for day in range(6, 11) for number in range(10)))
    assert read_items() == [1, 2, 3, 4]
    assert intake.lake.read_items().rows() == [(1, "A, é")]

    execute(insert(5, 8), insert(6, 2), insert(7, 20), "delete from events where item_id = 3")
    assert read_items() == [1, 2, 4, 5, 6, 7]

    execute(insert(8, 5, year=2021), insert(9, 5, year=2022), insert(10, 6, year=2022))
    assert read_items() == [1, 2, 4, 5, 6, 7, 8, 9, 10]
    execute(insert(11, 7, year=2022), "delete from events where item_id = 2")
    files = intake.run(source, max_rejected=0.5).files
    assert {file.name for file in files if file.state == "read"} == {
        "events/2022",
        "events/2024-01",
    }
    assert read_items() == [1, 4, 5, 6, 7, 8, 9, 10, 11]

    execute("delete from events where item_id in (8, 9)")  # by age
    assert read_items() == read_items() == [1, 4, 5, 6, 7, 8, 9, 10, 11]
    assert read_items(full_refresh=True) == [1, 4, 5, 6, 7, 10, 11]


def test_partitions_count_once_and_materialized_views_are_found(intake, postgres, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    with pytest.importorskip("psycopg").connect(postgres, autocommit=True) as connection:
        connection.execute(
            """create schema parted; set search_path = parted;
            create table events (user_id int, item_id int) partition by range (user_id);
            create table events_1 partition of events for values from (0) to (10)
                partition by range (user_id);
            create table events_11 partition of events_1 for values from (0) to (10);
            create table events_2 partition of events for values from (10) to (99);
            insert into events select n, n % 3 from generate_series(0, 19) as n;
            create materialized view products as select 1 as id, 'Mug' as name"""
        )
    summary = intake.run(f"{postgres}?options=-csearch_path%3Dparted")
    assert [file.name for file in summary.files] == ["events", "products"]
    assert (summary.events, summary.items) == (20, 1)


def test_arrays_booleans_and_money(intake, postgres, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    with pytest.importorskip("psycopg").connect(postgres, autocommit=True) as connection:
        connection.execute(
            """create schema typed; create table typed.products as select 1 as id,
            array['sci-fi', 'a, "b"'] as kinds, false as live, 70000::money as price"""
        )
    intake.run(f"{postgres}?options=-csearch_path%3Dtyped")
    assert intake.lake.read_items().rows() == [(1, 'sci-fi|a, "b"', False, 70000)]


def test_configured_query_is_read(intake, database):
    source, execute = database
    execute("create table sales (who text, what text)", "insert into sales values ('007', 'x')")
    assert "[input.interactions]" in intake.refusal(source)
    assert "absent" in intake.refusal(source, input={"interactions": {"query": "select absent"}})
    query = "select who as user_id, what as item_id from sales where what like '%x';"
    intake.run(source, input={"interactions": {"query": query}})
    assert intake.events() == [("007", "x")]


def test_wrong_password_is_permanent_error_and_not_shown(intake, postgres, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", "wrong-horse")
    message = intake.refusal(postgres)
    assert "PGPASSWORD" in message
    assert "horse" not in message


def test_refused_connection_is_transient(intake):
    pytest.importorskip("psycopg")
    with socket.socket() as bound_socket, pytest.raises(TransientError):
        bound_socket.bind(("127.0.0.1", 0))
        intake.run(f"postgresql://recs@127.0.0.1:{bound_socket.getsockname()[1]}/shop")


def test_tables_are_listed_with_single_column_foreign_keys(database, tmp_path):
    source, execute = database
    execute(
        "create table film (id int primary key, a int, b int, unique (a, b))",
        """create table rental (film_id int references FILM, sequel_id int, a int, b int,
        foreign key (sequel_id) references film (ID), foreign key (a, b) references film (a, b))""",
        "create view film_view as select id from film",
        "insert into film values (1, 1, 1), (2, 2, 2), (3, 3, 3)",
    )
    with connect(source) as connection:
        tables = connection.list_tables()
        select = f"select id, a from {connection.quote('film')} where a = b -- comment"
        assert connection.list_columns(select) == ["id", "a"]
        assert connection.count_rows(select) == 3
        connection.dump(select, tmp_path / "dump.csv", limit=2)
    execute("drop view film_view", "drop table rental", "drop table film")
    assert (tmp_path / "dump.csv").read_text().split() == ["id,a", "1,1", "2,2"]
    assert tables == [
        DatabaseTable("film"),
        DatabaseTable("film_view", is_view=True),
        DatabaseTable(
            "rental", foreign_keys=(("film_id", "film", "id"), ("sequel_id", "film", "id"))
        ),
    ]


@pytest.mark.parametrize(
    ("title", "encoding", "is_configured"),
    [
        ("Plaza del Limón", "cp1252", False),
        ("Война и мир", "cp1251", False),
        ("Łódź", "cp1250", True),
    ],
)
def test_sqlite_text_in_legacy_encoding_is_decoded(
    intake, tmp_path, title, encoding, is_configured
):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection, connection:
        connection.execute("create table events (user_id int, item_id text, created_at text)")
        connection.executemany(
            "insert into events values (?, cast(? as text), ?)",
            [
                (1, title.encode(encoding), "2023-01-01"),
                (2, title.encode(), "2023-01-02"),
                (3, "a", "2024-01-01"),
            ],
        )
    intake.run(tmp_path / "shop.db", input={"encoding": encoding if is_configured else None})
    assert intake.events() == [(1, title), (2, title), (3, "a")]
