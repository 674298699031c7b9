"""Estimates an A/B test's lifts from arrays of events, and runs the checks of its split."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from math import ceil

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from recsys_tasks.data.dataset import micros
from recsys_tasks.data.events import DAY, NO_TIME, Events
from recsys_tasks.data.visits import last_times
from recsys_tasks.errors import InputError
from recsys_tasks.experiments import split_checks
from recsys_tasks.experiments.lift import (
    Lift,
    estimate_adjusted_lift,
    estimate_remaining_days,
    estimate_total_lift,
)
from recsys_tasks.experiments.split_checks import SplitCheck
from recsys_tasks.workspace.lifecycle import get_start_of_day

MIN_USER_COUNT = 10
MIN_KNOWN_FRACTION = 0.1  # with fewer of all users known before the split, totals are compared
MIN_RECENT_DAYS = 28
FINAL_SIGNIFICANCE_LEVEL = 0.05
INTERIM_SIGNIFICANCE_LEVEL = 0.001  # the Haybittle-Peto boundary, for repeated looks
OLDEST_TIME = NO_TIME + 1  # excludes events without a time, which may be from after the split


@dataclass(frozen=True)
class Design:
    """The parameters of an analysis. Both `first_day` and `last_day` are included."""

    first_day: date
    last_day: date
    timezone: str
    holdout_share: float
    split_time: datetime | None  # when the arms were first treated differently; None if unknown
    is_interim: bool = False  # whether `last_day` is not a planned end

    @property
    def start_time(self) -> datetime:
        return get_start_of_day(self.first_day, self.timezone)

    @property
    def end_time(self) -> datetime:
        return get_start_of_day(self.last_day + timedelta(days=1), self.timezone)

    @property
    def baseline_end(self) -> datetime:
        return min(self.split_time or self.start_time, self.start_time)

    @property
    def day_count(self) -> int:
        return (self.last_day - self.first_day).days + 1

    @property
    def period(self) -> tuple[int, int]:
        """The half-open interval of the outcomes, in microseconds."""
        return micros(self.start_time), micros(self.end_time)

    @property
    def recent_baseline(self) -> tuple[int, int]:
        """The half-open interval of the last days before `baseline_end`, in microseconds."""
        end = micros(self.baseline_end)
        return end - max(self.day_count, MIN_RECENT_DAYS) * DAY, end


@dataclass(frozen=True)
class Analysis:
    """A table with a row for each metric, and the checks by the name of their column."""

    table: pl.DataFrame
    checks: dict[str, SplitCheck]
    is_adjusted: bool  # whether users and covariates come from the baseline


def analyze_events(
    events: Events, metrics: dict[str, np.ndarray], is_held_out: np.ndarray, design: Design
) -> Analysis:
    """Compares the arms. `metrics` has each event's value by metric; `is_held_out` is (users,).

    Users and covariates come only from before `design.split_time`. If that is unknown, or too few
    users were known by then, the arms' totals over all users are compared without covariates.
    """
    user_count = len(is_held_out)
    baseline_end = micros(design.baseline_end)
    last_baseline_times = last_times(events, user_count, baseline_end)
    is_known = last_baseline_times != NO_TIME
    is_observed = last_times(events, user_count, micros(design.end_time)) != NO_TIME
    is_adjusted = (
        design.split_time is not None
        and _has_enough_users(is_held_out[is_known])
        and bool(is_known.sum() >= MIN_KNOWN_FRACTION * is_observed.sum())
    )
    users = np.flatnonzero(is_known if is_adjusted else is_observed)
    is_control = is_held_out[users]
    arm_sizes = {"treated_users": int((~is_control).sum()), "holdout_users": int(is_control.sum())}
    if not _has_enough_users(is_control):
        raise InputError(
            f"Too few users had an event by {design.last_day}: "
            f"{arm_sizes['treated_users']:,} treated and {arm_sizes['holdout_users']:,} held out."
        )

    def sum_by_user(values: np.ndarray, interval: tuple[int, int]) -> np.ndarray:
        is_within = _is_within(events, interval)
        return np.bincount(events.user[is_within], values[is_within], user_count)[users]

    checks = _run_checks(events, is_held_out, is_known, is_observed, design, is_adjusted)
    is_blocked = any(check.is_blocking for check in checks.values())
    baseline = OLDEST_TIME, baseline_end
    activity = [
        np.log1p(sum_by_user(metrics["events"], baseline)),
        np.log1p((baseline_end - last_baseline_times[users]) / DAY),
    ]
    rows = []
    for metric, values in metrics.items():
        outcome = sum_by_user(values, design.period)
        recent_total = sum_by_user(values, design.recent_baseline)
        baseline_total = sum_by_user(values, baseline)
        if metric == "conversion":
            outcome = outcome.clip(0, 1)
            recent_total = recent_total.clip(0, 1)
            baseline_total = np.log1p(baseline_total)
        if is_adjusted:
            covariates = [recent_total, baseline_total, *activity]
            lift = estimate_adjusted_lift(outcome, is_control, covariates)
        else:
            lift = estimate_total_lift(outcome, is_control, design.holdout_share)
        rows.append(
            {
                "metric": metric,
                "treated": outcome[~is_control].mean(),
                "holdout": outcome[is_control].mean(),
                "lift": lift.value,
                "low": lift.low,
                "high": lift.high,
                "more_days": estimate_remaining_days(lift, design.day_count),
                **arm_sizes,
                **{column: check.p_value for column, check in checks.items()},
                "verdict": "invalid" if is_blocked else _get_verdict(lift, design.is_interim),
            }
        )
    return Analysis(pl.DataFrame(rows), checks, is_adjusted)


def _run_checks(
    events: Events,
    is_held_out: np.ndarray,
    is_known: np.ndarray,
    is_observed: np.ndarray,
    design: Design,
    is_adjusted: bool,
) -> dict[str, SplitCheck]:
    """Returns the checks by column name. The masks are (users,)."""
    share = design.holdout_share
    baseline_counts = _count_daily_events(events, len(is_held_out), design.recent_baseline)
    period_counts = _count_daily_events(events, len(is_held_out), design.period)
    balance = SplitCheck(None, "")
    if is_adjusted:
        balance = split_checks.check_baseline_balance(
            baseline_counts.sum(axis=1)[is_known], is_held_out[is_known]
        )
    return {
        "split_p": split_checks.check_user_ratio(
            is_held_out[is_known], share, design.baseline_end.date()
        ),
        "baseline_p": balance,
        "new_users_p": split_checks.check_new_user_ratio(
            is_held_out[is_observed & ~is_known], share
        ),
        "dropout_p": split_checks.check_dropout(
            baseline_counts, period_counts, is_held_out, design.first_day
        ),
        "outage_p": split_checks.check_outage(
            baseline_counts, period_counts, is_held_out, share, design.first_day
        ),
    }


def _has_enough_users(is_held_out: np.ndarray) -> bool:
    return len(is_held_out) >= MIN_USER_COUNT and bool(0 < is_held_out.mean() < 1)


def _is_within(events: Events, interval: tuple[int, int]) -> np.ndarray:
    start, end = interval
    return (events.times >= start) & (events.times < end)


def _count_daily_events(events: Events, user_count: int, interval: tuple[int, int]) -> csr_array:
    """Returns (users, days): the number of events in each 24 hours of `interval`."""
    start, end = interval
    is_within = _is_within(events, interval)
    days = (events.times[is_within] - start) // DAY
    return csr_array(
        (np.ones(len(days), np.int32), (events.user[is_within], days)),
        shape=(user_count, ceil((end - start) / DAY)),
    )


def _get_verdict(lift: Lift, is_interim: bool) -> str:
    level = INTERIM_SIGNIFICANCE_LEVEL if is_interim else FINAL_SIGNIFICANCE_LEVEL
    if lift.p_value is None or lift.p_value >= level:
        return "unclear"
    return "higher" if lift.value > 0 else "lower"
