"""Past dates, each from only what was known before it."""

from itertools import pairwise

import duckdb
import pytest
from shop import ROWS, before, served, stock, tables

from recsys_pipelines import jobs
from recsys_tasks.workspace import run as run_module

pytestmark = pytest.mark.usefixtures("without_reports_or_comments")


def backfill(recsys, first, last, *more, code=0):
    dates = "--from", f"2026-{first}", "--to", f"2026-{last}"
    return recsys("backfill", "--direct", *dates, *more, code=code)


def days(recsys):
    query = "select distinct strftime(as_of, '%m-%d') from recommendation_history order by 1"
    return [day for (day,) in recsys.sql(query)]


def test_a_date_equals_a_fresh_run_on_a_source_cut_off_there(recsys):
    tags = "user_id,item_id,tag,timestamp\n1,1,cosy,2026-02-01\n1,2,cosy,2026-02-01\n"
    stock(recsys, before("2026-04-01"))
    recsys.write("data/tags.csv", tags)
    recsys("run", "--direct", "--as-of", "2026-04-01", "--workspace", "fresh")
    fresh = tables(recsys.directory / "fresh")

    stock(recsys)
    recsys.write("data/tags.csv", tags + "1,1,bleak,2026-05-01\n1,30,bleak,2026-05-01\n")
    backfill(recsys, "03-31", "04-01")
    assert tables(recsys.workspace) == fresh

    stock(recsys, [*ROWS, ["9001", "9002", "5", "2026-04-01 00:00:00"]])
    assert "Dates run: 1" in backfill(recsys, "04-01", "04-01").out
    assert served(recsys) == 3
    assert tables(recsys.workspace) == fresh


def test_with_no_source_named_it_is_the_workspaces_own(recsys):
    stock(recsys)
    recsys.write("recsys.toml", 'models = ["popular"]')
    assert "No source" in backfill(recsys, "04-01", "04-01", code=2).err
    recsys("run", "data", "--direct", "--as-of", "2026-04-03")
    backfill(recsys, "04-01", "04-01")
    assert days(recsys) == ["04-01", "04-03"]


def test_it_resumes_and_skips_what_is_done(recsys, monkeypatch):
    stock(recsys)
    describe = jobs.describe

    def interrupted(loaded):
        if loaded.run.number == 2:
            raise KeyboardInterrupt
        describe(loaded)

    monkeypatch.setattr(jobs, "describe", interrupted)
    backfill(recsys, "04-01", "04-05", "--every", 2, code=1)
    assert len(list(recsys.workspace.glob("history/2026-04-01_*"))) == 1
    resumed = backfill(recsys, "04-01", "04-05", "--every", 2)
    assert "2026-04-03 (1 of 2)" in resumed.err
    assert days(recsys) == ["04-01", "04-03", "04-05"]
    assert recsys.sql("select count(*) from runs where status = 'failed'") == [(1,)]
    assert "Dates run: 0" in backfill(recsys, "04-01", "04-05", "--every", 2).out
    assert "Dates run: 1" in backfill(recsys, "04-01", "04-01", "--top-n", 5).out


def test_it_leaves_a_newer_run_served_and_older_dates_as_parquet(recsys):
    stock(recsys, config="history_days = 2")
    recsys("run", "--direct")
    backfill(recsys, "04-01", "04-02")
    assert served(recsys) == 1
    assert days(recsys) == ["04-02", "06-30"]
    on_disk = duckdb.sql(
        f"select count(distinct as_of) from '{recsys.workspace}/history/*.parquet'"
    )
    assert on_disk.fetchall() == [(3,)]


@pytest.mark.parametrize(
    ("first", "last", "message"),
    [
        ("2026-04-02", "2026-04-01", "must not be after"),
        ("2026-04-01", "2999-01-01", "in the future"),
        ("2020-01-01", "2020-01-02", "no events before"),
    ],
)
def test_impossible_dates(recsys, first, last, message):
    stock(recsys)
    assert message in recsys("backfill", "--direct", "--from", first, "--to", last, code=2).err


def test_events_without_times_are_refused(recsys):
    recsys.write("ratings.csv", "user_id,item_id\n1,1\n2,2\n")
    assert "no times" in backfill(recsys, "04-01", "04-02", "ratings.csv", code=2).err


def test_a_date_reads_no_more_manifests_for_having_more_dates_before_it(recsys, monkeypatch):
    stock(recsys, config="keep_runs = 1\nkeep_dates = 4")
    parse, check, reads, by_date = run_module._parse_manifest, jobs.check_tables, [], []
    monkeypatch.setattr(run_module, "_parse_manifest", lambda text: reads.append(1) or parse(text))
    # Counted here, where no other stage is running in a thread.
    monkeypatch.setattr(jobs, "check_tables", lambda *a: by_date.append(len(reads)) or check(*a))
    backfill(recsys, "04-01", "04-10", "--models", "popular")
    for_each_date = [after - before for before, after in pairwise(by_date)]
    assert len(set(for_each_date[-4:])) == 1, for_each_date
    assert len(list(recsys.workspace.glob("runs/*/tables/recommendations"))) == 4
    assert len(list(recsys.workspace.glob("history/*"))) == 4


def test_a_date_before_the_first_catalogue_lists_only_items_with_an_earlier_event(recsys):
    stock(recsys)
    backfill(recsys, "01-10", "01-10")
    existing = {int(row[1]) for row in before("2026-01-10")}
    listed = recsys.sql(
        """select item_id from recommendations union select item_id from model_recommendations
        union select similar_item_id from similar_items union select item_id from popular_items"""
    )
    assert {item for (item,) in listed} == existing and len(existing) < 60
