"""The default weight and the kind of action of each event type."""

import re
from collections.abc import Iterable, Mapping
from itertools import pairwise

import polars as pl

from recsys_tasks.ingest.vocabulary import actions
from recsys_tasks.ingest.vocabulary.spelling import to_name_key
from recsys_tasks.ingest.vocabulary.term_lists import load_term_lists, normalize_phrase, to_term_key

# The default weight and the action of each category of event_types.toml.
CATEGORY_MEANINGS = {
    "impression": (0.0, actions.IMPRESSION),
    "view": (1.0, actions.PASSIVE),
    "share": (2.0, actions.PASSIVE),
    "comment": (3.0, actions.PASSIVE),
    "like": (2.0, actions.APPROVAL),
    "save": (3.0, actions.APPROVAL),
    "checkout": (5.0, actions.APPROVAL),
    "purchase": (5.0, actions.PURCHASE),
    "removal": (0.0, actions.REMOVAL),
    "unlike": (0.0, actions.DISLIKE),
    "dislike": (-2.0, actions.DISLIKE),
    "return": (-5.0, actions.RETURN),
}
# Maps the term key of an event type's name to its weight and action.
KNOWN_TYPES = {
    to_term_key(name): CATEGORY_MEANINGS[category]
    for category, names in load_term_lists("event_types.toml").items()
    for name in names
}
INFLECTION_SUFFIXES = ("", "s", "d", "ed")
# In a file name these more often have another meaning, as in `open_orders`.
AMBIGUOUS_FILE_NAME_TYPES = {"open", "detail", "delete"}
# Matches the event types that carry a rating, such as `rated` and `review`.
RATING_EVENT = r"(?i)(^|[\W_])(rat(e|ed|ing)|review(ed)?|scored?)s?($|[\W_])"
# If several words of a name are known, the first of these actions applies: `click_dislike` is a
# dislike, and `view_return_policy` is a view.
PRECEDENCE = (
    actions.DISLIKE,
    actions.REMOVAL,
    actions.IMPRESSION,
    actions.PASSIVE,
    actions.RETURN,
    actions.APPROVAL,
    actions.PURCHASE,
)


def get_weight_and_action(word: str) -> tuple[float, int] | None:
    """Return the weight and action of `word`, also of forms such as `returns` and `unsaved`."""
    if known_stems := _list_known_stems(word):
        return KNOWN_TYPES[known_stems[0]]
    negated_meaning = get_weight_and_action(word[2:]) if word.startswith("un") else None
    if negated_meaning and negated_meaning[1] == actions.APPROVAL:
        return CATEGORY_MEANINGS["removal"]
    return None


def _list_known_stems(word: str) -> list[str]:
    """Return the keys of `KNOWN_TYPES` of which `word` is an inflection."""
    stems = (to_term_key(word).removesuffix(suffix) for suffix in INFLECTION_SUFFIXES)
    return [stem for stem in stems if stem in KNOWN_TYPES]


def _get_default_meaning(name: str) -> tuple[float | None, int | None]:
    """Return the default weight and action of the event type `name`. Each is None if unknown.

    A compound name such as `order_refunded` is matched word by word, so that it is no like. It gets
    a weight only if that weight is zero or negative.
    """
    key = to_term_key(to_name_key(name))
    if key in KNOWN_TYPES:
        return KNOWN_TYPES[key]
    meanings = filter(None, map(get_weight_and_action, [key, *normalize_phrase(name).split()]))
    weight_by_action = {action: weight for weight, action in meanings}
    for action in PRECEDENCE:
        if action in weight_by_action:
            weight = weight_by_action[action]
            return (weight if weight <= 0 else None), action
    return None, None


def find_event_type(words: list[str]) -> str | None:
    """Return the known event type in the `words` of a file name, such as `view` in `item_views`."""
    phrases = ["".join(words), *map("".join, pairwise(words)), *words]
    stems = [stem for phrase in phrases for stem in _list_known_stems(phrase)]
    type_by_action = {
        KNOWN_TYPES[stem][1]: stem
        for stem in reversed(stems)
        if stem not in AMBIGUOUS_FILE_NAME_TYPES
    }
    return next((type_by_action[action] for action in PRECEDENCE if action in type_by_action), None)


def is_known_type(name: str) -> bool:
    """Return whether the event type `name` has a known action or carries a rating."""
    return _get_default_meaning(name)[1] is not None or bool(re.search(RATING_EVENT, name))


def get_event_type_weights(
    types: Iterable[str], configured: Mapping[str, float]
) -> dict[str, float]:
    """Return the `configured` or else default weight of each of `types` that has either."""
    weight_by_key = {to_name_key(name): weight for name, weight in configured.items()}
    weights = {
        name: weight_by_key.get(to_name_key(name), _get_default_meaning(name)[0]) for name in types
    }
    return {name: weight for name, weight in weights.items() if weight is not None}


def _infer_action(name: str, weight: float) -> int:
    """Return the action that the event type `name` implies, unless `weight` contradicts it."""
    action = _get_default_meaning(name)[1]
    if action == actions.IMPRESSION:
        return actions.IMPRESSION if weight == 0 else actions.PASSIVE
    if action is not None and action >= actions.REMOVAL:
        return action if weight <= 0 else actions.PASSIVE
    if weight <= 0:
        return actions.DISLIKE if weight < 0 else actions.PASSIVE
    if action is not None:
        return action
    if weight >= CATEGORY_MEANINGS["purchase"][0]:
        return actions.PURCHASE
    if weight >= CATEGORY_MEANINGS["like"][0]:
        return actions.APPROVAL
    return actions.PASSIVE


def with_weights(
    events: pl.LazyFrame, types: list[str], weights: Mapping[str, float]
) -> pl.LazyFrame:
    """Multiply `weight` by the weight of each event's type, and add `action` and `units`.

    Events without an `event` column get no new columns; a null weight becomes 1.
    """
    columns = events.collect_schema().names()
    quantity = pl.col("weight").fill_null(1) if "weight" in columns else pl.lit(1, pl.Float32)
    if "event" not in columns:
        return events.with_columns(weight=quantity) if "weight" in columns else events
    action_by_type = {name: _infer_action(name, weights.get(name, 1)) for name in types}
    type_weight = pl.col("event").replace_strict(weights, default=1, return_dtype=pl.Float32)
    action = pl.col("event").replace_strict(
        action_by_type, default=actions.UNTYPED, return_dtype=pl.Int8
    )
    is_return = (quantity < 0) & action.is_between(actions.PASSIVE, actions.PURCHASE)
    return events.with_columns(
        # A negative quantity means a return, whether the type is a return or a purchase.
        weight=pl.when(type_weight < 0).then(quantity.abs()).otherwise(quantity) * type_weight,
        action=pl.when(is_return).then(actions.RETURN).otherwise(action).cast(pl.Int8),
        units=quantity.abs(),
    )
