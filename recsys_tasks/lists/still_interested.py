"""`still_interested`: what a user viewed or put in the cart, and did not buy."""

import numpy as np

from recsys_tasks.data import intent, purchases
from recsys_tasks.data import matrices as mx
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.repeat_purchases import RepeatPurchases
from recsys_tasks.evaluation.questions import Questions
from recsys_tasks.evaluation.splits import Split
from recsys_tasks.lists import signals
from recsys_tasks.lists.learning import LearnedList
from recsys_tasks.models.fit_context import Context
from recsys_tasks.models.ranker.candidates import Candidates
from recsys_tasks.ranking.engine import Product
from recsys_tasks.ranking.reasons import SAME_ITEM

CANDIDATES = 120


class StillInterested(LearnedList):
    """Which of the items that a user left behind will they come back to?"""

    name = "still_interested"
    is_for_users = True

    def is_supported(self, dataset: Dataset) -> bool:
        return bool(purchases.is_purchase(dataset.everyone).any() and _is_open(dataset).any())

    def own_events(self, dataset: Dataset) -> np.ndarray:
        return _is_open(dataset)

    def learn(self, dataset: Dataset, context: Context) -> signals.Features:
        past, bought = RepeatPurchases(dataset, _is_open(dataset)), purchases.bought(dataset)
        buyers, users = mx.column_counts(bought), mx.column_counts(dataset.seen)
        of_items = signals.item_trends(dataset, past.items, past.days)
        of_items["conversion"] = (buyers + 10 * bought.nnz / max(dataset.seen.nnz, 1)) / (
            users + 10
        )
        return of_items

    def candidates(
        self, learned: signals.Features, dataset: Dataset, context: Context
    ) -> Candidates:
        past, period = RepeatPurchases(dataset, _is_open(dataset)), dataset.trend_days
        pairs = past.user, past.item
        strength = mx.values_at(dataset.seen, *pairs)
        bought = purchases.bought(dataset)
        values = {
            "rule": strength * (past.faded(4 * period) + 1e-3 / (1 + past.idle)),
            "faded_fast": past.faded(period / 2),
            "habit": past.share_of_visits(3),
            "strength": strength,
            "is_chosen": mx.values_at(mx.binary(intent.chosen(dataset)), *pairs),
            "count": past.count,
            "idle": past.idle,
            "age": past.age,
            "visits_since": past.later_visits[past.last],
        }
        members = signals.of_own_items(past.pairs, values, {"rule": 1, "habit": 0.5}, SAME_ITEM)
        # Someone who has bought a similar item may need this one no more.
        similar = Product(bought, signals.content_neighbours(context))
        members.append(signals.member("bought_similar", similar))
        of_users = {
            "visits": np.log1p(past.user_visits),
            "open_items": np.log1p(mx.row_counts(past.pairs)),
            "purchases": np.log1p(mx.row_counts(bought)),
        }
        return signals.candidates(members, CANDIDATES, learned, of_users)

    def questions(self, split: Split) -> Questions:
        """Coming back to an item is one question, and buying it is another."""
        train = split.train
        left = mx.binary(
            mx.keep(train.seen, train.is_like & (train.pair_sums(_is_open(train)) > 0))
        )
        back, sold = (
            mx.tidy(later * left)
            for later in (mx.binary(split.test.liked), purchases.bought(split.test))
        )
        return Questions.of_users(back, sold)


def _is_open(dataset: Dataset) -> np.ndarray:
    """Returns an (events,) mask of the events of likes with neither a purchase nor a rating."""
    is_open = dataset.is_like & (dataset.pair_sums(purchases.is_purchase(dataset)) == 0)
    if dataset.pairs.rating is not None:
        is_open &= np.isnan(dataset.pairs.rating)
    return np.repeat(is_open, dataset.pairs.events)
