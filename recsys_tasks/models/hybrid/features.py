"""The ranker's features, besides the members' scores. To add one, add a row to a table here."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from recsys_tasks.data import matrices as mx
from recsys_tasks.models.hybrid.feature_inputs import FeatureInputs
from recsys_tasks.models.hybrid.plan import Needs


@dataclass(frozen=True)
class Feature:
    """A number for each item, or for each user."""

    name: str
    compute: Callable[[FeatureInputs], np.ndarray]
    # Whose reason it supports: the first of these members that the hybrid has.
    credit: tuple[str, ...] = ()
    needs: Needs = Needs.NOTHING


@dataclass(frozen=True)
class Difference:
    """A feature of a candidate: an item feature minus a user feature."""

    name: str
    item_feature: str
    user_feature: str


POPULAR, TRENDING = ("popular",), ("trending", "popular")
CLOCK, PRICES, SMALL = Needs.CLOCK, Needs.PRICES, Needs.SMALL_DATA
VISITS = SMALL | Needs.TIMES

ITEM_FEATURES = [
    Feature("item_likes", lambda x: np.log1p(x.counts.likes), POPULAR),
    Feature("like_rate", lambda x: (x.counts.likes + 1) / (x.counts.users + 2), POPULAR),
    Feature("like_strength", lambda x: x.per_like(x.counts.strengths), POPULAR),
    Feature("choice_rate", lambda x: x.choice_rate(), POPULAR, Needs.EVENT_TYPES),
    Feature("audience_likes", lambda x: x.per_like(x.counts.audience)),
    Feature("audience_spread", lambda x: x.audience_spread(np.log1p(x.user_likes)), needs=SMALL),
    Feature(
        "audience_taste", lambda x: x.audience_mean(x.mean_of_likes("item_likes")), needs=SMALL
    ),
    Feature("light_users_likes", lambda x: x.item_sum(1 / x.by_like(x.user_likes)), POPULAR, SMALL),
    Feature("main_number", lambda x: x.main_number()),
    Feature("price", lambda x: x.log_price(), needs=PRICES),
    Feature("item_age", lambda x: np.log1p(x.counts.first_days), TRENDING, CLOCK),
    Feature("item_idle", lambda x: np.log1p(x.item_idle), TRENDING, CLOCK),
    Feature("like_age", lambda x: np.log1p(x.per_like(x.counts.like_days)), TRENDING, CLOCK),
    Feature("trend_shortest", lambda x: x.trend(1 / 8), TRENDING, CLOCK),
    Feature("trend_short", lambda x: x.trend(1 / 2), TRENDING, CLOCK),
    Feature("trend_long", lambda x: x.trend(2), TRENDING, CLOCK),
    Feature("trend_longest", lambda x: x.trend(8), TRENDING, CLOCK),
    Feature("momentum_short", lambda x: x.momentum(1 / 8, 1 / 2), TRENDING, CLOCK),
    Feature("momentum_medium", lambda x: x.momentum(1 / 2, 2), TRENDING, CLOCK),
    Feature("momentum_long", lambda x: x.momentum(2, 8), TRENDING, CLOCK),
    Feature(
        "recent_share", lambda x: x.decayed_likes(1 / 2) / (x.counts.likes + 1), TRENDING, CLOCK
    ),
    # Some items are what new users start with, and some are what they come back for.
    Feature("returning_share", lambda x: x.item_mean(x.like_visits > 0), POPULAR, VISITS),
    Feature("returning_trend", lambda x: x.trend_among(x.like_visits > 0), TRENDING, SMALL | CLOCK),
    Feature(
        "light_users_trend",
        lambda x: x.trend_among(x.by_like(x.user_likes) ** -0.5),
        TRENDING,
        SMALL | CLOCK,
    ),
]

USER_FEATURES = [
    Feature("user_likes", lambda x: np.log1p(x.user_likes)),
    Feature("user_idle", lambda x: np.log1p(x.user_days[1], dtype=float), needs=CLOCK),
    Feature("user_age", lambda x: np.log1p(x.user_days[0], dtype=float), needs=CLOCK),
    Feature("user_visits", lambda x: np.log1p(x.last_visit), needs=VISITS),
    Feature(
        "last_visit_likes", lambda x: np.log1p(mx.row_counts(x.last_visit_likes)), needs=VISITS
    ),
    Feature("item_age_when_liked", lambda x: x.item_age_when_liked(), needs=Needs.TIMES),
    Feature("usual_item_likes", lambda x: x.mean_of_likes("item_likes")),
    Feature("usual_audience_likes", lambda x: x.mean_of_likes("audience_likes")),
    Feature("usual_main_number", lambda x: x.mean_of_likes("main_number")),
    Feature("item_likes_spread", lambda x: x.spread_of_likes("item_likes"), needs=SMALL),
    Feature("main_number_spread", lambda x: x.spread_of_likes("main_number"), needs=SMALL),
    Feature("latest_main_number", lambda x: x.mean_of_last_visit("main_number"), needs=VISITS),
    Feature(
        "latest_audience_likes", lambda x: x.mean_of_last_visit("audience_likes"), needs=VISITS
    ),
    Feature("usual_price", lambda x: x.mean_of_likes("price"), needs=PRICES),
    Feature("usual_item_age", lambda x: x.mean_of_likes("item_age"), needs=CLOCK),
    Feature("usual_like_age", lambda x: x.mean_of_likes("like_age"), needs=CLOCK),
]

# A difference applies wherever both of its features do.
DIFFERENCES = [
    Difference("item_likes_gap", "item_likes", "usual_item_likes"),
    Difference("audience_gap", "audience_likes", "usual_audience_likes"),
    Difference("audience_to_user", "audience_likes", "user_likes"),
    Difference("main_number_gap", "main_number", "usual_main_number"),
    Difference("audience_taste_gap", "audience_taste", "usual_item_likes"),
    Difference("latest_main_number_gap", "main_number", "latest_main_number"),
    Difference("latest_audience_gap", "audience_likes", "latest_audience_likes"),
    Difference("price_gap", "price", "usual_price"),
    Difference("item_age_gap", "item_age", "usual_item_age"),
    Difference("like_age_gap", "like_age", "usual_like_age"),
    # Below 0 if the item first appeared after the user's last event.
    Difference("age_at_last_visit", "item_age", "user_idle"),
]
