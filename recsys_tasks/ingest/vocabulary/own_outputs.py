"""Recognises this product's own tables, if someone saves one among the source's files."""

from recsys_tasks.ingest.vocabulary.words import to_word_set

# Sets of columns that occur together only in this product's own output tables.
OUTPUTS = [
    to_word_set("item_ids reasons"),
    to_word_set("rank affinity list_rank"),
    to_word_set("change previous_rank previous_as_of"),
    to_word_set("events last_at liked"),
    to_word_set("bayesian_rating eligible repeatable"),
    to_word_set("likes holdout suppressed"),
    to_word_set("file line cause text"),
]

LIST_COLUMNS = to_word_set(
    "user_id item_id rank score model is_fallback reason because_item_id predicted_rating as_of "
    "run_id title because_title similar_item_id similar_title list segment"
)


def is_output(columns: list[str]) -> bool:
    """Return whether the columns are those of a warehouse table, saved in the source."""
    is_list = "rank" in columns and len(columns) > 3 and LIST_COLUMNS.issuperset(columns)
    return is_list or any(names.issubset(columns) for names in OUTPUTS)
