"""Visits, and the splits that hold out only later ones, against naive references."""

import numpy as np
import pytest
from builders import events

from recsys_tasks import from_frames
from recsys_tasks.data.events import DAY
from recsys_tasks.data.visits import VISIT_GAP, later_visits, visit_numbers
from recsys_tasks.evaluation import splits


def bursts(seed):
    """Pauses of minutes, hours and days, and events at the same time."""
    random, rows = np.random.default_rng(seed), []
    for user in range(40):
        days = np.cumsum(random.choice([0, 0.01, 0.2, 0.5, 2], random.integers(1, 25)))
        rows += [(user, int(random.integers(30)), float(day)) for day in days]
    return from_frames(events(rows, "at"))


def visits_of(data, user):
    """The user's visits, each as a list of times."""
    visits = []
    for at in sorted(data.events.at[data.events.user == user]):
        if not visits or at - visits[-1][-1] > VISIT_GAP:
            visits.append([])
        visits[-1].append(at)
    return visits


def times_of(found, user):
    return sorted(found.at[found.user == user])


@pytest.mark.parametrize("seed", range(3))
def test_visits_are_numbered_and_cut_as_a_plain_loop_does_it(seed):
    data = bursts(seed)
    numbers, moment = visit_numbers(data.events), data.oldest_time + 3 * DAY
    later, left_out = later_visits(data.events, 40, moment), 0
    for user in range(40):
        visits = visits_of(data, user)
        assert [
            times_of(data.events.take(numbers == k), user) for k in range(len(visits))
        ] == visits
        expected = [
            at for visit in visits for at in visit if visit[0] >= moment or at > moment + VISIT_GAP
        ]
        assert times_of(later, user) == expected
        left_out += sum(at >= moment for visit in visits for at in visit) - len(expected)
    assert left_out


def test_each_users_last_visits_are_held_out_whole_and_never_the_first():
    data = bursts(0)
    split = splits.last_visits(data, 0.2)
    for user in range(40):
        visits, train, test = (visits_of(part, user) for part in (data, split.train, split.test))
        assert train + test == visits
        assert train and bool(test) == (len(visits) > 1)


def test_random_parts_hold_out_different_items_and_leave_each_user_one():
    data = bursts(0)
    parts = [splits.at_random(data, 0.25, part) for part in range(4)]
    times_held_out = sum(part.test.liked.toarray() > 0 for part in parts)
    assert times_held_out.max() == 1 and times_held_out.sum() > 0.95 * data.liked.nnz
    assert all(len(set(part.train.events.user)) == 40 for part in parts)
