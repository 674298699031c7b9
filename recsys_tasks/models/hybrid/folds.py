"""Folds for the ranker: an earlier state of the data, and what users liked after it."""

from collections.abc import Iterator

import numpy as np

from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.visits import visit_numbers
from recsys_tasks.evaluation import splits
from recsys_tasks.evaluation.splits import Split

WINDOWS, WINDOW_SHARE, WINDOW_EVENTS = 6, 0.05, 200_000
# A sample has all the latest events, so its windows are those of the whole, up to this many times
# its own.
MAX_STRETCH = 5
VISIT_FOLDS, VISIT_SHARE = 5, 0.2
RANDOM_FOLDS = 7
LATE_SHARE, MIN_LATE_USERS = 0.25, 500


def windows(dataset: Dataset, share: float | None = None) -> Iterator[Split]:
    """Yields windows of time, the latest first. The visits that begin in each are its labels."""
    events = len(dataset.events) * min(1 / dataset.sample_share, MAX_STRETCH)
    size = min((share or WINDOW_SHARE) * events, WINDOW_EVENTS)
    for _ in range(WINDOWS):
        if not dataset.has_times or size >= len(dataset.events):
            return
        split = splits.at_time(dataset, splits.holdout_start(dataset, size / len(dataset.events)))
        yield split
        dataset = split.train


def visit_folds(dataset: Dataset) -> Iterator[Split]:
    """Yields each user's latest visits, then the visits before those, and so on."""
    for _ in range(VISIT_FOLDS):
        if not dataset.has_times:
            return
        split = splits.last_visits(dataset, VISIT_SHARE)
        yield split
        dataset = split.train


def random_folds(dataset: Dataset) -> Iterator[Split]:
    """Yields random shares of each user's items, with no item in two of them."""
    return (splits.at_random(dataset, 1 / RANDOM_FOLDS, part) for part in range(RANDOM_FOLDS))


def early_and_late(split: Split) -> tuple[Split, Split]:
    """Divides a fold in two, for data too large to fit the members to a second one.

    The late part has the users who came back last. The early part has what the others did up to
    then. Without times, users are divided at random.
    """
    events = split.test.events
    at = np.zeros(len(events), int) if events.at is None else events.at
    users, starts = np.unique(events.user, return_index=True)
    if not len(users):
        return split, split
    first_at = np.minimum.reduceat(at, starts)
    order = np.lexsort((np.random.default_rng(0).random(len(users)), first_at))
    count = max(LATE_SHARE * len(order), min(MIN_LATE_USERS, len(order) / 2))
    late = order[int(len(order) - count) :]
    is_late = np.isin(events.user, users[late])
    return split.testing_only(~is_late & (at <= first_at[late[0]])), split.testing_only(is_late)


def next_visits(split: Split) -> Split:
    """Keeps only each user's first visit in a window: the one that sees the night's list."""
    return split.testing_only(visit_numbers(split.test.events) == 0)
