"""`bought_together`: what else goes into an order with an item."""

from collections.abc import Iterator

import numpy as np

from recsys_tasks.data import matrices as mx
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.data.purchases import is_purchase
from recsys_tasks.data.sessions import groups_by_item, order_numbers
from recsys_tasks.data.statistics import fading
from recsys_tasks.evaluation.questions import Questions
from recsys_tasks.evaluation.splits import Split
from recsys_tasks.lists import signals
from recsys_tasks.lists.assembly import Source
from recsys_tasks.lists.learning import LearnedList
from recsys_tasks.models.base import Model
from recsys_tasks.models.fit_context import Context
from recsys_tasks.models.ranker.candidates import Candidates
from recsys_tasks.models.size_budget import item_candidates
from recsys_tasks.ranking.engine import Product
from recsys_tasks.ranking.neighbours import as_product, nearest, similarity
from recsys_tasks.ranking.reasons import FixedReason

CANDIDATES = 240
SIMILAR_ITEMS = 5
MAX_ORDER_SIZE = 2000  # the pairs of an order cost the square of its size
KEYS_PER_ORDER = 4  # a larger order counts no more than one of this size


class BoughtTogether(LearnedList):
    """Only items that some order held together are candidates."""

    name = "bought_together"
    is_for_users = False

    def is_supported(self, dataset: Dataset) -> bool:
        return bool((mx.row_counts(orders(dataset.everyone)[0]) > 1).any())

    def learn(self, dataset: Dataset, context: Context) -> Candidates:
        lines, days = orders(dataset)
        by_item, sizes, period = mx.tidy(lines.T), mx.row_counts(lines).clip(1), dataset.trend_days

        def shared(weights: np.ndarray, damping: float = 0) -> Product:
            """The weighted share of an item's orders that hold another, over a power of its own."""
            left = mx.scale_columns(by_item, weights)
            totals = mx.row_sums(left) + 1e-6 + weights.sum() / max(len(weights), 1)
            right = (
                mx.scale_columns(lines, (totals / totals.sum()) ** -damping) if damping else lines
            )
            return Product(mx.scale_rows(left, 1 / totals), right)

        small, season = sizes**-0.5, fading(days, 6 * period)
        rule, lift = shared(small * season), shared(small * season, 0.5)
        step = signals.strongest_steps(lift, 30)
        customers = mx.scale_rows(
            mx.binary(dataset.liked), mx.row_counts(dataset.liked).clip(1) ** -0.5
        )
        members = [
            signals.member("rule", rule, 1, "bought_together"),
            signals.member("lift", lift, 0.6),
            signals.member("lately", shared(small * fading(days, 1.5 * period)), 1),
            signals.member("small_orders", shared(season / sizes), 0.5),
            signals.member("ever", shared(small * fading(days, 30 * period)), 0.5),
            signals.member("now", shared(small * fading(days, period / 2))),
            signals.member("full_lift", shared(season / sizes, 1)),
            signals.member("count", Product(by_item, lines)),
            signals.member("two_steps", Product(step, nearest(rule, 100))),
            signals.member("two_lifts", Product(step, step)),
            signals.member(
                "embedding", signals.embedding_cosine(mx.scale_rows(lines, small * season))
            ),
            signals.member("customers", similarity(mx.tidy(customers.T))),
            signals.content_member(context),
        ]
        weights = mx.scale_rows(lines, small)
        of_items = signals.item_trends(dataset, lines.indices, mx.repeat_rows(lines, days))
        of_items["order_size"] = mx.safe_divide(
            mx.column_sums(mx.scale_rows(weights, np.log(sizes))), mx.column_sums(weights)
        )
        of_items["small_orders"] = np.log(
            mx.column_sums(mx.scale_rows(lines, fading(days, period) / sizes)) + 0.02
        )
        return signals.candidates(members, item_candidates(dataset.shape[1], CANDIDATES), of_items)

    def fallbacks(self, context: Context, served: Model) -> Iterator[Source]:
        """An item that no order has held with another takes the lists of the most similar items.

        Those items themselves are left out, since they are its alternatives.
        """
        rule = self.sources(context)[-1].scores
        assert isinstance(rule, Product)
        is_paired = rule.left @ (mx.row_counts(rule.right) > 1) > 0
        rarity = mx.column_counts(rule.right).clip(1) ** -0.5  # or best sellers would fill them all
        content = signals.content_neighbours(context)
        alike = nearest(as_product(content), SIMILAR_ITEMS, is_paired)
        alike = mx.keep(alike, mx.repeat_rows(alike, ~is_paired))
        scores = mx.tidy(mx.with_values(alike, alike.data**3) @ nearest(rule, 50, rarity))
        scores = mx.tidy(scores - scores * mx.binary(alike))
        yield Source("content", as_product(scores), FixedReason("bought_with_similar"))

    def questions(self, split: Split) -> Questions:
        """Each item of a later order asks for the others."""
        lines = orders(split.test)[0]
        lines = mx.tidy(lines[mx.row_counts(lines) > 1])
        asked = mx.scale_rows(lines, (KEYS_PER_ORDER / mx.row_counts(lines)).clip(0, 1))
        return Questions(mx.tidy(asked.T), lines, np.arange(lines.shape[0]), holds_key=True)


def orders(dataset: Dataset) -> tuple[Sparse, np.ndarray]:
    """Returns the (orders, items) lines, and each order's age in days."""
    purchases = dataset.events.take(is_purchase(dataset))
    lines, days = groups_by_item(dataset, purchases, order_numbers(purchases))
    is_kept = mx.row_counts(lines) <= MAX_ORDER_SIZE
    return mx.tidy(lines[is_kept]), days[is_kept]
