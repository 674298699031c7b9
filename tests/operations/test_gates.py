"""Gates that must trip, gates that must not, and realised accuracy."""

import math
from datetime import UTC, datetime, timedelta

import pytest
from shop import ROWS, before, checks, served, stock, tables

from recsys_pipelines import jobs
from recsys_pipelines.runner import Runner
from recsys_tasks.config.loading import load_config
from recsys_tasks.stages import rank
from recsys_tasks.stages.gates import run_gates
from recsys_tasks.tables import RECOMMENDATIONS
from recsys_tasks.workspace.stage_log import Metric, StageLog
from recsys_tasks.workspace.workspace import Workspace

pytestmark = pytest.mark.usefixtures("without_reports_or_comments")


def scheduled(recsys, day):
    config = load_config(recsys.directory / "recsys.toml")
    moment = datetime.fromisoformat(f"{day}T02:00").replace(tzinfo=UTC)
    (run,) = jobs.nightly(Workspace(recsys.workspace), config, Runner(), scheduled_at=moment)
    return run


def test_a_file_cut_short_is_refused_until_forced(recsys):
    stock(recsys)
    recsys("run", "--direct")
    assert checks(recsys)["input_size"] == checks(recsys)["coverage"] == "skipped"
    good = tables(recsys.workspace)

    stock(recsys, ROWS[:600])
    assert "repeats 31% of the 1,955 events" in recsys("run", "--direct", code=3).err
    assert tables(recsys.workspace) == good
    assert recsys.sql("select status from runs order by run_id") == [("passed",), ("refused",)]

    recsys("run", "--direct", "--force")
    assert served(recsys) == 3
    assert checks(recsys)["input_size"] == "failed"
    assert "No delivery" in recsys("quarantine").out


def test_ratings_on_another_scale_are_refused(recsys):
    stock(recsys)
    recsys("run", "--direct")
    stock(recsys, ROWS[:1700] + [[u, i, str(2 * int(r)), at] for u, i, r, at in ROWS[1700:]])
    recsys("run", "--direct", code=3)
    assert checks(recsys)["likes"] == "failed"


def test_too_many_bad_rows_are_refused(recsys):
    stock(recsys)
    recsys("run", "--direct")
    stock(recsys, ROWS + [[user, item, "good", at] for user, item, _, at in ROWS[:200]])
    recsys("run", "--direct", code=3)
    assert checks(recsys)["rejected_rows"] == "failed"
    assert served(recsys) == 1


def test_a_stale_feed_refuses_only_scheduled_runs(recsys):
    stock(recsys)  # the last event is on 29 June
    scheduled(recsys, "2026-06-30")
    scheduled(recsys, "2026-07-02")
    assert (checks(recsys)["freshness"], served(recsys)) == ("passed", 2)
    scheduled(recsys, "2026-07-20")
    assert (checks(recsys)["freshness"], served(recsys)) == ("failed", 2)
    recsys("run", "--direct", "--as-of", "2026-07-20")
    assert (checks(recsys)["freshness"], served(recsys)) == ("skipped", 4)

    stock(recsys, config="[gates]\nstale_days = 30")
    assert scheduled(recsys, "2026-07-21").manifest.status == "passed"
    assert "recsys backfill --from 2026-07-01 --to 2026-07-19" in recsys("runs").err


def test_a_late_scheduled_run_does_not_replace_a_later_one(recsys):
    stock(recsys)
    scheduled(recsys, "2026-06-20")
    assert str(scheduled(recsys, "2026-06-19").manifest.as_of) == "2026-06-19"
    assert served(recsys) == 1
    assert recsys.sql("select count(distinct as_of) from recommendation_history") == [(2,)]


def test_a_young_shop_and_a_quiet_day_pass(recsys):
    stock(recsys)
    for day in "01-03", "01-12", "03-15", "06-30", "07-01":
        assert scheduled(recsys, f"2026-{day}").manifest.status == "passed", checks(recsys)
    assert checks(recsys)["coverage"] == checks(recsys)["personalisation"] == "passed"


def test_lists_that_collapse_are_refused(recsys):
    stock(recsys, config="top_n = 3")
    recsys("run", "--direct")
    # A tracking fault: every event now names one of two books, and the catalogue has lost its text.
    stock(recsys, [[u, str(1 + int(i) % 2), r, at] for u, i, r, at in ROWS], "top_n = 3")
    recsys.write("data/items.csv", "item_id,title\n" + "".join(f"{n},Book\n" for n in range(1, 61)))
    recsys("run", "--direct", code=3)
    assert checks(recsys)["id_overlap"] == checks(recsys)["catalogue"] == "failed"
    severity = 'id_overlap = "off", catalogue = "off"'
    config = (
        f'source = "data"\nmodels = ["als", "tfidf"]\ntop_n = 3\ngates.severity = {{ {severity} }}'
    )
    recsys.write("recsys.toml", config)
    recsys("run", "--direct", "--full-refresh", code=3)
    assert checks(recsys)["coverage"] == "failed"
    assert served(recsys) == 1


def test_accuracy_must_fall_beyond_its_interval(recsys, monkeypatch):
    figures = iter([(0.4, 0.01, 900), (0.02, 0.01, 900), (0.02, 0.2, 900), (0.02, 0.01, 20)])
    check = run_gates.check_gates

    def with_figures(loaded):
        value, margin, users = next(figures)
        metrics = [
            Metric(model=model, metric="held_out_ndcg", value=each, margin=margin, users=users)
            for model, each in [("als", value), ("popular", 0.1)]
        ]
        loaded.run.log(StageLog(stage="held out", started_at=datetime.now(UTC), metrics=metrics))
        check(loaded)

    monkeypatch.setattr(jobs, "check_gates", with_figures)
    stock(recsys)
    for verdict in "skipped", "failed", "passed", "skipped":
        recsys("run", "--direct", code=3 if verdict == "failed" else 0)
        assert checks(recsys)["accuracy"] == verdict
    assert checks(recsys)["beats_popularity"] == "warning"


def test_broken_lists_cannot_be_forced(recsys, monkeypatch):
    stock(recsys)
    recsys("run", "--direct")
    write = rank.write

    def losing_a_row(run, table, rows, *part):
        write(run, table, rows[1:] if table == RECOMMENDATIONS else rows, *part)

    monkeypatch.setattr(rank, "write", losing_a_row)
    recsys("run", "--direct", "--force", code=3)
    assert (checks(recsys)["integrity_ranks"], served(recsys)) == ("failed", 1)


def test_realised_accuracy_scores_the_lists_that_were_published(recsys):
    stock(recsys, before("2026-06-01"))
    recsys("run", "--direct")
    # Three users then like what stood at ranks 1, 3 and 15 of their lists.
    likes = recsys.sql(
        "select user_id::varchar, item_id::varchar, '5', '2026-06-01 12:00:00' from recommendations"
        " where (user_id, rank) in ((1, 1), (2, 3), (3, 15))"
    )
    stock(recsys, before("2026-06-01") + likes)
    recsys("run", "--direct")
    found = recsys.sql("select metric, value, users from metrics where metric like 'realised%'")
    assert {metric: value for metric, value, _ in found} == pytest.approx(
        {
            "realised_ndcg": (1 + 1 / math.log2(4)) / 3,
            "realised_recall": 2 / 3,
            "realised_hit_rate": 2 / 3,
        }
    )
    assert {users for *_, users in found} == {3}


def test_the_rest_of_a_visit_is_no_part_of_realised_accuracy(recsys):
    under_way = [("1", "900", "5", "2026-05-31 23:50:00")]
    stock(recsys, before("2026-06-01") + under_way)
    recsys("run", "--direct", "--models", "popular")
    likes = recsys.sql(
        "select user_id::varchar, item_id::varchar, '5', if(user_id = 1, '2026-06-01 00:10:00',"
        " '2026-06-01 12:00:00') from recommendations where (user_id, rank) in ((1, 1), (2, 3))"
    )
    stock(recsys, before("2026-06-01") + under_way + likes)
    recsys("run", "--direct", "--models", "popular")
    assert recsys.sql("select value, users from metrics where metric = 'realised_ndcg'") == [
        (0.5, 1)
    ]


@pytest.mark.parametrize(
    ("first_age_days", "run_count", "status"),
    [(1, 1, "failed"), (200, 1, "warning"), (200, 3, "failed")],
)
def test_a_feed_that_never_moves_is_noticed(recsys, monkeypatch, first_age_days, run_count, status):
    start = datetime(2026, 6, 29, tzinfo=UTC) + timedelta(first_age_days)
    stock(recsys)
    for day in *range(run_count), 6:
        now = start + timedelta(day)
        monkeypatch.setattr(
            "recsys_tasks.workspace.lifecycle.get_current_time", lambda now=now: now
        )
        result = recsys("run", "--direct", "--models", "popular", code=None)
        assert result.code == (3 if day == 6 and status == "failed" else 0)
    assert checks(recsys)["freshness"] == status
