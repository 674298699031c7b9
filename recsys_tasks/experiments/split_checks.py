"""Tests whether the arms of an A/B test differ in a way that a lift does not explain."""

from dataclasses import dataclass
from datetime import date, timedelta
from itertools import product

import numpy as np
from scipy.sparse import csr_array
from scipy.special import lambertw
from scipy.stats import binom, binomtest, hypergeom, mannwhitneyu

from recsys_tasks.experiments.lift import winsorize

SIGNIFICANCE_LEVEL = 0.001
MIN_RATE_RATIO = 0.5  # a true effect is assumed to at most halve or double an arm's activity
MAX_RETENTION_EFFECT = 0.03  # the fraction of regular users that a true effect may keep or lose
MIN_ACTIVE_FRACTION = 0.8  # a cohort is regular if this fraction is active in at least one arm
MIN_COHORT_SIZE = 30  # in each arm
COHORT_ACTIVE_DAYS = (1, 2, 4, 8, 16)  # each cohort's minimum number of active days in the baseline
ARM_NAMES = ("treated", "held-out")


@dataclass(frozen=True)
class SplitCheck:
    """A test's result. `p_value` is None if the data does not allow the test."""

    p_value: float | None
    message: str
    is_blocking: bool = False  # whether it invalidates the verdicts


def check_user_ratio(is_held_out: np.ndarray, holdout_share: float, day: date) -> SplitCheck:
    """Tests for a sample ratio mismatch among the users with an event before `day`."""
    if not len(is_held_out):
        return SplitCheck(None, f"The arms' sizes were not tested: no event is before {day}.")
    p_value, summary = _test_ratio(is_held_out, holdout_share)
    summary = f"Of the users known before {day}, {summary}"
    if p_value >= SIGNIFICANCE_LEVEL:
        return SplitCheck(p_value, f"{summary} That does not test the logging since then.")
    message = (
        f"The split's ratio is wrong, so do not trust this result. {summary} Either one arm's "
        "events are missing from the source, or the split began earlier: see --split-from."
    )
    return SplitCheck(p_value, message, is_blocking=True)


def check_new_user_ratio(is_held_out: np.ndarray, holdout_share: float) -> SplitCheck:
    """Tests the ratio of new users. It never blocks, as the lists can cause a first event."""
    if not len(is_held_out):
        return SplitCheck(None, "")
    p_value, summary = _test_ratio(is_held_out, holdout_share)
    message = f"Of the users first seen since, {summary}"
    if p_value < SIGNIFICANCE_LEVEL:
        message += (
            " If the lists cannot cause a user's first event, one arm has lost events and the "
            "result is wrong. If they can, this may be a true effect."
        )
    return SplitCheck(p_value, message)


def check_baseline_balance(event_counts: np.ndarray, is_held_out: np.ndarray) -> SplitCheck:
    """Runs an A/A test on each user's `event_counts` from before the split."""
    if not np.ptp(event_counts):
        return SplitCheck(1.0, "")
    p_value = float(mannwhitneyu(event_counts[is_held_out], event_counts[~is_held_out]).pvalue)
    if p_value >= SIGNIFICANCE_LEVEL:
        return SplitCheck(p_value, "")
    message = (
        f"The arms' activity differed before the split (p = {p_value:.1g}), so do not trust this "
        "result. If the shop used this split earlier, pass its first day as --split-from."
    )
    return SplitCheck(p_value, message, is_blocking=True)


def check_dropout(
    baseline_counts: csr_array, period_counts: csr_array, is_held_out: np.ndarray, first_day: date
) -> SplitCheck:
    """Tests whether regular users of one arm stop having events. The counts are (users, days).

    Each cohort is tested from `first_day`, and over the period's last half and last quarter, with
    a Bonferroni correction.
    """
    baseline_active_days = baseline_counts.count_nonzero(axis=1)
    day_count = period_counts.shape[1]
    results = []
    for offset in sorted({0, day_count // 2, day_count * 3 // 4}):
        window = period_counts[:, offset:]
        activity = np.stack([window.sum(axis=1), window.count_nonzero(axis=1)])
        for min_days, arm in product(COHORT_ACTIVE_DAYS, (0, 1)):
            is_in_cohort = baseline_active_days >= min_days
            if result := _test_dropout(activity[:, is_in_cohort], is_held_out[is_in_cohort] == arm):
                results.append((*result, arm, offset))
    if not results:
        return SplitCheck(
            None,
            "Whether users of one arm stopped being logged was not tested: too few users are "
            "active regularly.",
        )
    p_value, inactive_fraction, reference_fraction, arm, offset = min(results)
    p_value = min(p_value * len(results), 1.0)
    if p_value >= SIGNIFICANCE_LEVEL:
        message = f"No excess of regular users without events was found (p = {p_value:.2g})."
        return SplitCheck(p_value, message)
    message = (
        f"Events seem to be missing, so do not trust this result: {inactive_fraction:.1%} of the "
        f"regular {ARM_NAMES[arm]} users have none from {first_day + timedelta(offset)} on, "
        f"against {reference_fraction:.1%} in the other arm (p = {p_value:.1g}). A lower event "
        "rate does not explain that. Either they are no longer logged, or they really left."
    )
    return SplitCheck(p_value, message, is_blocking=True)


def check_outage(
    baseline_counts: csr_array,
    period_counts: csr_array,
    is_held_out: np.ndarray,
    holdout_share: float,
    first_day: date,
) -> SplitCheck:
    """Tests for a day on which one arm's active users drop. The counts are (users, days).

    They must be below MIN_RATE_RATIO of both the other arm's and their own upper quartile, so a
    campaign in the other arm is no outage.
    """
    arm_masks = np.stack([~is_held_out, is_held_out]).astype(np.int32)
    active_counts = arm_masks @ period_counts.sign()  # (arms, days)
    all_days = np.hstack([arm_masks @ baseline_counts.sign(), active_counts])
    has_dropped = active_counts <= MIN_RATE_RATIO * np.quantile(all_days, 0.75, 1, keepdims=True)
    probabilities = np.array([[1 - holdout_share], [holdout_share]])
    min_fractions = MIN_RATE_RATIO * probabilities / (1 - (1 - MIN_RATE_RATIO) * probabilities)
    p_values = binom.cdf(active_counts, active_counts.sum(axis=0), min_fractions)
    # In a small test, an arm without any event is significant only over the whole period.
    active_user_count = np.count_nonzero(period_counts.count_nonzero(axis=1))
    is_empty = ~active_counts.any(axis=1)
    p_values[is_empty, 0] = binom.cdf(0, active_user_count, min_fractions[is_empty, 0])
    p_values[~has_dropped] = 1
    arm, offset = np.unravel_index(p_values.argmin(), p_values.shape)
    p_value = min(float(p_values.min()) * p_values.size, 1.0)
    if p_value >= SIGNIFICANCE_LEVEL:
        message = f"No day was found on which one arm lost most of its events (p = {p_value:.2g})."
        return SplitCheck(p_value, message)
    message = (
        f"Events seem to be missing, so do not trust this result: on "
        f"{first_day + timedelta(int(offset))}, {active_counts[arm, offset]:,} {ARM_NAMES[arm]} "
        f"users have an event, against {active_counts[1 - arm, offset]:,} in the other arm "
        f"(p = {p_value:.1g})."
    )
    return SplitCheck(p_value, message, is_blocking=True)


def _test_ratio(is_held_out: np.ndarray, holdout_share: float) -> tuple[float, str]:
    """Returns a binomial test's p-value, and a clause that reports it."""
    p_value = float(binomtest(int(is_held_out.sum()), len(is_held_out), holdout_share).pvalue)
    return p_value, (
        f"{is_held_out.mean():.1%} are held out, for {holdout_share:.1%} intended "
        f"(p = {p_value:.2g})."
    )


def _test_dropout(activity: np.ndarray, is_tested: np.ndarray) -> tuple[float, float, float] | None:
    """Returns a one-sided p-value, and the inactive fractions of the tested and the other arm.

    `activity` is (2, users): event counts and active days. Returns None if the cohort is too small
    or not regular.

    If a fraction s of users is inactive and an effect multiplies each user's Poisson rate by
    r < 1, then at most s ** r is inactive, for any distribution of rates (Jensen's inequality).
    Fisher's exact test compares the tested arm with that bound.
    """
    is_inactive = activity[0] == 0
    tested_count = int(is_tested.sum())
    reference_count = len(is_tested) - tested_count
    if min(tested_count, reference_count) < MIN_COHORT_SIZE:
        return None
    reference_fraction = float(is_inactive[~is_tested].mean())
    if 1 - reference_fraction < MIN_ACTIVE_FRACTION:
        return None
    rate_ratio = _estimate_rate_ratio(activity[:, ~is_inactive], is_tested[~is_inactive])
    max_fraction = 1 - (1 - reference_fraction**rate_ratio) * (1 - MAX_RETENTION_EFFECT)
    inactive_count = int(is_inactive[is_tested].sum())
    total_inactive_count = inactive_count + round(max_fraction * reference_count)
    p_value = hypergeom.sf(inactive_count - 1, len(is_tested), total_inactive_count, tested_count)
    return float(p_value), inactive_count / tested_count, reference_fraction


def _estimate_rate_ratio(activity: np.ndarray, is_tested: np.ndarray) -> float:
    """Returns the tested arm's rate over the other's, clipped to [MIN_RATE_RATIO, 1].

    `activity` has only active users, whose rate does not change if other users are lost. Of the
    ratios of event counts and of active days, the lower is used.
    """
    if not is_tested.any():
        return 1.0
    smaller_fraction = min(is_tested.mean(), 1 - is_tested.mean())
    ratios = [1.0]
    for counts in activity:
        clipped_counts = winsorize(counts, smaller_fraction)
        if reference_rate := _fit_truncated_poisson(clipped_counts[~is_tested]):
            ratios.append(_fit_truncated_poisson(clipped_counts[is_tested]) / reference_rate)
    return max(min(ratios), MIN_RATE_RATIO)


def _fit_truncated_poisson(counts: np.ndarray) -> float:
    """Returns the maximum likelihood rate of a zero-truncated Poisson distribution."""
    mean = counts.mean()
    return float(mean + lambertw(-mean * np.exp(-mean)).real) if mean > 1 else 0.0
