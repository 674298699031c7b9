"""Scores how well a column's header fits each role, on the scale of `score_levels`."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache

from recsys_tasks.ingest.vocabulary import id_headers, value_headers
from recsys_tasks.ingest.vocabulary import words as classes
from recsys_tasks.ingest.vocabulary.header_splitting import Words, split_header
from recsys_tasks.ingest.vocabulary.score_levels import CERTAIN, LIKELY
from recsys_tasks.ingest.vocabulary.spelling import to_name_key

MAIN_SCORERS: dict[str, Callable[[Words], int]] = {
    "user": id_headers.score_user,
    "item": id_headers.score_item,
    "order": id_headers.score_order,
    "title": id_headers.score_title,
    "tag": id_headers.score_tag,
    "tag_id": id_headers.score_tag_id,
    "rating": value_headers.score_rating,
    "weight": value_headers.score_weight,
    "time": value_headers.score_time,
    "event": value_headers.score_event,
}
# Words such as `Sales` are common in cells too, so these do not show that a row is a header.
SCORERS = MAIN_SCORERS | {
    "session": id_headers.score_session,
    "event_id": id_headers.score_event_id,
    "price": value_headers.score_price,
    "amount": value_headers.score_amount,
    "status": value_headers.score_status,
    "completion": value_headers.score_completion,
    "published": value_headers.score_published,
}


@lru_cache(maxsize=32768)
def score_header(role: str, header: str) -> int:
    return SCORERS[role](split_header(header))


def find_headers(role: str, headers: Sequence[str], min_score: int = CERTAIN) -> list[str]:
    """Return the `headers` with the highest score for `role`, if that is at least `min_score`."""
    best_score = max((score_header(role, header) for header in headers), default=0)
    return [header for header in headers if score_header(role, header) == best_score >= min_score]


def is_self_explanatory(header: str) -> bool:
    """Return whether `header` says what its column holds, even if that is not a role."""
    if not classes.SELF_EXPLANATORY_WORDS.isdisjoint(split_header(header)):
        return True
    return any(score_header(role, header) >= LIKELY for role in (*MAIN_SCORERS, "completion"))


@lru_cache(maxsize=8192)
def is_header_like(cell: str) -> bool:
    """Return whether `cell` is more like a column's name than like a value."""
    if not re.search(r"[^\W\d]{2}", cell):
        return False
    if re.fullmatch(r"[^\W\d]+(?:[ _-][iI][dD]|I[dD])", cell.strip()):
        return True
    if to_name_key(cell) in {"id", *classes.ITEM_TEXT, *classes.FREE_TEXT, *classes.MEASURE_WORDS}:
        return True
    has_known_word = not classes.COMPOUND_PARTS.isdisjoint(split_header(cell))
    return has_known_word and any(score_header(role, cell) >= CERTAIN for role in MAIN_SCORERS)


def is_bare_id(header: str) -> bool:
    """Return whether `header` is only a word for an id, such as `id` or `Código`."""
    words = split_header(header)
    return len(words) == 1 and words[0] in classes.ID_WORDS
