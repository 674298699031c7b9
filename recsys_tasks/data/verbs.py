"""What each user did with each item, in one word that a reason can use."""

import re

import numpy as np

from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.purchases import is_purchase
from recsys_tasks.ingest.parsing.rating_scales import compute_like_threshold
from recsys_tasks.ingest.vocabulary.spelling import to_snake_case

# Of a pair's verbs, the last of these counts. Each has a pattern for the names of event types.
PATTERNS = {
    "interested": "",
    "viewed": r"view(?<!review)|click|detail|(^|_)(open|pv)",
    "read": r"(^|_)read",
    "played": r"(^|_)play(?!list)|listen",
    "watched": r"watch(?!_?(list|later))",
    "saved": r"bookmark|save|fav|wish",
    "carted": r"cart|basket|checkout",
    "liked": r"(^|_)like|upvote|thumbs_?up",
    "bought": r"^$",
}
VERBS = list(PATTERNS)


def pair_verbs(dataset: Dataset) -> np.ndarray:
    """Returns (pairs,): a position in VERBS."""
    events, pairs = dataset.events, dataset.pairs
    verbs = np.zeros(len(events), np.int8)
    if events.type is not None and dataset.event_types is not None and events.weight is not None:
        by_type = np.array([*map(_verb_of, dataset.event_types), 0], np.int8)
        verbs = by_type[events.type] * (events.weight > 0)
    verbs[is_purchase(dataset)] = VERBS.index("bought")
    if len(verbs) > len(pairs.item):
        verbs = np.maximum.reduceat(verbs, np.cumsum(pairs.events) - pairs.events)
    if pairs.rating is not None and dataset.scale:
        lowest = dataset.like_threshold
        is_high = pairs.rating >= (
            compute_like_threshold(*dataset.scale) if lowest is None else lowest
        )
        verbs = np.maximum(verbs, is_high * np.int8(VERBS.index("liked")))
    return verbs


def _verb_of(event_type: str) -> int:
    """A name with two verbs, such as `view_cart`, has the weaker one."""
    matches = (
        k
        for k, verb in enumerate(VERBS)
        if k and re.search(PATTERNS[verb], to_snake_case(event_type))
    )
    return next(matches, 0)
