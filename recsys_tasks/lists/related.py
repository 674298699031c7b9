"""`related`: what people who look at an item turn to next."""

from collections.abc import Iterator

import numpy as np

from recsys_tasks.data import matrices as mx
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.data.statistics import fading
from recsys_tasks.data.steps import Steps
from recsys_tasks.evaluation.questions import Questions
from recsys_tasks.evaluation.splits import Split
from recsys_tasks.lists import signals
from recsys_tasks.lists.assembly import Source
from recsys_tasks.lists.learning import LearnedList
from recsys_tasks.lists.similar_items import neighbours
from recsys_tasks.models.base import Model
from recsys_tasks.models.fit_context import Context
from recsys_tasks.models.ranker.candidates import CONTENT, Candidates
from recsys_tasks.models.size_budget import item_candidates
from recsys_tasks.models.tfidf import Tfidf
from recsys_tasks.ranking.engine import Product
from recsys_tasks.ranking.neighbours import nearest, similarity

CANDIDATES = 160
# The weight of an item at each distance in a session. At 0 are the events of the same time.
NEARBY = {0: 0.2} | {d: 1 / d for d in range(1, 5)} | {-d: 0.6 / d for d in range(1, 5)}


class Related(LearnedList):
    """The candidates come from the steps within sessions, and from content."""

    name = "related"
    is_for_users = False

    def is_supported(self, dataset: Dataset) -> bool:
        return dataset.has_times or dataset.events.session is not None

    def learn(self, dataset: Dataset, context: Context) -> Candidates:
        steps = Steps(dataset)
        moments, days, sessions = steps.moments, steps.days, steps.sessions
        by_item, counts = mx.tidy(moments.T), mx.column_counts(sessions)

        def share(ahead: Sparse, half_life: float, damping: float = 0) -> Product:
            """How much of what is `ahead` of an item is another, over a power of that one's count.

            `half_life` is a multiple of `trend_days`.
            """
            left = mx.scale_columns(by_item, fading(days, half_life * dataset.trend_days))
            totals = mx.row_sums(left) + 1
            right = mx.scale_columns(ahead, totals**-damping) if damping else ahead
            return Product(mx.scale_rows(left, 1 / totals), right)

        nearby, next_, last = map(steps.around, (NEARBY, {1: 1.0}, {-1: 1.0}))
        rule, lately, lift = share(nearby, 30), share(nearby, 4), share(nearby, np.inf, 0.5)
        small = mx.scale_rows(sessions, mx.row_counts(sessions).clip(1) ** -0.5)
        together = Product(mx.scale_rows(mx.tidy(small.T), 1 / (counts + 1)), small)
        step, last_step = signals.strongest_steps(lift, 40), nearest(rule, 60)
        two_steps = Product(step, last_step)
        # No session need have held both items of these, so their reason only calls them similar.
        indirect = {
            "two_steps": (two_steps, 1),
            "two_steps_lately": (Product(step, nearest(lately, 60)), 0.5),
            "three_steps": (Product(signals.strongest_steps(two_steps, 30), last_step), 0.5),
        }
        members = [
            signals.member("rule", rule, 1, "related"),
            signals.member("lately", lately, 0.3, "related"),
            signals.member("together", together, 0.5, "related"),
            signals.member("lift", lift),
            signals.member("next", share(next_, 30)),
            signals.member("last", share(last, 30)),
            signals.member("shared_neighbours", similarity(step)),
            *(signals.member(name, *each, "similar", CONTENT) for name, each in indirect.items()),
            signals.content_member(context, 0.3),
        ]
        of_items = signals.item_trends(dataset, moments.indices, mx.repeat_rows(moments, days))
        visits = mx.column_sums(moments) + 2
        of_items["arrivals"] = (mx.column_sums(next_) + 1) / visits
        of_items["departures"] = (mx.column_sums(last) + 1) / visits
        of_items["returns"] = (counts + 2) / visits
        return signals.candidates(members, item_candidates(dataset.shape[1], CANDIDATES), of_items)

    def fallbacks(self, context: Context, served: Model) -> Iterator[Source]:
        return (neighbours(context, model) for model in (served, context.settings(Tfidf)))

    def questions(self, split: Split) -> Questions:
        """Each item of a later session asks for what came right after it."""
        steps = Steps(split.test)
        here = mx.binary(steps.moments)
        after = mx.binary(steps.around({1: 1}))
        after = mx.tidy(after - after * here)
        return Questions(mx.tidy(steps.moments.T), mx.keep(after, after.data > 0), steps.session)
