"""What release 0.1.0 stored still opens, runs and rolls back."""

import json
import shutil
import tarfile
import uuid
from pathlib import Path

import duckdb
import polars as pl
import pytest
from shop import HEADER, ROWS, checks, holding, served

from recsys_tasks.config.schema import Config
from recsys_tasks.data.load import from_lake
from recsys_tasks.lake.reader import Lake
from recsys_tasks.stages.gates import freshness, quality
from recsys_tasks.workspace.workspace import Workspace

ARCHIVE = Path(__file__).parents[1] / "fixtures" / "format-1.tar.xz"
HISTORY = "select * exclude (reason) from recommendation_history order by all"


@pytest.fixture
def shop(recsys, monkeypatch):
    # The archive's runs grow older every day, and its feed stands still.
    monkeypatch.setattr(freshness, "MIN_LIMIT_DAYS", 100_000)
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(recsys.directory, filter="data")
    return recsys


def as_released(shop, query):
    with duckdb.connect(shop.directory / "as-released.duckdb", read_only=True) as db:
        return db.sql(query).fetchall()


def deliver_june(shop):
    rows = [
        [str(number), "quixote" if user == "1" else f"reader-{user}", *rest]
        for number, (user, *rest) in enumerate(ROWS)
        if rest[2] >= "2026-06"
    ]
    shop.write(
        "data/ratings-2026-06.csv",
        "".join(",".join(row) + "\n" for row in [["visit", *HEADER], *rows]),
    )


def test_it_opens_and_rolls_back_with_every_row(shop):
    assert "1240" in shop("sql", "select count(*) from recommendations").out
    assert "reader-2 liked" in shop("show", "user", "reader-2").out
    assert shop("runs").out.count("passed") == 3
    present = [row for row in ROWS if row[0] != "1" and "2026-02" <= row[3] < "2026-06"]
    assert f"{len(present):,} events" in shop("check").out

    shop("rollback")
    assert served(shop) == 2
    assert (
        pl.read_csv(shop.directory / "out" / "lists.csv")["run_id"].str.starts_with("00002").all()
    )
    shop("rollback", 3)
    for table in "user_items", "model_recommendations", "similar_items", "items", "metrics":
        query = f"from {table} order by all"
        assert shop.sql(query) == as_released(shop, query)
    assert shop.sql(HISTORY) == as_released(shop, HISTORY)


def test_it_runs_from_another_folder_with_its_history_rules_and_erasures(
    shop, tmp_path_factory, monkeypatch
):
    monkeypatch.setattr(quality, "MIN_USERS", 1)
    deliver_june(shop)
    cron = type(shop)(tmp_path_factory.mktemp("home"))
    for night in 4, 5:
        told = cron("run", "--direct", "--workspace", shop.workspace).out
        assert f"Read {sum(user != '1' for user, *_ in ROWS):,} events" in told
        assert served(shop) == night
        # Its accuracy was measured in another way, so it is no standard for tonight's.
        assert checks(shop)["accuracy"] == ("skipped" if night == 4 else "passed")
    assert set(as_released(shop, HISTORY)) < set(shop.sql(HISTORY))
    assert not shop.sql("from recommendations where item_id in (2, 10) or user_id = 'reader-7'")
    for private in "quixote", "sesame", "(religion", "users of religion", "users of country: Malta":
        assert not holding(shop.workspace, private), private
    assert len(list(shop.workspace.glob("runs/*/report.html"))) == 4  # the first was erased before
    shop("rollback", 3)
    assert shop.sql("select distinct segment from popular_items where segment like 'users%'") == [
        ("users of country: Spain",)
    ]


def test_its_report_gains_the_banner(shop):
    page = Path(shop("report").out.strip()).read_text(encoding="utf-8")
    assert "This run is being served" in page and "behind a reason" in page


def test_a_trial_leaves_its_export_alone(shop):
    export = shop.directory / "out" / "lists.csv"
    before = export.read_text()
    shop("run", "--direct", "--workspace", "scratch", "--models", "popular")
    assert export.read_text() == before
    shop("run", "--direct", "--models", "popular")
    assert export.read_text() != before


def test_without_its_lake_it_asks_who_was_erased(shop):
    shutil.rmtree(shop.workspace / "lake")
    assert "give all of them to `recsys erase` again" in shop("run", "--direct", code=2).err
    shop("erase", "quixote")
    shop("run", "--direct", "--force", "--models", "popular")
    assert not holding(shop.workspace, "quixote")


def test_a_workspace_that_had_no_config_needs_none(shop):
    usual = Config().model_dump(mode="json")
    for path in shop.workspace.glob("runs/*/manifest.json"):
        manifest = json.loads(path.read_text())
        config = manifest["config"]
        # Its own keys, which are fewer than today's, with the default values.
        config |= {"exports": [], "rules": {key: usual["rules"][key] for key in config["rules"]}}
        for name, value in config["input"].items():
            today = usual["input"][name]
            config["input"][name] = (
                {key: today[key] for key in value} if isinstance(value, dict) else today
            )
        path.write_text(json.dumps(manifest))
    (shop.directory / "recsys.toml").unlink(missing_ok=True)
    assert "Serving" in shop("run", "data", "--direct", "--models", "popular", "--force").out


def test_its_events_gain_sessions_from_the_files_that_are_there_and_none_is_lost(shop):
    with (shop.directory / "recsys.toml").open("a") as config:
        config.write('\n[input.interactions]\nsession = "visit"\n')
    shop("run", "--direct", "--models", "popular")
    events = from_lake(Lake(shop.workspace / "lake"), Config()).event_table()
    assert [(events.height,)] == as_released(shop, "select sum(events) from user_items")
    is_of_the_deleted_file = events["at"].dt.month() == 1
    assert is_of_the_deleted_file.any()
    assert events["session"].is_null().to_list() == is_of_the_deleted_file.to_list()


def test_its_runs_gain_the_name_of_what_the_hybrid_served(shop):
    shop("rollback")
    for run in Workspace(shop.workspace).list_runs():
        held_out = {m.model: m.value for m in run.metrics if m.metric == "held_out_ndcg"}
        assert held_out[run.get_choice("hybrid").chosen] == held_out["hybrid"]


def test_ids_that_were_stored_in_hexadecimal_keep_their_identity(recsys):
    def write(name, format_id):
        rows = [f"({format_id(uuid.UUID(int=2**127 + user))}, {name})" for user in (1, 2)]
        table = duckdb.sql(f"from (values {', '.join(rows)}) as t(user_id, item_id)")
        table.write_parquet(str(recsys.directory / "data" / f"{name}.parquet"))

    recsys.write("data/README", "")
    # Text in hexadecimal leaves the rows that format 1 made of UUIDs.
    write(1, lambda user: f"'{user.hex}'")
    recsys("run", "data", "--direct", "--models", "popular")
    recsys("erase", uuid.UUID(int=2**127 + 2).hex)
    manifest = Lake(recsys.workspace / "lake").manifest
    manifest.files[0].may_have_hex_ids = True
    manifest.commit(recsys.workspace / "lake")

    (recsys.directory / "data" / "1.parquet").unlink()
    write(2, lambda user: f"'{user}'::uuid")
    recsys("run", "--direct", "--models", "popular")
    expected = [(str(uuid.UUID(int=2**127 + 1)), item) for item in (1, 2)]
    assert recsys.sql("select user_id, item_id from user_items order by all") == expected
