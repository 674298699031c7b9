import csv
import json
import shutil
import subprocess
import sys

import duckdb
import polars as pl
import pytest
from builders import BOOKSHOP

from recsys_tasks.common.sql import literal
from recsys_tasks.workspace.workspace import Workspace
from recsys_warehouse.exports import locking
from recsys_warehouse.exports.formula_guard import escape_formula, escape_formula_sql

CONFIG = """
models = ["popular"]
[[exports]]
to = "blocked/lists.csv"
[[exports]]
table = "user_lists"
to = "out/lists.parquet"
"""


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("text", "is_formula"),
    [(text, True) for text in ("=1", "+1", "@a", "-1+1", "-A1", "\tx", "\rx", " \n=1", "-1\n")]
    + [(text, False) for text in ("-8845298781299428018", "-1.5", "-", "a=1", "", "a\n=1", " a")],
)
def test_python_and_sql_defuse_alike(text, is_formula):
    in_sql = duckdb.sql(f"select {escape_formula_sql(literal(text))}").fetchall()[0][0]
    assert escape_formula(text) == in_sql == "'" * is_formula + text


@pytest.mark.parametrize(("name", "read"), [("x.parquet", pl.read_parquet), ("x.jsonl", None)])
def test_parquet_and_json_lines_are_exact(awkward, titles, name, read):
    path = awkward.directory / "it's [new]" / name
    assert "8 rows" in awkward("export", "items", path).out
    with path.open("rb") as file:
        rows = read(file).to_dicts() if read else list(map(json.loads, file))
    assert {row["item_id"]: row["title"] for row in rows} == titles


def test_csv_holds_no_formula_and_keeps_ids(awkward, titles):
    awkward("export", "items", "items.csv")
    rows = read_csv(awkward.directory / "items.csv")
    expected = {item: title for item, title in titles.items() if item != "=1+1"}
    expected["'=1+1"] = "'" + titles["=1+1"]
    assert {row["item_id"]: row["title"] for row in rows} == expected
    assert {row["rank"] for row in rows} == {"'-2+3"}
    assert not [name for name in rows[0] if name.startswith("=")]
    awkward("export", "user_lists", "lists.csv")
    users = {row["user_id"] for row in read_csv(awkward.directory / "lists.csv")}
    assert users == {str(-user) for user in range(1, 25)}


@pytest.mark.parametrize(
    "query",
    [
        "select user_id, '=' || item_id as \"=x\" from recommendations order by rank desc, 1;",
        "pivot recommendations on rank using first(item_id) group by user_id order by user_id",
        "from users where false -- nobody",
    ],
)
def test_a_query_gives_what_the_sql_command_does(awkward, query):
    awkward("export", query, "query.csv")
    printed = awkward("sql", query, "--format", "csv").out
    assert (awkward.directory / "query.csv").read_text() == printed


def test_a_failure_half_way_leaves_the_old_file(awkward, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    old = awkward.write("kept/items.csv", "old")
    monkeypatch.setattr("recsys_tasks.common.files.flush", full)
    assert "No space" in awkward("export", "items", old, code=2).err
    assert [path.read_text() for path in old.parent.iterdir()] == ["old"]


def test_a_private_file_stays_private(awkward):
    (path := awkward.write("private.csv", "old")).chmod(0o600)
    awkward("export", "users", path)
    assert path.stat().st_mode & 0o777 == 0o600 and len(read_csv(path)) == 24


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["itmes", "x.csv"], "Choose from: audiences"),
        (["items", "x.xlsx"], ".parquet, .csv or .jsonl"),
        (["items", "s3://bucket/x"], ".parquet, .csv or .jsonl"),
        (["select nothing from items", "x.csv"], "nothing"),
        (["copy items to 'x.csv'", "y.csv"], "only reads"),
        (["from items", "redis://"], "needs `into`"),
        (["items", "redis://:secret@/0"], "REDIS_PASSWORD"),
        (["items", "x.csv", "--into", "y"], "to a file"),
        (["items", "data/items.csv/x.csv"], "Cannot export items"),
        (["items"], "a table and a target"),
        ([], "no [[exports]]"),
        (["items", "postgresql://recs:se/cret@/shop"], "PGPASSWORD"),
        (["items", "postgresql:///shop?password=secret"], "PGPASSWORD"),
    ],
)
def test_bad_requests(awkward, arguments, cause):
    err = awkward("export", *arguments, code=2).err
    assert cause in err and "cret" not in err


def test_configured_exports_follow_the_served_lists(recsys):
    shutil.copytree(BOOKSHOP, recsys.directory / "data", ignore=shutil.ignore_patterns("*.toml"))
    config = recsys.write("settings/recsys.toml", CONFIG)
    blocker, lists = recsys.write("settings/blocked", ""), config.parent / "out" / "lists.parquet"
    run = "run", "data", "--direct", "--config", config

    failed = recsys(*run, "--top-n", 2, code=5)
    assert "The warehouse is published, but 1 of 2 exports failed" in failed.err
    assert recsys.sql("select status, served from runs") == [("passed", True)]
    assert set(pl.read_parquet(lists)["item_ids"].list.len()) == {2}

    blocker.unlink()
    recsys("export", "--config", config)
    assert len(read_csv(blocker / "lists.csv")) == 480

    recsys(*run, "--top-n", 3)
    assert set(pl.read_parquet(lists)["item_ids"].list.len()) == {3}
    recsys("rollback")
    assert set(pl.read_parquet(lists)["item_ids"].list.len()) == {2}

    # A refusal changes no list, and must not be hidden behind an export's failure.
    lists.unlink()
    ratings = recsys.directory / "data" / "ratings.csv"
    ratings.write_text("".join(ratings.read_text().splitlines(keepends=True)[:50]))
    recsys(*run, "--full-refresh", code=3)
    assert not lists.exists()

    recsys("erase", 1)
    assert pl.read_parquet(lists)["user_id"].sort().to_list() == list(range(2, 241))


def test_json_lines_have_null_for_numbers_that_json_lacks(awkward):
    awkward("export", "select 'nan'::float as a, ['inf'::double, 0.5] as b, 'NaN' as c", "n.jsonl")
    assert (awkward.directory / "n.jsonl").read_text() == '{"a":null,"b":[null,0.5],"c":"NaN"}\n'


@pytest.fixture
def exporting_shop(recsys):
    recsys.write("recsys.toml", 'models = ["popular"]\n[[exports]]\nto = "out/lists.csv"')
    recsys("run", BOOKSHOP, "--direct", "--top-n", 2)
    return recsys


def start_export(recsys, statement):
    """Starts `recsys export`, which runs `statement` when its temporary file is complete."""
    script = f"""
import os, sys
from recsys_pipelines.cli.main import main
from recsys_tasks.common import files
replace = files.replace
def intercept(source, target, *mode):
    if target.name == "lists.csv":
        {statement}
    replace(source, target, *mode)
files.replace = intercept
main()"""
    command = [sys.executable, "-c", script, "export"]
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    return subprocess.Popen(command, cwd=recsys.directory, text=True, **pipes)


def test_an_erasure_waits_for_a_running_export(exporting_shop):
    with start_export(exporting_shop, "print(flush=True); input()") as process:
        process.stdout.readline()

        def resume_export(record):
            if "Waiting for another export" in record.getMessage():
                print(file=process.stdin, flush=True)
            return True

        locking.log.addFilter(resume_export)
        try:
            exporting_shop("erase", 7)
        finally:
            locking.log.removeFilter(resume_export)
            process.communicate("\n")
    user_ids = set(pl.read_csv(exporting_shop.directory / "out" / "lists.csv")["user_id"])
    assert process.returncode == 0 and user_ids == set(range(1, 241)) - {7}


def test_an_export_is_refused_during_an_erasure(exporting_shop):
    workspace = Workspace(exporting_shop.workspace)
    with workspace.lock_for_writing():
        exporting_shop("export", "users", "before.csv")
        workspace.update(erasing=True)
        assert "erasure" in exporting_shop("export", "users", "during.csv", code=4).err


def test_an_erasure_deletes_what_a_killed_export_left(exporting_shop):
    directory = exporting_shop.directory / "out"
    with start_export(exporting_shop, "os._exit(9)") as process:
        process.communicate()
    assert len(list(directory.glob(".*/rows"))) == 1
    (directory / f".{'0' * 32}.draft").write_text("7")  # As format 2 named it.
    exporting_shop("erase", 7)
    assert {path.name for path in directory.iterdir()} == {"lists.csv", ".lists.csv.recsys"}
