"""The default learns what users do when they come back, and reports how well it will do that."""

from collections import Counter

import numpy as np
import polars as pl
import pytest
from builders import events, fitted

from recsys_tasks import from_frames
from recsys_tasks.data import matrices as mx
from recsys_tasks.data.visits import VISIT_GAP
from recsys_tasks.models.hybrid import transitions

MINUTE = 1 / 24 / 60
SHELVES, SHELF_SIZE, JUMP = 30, 12, 7


def browsing(users, visits, days):
    """In a sitting, users go along one shelf. On their next visit, they are JUMP shelves on.

    Returns the events, and the shelf of each user's last visit.
    """
    random, rows, last = np.random.default_rng(0), [], {}
    for user in range(users):
        shelf, day = int(random.integers(SHELVES)), random.uniform(0, days)
        for _ in range(visits[user % len(visits)]):
            shelf, day = (shelf + JUMP) % SHELVES, day + random.uniform(1, 9)
            if day > days:
                break
            start, last[user] = int(random.integers(SHELF_SIZE)), shelf
            for step in range(6):
                item = shelf * SHELF_SIZE + (start + step) % SHELF_SIZE
                rows.append((user, item, day + step * MINUTE))
    return events(rows, "at"), last


def validation(model):
    return model.recommender.context.fit(model.model).validation


@pytest.mark.parametrize(
    ("users", "visits", "days"),
    [(500, [5], 60), (600, [1, 2, 1, 3], 300)],
    ids=["users often come back", "few come back within a window"],
)
def test_the_list_follows_the_next_visit_and_not_the_next_click(users, visits, days):
    rows, last = browsing(users, visits, days)
    served = fitted(from_frames(rows), "hybrid", 5).recommend()
    moved = (served["item_id"] // SHELF_SIZE - served["user_id"].replace_strict(last)) % SHELVES
    assert (moved == JUMP).mean() > 0.9
    assert (moved == 0).mean() < 0.02


def test_the_reported_accuracy_is_what_then_happens_and_counts_a_user_once():
    rows, _ = browsing(900, [8], 60)
    cut = rows["at"].quantile(0.85)
    past, later = rows.filter(pl.col("at") < cut), rows.filter(pl.col("at") >= cut)
    model = fitted(from_frames(past), "hybrid", 10)
    reported = validation(model).scores["ranker"]
    assert 100 < reported.users < past["user_id"].n_unique()

    visit = later.filter(pl.col("at") < pl.col("at").min().over("user_id") + pl.duration(hours=1))
    visit = visit.filter(pl.len().over("user_id") == 6).join(past, on="user_id", how="semi")
    hits = model.recommend().join(visit, on=["user_id", "item_id"])
    gain = (1 / np.log2(hits["rank"].to_numpy() + 1)).sum() / visit["user_id"].n_unique()
    happened = gain / (1 / np.log2(np.arange(2, 8))).sum()
    assert reported.ndcg == pytest.approx(happened, abs=1.5 * reported.margin)


def test_a_ranker_that_learned_what_no_longer_holds_is_not_served():
    """Users went back to old items until the last days, and since then only to the newest hits."""
    random, rows = np.random.default_rng(0), []
    for day in range(80):
        for user in random.choice(2000, 150, replace=False):
            item = random.integers(40) if day < 76 else 40 + random.integers(4)
            rows.append((int(user), int(item), day + random.random()))
    # Before that, the users who rushed to those hits never came back.
    rows += [(2000 + k, 40 + k % 4, 20 + k / 50) for k in range(2800)]
    chosen = validation(fitted(from_frames(events(rows, "at")), "hybrid"))
    assert chosen.chosen != "ranker"
    assert chosen.scores[chosen.chosen].ndcg > 2 * chosen.scores["ranker"].ndcg


def test_where_nobody_comes_back_no_accuracy_is_claimed():
    model = fitted(from_frames(browsing(200, [1], 60)[0]), "hybrid")
    assert (validation(model).chosen, validation(model).scores) == ("blend", {})


@pytest.mark.parametrize("seed", range(3))
def test_transitions_equal_a_plain_count_of_steps(seed):
    random, rows = np.random.default_rng(seed), []
    for user in range(30):
        items = random.permutation(25)[: random.integers(1, 25)]
        days = np.cumsum(random.choice([0, 0.01, 1], len(items)))
        stars = random.choice([1.0, 5.0, 5.0], len(items))
        rows += [(user, int(i), s, float(d)) for i, s, d in zip(items, stars, days, strict=True)]
    data = from_frames(events(rows, "rating", "at"))
    nearby, next_visit = Counter(), Counter()
    for _, history in data.event_table().group_by("user_id"):
        items, at, stars = history["item_id"], history["at"].dt.epoch("us"), history["rating"]
        for a, b in np.ndindex(len(items), len(items)):
            if a == b or stars[b] < 5:
                continue
            if abs(b - a) <= transitions.STEPS:
                forward = 1 / (b - a) if b > a else transitions.BACKWARD / (a - b)
                nearby[items[a], items[b]] += (
                    transitions.SIMULTANEOUS if at[a] == at[b] else forward
                )
            opens = next((k for k in range(a + 1, b + 1) if at[k] - at[k - 1] > VISIT_GAP), None)
            if opens and b - opens < transitions.STEPS:
                next_visit[items[a], items[b]] += ((b - a) * (b - opens + 1)) ** -0.5
    counts = mx.column_counts(data.seen)
    found = transitions.Transitions(data, counts)
    for weights, steps in (found.nearby(25), nearby), (found.next_visit(25), next_visit):
        expected = np.zeros((25, 25))
        for (a, b), total in steps.items():
            expected[a, b] = total * (counts[a] + 2) ** -0.7 * counts[b] ** -0.3
        assert weights.toarray() == pytest.approx(expected, rel=1e-4)
