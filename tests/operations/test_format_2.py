"""What commit ba90c55 stored still opens, runs and rolls back."""

import json
import shutil
import tarfile
from pathlib import Path

import duckdb
import polars as pl
import pytest
from builders import BOOKSHOP
from shop import holding, served

from recsys_tasks.lake.reader import Lake
from recsys_tasks.stages.gates import freshness

ARCHIVE = Path(__file__).parents[1] / "fixtures" / "format-2.tar.xz"
RATINGS = pl.read_csv(BOOKSHOP / "ratings.csv").with_columns(
    user_id=pl.format("reader-{}", "user_id").replace("reader-1", "quixote"), store=1
)


@pytest.fixture
def shop(recsys, monkeypatch):
    # The archive's runs grow older every day, and its feed does not move.
    monkeypatch.setattr(freshness, "MIN_LIMIT_DAYS", 100_000)
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(recsys.directory, filter="data")
    return recsys


def test_every_table_survives_the_migration(shop):
    events = Lake(shop.workspace / "lake").scan_events().collect()
    shop("rollback")
    assert (
        pl.read_csv(shop.directory / "out" / "short.csv")["run_id"].str.starts_with("00001").all()
    )
    shop("rollback", 2)
    assert Lake(shop.workspace / "lake").scan_events().collect().equals(events)
    with duckdb.connect(shop.directory / "as-released.duckdb", read_only=True) as released:
        for table in "user_items", "items", "recommendation_history", "lists.short", "metrics":
            query = f"from {table} order by all"
            assert shop.sql(query) == released.sql(query).fetchall()


def test_reading_commands_leave_it_in_its_format(shop):
    state = (shop.workspace / "workspace.json").read_text()
    for command in "check", "runs", "quarantine":
        shop(command)
    assert (shop.workspace / "workspace.json").read_text() == state


@pytest.mark.parametrize("timezone", ["Europe/Berlin", "Asia/Tokyo"])
def test_the_next_night_keeps_rotated_events_erasures_and_delistings(shop, timezone):
    config = shop.directory / "recsys.toml"
    config.write_text(config.read_text().replace("Europe/Berlin", timezone))
    shop.write("data/ratings.csv", RATINGS.filter(pl.col("timestamp") >= "2026-04").write_csv())
    assert "Deleted" not in shop("run", "--direct", "--models", "popular").out

    local_time = pl.col("at").dt.convert_time_zone(timezone).dt.strftime("%F %T")
    stored = Lake(shop.workspace / "lake").scan_events().select("user_id", "item_id", local_time)
    expected = RATINGS.filter(pl.col("user_id") != "quixote")["user_id", "item_id", "timestamp"]
    # Berlin's clocks skipped this time, so it was stored as an hour later.
    expected = expected.with_columns(pl.col("timestamp").str.replace("03-29 02:", "03-29 03:"))
    assert sorted(stored.collect().rows()) == sorted(expected.rows())
    assert served(shop) == 3 and not holding(shop.workspace, "quixote")
    assert not shop.sql("from lists.short where item_id in (2, 10, 59)")


def test_a_lake_that_is_restored_from_a_backup_is_migrated(shop):
    backup = shutil.copytree(shop.workspace / "lake", shop.directory / "backup")
    manifest = backup / "manifest.json"
    manifest.write_text(manifest.read_text().replace("/srv/shop", str(shop.directory)))
    first = shop("run", "--direct", "--models", "popular").out
    shutil.rmtree(shop.workspace / "lake")
    backup.rename(shop.workspace / "lake")
    assert "Read 1,629 events" in first
    assert "Read 1,629 events" in shop("run", "--direct", "--models", "popular").out
    assert Lake(shop.workspace / "lake").manifest.format == 3


def test_the_migration_removes_raw_lines_and_query_values(shop):
    url = "https://example.org/data.zip?auth=sesame&page=1"
    for path in [*shop.workspace.glob("*.json*"), *shop.workspace.glob("**/manifest.json*")]:
        path.write_text(path.read_text().replace('"/srv/shop/data"', f'"{url}"'))
    rejected = pl.DataFrame(
        {"file": "ratings.csv", "line": pl.Series([9], dtype=pl.UInt32), "cause": "no item id"}
    )
    for path in shop.workspace.glob("runs/*/tables/rejected_rows/*.parquet"):
        rejected.with_columns(text=pl.lit("reader-2,,4,2026-03-01,sesame")).write_parquet(path)
    assert len(holding(shop.workspace, "sesame")) > 6
    old_releases = set(shop.workspace.glob("releases/*"))
    shop("rollback")
    assert not holding(shop.workspace, "sesame")
    assert shop.sql("from rejected_rows") == [("ratings.csv", 9, "no item id", None)]
    assert old_releases.isdisjoint(shop.workspace.glob("releases/*"))


def test_a_rule_file_that_is_emptied_at_the_upgrade_is_refused(shop):
    block = shop.write("block.csv", "")
    config = shop.directory / "recsys.toml"
    config.write_text(config.read_text().replace("block = [2]", 'block = "block.csv"'))
    for path in shop.workspace.glob("runs/*/manifest.json*"):
        manifest = json.loads(path.read_text())
        manifest["config"]["rules"]["block"] = str(block)
        path.write_text(json.dumps(manifest))
    assert "rules.block" in shop("run", "--direct", "--models", "popular", code=3).err
    assert not shop.sql("from recommendations where item_id = 2")
