"""Sources that are read through SQLAlchemy, on a real MariaDB."""

import csv
import sqlite3
from contextlib import closing
from datetime import datetime

import pytest
from mariadb_server import PASSWORD, mariadb, mariadb_server  # noqa: F401

from recsys_tasks.errors import InputError, TransientError
from recsys_tasks.ingest.settings import InputSettings, SourceSettings
from recsys_tasks.ingest.source_entry import TemporaryFiles
from recsys_tasks.ingest.sources.database_dialects import open_sqlalchemy
from recsys_tasks.ingest.sources.database_drivers import DatabaseTable, connect
from recsys_tasks.ingest.sources.database_slices import list_query_entries


@pytest.fixture
def server(mariadb):  # noqa: F811
    return mariadb


def list_read_files(summary):
    return {file.name for file in summary.files if file.state == "read"}


@pytest.mark.parametrize(
    ("time_type", "time_sql"),
    [("datetime(6)", "{}"), ("varchar(30)", "{}"), ("bigint", "unix_timestamp({}) * 1000")],
)
def test_only_changed_slices_are_read_again(intake, server, time_type, time_sql):
    time = time_sql.format("timestamp '2023-12-01 12:00:00' + interval seq hour")
    server.execute(
        f"create table events (user_id varchar(9), item_id int, created_at {time_type})",
        f"insert into events select concat('u', seq % 7), seq, {time} from seq_0_to_1999",
    )
    assert intake.run(server.url).events == 2000
    assert list_read_files(intake.run(server.url)) == set()

    server.execute(
        "insert into events select 'late', 5000, created_at from events where item_id = 1",
        # The column's collation ignores this change.
        "update events set user_id = upper(user_id) where item_id = 1001",
    )
    assert list_read_files(intake.run(server.url)) == {"events/2023-12", "events/2024-01"}
    assert intake.events() == sorted(server.execute("select user_id, item_id from events"))


@pytest.mark.parametrize(("time_type", "utc_hour"), [("timestamp", 12), ("datetime", 11)])
def test_timezone_applies_only_to_times_without_zone(intake, server, time_type, utc_hour):
    server.execute(
        f"create table events (user_id int, item_id int, created_at {time_type})",
        "insert into events values (1, 1, '2024-01-05 12:00:00')",
    )
    intake.run(server.url.replace("mariadb", "mysql"), timezone="Europe/Paris")
    ((time,),) = intake.events("at")
    assert time.replace(tzinfo=None) == datetime(2024, 1, 5, utc_hour)


def test_values_are_dumped_in_parsable_form(server, tmp_path):
    key = "00112233-4455-6677-8899-aabbccddeeff"
    server.execute(
        """create table `100% a:b` (uuid binary(16), code varbinary(9),
        `%s {0}` text charset utf8mb4, legacy text, live bit(1), price decimal(20, 10), day date,
        unset datetime, duration time)""",
        f"""insert into `100% a:b` values (unhex(replace('{key}', '-', '')), '007',
        'a, "b"\n😀', 'é', 1, 0, '2024-03-01', '0000-00-00', '26:00:01')""",
    )
    with connect(f"{server.url}?charset=latin1") as database:
        select = f"select * from {database.quote('100% a:b')} where ':x' like '%x'"
        database.dump(select, tmp_path / "rows.csv", limit=5)
    with (tmp_path / "rows.csv").open(encoding="utf-8", newline="") as file:
        (row,) = csv.DictReader(file)
    assert row == {
        "uuid": key,
        "code": "007",
        "%s {0}": 'a, "b"\n😀',
        "legacy": "é",
        "live": "1",
        "price": "0.0000000000",
        "day": "2024-03-01",
        "unset": "",
        "duration": "26:00:01",
    }


def test_tables_are_listed_with_single_column_foreign_keys(server):
    server.execute(
        "create table film (id int primary key, a int, b int, unique (a, b))",
        """create table rental (film_id int, a int, b int,
        foreign key (film_id) references film (id), foreign key (a, b) references film (a, b))""",
        "create view film_view as select id from film",
    )
    with connect(server.url) as database:
        assert database.list_tables() == [
            DatabaseTable("film"),
            DatabaseTable("film_view", is_view=True),
            DatabaseTable("rental", foreign_keys=(("film_id", "film", "id"),)),
        ]


def test_connection_is_a_read_only_snapshot(server):
    server.execute("create table events (user_id int)", "create sequence counter")
    with pytest.raises(InputError, match="READ ONLY"), connect(server.url) as database:
        server.execute("insert into events values (1)")
        assert database.count_rows("select * from events") == 0
        database.fetch_rows("select nextval(counter)")


def test_dialect_without_checksum_is_read_whole(tmp_path):
    url = f"sqlite:///{tmp_path / 'shop.db'}"
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        connection.executescript(
            """create table film (id int primary key);
            create table events (film_id int references film (id), day text);
            insert into events values (1, '2020-01-01'), (2, '2024-01-01')"""
        )
    arguments = ("events", "select * from events", InputSettings(), TemporaryFiles(tmp_path, 1))
    with open_sqlalchemy(url) as database:
        assert database.list_tables()[0].foreign_keys == (("film_id", "film", "id"),)
        (entry,) = list_query_entries(database, url, *arguments, "day", ["film_id", "day"])
    assert entry.stamp is None
    assert entry.fetch().read_text().split() == ["film_id,day", "1,2020-01-01", "2,2024-01-01"]


def test_permanent_errors_name_their_cause(intake, server, monkeypatch):
    query = {"interactions": {"query": "select absent"}}
    assert "Unknown column 'absent'" in intake.refusal(server.url, input=query)
    assert "names no database" in intake.refusal(server.url.removesuffix("shop"))
    assert "misspelt" in intake.refusal(f"{server.url}?misspelt=1")
    for scheme, hint in [
        ("mysql+mysqldb", "pip install mysqlclient"),
        ("redshift", "pip install sqlalchemy-redshift"),
        ("mariabd", "Check the URL's scheme"),
    ]:
        assert hint in intake.refusal(server.url.replace("mariadb", scheme))
    monkeypatch.setenv("RECSYS_SOURCE_PASSWORD", "wrong-horse")
    message = intake.refusal(server.url)
    assert "RECSYS_SOURCE_PASSWORD" in message
    assert "horse" not in message


def test_connect_args_come_from_the_environment(server, monkeypatch):
    monkeypatch.setenv("RECSYS_SOURCE_CONNECT_ARGS", '{"init_command": "set @answer = 42"}')
    with connect(server.url) as database:
        assert database.fetch_rows("select @answer") == [(42,)]
    monkeypatch.setenv("RECSYS_SOURCE_CONNECT_ARGS", f"[{PASSWORD}")
    with pytest.raises(InputError, match=r"must be a JSON object\.$"), connect(server.url):
        pass


@pytest.mark.parametrize(
    "url",
    [
        "mysql://me:1/s3cret@127.0.0.1/shop",
        "mysql://me@team:s3cret@127.0.0.1/shop",
        "mysql://127.0.0.1/shop?passwd=s3cret",
        "mssql+pyodbc:///?odbc_connect=UID%3Dme%3BPWD%3Ds3cret",
    ],
)
def test_password_in_url_is_refused(url):
    with pytest.raises(InputError, match="RECSYS_SOURCE_PASSWORD") as caught:
        SourceSettings(source=url)
    assert "s3cret" not in str(caught.value)


def test_lost_connection_and_stopped_server_are_transient(intake, server):
    """This test is the last, as it stops the module's server."""
    with pytest.raises(TransientError), connect(server.url) as database:
        server.stop()
        database.list_tables()
    with pytest.raises(TransientError, match="Can't connect"):
        intake.run(server.url)
