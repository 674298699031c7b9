"""Scores the words of a header as a property of an event, such as its time, rating or price.

A header has a head word and qualifiers. In `transaction_timestamp` the head says that it is a time,
and the qualifier that it is the event's time, and not the customer's date of birth.
"""

from recsys_tasks.ingest.vocabulary import words as classes
from recsys_tasks.ingest.vocabulary.event_types import get_weight_and_action
from recsys_tasks.ingest.vocabulary.header_splitting import Words
from recsys_tasks.ingest.vocabulary.score_levels import CERTAIN, LIKELY, POSSIBLE

OTHER_TIME = -1  # the score of a time that is not the event's, even if its values are dates
LATER_STEP_TIME = LIKELY - 1
AUXILIARY_VERBS = ("is", "has", "was", "did")
NON_RATING_WORDS = frozenset().union(
    classes.RATING_QUALIFIERS,
    classes.ID_WORDS,
    classes.TIME_SCORES,
    classes.TYPE_WORDS,
    classes.OTHER_PARTIES,
    {"text", "votes"},
)


def score_price(words: Words) -> int:
    """Score a header as the price paid for one unit. A list price or a price range gets 0."""
    qualifiers = set(words) - {"price"} - classes.CURRENCIES
    expected = {"unit", "each", "per", "line", "sale", "sales", "selling", "paid", "net"}
    if "price" not in words or not qualifiers <= expected | classes.ITEM_NOUNS:
        return 0
    return CERTAIN + 10 if qualifiers else CERTAIN


def score_amount(words: Words) -> int:
    """Score a header as a line's total. Tax, shipping, discounts and order totals get 0."""
    terms = set(words) - classes.CURRENCIES
    expected = {"line", "net", "gross", "paid", "price", "value", "sale", "purchase", "transaction"}
    heads = terms & {"amount", "revenue", "sales", "spend", "total", "subtotal"}
    if not heads or not terms - heads <= expected | classes.ITEM_NOUNS or score_price(words):
        return 0
    if terms & {"line", "item", "revenue", "sales"}:
        return 70 + len(terms & {"net", "line"})
    return 50


def score_rating(words: Words) -> int:
    qualifiers = set(words).difference(classes.RATING_SCORES)
    if words == ("rate",):
        return CERTAIN
    if qualifiers & NON_RATING_WORDS:
        return 0
    if score := max((classes.RATING_SCORES.get(word, 0) for word in words), default=0):
        if qualifiers <= {"user", "book", "movie", "review"}:
            return score
        expected = {"my", "value", *classes.USER_NOUNS, *classes.ITEM_NOUNS}
        is_another_score = "score" in words and not qualifiers <= expected
        return POSSIBLE if is_another_score else 50 - len(qualifiers)
    if qualifiers & classes.OPINION_WORDS and not qualifiers & (classes.OTHER_TOPICS - {"review"}):
        expected = {
            *classes.OPINION_WORDS,
            *classes.ALL_USER_NOUNS,
            "is",
            "up",
            "my",
            "review",
            "value",
        }
        return POSSIBLE + 10 if qualifiers <= expected else POSSIBLE
    return POSSIBLE if is_event_value(words) or find_action(words) is not None else 0


def is_event_value(words: Words) -> bool:
    """Return whether a header is like `EVENT_VALUE`, whose meaning depends on the event type."""
    return words[-1:] == ("value",) and classes.EVENT_NOUNS.issuperset(words[:-1])


def find_action(words: Words) -> int | None:
    """Return the action in a header such as `is_click` or `liked`, if its weight is positive."""
    meaning = get_weight_and_action("".join(word for word in words if word not in AUXILIARY_VERBS))
    return meaning[1] if meaning and meaning[0] > 0 else None


def _is_usage_word(word: str) -> bool:
    """Return whether `word` is about using or buying an item, such as `played` or `viewing`."""
    meaning = get_weight_and_action(word.removesuffix("ing"))
    return word in ("dwell", "spent") or (meaning is not None and meaning[0] in (1, 5))


def score_weight(words: Words) -> int:
    if words in (("weight",), ("event", "weight"), ("event", "strength")):
        return 80
    heads = [word for word in words if word in classes.COUNT_WORDS | classes.MEASURE_WORDS]
    qualifiers = [word for word in words if word not in heads]
    if not heads:  # The values show whether `watch_time` is a duration or a timestamp.
        is_usage = any(_is_usage_word(word) and word not in classes.ORDER_NOUNS for word in words)
        return 55 if is_usage and "time" in words and len(words) == 2 else 0
    expected = {"total", "num", "n", "of", "number", "line", "ms", "s", "sec", *classes.EVENT_NOUNS}
    if heads[0] in ("quantity", "qty"):
        expected |= classes.ALL_ITEM_NOUNS | classes.ORDER_NOUNS | {"sold", "sales"}
        if not expected.issuperset(qualifiers) and classes.STOCK_WORDS.isdisjoint(qualifiers):
            return 50 - len(qualifiers)
    for word in qualifiers:
        if word not in expected and (not _is_usage_word(word) or "rat" in word):
            return 0
    if classes.COUNT_WORDS.issuperset(heads):
        return 50 if "total" in qualifiers else CERTAIN - len(qualifiers)
    return 55 if qualifiers or heads[0] in ("views", "duration") else 50


def score_time(words: Words) -> int:
    """Score a header as the event's time. The time of something else gets OTHER_TIME."""
    heads = [word for word in words if word in classes.TIME_SCORES]
    if heads and words[-1] in classes.ID_WORDS:  # The values of `OrderDateKey` may be dates.
        return min(score_time(words[:-1]), score_time(words[:-1]) // 10 + CERTAIN - 10)
    qualifiers = set(words).difference(heads)
    unexpected = {
        word
        for word in qualifiers - classes.EVENT_QUALIFIERS - classes.ORDER_NOUNS
        if not get_weight_and_action(word)
    }
    entity_nouns = classes.ALL_USER_NOUNS | classes.ITEM_NOUNS
    is_of_entity = bool(qualifiers & entity_nouns) and unexpected == qualifiers
    if qualifiers & (classes.OTHER_TIMES | classes.ID_WORDS) or is_of_entity:
        return OTHER_TIME
    meanings = filter(None, map(get_weight_and_action, qualifiers))
    if qualifiers & classes.LATER_STEPS or any(weight < 0 for weight, _ in meanings):
        return LATER_STEP_TIME
    if not heads:
        return 0
    score = max(classes.TIME_SCORES[head] for head in heads)
    if heads == ["date", "time"] or words == ("at",):
        score = 80
    if unexpected:
        return LIKELY + score // 10
    if score == CERTAIN and qualifiers:
        return 80 if qualifiers & {"event", "unix"} else CERTAIN - 1
    return score - len(qualifiers) if "timestamp" in heads else score


def score_event(words: Words) -> int:
    heads = classes.EVENT_NOUNS.intersection(words)
    type_words = classes.TYPE_WORDS.intersection(words)
    qualifiers = set(words) - heads - type_words
    if heads and not qualifiers:
        return 80 if heads & {"event", "interaction", "action"} and "type" in words else CERTAIN
    other_words = classes.ID_WORDS | classes.OTHER_TOPICS | classes.ITEM_NOUNS | classes.USER_NOUNS
    if qualifiers & other_words.union(classes.TIME_SCORES):
        return 0
    is_opinion = qualifiers & classes.OPINION_WORDS.union(classes.RATING_SCORES)
    return POSSIBLE if heads or type_words - {"name"} or is_opinion else 0


def names_event_type(words: Words) -> bool:
    """Return whether a header such as `feedback_type` is the type of nothing but the event."""
    expected = (
        classes.TYPE_WORDS | classes.EVENT_NOUNS | classes.OPINION_WORDS | classes.ORDER_NOUNS
    )
    return expected.issuperset(words)


def is_about_order(words: Words) -> bool:
    """Return whether a header names no user or item, as `is_returning_customer` does."""
    entity_nouns = classes.ALL_USER_NOUNS | classes.OTHER_TOPICS | classes.COUNT_WORDS | {"days"}
    return entity_nouns.isdisjoint(set(words) - {"order", "line", "status", "payment"})


def score_status(words: Words) -> int:
    """Score a header as the status of an order. Its values must confirm that."""
    qualifiers = set(words) - {"status", "state", "name"}
    if "status" not in words and "state" not in words:
        return 0
    if qualifiers & (classes.ALL_USER_NOUNS | {"stock", "product", "marital", "subscription"}):
        return 0
    if qualifiers <= {"line", "item", "financial", *classes.ORDER_NOUNS}:
        return CERTAIN
    return LIKELY


def score_completion(words: Words) -> int:
    """Score a header as the fraction played, such as `watched_pct` or `completion_rate`."""
    heads = classes.COMPLETION_WORDS.intersection(words)
    fractions = classes.FRACTION_WORDS.intersection(words)
    qualifiers = set(words) - heads - fractions - {"rate", "video", "of"}
    if not all(map(_is_usage_word, qualifiers)):
        return 0
    if fractions:
        return CERTAIN if heads or qualifiers else 0
    return CERTAIN - 1 if heads & {"completion", "progress"} else 0


def score_published(words: Words) -> int:
    """Score a header of a catalogue as the time at which the item became available."""
    qualifiers = set(words).difference(classes.TIME_SCORES, classes.ITEM_NOUNS, {"utc", "of"})
    if qualifiers and qualifiers <= classes.PUBLICATION_WORDS | {"from", "since"}:
        return CERTAIN if qualifiers & classes.PUBLICATION_WORDS else 0
    return LIKELY if "created" in words and not qualifiers else 0
