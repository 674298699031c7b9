"""Finds the catalogue's column that groups variants, such as sizes, into products."""

import re

import polars as pl

from recsys_tasks.errors import InputError
from recsys_tasks.ingest.parsing.attribute_columns import attribute_name
from recsys_tasks.ingest.settings import TableSettings

ID = r"(_?(id|sku|asin|code|no|number|key))"
# PARENT matches a parent id. POSSIBLE_PARENT does if the items that share a value are similar.
PARENT = re.compile(
    rf"(parent|master)(_?(product|item|article))?{ID}?|(item|product|variant|variation)_?group_?id"
    rf"|variant_of|post_parent|base_(product_?)?{ID}|configurable_?{ID}"
)
POSSIBLE_PARENT = re.compile(rf"(product|style|model){ID}|(product_)?handle|spu{ID}?")
OPTION = re.compile(r"(^|_)(size|colou?r|option|variant|format|shade|flavou?r)")
FIRST_WORD = pl.col("title").cast(pl.String).str.extract(r"(\w+)").str.to_lowercase()
NO_PARENT = ["", "0", "-1"]
MAX_MEAN_VARIANTS = 12
MAX_MEAN_VARIANTS_WITH_OPTIONS = 100


def find_parent_column(items: pl.DataFrame, table: TableSettings) -> str | None:
    """Return the name of the configured parent column, or else of a detected one."""
    if table.parent is None:
        candidates = [
            name
            for pattern in (PARENT, POSSIBLE_PARENT)
            for name in items.columns
            if pattern.fullmatch(name)
        ]
        return next((name for name in candidates if _is_parent_column(items, name)), None)
    if table.parent and attribute_name(table.parent) not in items.columns:
        raise InputError(
            f"input.items.parent: the catalogue has no column {table.parent!r}."
            f" It has: {', '.join(items.columns)}."
        )
    return attribute_name(table.parent) if table.parent else None


def parse_parent_ids(column: pl.Series) -> pl.Series:
    """Return the column with null for an item that has no parent."""
    return column.set(column.cast(pl.String).is_in(NO_PARENT).fill_null(False), None)


def _is_parent_column(items: pl.DataFrame, name: str) -> bool:
    """Return whether the column's groups look like products, and not like categories."""
    grouped = items.with_columns(parse_parent_ids(items[name])).drop_nulls(name)
    grouped = grouped.filter(pl.col(name).is_duplicated())
    if grouped.is_empty():
        return False

    def compute_group_fraction(condition: pl.Expr) -> float:
        return float(grouped.group_by(name).agg(condition.alias("#")).select(pl.mean("#")).item())

    mean_size = grouped.height / grouped[name].n_unique()
    options = [column for column in items.columns if OPTION.search(column) and column != name]
    has_options = any(
        compute_group_fraction(pl.col(column).n_unique() > 1) >= 0.5 for column in options
    )
    are_similar = has_options
    if "title" in items.columns and grouped["title"].count():
        are_similar = compute_group_fraction(FIRST_WORD.drop_nulls().n_unique() <= 1) >= 0.8
    if PARENT.fullmatch(name) and mean_size <= MAX_MEAN_VARIANTS:
        return True
    return are_similar and mean_size <= (
        MAX_MEAN_VARIANTS_WITH_OPTIONS if has_options else MAX_MEAN_VARIANTS
    )
