"""The path that every list takes: pins, then one source after another until it is full."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from recsys_tasks.models.base import Model
from recsys_tasks.models.fit_context import Context
from recsys_tasks.models.popular import Popular
from recsys_tasks.ranking.engine import Product, ScoreSource
from recsys_tasks.ranking.list_builder import ListBuilder
from recsys_tasks.ranking.reasons import Explanations, FixedReason, Reason, merge_explanations
from recsys_tasks.ranking.rules import PinnedItems
from recsys_tasks.ranking.top_n import EMPTY, Lists

PINNED = "pinned"


@dataclass(frozen=True)
class Source:
    """Scores that a list can be filled from."""

    name: str
    scores: ScoreSource
    reason: Reason
    min_score: float = 0

    @classmethod
    def of(cls, context: Context, model: Model) -> Source:
        scorer = context.fit(model)
        return cls(model.name, context.ranked(scorer.users), scorer.reason, scorer.min_score)


# It is a function, so that a fallback is fitted only if some list needs it.
type Sources = Callable[[], Iterable[Source]]


@dataclass(frozen=True)
class Assembled:
    """Finished lists of products, and where each entry came from."""

    rows: np.ndarray  # the user or the product that each list belongs to
    lists: Lists
    origins: np.ndarray  # (rows, n): a position in `names`, `reasons` and `builders`
    names: list[str]
    reasons: list[Reason]
    builders: list[ListBuilder]  # a pin's allows fewer variants than the list's own

    def explain(self) -> Explanations:
        return merge_explanations(self.reasons, self.origins, self.rows, self.lists)


def assemble(
    builder: ListBuilder,
    sources: Sources,
    rows: np.ndarray,
    pins: Iterable[PinnedItems] = (),
    any_item: Source | None = None,
) -> Assembled:
    """Returns the list of each of `rows`. A pin that no source scores is taken from `any_item`."""
    pins = [pin for pin in pins if pin.rank <= builder.n]
    lists, origins = Lists.empty(len(rows), builder.n), np.zeros((len(rows), builder.n), np.int8)
    builders = [builder.within(pin.mask, pin.conditions) for pin in pins]
    for number, narrow in enumerate(builders):
        is_one_product = (narrow.allowed.bounds > 0).sum() <= 1
        chain = [] if any_item and is_one_product else [next(iter(sources()))]
        _add_one(lists, origins, number, narrow, [*chain, *filter(None, [any_item])], rows)
    names: list[str] = [PINNED] * len(pins)
    reasons: list[Reason] = [FixedReason(PINNED)] * len(pins)
    for source in sources():
        if len(names):
            longer = builder.fill(lists, source.scores, rows, source.min_score)
        else:
            longer = builder.top(source.scores, rows, source.min_score)
        origins[longer.filled & ~lists.filled] = len(names)
        lists, names, reasons = longer, [*names, source.name], [*reasons, source.reason]
        builders.append(builder)
        if lists.filled.all():
            break
    if pins:
        lists, origins = _move_pins(lists, origins, np.array([pin.rank for pin in pins]))
    return Assembled(rows, lists, origins, names, reasons, builders)


def trending(context: Context, rows: int) -> Source:
    """Returns a source that scores every product, the same for each of so many rows."""
    model = Popular(ranking="trending")
    scorer = context.fit(model)
    assert isinstance(scorer.users, Product)
    return Source(model.name, Product.same_for_all(rows, scorer.users.right[0]), scorer.reason)


def _add_one(
    lists: Lists,
    origins: np.ndarray,
    number: int,
    builder: ListBuilder,
    chain: list[Source],
    rows: np.ndarray,
) -> None:
    """Appends one item to each list, in place. The lists have at most `number` entries so far."""
    lengths, narrow = lists.filled.sum(axis=1), replace(builder, n=number + 1, diversity=0)
    waiting = np.arange(len(rows))
    for source in chain:
        longer = narrow.fill(
            lists[waiting, : number + 1], source.scores, rows[waiting], source.min_score
        )
        at = waiting, lengths[waiting]
        lists[at], origins[at] = longer[np.arange(len(waiting)), at[1]], number
        waiting = waiting[lists.items[at] == EMPTY]


def _move_pins(lists: Lists, origins: np.ndarray, ranks: np.ndarray) -> tuple[Lists, np.ndarray]:
    """Moves the pinned entries from the start of each list to their ranks, or else to its end."""
    is_pin, places = lists.filled & (origins < len(ranks)), np.arange(origins.shape[1])
    # How many other entries come before each entry. A pin wins a tie.
    others = places - is_pin.sum(axis=1, keepdims=True)
    before = np.where(is_pin, ranks[origins.clip(max=len(ranks) - 1)] - 1 - places, others)
    order = np.argsort(np.where(lists.filled, before, np.inf), axis=1, kind="stable")
    at = np.arange(len(order))[:, None], order
    lists, origins, is_pin = lists[at], origins[at], is_pin[at]
    for place in places[-2::-1]:  # a pin takes the next entry's score, so that scores do not rise
        moves = is_pin[:, place] & lists.filled[:, place + 1]
        lists.scores[moves, place] = lists.scores[moves, place + 1]
    if len(places) > 1:
        is_last = is_pin & ~np.roll(lists.filled & (places > 0), -1, axis=1) & (places > 0)
        lists.scores[is_last] = np.minimum(lists.scores, np.roll(lists.scores, 1, axis=1))[is_last]
    return lists, origins
