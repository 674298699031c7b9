"""Relative lifts, with their 95% confidence intervals."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil, expm1, inf, log1p, sqrt

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri, stdtr, stdtrit

MAX_LOG_RATIO = 12
EPSILON = 1e-18
SMALLEST_LIFT = 0.01  # a test is not kept running to find a smaller one


@dataclass(frozen=True)
class Lift:
    """0.1 is a tenth more. An interval that the data cannot bound above ends at infinity."""

    value: float
    low: float = -1.0
    high: float = inf
    p_value: float | None = None  # two-sided, against a lift of 0; only for randomised arms


def relative(ours: float, theirs: float) -> float:
    """Returns how much more `ours` is, as a share of `theirs`."""
    return float(ours / theirs - 1) if theirs > 0 else inf if ours > 0 else 0.0


def paired_lift(ours: np.ndarray, theirs: np.ndarray) -> Lift:
    """Returns the lift of the mean, where both arrays are of the same users or orders.

    The interval holds each ratio r for which a paired t-test of `ours - r * theirs` finds no
    difference (Fieller, 1954).
    """
    means, count = np.array([ours.mean(), theirs.mean()]), len(ours)
    value = relative(*means)
    if np.array_equal(ours, theirs):
        return Lift(0.0, 0.0, 0.0)
    if count < 2:
        return Lift(value)
    spread = stdtrit(count - 1, 0.975) ** 2 * np.cov(ours, theirs) / count
    (c, b), (_, a) = np.outer(means, means) - spread  # the bounds solve a r² - 2 b r + c = 0
    far = b + sqrt(max(b * b - a * c, 0))
    return Lift(value, relative(c, far) if c > 0 else -1.0, relative(far, a) if a > 0 else inf)


def estimate_adjusted_lift(
    outcome: np.ndarray, is_held_out: np.ndarray, covariates: list[np.ndarray]
) -> Lift:
    """Returns the lift of the treated users' mean outcome. Each array has a value for each user.

    Regression on `covariates` narrows the interval (CUPED; Deng et al., 2013). Neither they nor
    the selection of the users may depend on the treatment.
    """
    counts = np.array([(~is_held_out).sum(), is_held_out.sum()])
    smaller_fraction = counts.min() / counts.sum()
    outcome = winsorize(outcome, smaller_fraction)
    covariates = [winsorize(covariate, smaller_fraction) for covariate in covariates]
    design = np.column_stack(
        [~is_held_out, is_held_out, *(covariate - covariate.mean() for covariate in covariates)]
    )
    coefficients, _, rank, _ = np.linalg.lstsq(design, outcome)
    totals = np.bincount(is_held_out, outcome)
    if not (totals > 0).any():
        return Lift(0.0)
    means = np.where(totals > 0, coefficients[:2].clip(0), 0)
    is_binary = np.isin(outcome, (0, 1)).all()

    def get_unit_variance(mean: np.ndarray) -> np.ndarray:
        return (mean * (1 - mean)).clip(0) if is_binary else mean

    degrees = len(outcome) - rank
    expected = counts @ get_unit_variance(totals.clip(0) / counts)
    residual = np.square(outcome - design @ coefficients).sum() * len(outcome) / degrees
    dispersion = residual / expected if expected and residual > EPSILON else 1.0
    return _invert_score_test(
        means, counts, lambda mean: dispersion * get_unit_variance(mean), degrees
    )


def estimate_total_lift(outcome: np.ndarray, is_held_out: np.ndarray, holdout_share: float) -> Lift:
    """Returns the lift of the arms' totals, each divided by its assignment probability.

    A user with an outcome of 0 has no influence, so it is valid even if the treatment decides
    which users are observed (Horvitz and Thompson, 1952).
    """
    probabilities = np.array([1 - holdout_share, holdout_share])
    outcome = winsorize(outcome, probabilities.min())
    totals = np.bincount(is_held_out, outcome, 2).clip(0)
    if not totals.any():
        return Lift(0.0)
    dispersion = np.square(outcome).sum() / totals.sum()
    degrees = max(int(np.count_nonzero(outcome)) - 1, 1)
    return _invert_score_test(
        totals / probabilities, probabilities, lambda mean: dispersion * mean, degrees
    )


def _invert_score_test(
    means: np.ndarray,
    sizes: np.ndarray,
    get_variance: Callable[[np.ndarray], np.ndarray],
    degrees: int,
) -> Lift:
    """Returns the lift, with each ratio that a score test accepts. Arrays are (treated, held out).

    Welch's test would reject too often, as a small arm usually lacks its share of large outcomes.
    """
    treated_mean, holdout_mean = means

    def compute_score(log_ratio: float) -> float:
        ratio = np.exp(log_ratio)
        null_means = sizes @ means / (sizes @ [ratio, 1]) * np.array([ratio, 1])
        variance = get_variance(null_means) / sizes @ [1, ratio**2]
        return float((treated_mean - ratio * holdout_mean) / sqrt(variance + EPSILON))

    def find_bound(score: float, default: float) -> float:
        if not compute_score(MAX_LOG_RATIO) < score < compute_score(-MAX_LOG_RATIO):
            return default
        return expm1(brentq(lambda x: compute_score(x) - score, -MAX_LOG_RATIO, MAX_LOG_RATIO))

    critical_score = stdtrit(degrees, 0.975)
    return Lift(
        relative(treated_mean, holdout_mean),
        find_bound(critical_score, -1.0),
        find_bound(-critical_score, inf),
        float(2 * stdtr(degrees, -abs(compute_score(0)))),
    )


def winsorize(values: np.ndarray, smaller_fraction: float) -> np.ndarray:
    """Clips the most extreme values, so that one bot or wholesaler cannot decide a test.

    The arm with `smaller_fraction` of the users expects two of them. They are at most 5% of the
    nonzero values.
    """
    count = int(min(2 / smaller_fraction, np.count_nonzero(values) / 20))
    ordered = np.partition(values, [count, -count - 1])
    return values.clip(min(ordered[count], 0), ordered[-count - 1])


def estimate_remaining_days(lift: Lift, days: int) -> int | None:
    """Returns how many more days would give a lift of this size an 80% chance to show.

    It is 0 once the interval excludes 0, and None while that is unbounded. It assumes that the
    interval narrows with the root of the days.
    """
    if lift.low > 0 or lift.high < 0:
        return 0
    if lift.low <= -1 or lift.high == inf:
        return None
    error = (log1p(lift.high) - log1p(lift.low)) / (2 * ndtri(0.975))
    needed = max(abs(log1p(lift.value)), SMALLEST_LIFT) / (ndtri(0.975) + ndtri(0.8))
    return max(ceil(days * ((error / needed) ** 2 - 1)), 0)
