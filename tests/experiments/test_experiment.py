"""`recsys experiment` against counts made by hand, and the record of the arms."""

import hashlib
import json
from datetime import UTC, date, datetime

import numpy as np
import pytest

from recsys_tasks.config.schema import Config
from recsys_tasks.data.dataset import micros
from recsys_tasks.data.events import DAY, NO_TIME, Events
from recsys_tasks.errors import InputError
from recsys_tasks.experiments import arms
from recsys_tasks.experiments.analysis import Design, analyze_events
from recsys_tasks.workspace.run_manifest import Holdout, Serving
from recsys_tasks.workspace.workspace import Workspace

HEADER = "user_id,item_id,event,timestamp,amount\n"
USERS = range(200)


def is_held_out(user, salt="a", share=0.5):
    return int(hashlib.md5(f"{salt}{user}".encode()).hexdigest()[:8], 16) < share * 2**32


def configure(recsys, salt="a", share=0.5, more=""):
    rules = f'holdout_share = {share}\nholdout_salt = "{salt}"' if share else ""
    recsys.write("recsys.toml", f'source = "data"\nmodels = ["popular"]\n{more}\n[rules]\n{rules}')


def stock(recsys, users=USERS):
    """In March every treated user buys, and every fourth held-out user. Newcomers buy too."""
    rows = [f"{user},{user % 9},view,2026-02-{1 + user % 28:02} 12:00:00,10" for user in users]
    for user in users:
        rows.append(f"{user},7,impression,2026-03-02 10:00:00,10")
        if not is_held_out(user) or user % 4 == 0:
            rows.append(f"{user},{user % 7},purchase,2026-03-{1 + user % 10:02} 23:30:00Z,30")
        if user % 20 == 0:
            rows.append(f"{user},{user % 7},return,2026-03-10 12:00:00,30")
    rows += [f"{user},1,purchase,2026-03-20 12:00:00,500" for user in range(1000, 1030)]
    recsys.write("data/events.csv", HEADER + "\n".join(rows) + "\n")


def result(recsys, *more):
    days = "--from", "2026-03-01", "--split-from", "2026-03-01"
    out = recsys("experiment", *days, "--format", "json", *more).out
    return {row["metric"]: row for row in json.loads(out)}


def test_the_measures_are_those_of_the_users_known_before(recsys):
    stock(recsys)
    configure(recsys)
    rows, held_out = result(recsys), [user for user in USERS if is_held_out(user)]
    assert list(rows["conversion"])[:6] == ["metric", "treated", "holdout", "lift", "low", "high"]
    buyers, returns = (sum(user % step == 0 for user in held_out) for step in (4, 20))
    assert [row["holdout"] * len(held_out) for row in rows.values()] == pytest.approx(
        [buyers, buyers + returns, 30 * (buyers - returns)]
    )
    conversion = rows["conversion"]
    assert conversion["treated"] == 1 and conversion["treated_users"] == 200 - len(held_out)
    assert 0 < conversion["low"] < len(held_out) / buyers - 1 < conversion["high"]

    assert (
        "not yet the result"
        in recsys("experiment", "--from", "2026-03-01", "--to", "2026-04-01").err
    )
    treated = [user for user in USERS if user not in held_out]
    for timezone, days in ("UTC", 3), ("Europe/Paris", 2):  # there, 23:30 is on the next day
        configure(recsys, more=f'timezone = "{timezone}"')
        assert result(recsys, "--to", "2026-03-03")["conversion"]["treated"] == pytest.approx(
            sum(user % 10 < days for user in treated) / len(treated)
        )


def test_a_feed_that_lost_part_of_an_arm_gives_no_verdict(recsys):
    stock(recsys, [user for user in USERS if not is_held_out(user) or user % 3 == 0])
    configure(recsys)
    out = recsys("experiment", "--from", "2026-03-01").out
    assert "ratio is wrong" in out and "clearly" not in out
    assert "ratio is wrong" in recsys("experiment", "--from", "2026-03-01", "--format", "csv").err


@pytest.mark.parametrize(
    ("days", "share", "cause"),
    [
        (["--from", "2026-03-01"], 0, "Set rules.holdout_share"),
        (["--from", "2026-04-01"], 0.5, "the newest is of 2026-03-20"),
        (["--from", "2026-01-01", "--to", "2026-02-01"], 0.5, "Too few users"),
        (["--from", "2026-03-02", "--to", "2026-03-01"], 0.5, "is before"),
        (["--from", "2026-03-01", "--split-from", "2026-03-02"], 0.5, "is before --split-from"),
    ],
)
def test_what_is_no_test_is_refused(recsys, days, share, cause):
    stock(recsys)
    configure(recsys, share=share)
    assert cause in recsys("experiment", *days, code=2).err


def test_a_changed_salt_mixes_no_arms_and_a_rollback_keeps_todays(recsys):
    stock(recsys)
    configure(recsys, more="lists.mail.kind = 'for_you'")
    recsys("run", "--direct", "--as-of", "2026-03-01")
    first_days = result(recsys, "--to", "2026-03-05")

    configure(recsys, salt="b", more="lists.mail.kind = 'for_you'")
    assert "arms are those that were served" in recsys("experiment", "--from", "2026-03-01").err
    assert "That ends the A/B test" in recsys("run", "--direct", "--as-of", "2026-03-06").out
    refusal = recsys("experiment", "--from", "2026-03-01", code=2).err
    assert "mix the arms. Pass --to 2026-03-05 or --from 2026-03-06." in refusal
    assert result(recsys, "--to", "2026-03-05") == first_days

    recsys("rollback")
    for table in "users", "user_lists", "lists.mail":
        marks = recsys.sql(f"select distinct user_id, holdout from {table} order by all")
        assert marks == [(user, is_held_out(user, "b")) for user in USERS]
    assert recsys("experiment", "--from", "2026-03-06").err.count("Warning") == 0

    configure(recsys, salt="c")
    assert "That ends the A/B test" in recsys("rollback", 2).err


def test_first_day_after_the_split_keeps_the_users_known_before_it(recsys):
    stock(recsys)
    configure(recsys)
    recsys("run", "--direct", "--as-of", "2026-03-01")
    late_purchases = [f"{user},1,purchase,2026-03-02 12:00:00,5" for user in range(2000, 2020)]
    recsys.write("data/late.csv", HEADER + "\n".join(late_purchases) + "\n")
    output = recsys("experiment", "--from", "2026-03-05")
    treated_count = sum(not is_held_out(user) for user in USERS)
    assert f"known before 2026-03-01: {treated_count} treated" in output.out
    assert "Warning" not in output.err


def test_unknown_split_time_compares_all_users(recsys):
    stock(recsys)
    configure(recsys)
    output = recsys("experiment", "--from", "2026-03-01", "--format", "json")
    row = json.loads(output.out)[0]
    assert row["treated_users"] + row["holdout_users"] == 230
    assert "Pass its first day as --split-from" in output.err
    assert "cannot be told apart from a true effect" in output.err


def test_events_without_a_time_and_after_the_split_are_no_covariates():
    rng = np.random.default_rng(0)
    split_time = get_march_time(1)
    design = Design(date(2026, 3, 10), date(2026, 3, 20), "UTC", 0.5, split_time)
    is_control = np.arange(200) % 2 == 0
    users = rng.integers(0, 200, 4000)
    times = micros(split_time) + rng.integers(-20 * DAY, 20 * DAY, 4000)
    times[:500] = NO_TIME
    events = Events(users, users, None, None, times)
    is_unused = (times == NO_TIME) | ((times >= micros(split_time)) & (times < design.period[0]))
    tables = [
        analyze_events(subset, {"events": np.ones(len(subset))}, is_control, design).table
        for subset in (events, events[~is_unused])
    ]
    assert tables[0].equals(tables[1])


def get_march_time(day):
    return datetime(2026, 3, day, 15, tzinfo=UTC)


@pytest.fixture(scope="module")
def manifest_template(module_recsys):
    stock(module_recsys)
    configure(module_recsys)
    module_recsys("run", "--direct")
    return Workspace(module_recsys.workspace).list_runs()[0].manifest


@pytest.fixture
def find_assignment(tmp_path, manifest_template):
    """Returns a function that records runs, and finds the assignment of March 20 to 28."""

    def record_and_find(runs, split_day=None):
        """Each run is (day of March, share, salt), and optionally changes to its manifest."""
        workspace = Workspace(tmp_path)
        for day, share, salt, *changes in runs:
            holdout = Holdout.from_settings(share, salt)
            fields = {
                "generation": workspace.state.generation,
                "as_of": date(2026, 3, 1),
                "finished_at": get_march_time(day),
                "rollback_holdout": holdout,
                "servings": [Serving(since=get_march_time(day), holdout=holdout)],
            }
            run = workspace.create_run()
            run.save(manifest_template.model_copy(update=fields | dict(*changes)))
        days = date(2026, 3, 20), date(2026, 3, 28)
        return arms.find_assignment(workspace, Config(), get_march_time(28), *days, split_day)

    return record_and_find


ROLLBACK = {
    "servings": [
        Serving(since=get_march_time(2), holdout=Holdout(share=0, salt="")),
        Serving(since=get_march_time(6), holdout=Holdout(share=0.5, salt="a")),
    ]
}
FORMAT_1_BACKFILL = {"format": 1, "kind": "backfill", "servings": []}


@pytest.mark.parametrize(
    ("runs", "expected_day", "has_carryover"),
    [
        pytest.param([(2, 0.5, "a"), (9, 0.5, "a")], 2, False, id="first run"),
        pytest.param([(2, 0, ""), (9, 0.5, "")], 9, False, id="empty salt"),
        pytest.param([(2, 0.5, "b"), (9, 0.5, "a")], 9, False, id="new salt"),
        pytest.param([(2, 0.5, "a"), (9, 0.1, "a")], 2, True, id="new share"),
        pytest.param([(2, 0.5, "a"), (5, 0, ""), (9, 0.5, "a")], 2, True, id="resumed"),
        pytest.param([(2, 0, "", ROLLBACK), (4, 0, ""), (9, 0.5, "a")], 6, False, id="rollback"),
        pytest.param([(2, 0.5, "a", {"generation": -1}), (9, 0.5, "a")], 2, False, id="new source"),
        pytest.param([(2, 0.5, "a", FORMAT_1_BACKFILL), (9, 0.5, "a")], 2, False, id="format 1"),
        pytest.param([(2, 0.5, "a"), (30, 0.5, "b")], 2, False, id="changed after the last event"),
    ],
)
def test_split_time_is_the_first_serving_of_the_salt(
    find_assignment, runs, expected_day, has_carryover
):
    assignment = find_assignment(runs)
    assert assignment.split_time == get_march_time(expected_day)
    assert any("lasting effect" in warning for warning in assignment.warnings) == has_carryover


def test_split_time_is_unknown_if_an_earlier_manifest_is_missing(find_assignment, tmp_path):
    (tmp_path / "runs/00001-20260301T000000").mkdir(parents=True)
    assert find_assignment([(9, 0.5, "a")]).split_time is None
    assert find_assignment([], date(2026, 3, 1)).split_time == datetime(2026, 3, 1, tzinfo=UTC)
    assert find_assignment([], date(2026, 3, 15)).split_time == get_march_time(9)


def test_days_before_the_first_serving_need_split_from(find_assignment):
    with pytest.raises(InputError, match="Pass --from 2026-03-25, or --split-from"):
        find_assignment([(24, 0.5, "a")])
    assert find_assignment([], date(2026, 3, 20)).split_time == datetime(2026, 3, 20, tzinfo=UTC)
