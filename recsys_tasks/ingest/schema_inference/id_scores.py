"""Scores the columns of a reading of the events as the user or the item."""

from recsys_tasks.ingest.schema_inference.join_paths import follows_only
from recsys_tasks.ingest.schema_inference.reading import ColumnPath, Reading
from recsys_tasks.ingest.schema_inference.references import (
    LinkStrength,
    ReferenceGraph,
    get_noun,
    is_named_after,
)
from recsys_tasks.ingest.schema_inference.table_profile import MIN_EVIDENCE_ROWS, TableProfile
from recsys_tasks.ingest.schema_inference.titles import find_title_column, has_review_text
from recsys_tasks.ingest.vocabulary import words as classes
from recsys_tasks.ingest.vocabulary.header_scores import (
    find_headers,
    is_self_explanatory,
    score_header,
)
from recsys_tasks.ingest.vocabulary.header_splitting import split_header
from recsys_tasks.ingest.vocabulary.id_headers import ENTITY_NAME, SECONDARY_ITEM_ID
from recsys_tasks.ingest.vocabulary.score_levels import CERTAIN, LIKELY

REFERENCE_BONUS = 20  # for a column that references a table of users or items
ROLE_NOUNS = {"user": classes.ALL_USER_NOUNS, "item": classes.ALL_ITEM_NOUNS}
# A row of these says nothing about who acted, even if it references a user.
UNRELATED_NOUNS = (classes.OTHER_TOPICS | classes.OTHER_PARTIES) - {"order", "session", "device"}


def score_id_candidates(
    role: str, reading: Reading, graph: ReferenceGraph
) -> dict[ColumnPath, float]:
    """Return the columns that score at least LIKELY as `role`, which is "user" or "item".

    A referenced table is searched only while no nearer column names such an entity.
    """
    scores: dict[ColumnPath, float] = {}
    free_paths = reading.list_free_paths()
    leads_to_role = _may_lead_to_user if role == "user" else _may_lead_to_item
    for depth in sorted({len(path.references) for path in free_paths}):
        if max(scores.values(), default=0) >= (ENTITY_NAME if role == "user" else LIKELY + 3):
            break
        for path in free_paths:
            if len(path.references) == depth and follows_only(path, leads_to_role):
                score = _score_id(role, path, graph)
                if score >= (ENTITY_NAME if depth else LIKELY):
                    scores[path] = score
    return _demote_unusable_ids(role, scores)


def _may_lead_to_user(column: str, table: TableProfile) -> bool:
    """Return whether the user of a row of `table` is the user of an event that references it."""
    words = set(split_header(column))
    is_unrelated = get_noun(column) in UNRELATED_NOUNS or score_header("item", column) > LIKELY + 2
    if is_unrelated or words & (classes.OTHER_PARTIES - {"sales"}):
        return False
    return not find_headers("item", table.columns)


def _may_lead_to_item(column: str, table: TableProfile) -> bool:
    """Return whether a row of `table` is a copy or an offer of an item, as in an inventory.

    A table with titles holds the items themselves, and one with users holds other events.
    """
    if get_noun(column) in classes.NON_ITEM_NOUNS or score_header("user", column) >= LIKELY:
        return False
    return not find_headers("user", table.columns) and not find_title_column(table)


def _score_id(role: str, path: ColumnPath, graph: ReferenceGraph) -> float:
    table = path.table
    score = score_header(role, path.column)
    words = split_header(path.column)
    if role == "item" and words == ("id",) and not path.references:
        # It identifies the row itself, unless it repeats.
        score = LIKELY if path.profile.distinct_count < 0.8 * len(path.profile.text) else 0
    if role == "item" and words == ("title",):  # beside a review's text, it may be the headline
        rivals = [column for column in table.columns if score_header(role, column) >= LIKELY]
        if len(rivals) > 1 and (has_review_text(table) or table.never_repeats(path.column)):
            return 0
    if "email" in words and path.profile.match_fraction(r"^@?[a-z-]+(\.[a-z]+)+$") > 0.9:
        return 0  # only the domain
    if not score and classes.OTHER_PARTIES.intersection(words):
        return 0
    for reference in graph.get_references(table, path.column):
        target = reference.table
        is_shared_key = target.named_kind and reference.key == path.column == target.columns[0]
        # Events and sessions that have titles, such as concerts, are items.
        is_occasion = get_noun(path.column) in ("event", "session", "activity")
        if role == "item" and is_occasion and find_headers("title", target.columns):
            return SECONDARY_ITEM_ID
        if not score and not is_shared_key and _names_other_entity(role, path):
            continue
        is_entity_table = target.named_kind == f"{role}s" or any(
            is_named_after(target, noun) for noun in ROLE_NOUNS[role]
        )
        if is_entity_table:
            # `item_id` may number an order's lines, beside a `product_id` that has a catalogue.
            is_confirmed = role == "item" and reference.strength >= LinkStrength.VALUES
            return max(score, LIKELY) + REFERENCE_BONUS * (2 if is_confirmed else 1)
        is_staff = any(is_named_after(target, noun) for noun in ("employee", "staff"))
        if role == "user" and path.references and is_staff:  # the buyer of a purchase order
            return 0
        if score > SECONDARY_ITEM_ID:
            return score + REFERENCE_BONUS
        is_titled_entity = role == "item" and not target.named_kind and find_title_column(target)
        if is_titled_entity and (score or get_noun(path.column) not in classes.NON_ITEM_NOUNS):
            return max(score, LIKELY) + 3
    return score


def _names_other_entity(role: str, path: ColumnPath) -> bool:
    """Return whether the header says that the column is something else than `role`."""
    noun = get_noun(path.column)
    if noun in classes.NON_ITEM_NOUNS | classes.ALL_ITEM_NOUNS:
        return noun not in ROLE_NOUNS[role]
    is_id = not classes.ID_WORDS.isdisjoint(split_header(path.column))
    return is_self_explanatory(path.column) and not is_id


def _demote_unusable_ids(role: str, scores: dict[ColumnPath, float]) -> dict[ColumnPath, float]:
    """Return `scores` with those lowered whose column is often null or only numbers the rows."""
    result = {}
    for path, score in scores.items():
        profile = path.profile
        is_row_id = not path.references and profile.distinct_count == len(profile.values) >= 100
        is_constant = len(profile.values) >= MIN_EVIDENCE_ROWS and profile.distinct_count <= 1
        if (is_row_id or is_constant) and score <= LIKELY + 2 and role == "item":
            continue
        # Events may be anonymous, but each has an item.
        min_filled_fraction = 1e-9 if role == "user" else 0.9 if score < CERTAIN + 20 else 0.5
        is_sparse = len(profile.values) > 0 and profile.filled_fraction < min_filled_fraction
        rivals = [other for other in scores if other != path and scores[other] > LIKELY + 2]
        # Names repeat by chance, so a name does not show that its own id is unusable.
        has_other_entity = any(get_noun(other.column) != get_noun(path.column) for other in rivals)
        is_unusable = (is_row_id and has_other_entity) or (is_sparse and rivals)
        result[path] = LIKELY + score / 200 if is_unusable else score
    return result


def list_id_candidates(role: str, reading: Reading) -> list[ColumnPath]:
    """Return the unassigned columns that could be the user or item, if their header is unknown.

    Their values must be ids that repeat, and their header must not name something else.
    """
    candidates = []
    for path in reading.list_free_paths():
        leads_to_role = _may_lead_to_user if role == "user" else _may_lead_to_item
        profile = path.profile
        if not follows_only(path, leads_to_role) or not profile.can_be_id or profile.is_flag:
            continue
        is_named = score_header(role, path.column) >= LIKELY or split_header(path.column) == (
            "name",
        )
        repeats = profile.distinct_count > 1 and not path.table.never_repeats(path.column)
        if repeats and (is_named or not _names_other_entity(role, path)):
            candidates.append(path)
    return candidates
