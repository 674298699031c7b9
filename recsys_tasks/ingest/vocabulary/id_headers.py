"""Scores the words of a header as the id or the name of a user, item, order, session or event."""

from collections.abc import Collection
from typing import Literal, NamedTuple

from recsys_tasks.ingest.vocabulary import words as classes
from recsys_tasks.ingest.vocabulary.header_splitting import Words, to_singular
from recsys_tasks.ingest.vocabulary.score_levels import CERTAIN, LIKELY

CANONICAL_ID = 110  # `user_id`, `item_id`
PRIMARY_ID = 80  # `customer_id`, `movie_id`
ENTITY_NAME = 50  # `customer_name`, `product_name`
SECONDARY_ITEM_ID = 45  # `hotel_id`


class NounPhrase(NamedTuple):
    """The parts of a header such as `click_article_id`."""

    qualifiers: Words
    noun: str
    suffix: Literal["id", "name", ""]


def parse_noun_phrase(words: Words) -> NounPhrase:
    words = tuple(word for word in words if word not in classes.ID_FILLERS)
    if len(words) > 1 and words[-1] in classes.ID_WORDS:
        return NounPhrase(words[:-2], words[-2], "id")
    if len(words) > 1 and words[-1] in classes.NAME_WORDS:
        return NounPhrase(words[:-2], words[-2], "name")
    return NounPhrase(words[:-1], words[-1] if words else "", "")


def _apply_qualifiers(
    score: int, words: Words, qualifiers: Words, expected: Collection[str] = ()
) -> int:
    """Lower `score` for `qualifiers`, so that `click_article_id` ranks below `article_id`.

    A word for another party, such as `seller`, gives 0. A word in `expected` costs 1.
    """
    unexpected = set(qualifiers).difference(expected)
    if not score or unexpected & classes.OTHER_PARTIES:
        return 0
    if unexpected:
        return min(score, LIKELY + score // 5, CERTAIN - 1)
    if score <= LIKELY + 2:
        return score
    return score - len(qualifiers) - len(classes.ID_FILLERS.intersection(words))


def score_user(words: Words) -> int:
    if words == ("user", "id"):
        return CANONICAL_ID
    if words == ("uid",):
        return PRIMARY_ID
    qualifiers, noun, suffix = parse_noun_phrase(words)
    if noun == "email" or words[-2:] in (("e", "mail"), ("email", "address")):
        expected = {"e", "email", *classes.ALL_USER_NOUNS}
        return _apply_qualifiers(ENTITY_NAME + 4, words, qualifiers, expected)
    is_primary = noun.removesuffix("s") in classes.USER_NOUNS | classes.USER_ABBREVIATIONS
    is_secondary = noun in classes.SECONDARY_USER_NOUNS
    score = 0
    if suffix == "id" and is_primary:
        score = PRIMARY_ID
    elif suffix == "id" and is_secondary:
        score = CERTAIN + 4
    elif suffix == "id" and noun in {*classes.VISIT_NOUNS, "author"}:
        score = LIKELY + 1
        if noun == "card" and classes.ALL_USER_NOUNS.intersection(qualifiers):
            return CERTAIN
    elif suffix == "name" and (is_primary or is_secondary):
        score = CERTAIN if noun == "user" else ENTITY_NAME
    elif not suffix and not qualifiers and noun in classes.USER_NOUNS:
        score = CERTAIN
    elif not suffix and not qualifiers and (is_primary or is_secondary):
        score = ENTITY_NAME if is_secondary else LIKELY + 1  # `users` may be a count.
    return _apply_qualifiers(score, words, qualifiers)


def _is_item_noun(word: str) -> bool:
    """Return whether `word` is a noun for an item, or a prefix of one, as in `prod_name`."""
    is_prefix = len(word) > 3 and any(noun.startswith(word) for noun in classes.ITEM_NOUNS)
    return is_prefix or word in classes.ITEM_NOUNS


def score_item(words: Words) -> int:
    exact_scores: dict[Words, int] = {
        ("item", "id"): CANONICAL_ID,
        ("iid",): PRIMARY_ID,
        ("title",): ENTITY_NAME + 2,
    }
    if words in exact_scores:
        return exact_scores[words]
    qualifiers, noun, suffix = parse_noun_phrase(words)
    if noun in classes.PRODUCT_CODES and suffix != "name":
        return _apply_qualifiers(70, words, qualifiers, {"variant", *classes.ITEM_NOUNS})
    if suffix == "id" and noun == "item" and {"line", *classes.ORDER_NOUNS}.intersection(words):
        return LIKELY + 2  # more often the id of the order line
    if _is_item_noun(noun) and (suffix or not (qualifiers or noun in ("content", "stock"))):
        name_score = {"title": ENTITY_NAME + 1, "name": ENTITY_NAME}.get(words[-1], ENTITY_NAME - 3)
        score = {"id": PRIMARY_ID, "": CERTAIN, "name": name_score}[suffix]
        return _apply_qualifiers(score, words, qualifiers)
    is_suffixed = bool(suffix) and to_singular(noun) in map(to_singular, classes.ALL_ITEM_NOUNS)
    if is_suffixed or (noun in classes.SECONDARY_ITEM_NOUNS and not qualifiers):
        score = SECONDARY_ITEM_ID if suffix == "id" else SECONDARY_ITEM_ID - 2
        return _apply_qualifiers(score, words, qualifiers)
    if len(words) == 2 and _is_item_noun(words[0]) and words[1] in ("purchased", "bought", "sold"):
        return ENTITY_NAME
    # The id of an entity of an unknown type may be the item's.
    is_id = suffix == "id" and words[-1] in ("id", "ids", "uuid", "guid")
    if is_id and noun not in classes.NON_ITEM_NOUNS:
        return _apply_qualifiers(LIKELY, words, qualifiers)
    return 0


def score_order(words: Words) -> int:
    qualifiers, noun, suffix = parse_noun_phrase(words)
    if "line" in words:
        return 0
    if noun in classes.SECONDARY_ORDER_NOUNS and suffix == "id" and not qualifiers:
        return LIKELY + 1
    if noun not in classes.ORDER_NOUNS:
        return 0
    if suffix == "id":
        score = (85 if noun == "order" else 70) + (10 if words[-1] == "id" else 0)
        return _apply_qualifiers(score, words, qualifiers, {"sales"})
    if suffix or qualifiers:
        return 0
    return CERTAIN if noun in ("invoice", "basket", "receipt") else LIKELY - 1


def score_session(words: Words) -> int:
    qualifiers, noun, suffix = parse_noun_phrase(words)
    if suffix == "id" and noun in ("session", "visit"):
        score = PRIMARY_ID if noun == "session" else 70
        return _apply_qualifiers(score, words, qualifiers, {"ga", *classes.USER_NOUNS})
    is_bare = noun == "session" and not suffix and classes.USER_NOUNS.issuperset(qualifiers)
    return 50 if is_bare else 0


def score_event_id(words: Words) -> int:
    """Score a header as the key of one event or order line, such as `event_id` or `line_id`."""
    if not words or words[-1] not in ("id", "uuid", "guid"):
        return 0
    nouns = set(words[:-1])
    if not nouns:
        return 50
    is_line = "line" in nouns or words[:-1] in (("order", "item"), ("order", "detail"))
    if is_line and nouns <= {"line", "item", "detail", *classes.ORDER_NOUNS}:
        return 70
    event_nouns = {*classes.EVENT_NOUNS, "log", "message", "insert", "rating", "review"}
    return PRIMARY_ID if nouns <= event_nouns else 0


def score_title(words: Words) -> int:
    exact_scores: dict[Words, int] = {("title",): 90, ("name",): CERTAIN, ("display", "name"): 70}
    if words in exact_scores or words == ("displayname",):
        return exact_scores.get(words, 70)
    qualifiers, noun, suffix = parse_noun_phrase(words)
    if suffix != "name" or words[-1] not in ("name", "title"):
        return 0
    if _is_item_noun(noun):
        return _apply_qualifiers(71 if words[-1] == "title" else 70, words, qualifiers)
    return LIKELY if words[-1] == "title" and noun not in classes.NON_ITEM_NOUNS else 0


def score_tag(words: Words) -> int:
    if words in (("tag",), ("tag", "value"), ("tag", "name")):
        return 80
    return 70 if words in (("tags",), ("keyword",)) else 0


def score_tag_id(words: Words) -> int:
    return PRIMARY_ID if words == ("tag", "id") else 0
