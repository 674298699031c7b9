"""Rates how much one reading looks like events, without regard to the other readings."""

from enum import IntEnum

from recsys_tasks.ingest.schema_inference.id_scores import list_id_candidates
from recsys_tasks.ingest.schema_inference.reading import Reading
from recsys_tasks.ingest.schema_inference.references import is_primary_key
from recsys_tasks.ingest.schema_inference.roles import DETAIL_ROLES, FEEDBACK_ROLES
from recsys_tasks.ingest.vocabulary import words as classes
from recsys_tasks.ingest.vocabulary.file_names import (
    is_tag_table,
)
from recsys_tasks.ingest.vocabulary.header_splitting import to_singular
from recsys_tasks.ingest.vocabulary.id_headers import ENTITY_NAME
from recsys_tasks.ingest.vocabulary.score_levels import CERTAIN

EVENT_TABLE_NOUNS = frozenset(
    map(to_singular, {*classes.EVENT_NOUNS, *classes.ORDER_NOUNS, "rating", "review", "feedback"})
)


class Confidence(IntEnum):
    """The evidence that a reading holds events."""

    NONE = 0
    WEAK = 1
    STRONG = 2
    NAMED = 3


def has_joined_ids(reading: Reading) -> bool:
    return any(reading.roles[role].references for role in reading.roles.keys() & {"user", "item"})


def rate_reading(reading: Reading) -> Confidence:
    table = reading.table
    if {"user", "item"}.intersection(reading.missing_roles) or is_tag_table(table.columns):
        return Confidence.NONE
    user_column = reading.get_column("user", table)
    item_column = reading.get_column("item", table)
    user_score = reading.scores.get("user", CERTAIN)
    has_feedback = not FEEDBACK_ROLES.isdisjoint(reading.roles)
    # A table of items may name each one's author, and a table of users each one's plan.
    if item_column and table.is_unique(item_column) and "order" not in reading.roles:
        is_catalog = is_primary_key(table, item_column) and not has_feedback
        if user_score < ENTITY_NAME or is_catalog or "user" not in reading.roles:
            return Confidence.NONE
    has_one_row_per_user = (
        user_column and "order" not in reading.roles and table.is_unique(user_column)
    )
    is_user_table = user_column and has_one_row_per_user and is_primary_key(table, user_column)
    if is_user_table and not has_feedback:
        return Confidence.NONE
    # Shipments, quotes and playlists have lines too. Only an order's are known to be events.
    if any(
        path.references
        and (role == "item" or path.references[0].column != reading.get_column("order", table))
        for role, path in reading.roles.items()
        if role in ("user", "item")
    ):
        return Confidence.WEAK
    min_item_score = ENTITY_NAME if has_feedback else CERTAIN
    if user_score >= ENTITY_NAME and reading.scores["item"] >= min_item_score:
        is_weak_user = has_one_row_per_user and user_score < CERTAIN
        return Confidence.NONE if is_weak_user else Confidence.STRONG
    return Confidence.WEAK if has_feedback or not has_one_row_per_user else Confidence.NONE


def may_hold_events(reading: Reading) -> bool:
    """Return whether the table has two different columns that are, or could be, user and item."""
    user_paths, item_paths = (
        {reading.roles[role]} if role in reading.roles else set(list_id_candidates(role, reading))
        for role in ("user", "item")
    )
    return bool(user_paths and item_paths) and len(user_paths | item_paths) > 1


def get_event_likelihood(reading: Reading) -> tuple:
    """Return a sort key that is higher for a reading that is more like the events."""
    table = reading.table
    own_roles = {role for role, path in reading.roles.items() if not path.references}
    sign_count = len(own_roles - {"title", *DETAIL_ROLES}) + len(reading.questions)
    sign_count += len(reading.roles.keys() & {"user", "item", "rating", "event"})
    if not EVENT_TABLE_NOUNS.isdisjoint(map(to_singular, table.name_words)):
        sign_count += 2
    return table.named_kind == "interactions", may_hold_events(reading), sign_count, table.row_count
