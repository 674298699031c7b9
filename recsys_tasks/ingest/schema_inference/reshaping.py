"""Builds the query that turns a table of another shape into one row per event."""

import re

from recsys_tasks.common.sql import identifier, literal
from recsys_tasks.ingest.schema_inference.reading import Reading
from recsys_tasks.ingest.schema_inference.table_profile import TableProfile
from recsys_tasks.ingest.vocabulary.header_scores import find_headers, is_self_explanatory
from recsys_tasks.ingest.vocabulary.score_levels import LIKELY

MIN_MATRIX_COLUMN_COUNT = 3


def build_unnest_query(table: TableProfile, file_pattern: str) -> str | None:
    """Return a query with one row per nested item, or None if no column has such items.

    It needs a column of JSON lists of objects that name an item, such as an order's `line_items`.
    """
    for column in table.columns:
        if table[column].match_fraction(r'^\[\s*(\{\s*"|\])') <= 0.9:
            continue
        keys = table[column].subsample.str.extract_all(r'"[\w ]+"\s*:').explode().drop_nulls()
        names = keys.str.strip_chars('": ').unique(maintain_order=True).to_list()
        if not find_headers("item", names, LIKELY):
            continue
        # Every candidate is selected, so that a tie is asked about like any other.
        roles = ("item", "weight", "rating", "title", "price")
        inner_names = [
            name for name in names if any(find_headers(r, [name], LIKELY) for r in roles)
        ]
        excluded = [name for name in table.columns if name == column or name in inner_names]
        cells = [f"line.value ->> {literal(name)} as {identifier(name)}" for name in inner_names]
        return (
            f"select given.* exclude ({', '.join(map(identifier, excluded))}), {', '.join(cells)}\n"
            f"from {literal(file_pattern)} as given, json_each(given.{identifier(column)}) as line"
        )
    return None


def build_stack_query(table: TableProfile, file_pattern: str) -> str | None:
    """Return a query with one row per item of columns such as `product_1` and `product_2`."""
    stems = {column: re.sub(r"[ _-]?\d+$", "", column) for column in table.columns}
    columns = [
        name for name, stem in stems.items() if name != stem and find_headers("item", [stem])
    ]
    if len(columns) < 2 or len({stems[column] for column in columns}) > 1:
        return None
    cells = ", ".join(f"{identifier(column)}::varchar" for column in columns)
    return (
        f"select * exclude (slot) from (unpivot (from {literal(file_pattern)})\n"
        f"on {cells} into name slot value item_id)"
    )


def build_unpivot_query(reading: Reading, file_pattern: str) -> str | None:
    """Return a query with one row per non-zero cell, or None if the table is no user-item matrix.

    A matrix has one row per user, and all its other columns are flags, grades or counts alike.
    """
    table = reading.table
    user_column = reading.get_column("user", table)
    item_columns = [column for column in table.columns if column != user_column]
    if not user_column or len(item_columns) < MIN_MATRIX_COLUMN_COUNT:
        return None
    if not table.is_unique(user_column) or 2 * sum(map(is_self_explanatory, item_columns)) > len(
        item_columns
    ):
        return None
    profiles = [table[column] for column in item_columns if not table[column].is_empty]
    if not profiles or not all(profile.is_numeric for profile in profiles):
        return None
    if all(profile.numbers.is_in([0.0, 1.0]).all() for profile in profiles):
        selection = "* exclude (value)"
    elif all(profile.is_grade or profile.distinct_count <= 2 for profile in profiles):
        selection = "*"  # Whether `value` is a rating or a count is asked next.
    else:
        return None
    user = identifier(user_column)
    return (
        f"select {selection} from (unpivot (from {literal(file_pattern)})\n"
        f"on columns(* exclude ({user}))::double into name item_id value value) where value <> 0"
    )
