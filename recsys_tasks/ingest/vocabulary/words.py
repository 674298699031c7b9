"""The classes of the English words that headers consist of, loaded from header_words.toml."""

import tomllib
from pathlib import Path

_CLASSES = tomllib.loads(Path(__file__).with_name("header_words.toml").read_text("utf-8"))


def to_word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _load_class(name: str) -> frozenset[str]:
    return to_word_set(_CLASSES[name])


USER_NOUNS = _load_class("user_nouns")
SECONDARY_USER_NOUNS = _load_class("secondary_user_nouns")
USER_ABBREVIATIONS = _load_class("user_abbreviations")
VISIT_NOUNS = _load_class("visit_nouns")
ITEM_NOUNS = _load_class("item_nouns")
GENERIC_ITEM_NOUNS = _load_class("generic_item_nouns")
SECONDARY_ITEM_NOUNS = _load_class("secondary_item_nouns")
PRODUCT_CODES = _load_class("product_codes")
ORDER_NOUNS = _load_class("order_nouns")
SECONDARY_ORDER_NOUNS = _load_class("secondary_order_nouns")
OTHER_PARTIES = _load_class("other_parties")
EVENT_NOUNS = _load_class("event_nouns")
RECORD_NOUNS = _load_class("record_nouns")
ID_WORDS = _load_class("id_words")
NAME_WORDS = _load_class("name_words")
TYPE_WORDS = _load_class("type_words")
ID_FILLERS = _load_class("id_fillers")
OPINION_WORDS = _load_class("opinion_words")
RATING_QUALIFIERS = _load_class("rating_qualifiers")
COUNT_WORDS = _load_class("count_words")
MEASURE_WORDS = _load_class("measure_words")
STOCK_WORDS = _load_class("stock_words")
CURRENCIES = _load_class("currencies")
FRACTION_WORDS = _load_class("fraction_words")
COMPLETION_WORDS = _load_class("completion_words")
EVENT_QUALIFIERS = _load_class("event_qualifiers")
LATER_STEPS = _load_class("later_steps")
OTHER_TIMES = _load_class("other_times")
PUBLICATION_WORDS = _load_class("publication_words")
CHANGE_TIMES = _load_class("change_times")
OTHER_TOPICS = _load_class("other_topics")
RATING_SCORES: dict[str, int] = _CLASSES["rating_scores"]
TIME_SCORES: dict[str, int] = _CLASSES["time_scores"]

ALL_USER_NOUNS = USER_NOUNS | SECONDARY_USER_NOUNS | USER_ABBREVIATIONS
ALL_ITEM_NOUNS = ITEM_NOUNS | SECONDARY_ITEM_NOUNS
# The next two hold whole headers, as `name_key` spells them.
ITEM_TEXT = _load_class("item_text") | {
    noun + suffix for noun in ITEM_NOUNS for suffix in ("description", "category")
}
FREE_TEXT = (
    _load_class("free_text")
    | {"title", "name", "displayname"}
    | {noun + suffix for noun in ITEM_NOUNS for suffix in ("title", "name")}
)
# An id of one of these is not an item id.
NON_ITEM_NOUNS = frozenset().union(
    ALL_USER_NOUNS,
    VISIT_NOUNS,
    ORDER_NOUNS,
    SECONDARY_ORDER_NOUNS,
    OTHER_PARTIES,
    EVENT_QUALIFIERS,
    EVENT_NOUNS,
    RECORD_NOUNS,
    RATING_SCORES,
    TIME_SCORES,
    OTHER_TOPICS - {"app", "page", "variant"},
)
# A header with one of these says what its column holds, so no role is inferred from its values.
SELF_EXPLANATORY_WORDS = frozenset().union(
    ID_WORDS,
    OTHER_TOPICS,
    RATING_QUALIFIERS,
    COUNT_WORDS,
    MEASURE_WORDS,
    TIME_SCORES,
    OTHER_PARTIES,
    OTHER_TIMES,
    {"weight"},
)
# The words that a header such as `eventdate` is split into.
COMPOUND_PARTS = frozenset().union(
    ID_WORDS - {"sk"},
    NAME_WORDS,
    ID_FILLERS,
    ALL_USER_NOUNS,
    VISIT_NOUNS,
    PRODUCT_CODES,
    ALL_ITEM_NOUNS,
    ORDER_NOUNS,
    RATING_SCORES,
    COUNT_WORDS,
    MEASURE_WORDS,
    TIME_SCORES,
    EVENT_QUALIFIERS - {"t"},
    EVENT_NOUNS,
    TYPE_WORDS,
    OTHER_PARTIES,
    _load_class("compound_parts"),
)
ENGLISH_WORDS = COMPOUND_PARTS | SELF_EXPLANATORY_WORDS | OPINION_WORDS | LATER_STEPS
