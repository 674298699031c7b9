"""Tests a reading's user and item against the dependencies between its columns."""

from recsys_tasks.ingest.schema_inference.id_scores import list_id_candidates
from recsys_tasks.ingest.schema_inference.reading import FIXED_SCORE, ColumnPath, Reading
from recsys_tasks.ingest.schema_inference.role_questions import build_role_question
from recsys_tasks.ingest.schema_inference.table_profile import MIN_EVIDENCE_ROWS
from recsys_tasks.ingest.vocabulary.header_scores import find_headers, score_header
from recsys_tasks.ingest.vocabulary.id_headers import ENTITY_NAME
from recsys_tasks.ingest.vocabulary.score_levels import CERTAIN, LIKELY


def replace_per_order_user(reading: Reading) -> None:
    """Replace a user id that never repeats by a coarser one, as `customer_unique_id` is."""
    user = reading.roles["user"]
    if not count_single_order_users(user):
        return
    for path in reading.list_free_paths():
        steps = path.references[len(user.references) :]
        is_of_user = path.references[: len(user.references)] == user.references
        is_of_user &= not steps or steps[0].column == user.column
        if is_of_user and score_header("user", path.column) > ENTITY_NAME + 5:
            keys = path.table[steps[-1].key] if steps else user.profile
            if 0 < path.profile.distinct_count < keys.distinct_count:
                reading.assign("user", path, reading.scores["user"])
                return


def count_single_order_users(user: ColumnPath) -> int:
    """Return the number of sampled users if there are orders and no user has two, and else 0."""
    order_columns = find_headers("order", user.table.columns)
    if user.references and score_header("order", user.references[-1].column) >= CERTAIN:
        order_columns = [user.references[-1].key]
    if not order_columns:
        return 0
    pairs = user.table.rows.select(user=user.column, order=order_columns[0]).drop_nulls()
    user_count = pairs["user"].n_unique()
    is_sparse = pairs.height < 0.5 * len(user.profile.text)  # Most events of a log have no order.
    return user_count if pairs.n_unique() == user_count and not is_sparse else 0


def drop_dependent_ids(role: str, paths: list[ColumnPath]) -> list[ColumnPath]:
    """Return `paths` without the ids that another determines, as `track_id` does `album_id`.

    A coarser user id is kept, since it may be the person behind several accounts.
    """
    remaining: list[ColumnPath] = []
    for path in sorted(paths, key=lambda path: -path.profile.distinct_count):
        if not any(_is_redundant_id(role, path, other) for other in remaining):
            remaining.append(path)
    return remaining


def _is_redundant_id(role: str, path: ColumnPath, finer: ColumnPath) -> bool:
    table = path.table
    if finer.table is not table or table.rows.height < MIN_EVIDENCE_ROWS:
        return False
    is_determined = table.is_determined_by(path.column, finer.column)
    if role == "user":
        return bool(is_determined and table.is_determined_by(finer.column, path.column))
    # Songs of different artists may share a title, so the dependency need not be exact.
    is_coarser = table.is_determined_by(finer.column, path.column) is False
    return bool(is_determined) or (
        is_determined is None and is_coarser and not table.is_unique(finer.column)
    )


def ask_about_unnamed_item(reading: Reading) -> None:
    """Ask about an item whose header names no kind of item, if another column could be it."""
    if reading.scores.get("item", FIXED_SCORE) > LIKELY + 2 or "rating" in reading.roles:
        return
    item = reading.roles["item"]
    rivals = [
        path
        for path in list_id_candidates("item", reading)
        if not path.references and not path.profile.is_label and not path.profile.is_grade
        if not path.table.is_determined_by(path.column, reading.get_column("item", path.table))
        if not reading.is_attribute(path)
    ]
    if rivals and not any(question.key == "item" for question in reading.questions):
        reason = "No header names an item id."
        reading.questions.insert(0, build_role_question("item", [item, *rivals], reason))
