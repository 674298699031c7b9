"""Finds the column that holds the items' titles."""

from recsys_tasks.ingest.schema_inference.references import get_noun
from recsys_tasks.ingest.schema_inference.table_profile import MIN_EVIDENCE_ROWS, TableProfile
from recsys_tasks.ingest.vocabulary import words as classes
from recsys_tasks.ingest.vocabulary.header_scores import is_self_explanatory, score_header
from recsys_tasks.ingest.vocabulary.header_splitting import split_header, to_singular
from recsys_tasks.ingest.vocabulary.score_levels import CERTAIN, LIKELY
from recsys_tasks.ingest.vocabulary.spelling import to_name_key

REVIEW_TEXT_WORDS = frozenset({"text", "body", "review", "comment"})


def has_review_text(table: TableProfile) -> bool:
    return any(REVIEW_TEXT_WORDS.intersection(split_header(name)[-1:]) for name in table.columns)


def find_title_column(table: TableProfile) -> str | None:
    """Return the column of a table of entities that names them, if it has one."""
    column = max(table.columns, key=lambda name: score_catalog_title(table, name, None))
    return column if score_catalog_title(table, column, None) >= LIKELY else None


def score_catalog_title(table: TableProfile, column: str, id_column: str | None) -> float:
    """Score `column` as the title in a table with one row per item."""
    if score := _score_header(column, [get_noun(id_column or ""), *table.name_words]):
        return score
    profile = table[column]
    if not _may_hold_titles(column) or len(profile.values) < 10:
        return 0
    is_distinct = profile.distinct_count >= 0.8 * table.rows.height
    return LIKELY if is_distinct and profile.is_short_text else 0


def score_event_title(
    table: TableProfile, column: str, item_column: str | None, has_ratings: bool
) -> float:
    """Score `column` as the item's title in a table of events.

    There, a bare `name` may be the user's and a bare `title` the review's.
    """
    score = _score_header(column, [get_noun(item_column or "")])
    if split_header(column) == ("title",):
        is_of_item = table.is_determined_by(column, item_column)
        if is_of_item is None:
            return 0 if has_review_text(table) else score
        # A shop's titles vary too, and the most frequent one is used later.
        return score if is_of_item or not (has_review_text(table) or has_ratings) else 0
    if score > CERTAIN:
        return score
    if (
        item_column is None
        or not _may_hold_titles(column)
        or to_name_key(column) in classes.ITEM_TEXT
    ):
        return 0
    item_count = table[item_column].distinct_count
    is_distinct = item_count > 3 and table[column].distinct_count >= 0.8 * item_count
    if is_distinct and table.rows.height >= MIN_EVIDENCE_ROWS and table[column].is_short_text:
        return LIKELY if table.is_determined_by(column, item_column) else 0
    return 0


def _score_header(column: str, nouns: list[str]) -> int:
    """Score the header `column`. `Place_Name` is the title if `place` is among `nouns`."""
    words = split_header(column)
    is_named = len(words) == 2 and words[1] in ("name", "title")
    if is_named and to_singular(words[0]) in map(to_singular, nouns):
        return max(score_header("title", column), 70)
    return score_header("title", column)


def _may_hold_titles(column: str) -> bool:
    """Return whether the header is unknown, or says only that the column describes the item."""
    words = set(split_header(column))
    if words <= classes.NAME_WORDS | classes.ALL_ITEM_NOUNS:
        return True
    return not is_self_explanatory(column) and to_name_key(column) not in classes.FREE_TEXT
