"""`ItemCounts`: what is known of each item from all users. The counts of parts add up."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from recsys_tasks.common.parallel import side_by_side
from recsys_tasks.common.serialization import Serializable
from recsys_tasks.data import ids, intent, statistics
from recsys_tasks.data import matrices as mx
from recsys_tasks.ingest.vocabulary.actions import PASSIVE

if TYPE_CHECKING:
    from recsys_tasks.data.dataset import Dataset

HALF_LIVES = 1 / 8, 1 / 2, 2, 8  # of `ItemCounts.faded`, as multiples of `trend_days`
EXTREMES = {"first_days": np.maximum, "last_days": np.minimum, "lowest_rating": np.minimum}


@dataclass(frozen=True)
class ItemCounts(Serializable):
    """Arrays have the shape (items,), and leave out anonymous visits, unless they say otherwise."""

    choice_events: np.ndarray  # approvals and purchases
    users: np.ndarray
    likes: np.ndarray
    chosen: np.ndarray  # the likes that have a choice among their events
    strengths: np.ndarray  # the sum over the likes
    like_days: np.ndarray  # the sum of the likes' ages
    audience: np.ndarray  # the sum over the likes of the log of their user's number of likes
    # The sum of the strengths, each times a random number of its user that has variance 1. So the
    # squared differences of two nights' sums add up to about the likes that changed (Alon et al.,
    # 1996).
    sketch: np.ndarray
    ratings: np.ndarray
    rating_sums: np.ndarray
    lowest_rating: np.ndarray  # (1,): of all items, or 0 if that is lower
    sales: np.ndarray  # (3, items): money, units, and the units times their squared price
    views: np.ndarray
    first_days: np.ndarray  # since the first event; 0 if there is none
    last_days: np.ndarray  # since the last event; infinite if there is none
    presence: np.ndarray  # see `presence`
    # These count anonymous visits too.
    everyones_likes: np.ndarray
    faded: np.ndarray  # (HALF_LIVES, items): likes that fade with their age
    trend: np.ndarray  # see `statistics.trend_votes`

    @classmethod
    def of(cls, part: Dataset) -> ItemCounts:
        """Counts the events that `part` itself holds."""
        liked, everyone, width = part.liked, part.everyone, part.shape[1]

        def over_likes(values: np.ndarray) -> np.ndarray:
            return mx.column_sums(mx.with_values(liked, values))

        def over_likers(by_user: np.ndarray) -> np.ndarray:
            return mx.repeat_rows(liked, by_user.astype(np.float32))

        signs, ages = (ids.draws(part.user_ids, 1) - 0.5) * 12**0.5, part.like_ages

        def of_known_users() -> dict[str, np.ndarray]:
            first_days, last_days = statistics.days_since(part, part.pairs.item, width)
            return {
                "choice_events": mx.bincount(part.events.item[intent.is_choice(part)], width),
                "users": mx.column_counts(part.seen),
                "likes": mx.column_counts(liked),
                "chosen": mx.column_counts(intent.chosen(part)),
                "strengths": mx.column_sums(liked),
                "like_days": over_likes(ages),
                "audience": over_likes(over_likers(np.log1p(mx.row_counts(liked)))),
                "sketch": over_likes(over_likers(signs) * liked.data),
                "ratings": mx.column_counts(part.ratings),
                "rating_sums": mx.column_sums(part.ratings),
                "lowest_rating": part.ratings.data.min(initial=0, keepdims=True),
                "sales": _sales(part),
                "views": _count_views(part),
                "first_days": first_days,
                "last_days": last_days,
            }

        def of_everyone() -> dict[str, np.ndarray]:
            faded = (statistics.decayed_likes(everyone, k * part.trend_days) for k in HALF_LIVES)
            return {
                "presence": presence(part),
                "everyones_likes": mx.column_counts(everyone.liked),
                "faded": np.array([mx.column_sums(likes) for likes in faded]),
                "trend": statistics.trend_votes(everyone, everyone.trend_days),
            }

        first, second = side_by_side(of_known_users, of_everyone)
        return cls(**first, **second)

    @property
    def events(self) -> np.ndarray:
        return self.presence[0]

    def __add__(self, other: ItemCounts) -> ItemCounts:
        return ItemCounts(
            **{
                name: EXTREMES.get(name, np.add)(values, getattr(other, name))
                for name, values in vars(self).items()
            }
        )


def presence(part: Dataset) -> np.ndarray:
    """Returns (3, items): the events of known users, the anonymous ones, and the real of those."""
    counts, width = np.zeros((3, part.shape[1])), part.shape[1]
    counts[0] = mx.bincount(part.events.item, width)
    if events := part.anonymous:
        # A line with no customer and no money, or a negative quantity, corrects the stock.
        is_real = np.ones(len(events), bool) if events.weight is None else events.weight > 0
        if events.amount is not None and events.action is None:
            is_real &= events.amount != 0
        counts[1:] = mx.bincount(events.item, width), mx.bincount(events.item[is_real], width)
    return counts


def _sales(part: Dataset) -> np.ndarray:
    events, width = part.events, part.shape[1]
    if events.amount is None:
        return np.zeros((3, width))
    units = np.ones(len(events)) if events.quantity is None else events.quantity
    is_sale = (events.amount > 0) & (units > 0)
    items = events.item[is_sale]
    money = events.amount[is_sale].astype(np.float64)
    columns = money, units[is_sale], money**2 / units[is_sale]
    return np.array([np.bincount(items, column, width) for column in columns])


def _count_views(part: Dataset) -> np.ndarray:
    events = part.events
    items = events.item[:0] if events.action is None else events.item[events.action == PASSIVE]
    return mx.bincount(items, part.shape[1])
