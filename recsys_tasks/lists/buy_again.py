"""`buy_again`: a user's own purchases, by how due they are."""

from dataclasses import dataclass

import numpy as np

from recsys_tasks.common.serialization import Serializable
from recsys_tasks.data import matrices as mx
from recsys_tasks.data import purchases
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.data.repeat_purchases import RepeatPurchases
from recsys_tasks.evaluation.questions import Questions
from recsys_tasks.evaluation.splits import Split
from recsys_tasks.lists import signals
from recsys_tasks.lists.learning import LearnedList
from recsys_tasks.models.fit_context import Context
from recsys_tasks.models.peers import nearest_peers
from recsys_tasks.models.ranker.candidates import Candidates, Member
from recsys_tasks.ranking.engine import Product
from recsys_tasks.ranking.neighbours import similarity
from recsys_tasks.ranking.reasons import SAME_ITEM

CANDIDATES, PEERS = 240, 100


@dataclass(frozen=True)
class Habits(Serializable):
    """What the training users show about how each item is bought again."""

    of_items: signals.Features
    usual_gap: float
    item_gap: np.ndarray
    peers: tuple[Sparse, Sparse] | None  # their tastes and their recent habits, on small data


class BuyAgain(LearnedList):
    """Which of their own purchases is a user due to repeat?"""

    name = "buy_again"
    is_for_users = True

    def is_supported(self, dataset: Dataset) -> bool:
        return bool(purchases.is_purchase(dataset).any())

    def own_events(self, dataset: Dataset) -> np.ndarray:
        return purchases.is_purchase(dataset)

    def learn(self, dataset: Dataset, context: Context) -> Habits:
        past = RepeatPurchases(dataset, self.own_events(dataset))
        of_items = signals.item_trends(dataset, past.items, past.days)
        of_items |= {"repeat_rate": past.item_repeat_rate, "item_gap": np.log(past.item_gap)}
        of_items |= {f"surge_{k}": past.item_surge(dataset.trend_days * k) for k in (0.25, 1, 4)}
        peers = (_tastes(past), _visit_shares(past, 8)) if context.budget.costly_members else None
        return Habits(of_items, past.usual_gap, past.item_gap, peers)

    def candidates(self, learned: Habits, dataset: Dataset, context: Context) -> Candidates:
        past, of_items = RepeatPurchases(dataset, self.own_events(dataset)), learned.of_items
        past.usual_gap, past.item_gap = learned.usual_gap, learned.item_gap
        due, habit = past.idle / past.gap, past.share_of_visits(16)
        visits_since_first = past.later_visits[past.first] + 1
        trend = np.exp(of_items["momentum_season"][past.item])
        values = {
            # It rises until the usual gap has passed, and falls once the habit seems to have ended.
            "rule": np.sqrt(habit * (past.count - 0.9))
            * (due.clip(0, 1) + 0.1)
            / (due - 1).clip(1),
            "habit": habit,
            "habit_now": past.share_of_visits(1.5),
            "habit_lately": past.share_of_visits(5),
            "habit_ever": past.share_of_visits(100),
            "habit_in_season": habit * trend,
            "share_since_first": past.count / (visits_since_first + 1),
            "faded": past.faded(past.usual_gap),
            "faded_fast": past.faded(past.usual_gap / 4),
            "count": past.count,
            "idle": past.idle,
            "age": past.age,
            "visits_since": past.later_visits[past.last],
            "due": due,
            "due_for_item": past.idle / past.item_gap[past.item],
            "gap": past.gap,
            "gap_spread": past.gap_spread,
            "last_units": past.units[past.last] * past.count / past.sums(past.units),
        }
        shares = {"rule": 0.5, "habit": 1, "habit_lately": 0.5, "habit_in_season": 1}
        members = signals.of_own_items(past.pairs, values, shares, SAME_ITEM)
        members += _from_others(past, learned, context)
        pair_count, size = mx.row_counts(past.pairs), past.user_sums(past.count)
        idle, age = np.full(dataset.shape[0], past.days.max(initial=0)), np.zeros(dataset.shape[0])
        np.minimum.at(idle, past.user, past.idle)
        np.maximum.at(age, past.user, past.age)
        of_users = {
            "visits": np.log1p(past.user_visits),
            "user_items": np.log1p(pair_count),
            "user_repeats": 1 - mx.safe_divide(pair_count, size),
            "basket_size": np.log1p(mx.safe_divide(size, past.user_visits)),
            "user_idle": np.log1p(idle),
            "user_gap": np.log1p(age / past.user_visits.clip(1)),
        }
        return signals.candidates(members, CANDIDATES, of_items, of_users)

    def questions(self, split: Split) -> Questions:
        again = mx.tidy(purchases.bought(split.test) * purchases.bought(split.train))
        return Questions.of_users(again)


def _from_others(past: RepeatPurchases, learned: Habits, context: Context) -> list[Member]:
    """Returns members for the user's purchases of similar items, and for similar users' habits."""
    now, usually = _visit_shares(past, 2), _visit_shares(past, 30)
    similar = signals.content_neighbours(context)
    scores = {"similar_now": Product(now, similar), "similar_usually": Product(usually, similar)}
    if learned.peers:
        tastes, lately = learned.peers
        peers = nearest_peers(similarity(_tastes(past), others=tastes), PEERS, context)
        scores["peers"] = Product(peers, lately)
    return [signals.member(name, each) for name, each in scores.items()]


def _visit_shares(past: RepeatPurchases, half_life: float) -> Sparse:
    return mx.with_values(past.pairs, past.share_of_visits(half_life))


def _tastes(past: RepeatPurchases) -> Sparse:
    return mx.with_values(past.pairs, np.sqrt(past.share_of_visits(30)))
