"""The lock, readers, other people's tables, rollback, retention and erasure."""

import json
import shutil
import subprocess
import sys
from contextlib import contextmanager

import duckdb
import polars as pl
import pytest
from shop import ROWS, checks, holding, served, stock, tables

from recsys_tasks.workspace.workspace import Workspace
from recsys_warehouse import after_publish, release

CLIENT = """
import duckdb, sys
with duckdb.connect(sys.argv[1], read_only=sys.argv[2] == "read") as db:
    for line in sys.stdin:
        print(db.execute(line).fetchall(), flush=True)
"""


@contextmanager
def client(recsys, mode):
    """Someone with the warehouse open in another process."""
    database = recsys.workspace / "recsys.duckdb"
    if mode == "write":
        database.chmod(0o644)
    command = [sys.executable, "-c", CLIENT, database, mode]
    with subprocess.Popen(command, stdin=-1, stdout=-1, text=True) as process:

        def ask(query):
            print(query, file=process.stdin, flush=True)
            return process.stdout.readline().strip()

        yield ask


@pytest.fixture
def shop(recsys):
    stock(recsys)
    recsys("run", "--direct")
    return recsys


def test_a_second_writer_exits_4(shop):
    with Workspace(shop.workspace).lock_for_writing():
        for command in ["run", "--direct"], ["rollback"], ["erase", "1"]:
            assert "Another run is writing" in shop(*command, code=4).err
        shop("runs")
    shop("run", "--direct")


def test_an_open_reader_keeps_its_release_and_holds_nothing_up(shop):
    with client(shop, "read") as ask:
        assert ask("select max(rank) from recommendations") == "[(20,)]"
        shop("run", "--direct", "--top-n", 5)
        shop("run", "--direct", "--top-n", 6)
        assert ask("select max(rank) from model_recommendations") == "[(20,)]"
        assert shop.sql("select max(rank) from recommendations") == [(6,)]
    assert not (shop.workspace / "kept").exists()


def test_someones_own_table_is_kept_even_if_made_during_a_run(shop):
    with client(shop, "write") as ask:
        ask("create table notes as select 1 as note")
        shop("run", "--direct")
        ask("insert into notes values (2)")
    assert "kept" in shop("run", "--direct").err
    (kept,) = shop.workspace.glob("kept/*/recsys.duckdb")
    with duckdb.connect(kept, read_only=True) as db:
        assert db.sql("from notes").fetchall() == [(1,), (2,)]


def test_history_carried_from_release_to_release_is_that_of_the_record(shop):
    def assert_as_recorded():
        files = sorted(shop.workspace.glob("history/*.parquet"))[-3:]
        recorded = pl.read_parquet(files).select("run_id", "user_id", "rank", "item_id", "score")
        query = f"select {', '.join(recorded.columns)} from recommendation_history order by all"
        assert shop.sql(query) == sorted(recorded.rows())

    stock(shop, config="history_days = 3")
    for day in range(1, 5):
        shop("run", "--direct", "--as-of", f"2026-04-0{day}")
        assert_as_recorded()
    with client(shop, "write") as ask:
        ask(f'update stored."{Workspace(shop.workspace).get_served_run().run_id}" set item_id = 0')
    shop("run", "--direct", "--as-of", "2026-04-05")
    assert_as_recorded()


@pytest.mark.parametrize("keeps_links", [True, False])
def test_a_copied_project_carries_on(shop, tmp_path_factory, keeps_links):
    copy = type(shop)(tmp_path_factory.mktemp("elsewhere") / "it's a [copy]")
    shutil.copytree(shop.directory, copy.directory, symlinks=keeps_links)
    shutil.rmtree(shop.directory)
    assert served(copy) == 1
    assert "unchanged" in copy("run", "--direct").out
    assert checks(copy)["input_size"] == "passed"
    copy("rollback")
    assert served(copy) == 1


def test_another_source_needs_consent_and_mixes_in_nothing(shop):
    shop.write("other.csv", "user_id,item_id\nann,tea\nbob,tea\nbob,jam\n")
    assert "--new-source" in shop("run", "other.csv", "--direct", code=2).err
    shop("run", "other.csv", "--direct", "--new-source")
    assert shop.sql("select user_id, item_id from recommendation_history") == [("ann", "jam")]
    shop("rollback")
    assert served(shop) == 1


def test_rollback_steps_back_and_can_be_undone(shop):
    assert "No earlier run" in shop("rollback", code=2).err
    first = tables(shop.workspace)
    shop("run", "--direct", "--top-n", 5)
    shop("run", "--direct", "--top-n", 6)
    shop("rollback")
    assert served(shop) == 2
    shop("rollback")
    assert tables(shop.workspace) == first
    listed = json.loads(shop("runs", "--format", "json").out)
    assert [each["status"] for each in listed] == ["rolled back", "rolled back", "passed"]
    shop("rollback", listed[0]["run_id"])
    assert served(shop) == 3
    assert "cannot be served" in shop("rollback", "99", code=2).err


def test_a_run_that_was_rolled_back_is_no_yardstick(shop):
    copies = [[f"{n}00{user}", item, r, "2026-07-01"] for user, item, r, _ in ROWS for n in (1, 2)]
    stock(shop, ROWS + copies)
    shop("run", "--direct", "--force")
    shop("rollback")
    stock(shop, config="gates.min_events = 0.3")
    shop("run", "--direct", "--full-refresh")
    shop("rollback")
    assert served(shop) == 1


def test_a_night_that_cannot_be_published_is_recorded_as_failed(shop, monkeypatch):
    def no_room(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(release, "build", no_room)
        assert "is full" in shop("run", "--direct", code=1).err
    listed = json.loads(shop("runs", "--format", "json").out)
    assert [(run["status"], run["served"]) for run in listed] == [
        ("failed", None),
        ("passed", "yes"),
    ]


def test_every_release_is_delivered(shop, monkeypatch):
    added = []
    monkeypatch.setattr(
        after_publish, "deliver", lambda _, runs, __: added.append([r.number for r in runs])
    )
    shop("run", "--direct")
    shop("backfill", "--direct", "--from", "2026-04-01", "--to", "2026-04-01")
    shop("rollback")
    shop("erase", "1")
    assert added == [[2], [3], [], []]


def test_retention_bounds_the_files_but_not_the_record(recsys):
    stock(recsys, config="keep_runs = 2\nkeep_dates = 3")
    for day in range(1, 6):
        recsys("run", "--direct", "--as-of", f"2026-04-0{day}")
    counts = {"releases/*": 2, "history/*": 3, "runs/*/tables/users": 2, "runs/*/models": 1}
    assert {path: len(list(recsys.workspace.glob(path))) for path in counts} == counts
    assert recsys.sql("select count(distinct run_id) from stages") == [(5,)]
    recsys("rollback", 3, code=2)


def test_an_erased_user_is_nowhere_and_stays_away(recsys):
    rows = [["quixote" if user == "1" else f"u{user}", *rest] for user, *rest in ROWS]
    stock(recsys, [*rows, ["quixote", "1", "superb", "2026-02-01 10:00:00"]])
    recsys.write("data/users.csv", "user_id,country,club\nquixote,ES,\nu2,FR,quixote|u3\n")
    recsys("run", "--direct", "--as-of", "2026-06-01")
    with client(recsys, "write") as ask:
        ask("create table mailing as select user_id from users")
    recsys("run", "--direct")
    places = {path.split("/")[0] for path in holding(recsys.workspace, "quixote")}
    assert places >= {"lake", "runs", "history", "releases", "kept"}

    recsys("erase", "--file", recsys.write("gone.txt", "quixote\n"))
    assert not holding(recsys.workspace, "quixote")
    (kept,) = recsys.workspace.glob("kept/*/recsys.duckdb")
    with duckdb.connect(kept, read_only=True) as db:
        assert db.sql("from mailing where user_id = 'u2'").fetchall() == [("u2",)]
    assert recsys.sql("select count(distinct user_id) from recommendations") == [(239,)]

    recsys("rollback")
    recsys("run", "--direct", "--full-refresh")
    assert not holding(recsys.workspace, "quixote")


@pytest.mark.parametrize(
    "command",
    [
        ["erase"],
        ["erase", "1"],
        ["erase", "--file", "no.txt"],
        ["rollback"],
        ["runs"],
        ["schedule"],
    ],
)
def test_nothing_to_work_on_exits_2(recsys, command):
    recsys(*command, code=2)
    assert not recsys.workspace.exists()
