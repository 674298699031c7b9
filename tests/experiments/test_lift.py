"""The intervals of a lift and the checks of a split, against scipy and by simulation."""

import runpy
from dataclasses import replace
from datetime import UTC, date, datetime
from math import inf
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from recsys_tasks.experiments.lift import (
    Lift,
    estimate_adjusted_lift,
    estimate_remaining_days,
    estimate_total_lift,
    paired_lift,
)

SIMULATION = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/ab_test.py"))
DENSE_SHOP = 6000, 0.5, 4, 1
SPARSE_SHOP = 60_000, 0.5, 0.3, 0.5


def simulate_lifts(true_lift, test_count, user_count=2000):
    rng = np.random.default_rng(0)
    shop = SIMULATION["Shop"](user_count, 0.1, 0.3, 1)
    return [SIMULATION["simulate_lifts"](rng, shop, true_lift) for _ in range(test_count)]


def simulate_analysis(shop, scenario, **design_changes):
    """Returns the analysis of a simulated test. `shop` and `scenario` are constructor arguments."""
    shop = SIMULATION["Shop"](*shop)
    events, is_held_out = SIMULATION["simulate_events"](
        np.random.default_rng(0), shop, SIMULATION["Scenario"](**scenario)
    )
    design = replace(SIMULATION["create_design"](shop), **design_changes)
    return SIMULATION["analyze_simulation"](events, is_held_out, design)


def test_a_paired_interval_ends_where_the_paired_t_test_does():
    random = np.random.default_rng(0)
    theirs = random.random(50)
    ours = 1.2 * theirs + 0.3 * random.random(50)
    lift = paired_lift(ours, theirs)
    assert lift.value == pytest.approx(ours.sum() / theirs.sum() - 1)
    for bound in lift.low, lift.high:
        assert stats.ttest_rel(ours, (1 + bound) * theirs).pvalue == pytest.approx(0.05)


def test_lists_with_hardly_a_hit_give_a_lift_with_no_upper_bound():
    ours, one_hit = np.arange(40) % 2 * 1.0, (np.arange(40) == 1) * 1.0
    assert (lift := paired_lift(ours, one_hit)).value == 19 and 0 < lift.low < 19 < lift.high == inf
    assert paired_lift(ours, 0 * ours).value == inf
    assert paired_lift(0 * ours, ours) == Lift(-1, -1, -1)


def test_of_1000_tests_with_no_effect_4_to_6_percent_report_one():
    lifts = [lift for each in simulate_lifts(0, 1000) for lift in each.values()]
    assert 0.04 <= np.mean([lift.low > 0 or lift.high < 0 for lift in lifts]) <= 0.06


def test_a_planted_lift_is_recovered():
    lifts = [each["events"] for each in simulate_lifts(0.3, 200, user_count=5000)]
    assert np.median([lift.value for lift in lifts]) == pytest.approx(0.3, abs=0.04)
    assert np.mean([lift.low < 0.3 < lift.high for lift in lifts]) > 0.92


def test_without_earlier_activity_conversion_is_tested_as_a_two_by_two_table():
    is_held_out, bought = np.arange(3000) < 1000, np.zeros(3000)
    bought[:200], bought[1000:1465] = 1, 1
    lift = estimate_adjusted_lift(bought, is_held_out, [])
    assert lift.value == pytest.approx(0.2325 / 0.2 - 1)
    known = stats.contingency.relative_risk(465, 2000, 200, 1000).confidence_interval()
    assert [1 + lift.low, 1 + lift.high] == pytest.approx(list(known), abs=0.003)


def test_earlier_activity_narrows_the_interval_and_a_bot_decides_nothing():
    random = np.random.default_rng(0)
    rates, is_held_out = random.gamma(1, 10, 4000), np.arange(4000) % 10 == 0
    before, during = random.poisson(rates, (2, 4000)) * 1.0
    plain, narrowed = (estimate_adjusted_lift(during, is_held_out, each) for each in ([], [before]))
    assert narrowed.high - narrowed.low < 0.5 * (plain.high - plain.low)
    during[0] = 1e6
    assert estimate_adjusted_lift(during, is_held_out, [before]).value == pytest.approx(
        narrowed.value, abs=0.02
    )


@pytest.mark.parametrize(
    ("treated", "held_out"), [(0, 0), (1, 1), (1, 0), (0, 1), (3, 2), (-1, -1)]
)
def test_arms_without_any_spread_have_an_interval_around_their_lift(treated, held_out):
    is_held_out = np.arange(100) < 30
    outcome = np.where(is_held_out, held_out, treated) * 1.0
    lift = estimate_adjusted_lift(outcome, is_held_out, [np.ones(100)])
    assert lift.low <= lift.value <= lift.high
    assert (lift.low > 0, lift.high < 0) == (treated > held_out, treated < held_out)


def test_the_days_needed_give_80_percent_power():
    one_standard_error = Lift(np.expm1(0.1), np.expm1(0.1 - 0.196), np.expm1(0.1 + 0.196))
    assert estimate_remaining_days(one_standard_error, 10) == 69  # 10 * 2.8 ** 2 in all
    assert estimate_remaining_days(Lift(0.2, 0.1, 0.3), 10) == 0
    assert estimate_remaining_days(Lift(0.2), 10) is None


def test_total_lift_of_binary_outcomes_has_the_wilson_interval():
    is_held_out = np.arange(3000) < 250
    lift = estimate_total_lift(np.ones(3000), is_held_out, 0.1)
    expected = stats.binomtest(2750, 3000).proportion_ci(method="wilson")
    assert lift.value == pytest.approx(2750 / 250 / 9 - 1)
    assert [1 + lift.low, 1 + lift.high] == pytest.approx(
        [fraction / (1 - fraction) / 9 for fraction in expected], rel=1e-3
    )


@pytest.mark.parametrize("shop", [DENSE_SHOP, SPARSE_SHOP])
@pytest.mark.parametrize(
    ("split_time", "is_adjusted"),
    [
        (SIMULATION["SPLIT_TIME"], True),
        (None, False),
        (datetime(2025, 1, 1, tzinfo=UTC), False),  # before the first event
        (datetime(2026, 1, 4, 6, tzinfo=UTC), False),  # six hours after it
    ],
)
def test_late_first_day_recovers_the_true_lift(shop, split_time, is_adjusted):
    analysis = simulate_analysis(
        shop, {"rate_lift": 0.4}, first_day=date(2026, 3, 15), split_time=split_time
    )
    row = analysis.table.row(0, named=True)
    assert analysis.is_adjusted == is_adjusted
    assert abs(row["lift"] - 0.4) < row["high"] - row["low"] < 0.3
    if split_time:
        assert row["verdict"] == "higher"


def test_split_time_that_is_too_late_fails_the_baseline_check():
    split_time = datetime(2026, 3, 25, tzinfo=UTC)
    analysis = simulate_analysis(
        DENSE_SHOP, {"rate_lift": 0.4}, first_day=split_time.date(), split_time=split_time
    )
    assert analysis.checks["baseline_p"].is_blocking
    assert analysis.table["verdict"][0] == "invalid"


@pytest.mark.parametrize(
    ("scenario", "expected_failures"),
    [
        ({"rate_lift": 0.25}, []),
        ({"rate_lift": -0.4}, []),
        ({"extra_visit_rate": 0.1}, []),
        ({"churn_reduction": 0.02}, []),
        ({"lost_user_fraction": 0.2}, ["dropout_p"]),
        ({"lost_user_fraction": 0.2, "rate_lift": 0.2}, ["dropout_p"]),
        ({"lost_user_fraction": 0.3, "fault_days": (14, 28)}, ["dropout_p"]),
        ({"lost_user_fraction": 1, "fault_days": (10, 11)}, ["outage_p"]),
        ({"lost_user_fraction": 1}, ["dropout_p", "outage_p"]),
    ],
)
def test_checks_block_lost_logging_and_pass_true_effects(scenario, expected_failures):
    checks = simulate_analysis(DENSE_SHOP, scenario).checks
    assert checks["dropout_p"].p_value is not None
    assert [name for name, check in checks.items() if check.is_blocking] == expected_failures


def test_dropout_without_regular_users_is_reported_as_not_tested():
    checks = simulate_analysis(SPARSE_SHOP, {"lost_user_fraction": 0.2}).checks
    assert checks["dropout_p"].p_value is None
    assert "was not tested" in checks["dropout_p"].message
    assert "one arm has lost events" in checks["new_users_p"].message


def test_interim_look_needs_more_evidence_than_the_final_one():
    tables = [
        simulate_analysis(DENSE_SHOP, {"rate_lift": 0.06}, is_interim=is_interim).table
        for is_interim in (True, False)
    ]
    assert [table["verdict"][0] for table in tables] == ["unclear", "higher"]
    assert tables[0].drop("verdict").equals(tables[1].drop("verdict"))
