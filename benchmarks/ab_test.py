"""Simulates A/B tests, and measures the error rates of `recsys experiment`."""

import argparse
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from recsys_tasks.data.dataset import micros
from recsys_tasks.data.events import DAY, Events
from recsys_tasks.experiments.analysis import Analysis, Design, analyze_events
from recsys_tasks.experiments.lift import Lift, estimate_adjusted_lift

SPLIT_TIME = datetime(2026, 3, 1, tzinfo=UTC)
BASELINE_DAYS = 56
TEST_DAYS = 28


@dataclass(frozen=True)
class Shop:
    """A population whose users have log-normally distributed rates."""

    user_count: int
    holdout_share: float
    mean_rate: float  # visits or orders per user in TEST_DAYS
    log_rate_sigma: float

    def sample_users(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Returns whether each user is held out, and each user's rate."""
        is_held_out = rng.random(self.user_count) < self.holdout_share
        sigma = self.log_rate_sigma
        return is_held_out, self.mean_rate * rng.lognormal(-(sigma**2) / 2, sigma, self.user_count)


@dataclass(frozen=True)
class Scenario:
    """The true effects on treated users, and the logging faults of held-out users."""

    rate_lift: float = 0
    extra_visit_rate: float = 0  # added to each treated user's rate, as a fraction of the mean
    churn_reduction: float = 0  # subtracted from CHURN_FRACTION
    lost_user_fraction: float = 0
    lost_event_fraction: float = 0
    fault_days: tuple[int, int] = (0, TEST_DAYS)  # a half-open interval


CHURN_FRACTION = 0.1  # of users, who have no visit after the split
INTERVAL_SHOPS = {
    "2,000 users, half held out": Shop(2000, 0.5, 0.3, 1.0),
    "2,000 users, a tenth held out": Shop(2000, 0.1, 0.3, 1.0),
    "20,000 uneven users, 5% held out": Shop(20_000, 0.05, 0.1, 1.5),
}
CHECK_SHOPS = {
    "2,000 users, 4 visits, half held out": Shop(2000, 0.5, 4, 1.0),
    "20,000 users, 2 visits, a tenth held out": Shop(20_000, 0.1, 2, 1.0),
    "20,000 users, 0.3 visits, half held out": Shop(20_000, 0.5, 0.3, 1.0),
}
SCENARIOS = {
    "no effect": Scenario(),
    "true +20%": Scenario(rate_lift=0.2),
    "true +50%": Scenario(rate_lift=0.5),
    "true +10%, the same visits added for each user": Scenario(extra_visit_rate=0.1),
    "true churn of 8% for 10%": Scenario(churn_reduction=0.02),
    "a fifth of held-out users lost": Scenario(lost_user_fraction=0.2),
    "a fifth lost from day 15": Scenario(lost_user_fraction=0.2, fault_days=(14, TEST_DAYS)),
    "a tenth of held-out users lost": Scenario(lost_user_fraction=0.1),
    "the held-out arm lost for 2 days": Scenario(lost_user_fraction=1, fault_days=(10, 12)),
    "a fifth of held-out events lost": Scenario(lost_event_fraction=0.2),
}


def simulate_lifts(rng: np.random.Generator, shop: Shop, true_lift: float) -> dict[str, Lift]:
    """Returns each metric's estimated lift, where treated users order `true_lift` more often."""
    is_held_out, rates = shop.sample_users(rng)

    def sample_metrics(rates: np.ndarray) -> dict[str, np.ndarray]:
        orders = rng.poisson(rates)
        amounts = rng.lognormal(3, 1, orders.sum())
        revenue = np.bincount(np.repeat(np.arange(len(rates)), orders), amounts, len(rates))
        return {"conversion": (orders > 0) * 1.0, "events": orders * 1.0, "revenue": revenue}

    baseline = sample_metrics(3 * rates)
    outcomes = sample_metrics(rates * np.where(is_held_out, 1, 1 + true_lift))
    activity = np.log1p(baseline["events"])
    return {
        metric: estimate_adjusted_lift(outcome, is_held_out, [baseline[metric], activity])
        for metric, outcome in outcomes.items()
    }


def simulate_events(
    rng: np.random.Generator, shop: Shop, scenario: Scenario
) -> tuple[Events, np.ndarray]:
    """Returns the logged events, and whether each user is held out. A visit has 2 on average."""
    is_held_out, rates = shop.sample_users(rng)
    treated_rates = rates * (1 + scenario.rate_lift) + scenario.extra_visit_rate * shop.mean_rate
    churn_probabilities = CHURN_FRACTION - scenario.churn_reduction * ~is_held_out
    is_retained = rng.random(shop.user_count) >= churn_probabilities
    test_rates = np.where(is_held_out, rates, treated_rates) * is_retained
    user_indexes = np.arange(shop.user_count, dtype=np.int32)
    baseline_users = np.repeat(user_indexes, rng.poisson(rates * BASELINE_DAYS / TEST_DAYS))
    test_users = np.repeat(user_indexes, rng.poisson(test_rates))
    users = np.r_[baseline_users, test_users]
    days = np.r_[
        rng.uniform(-BASELINE_DAYS, 0, len(baseline_users)),
        rng.uniform(0, TEST_DAYS, len(test_users)),
    ]
    visit_lengths = rng.geometric(0.5, len(users))
    users = np.repeat(users, visit_lengths)
    days = np.repeat(days, visit_lengths)
    is_lost = (rng.random(shop.user_count) < scenario.lost_user_fraction)[users]
    is_lost |= rng.random(len(users)) < scenario.lost_event_fraction
    fault_start, fault_end = scenario.fault_days
    is_lost &= is_held_out[users] & (days >= fault_start) & (days < fault_end)
    times = micros(SPLIT_TIME) + (days * DAY).astype(np.int64)
    return Events(users, np.zeros_like(users), None, None, times)[~is_lost], is_held_out


def create_design(shop: Shop, skipped_days: int = 0, day_count: int = TEST_DAYS) -> Design:
    """Returns the design that reads the first `day_count` days, except the first `skipped_days`."""
    first_day = SPLIT_TIME.date() + timedelta(skipped_days)
    last_day = SPLIT_TIME.date() + timedelta(day_count - 1)
    return Design(first_day, last_day, "UTC", shop.holdout_share, SPLIT_TIME)


def analyze_simulation(events: Events, is_held_out: np.ndarray, design: Design) -> Analysis:
    return analyze_events(events, {"events": np.ones(len(events))}, is_held_out, design)


def simulate_results(
    rng: np.random.Generator, shop: Shop, scenario: Scenario, design: Design, test_count: int
) -> pl.DataFrame:
    """Returns the row of the metric `events` for each of `test_count` tests."""
    tables = [
        analyze_simulation(*simulate_events(rng, shop, scenario), design).table
        for _ in range(test_count)
    ]
    return pl.concat(tables, how="vertical_relaxed")


def report_intervals(rng: np.random.Generator, test_count: int, true_lift: float) -> None:
    for name, shop in INTERVAL_SHOPS.items():
        null_results = [simulate_lifts(rng, shop, 0) for _ in range(test_count)]
        effect_results = [simulate_lifts(rng, shop, true_lift) for _ in range(test_count)]
        for metric in null_results[0]:
            null_lifts = [result[metric] for result in null_results]
            false_rate = np.mean([not lift.low <= 0 <= lift.high for lift in null_lifts])
            line = f"{name}, {metric}: {false_rate:.1%} false effects"
            if metric != "conversion":  # its true lift is less than that of the orders
                lifts = [result[metric] for result in effect_results]
                coverage = np.mean([lift.low <= true_lift <= lift.high for lift in lifts])
                median = np.median([lift.value for lift in lifts])
                line += f"; {true_lift:.0%} is found as {median:.1%}, coverage {coverage:.1%}"
            print(line)


def report_late_reads(rng: np.random.Generator, test_count: int, true_lift: float) -> None:
    for name, shop in CHECK_SHOPS.items():
        design = create_design(shop, skipped_days=TEST_DAYS // 2)
        split_times = {
            "recorded": SPLIT_TIME,
            "unknown": None,
            "before the first event": SPLIT_TIME - timedelta(BASELINE_DAYS),
        }
        for label, split_time in split_times.items():
            results = simulate_results(
                rng, shop, Scenario(true_lift), replace(design, split_time=split_time), test_count
            )
            coverage = ((results["low"] <= true_lift) & (results["high"] >= true_lift)).mean()
            print(
                f"{name}, split time {label}: {true_lift:.0%} is found as "
                f"{results['lift'].median():.1%}, coverage {coverage:.1%}, "
                f"no verdict {(results['verdict'] == 'invalid').mean():.1%}"
            )


def report_checks(rng: np.random.Generator, test_count: int, _true_lift: float) -> None:
    for name, shop in CHECK_SHOPS.items():
        for label, scenario in SCENARIOS.items():
            results = simulate_results(rng, shop, scenario, create_design(shop), test_count)
            print(
                f"{name}, {label}: no verdict {(results['verdict'] == 'invalid').mean():.1%}, "
                f"dropout not tested {results['dropout_p'].is_null().mean():.1%}"
            )


def report_daily_looks(rng: np.random.Generator, test_count: int, _true_lift: float) -> None:
    name, shop = next(iter(CHECK_SHOPS.items()))
    false_interval_count = 0
    false_verdict_count = 0
    for _ in range(test_count):
        events, is_held_out = simulate_events(rng, shop, Scenario())
        designs = [
            replace(create_design(shop, day_count=day_count), is_interim=day_count < TEST_DAYS)
            for day_count in range(1, TEST_DAYS + 1)
        ]
        results = pl.concat(
            [analyze_simulation(events, is_held_out, design).table for design in designs],
            how="vertical_relaxed",
        )
        false_interval_count += ((results["low"] > 0) | (results["high"] < 0)).any()
        false_verdict_count += results["verdict"].is_in(["higher", "lower"]).any()
    print(
        f"{name}, no effect, read daily: an interval excludes 0 in "
        f"{false_interval_count / test_count:.1%} of tests, a verdict is false in "
        f"{false_verdict_count / test_count:.1%}"
    )


REPORTS = {
    "intervals": report_intervals,
    "late-reads": report_late_reads,
    "checks": report_checks,
    "daily-looks": report_daily_looks,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", nargs="?", choices=REPORTS, default="intervals")
    parser.add_argument("--tests", type=int, default=1000)
    parser.add_argument("--lift", type=float, default=0.2)
    arguments = parser.parse_args()
    REPORTS[arguments.report](np.random.default_rng(0), arguments.tests, arguments.lift)


if __name__ == "__main__":
    main()
