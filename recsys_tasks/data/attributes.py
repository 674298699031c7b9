"""Classification of item and user columns as text, numbers or labels, shared by all models."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from recsys_tasks.data import matrices as mx
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.ingest.parsing.values import ANALYTICS_PLACEHOLDERS
from recsys_tasks.ingest.parsing.vectors import format_as_text

Kind = Literal["text", "category", "list", "number", "unused"]

ID_NAME = re.compile(r"(^|_)(id|uuid|guid|isbn|asin|ean|upc|sku|code|key|link)s?\d*$")
TEXT_NAME = re.compile(
    r"title|description|overview|summary|plot|synopsis|text|review|abstract|bio$"
)
# These would put a person into a keyword or a segment's name.
PERSONAL_NAME = re.compile(
    r"^(first|last|full|user|sur|nick|display)?_?name$|e_?mail|phone_n|^phone$|address"
)
URL = r"^(?i)(https?://|www\.)"
TITLE_YEAR = r"\(((?:18|19|20)\d\d)\)\s*$"
MISSING_VALUES = [
    "",
    "(no genres listed)",
    "unknown",
    "none",
    "n/a",
    "null",
    *ANALYTICS_PLACEHOLDERS,
]
KIND_OF_TYPE = {"boolean": "category", "date": "number"}
NAME_ENDING = "(?i:inc|ltd|llc|co|jr|sr|the)"
BINS = 5
SECONDS_PER_DAY = 86_400


def infer_kind(column: pl.Series, is_allowed: bool = False) -> Kind:
    """Infers a column's kind from its name and values.

    A column that is named like a person's details is "unused", unless `is_allowed`.
    """
    values = column.drop_nulls()
    if values.is_empty() or (PERSONAL_NAME.search(column.name) and not is_allowed):
        return "unused"
    if values.dtype == pl.List:  # Only `model.semantic.vector_column` reads a vector.
        return "unused"
    mostly_distinct = values.n_unique() > len(values) / 2
    if ID_NAME.search(column.name):  # a brand_id that many items share is a category
        return "unused" if mostly_distinct else "category"
    if values.dtype == pl.Boolean:
        return "category"
    if values.dtype.is_numeric() or values.dtype.is_temporal():
        return "number"
    text = values.cast(pl.String).gather_every(1 + len(values) // 2000)
    if text.str.contains(URL).sum() > len(text) / 2:
        return "unused"
    if TEXT_NAME.search(column.name) or text.str.starts_with("{").all():  # or JSON objects
        return "text"
    if (lists := as_lists(text)) is not None:
        return "unused" if _is_availability(lists) else "list"
    words = text.str.count_matches(r"\S+").to_numpy().mean()
    return "text" if words > 6 or (mostly_distinct and words > 3) else "category"


def _is_availability(lists: pl.Series) -> bool:
    """Returns whether each cell has many of the same few values, as of countries or stores.

    They say where an item is sold and not what it is, and would make every item match every other.
    """
    values = lists.str.split("|").explode().str.strip_chars()
    return len(values) / len(lists) > max(5, values.n_unique() / 10) and len(lists) >= 100


def as_lists(text: pl.Series) -> pl.Series | None:
    """Returns the column with `|` between each cell's values, or None if it holds no lists."""
    if text.str.contains("|", literal=True).sum() > text.count() / 20:
        return text
    for separator in ",", ";":
        if not text.str.contains(separator, literal=True).any():
            continue
        # Do not split within a number, or before the ending of a name, as in `Acme, Inc.`
        protected = (
            rf"(\d){separator}(\d{{3}}\b)|{separator}( ?{NAME_ENDING}\.?\s*(?:{separator}|$))"
        )
        escaped = text.str.replace_all(protected, "${1}\0${2}${3}")
        lists = escaped.str.replace_all(separator, "|").str.replace_all("\0", separator)
        if _are_lists(lists.drop_nulls()):
            return lists
    return None


def _are_lists(text: pl.Series) -> bool:
    """Returns whether the parts between `|` look like list values, rather than names or prose."""
    parts = text.str.count_matches("|", literal=True).to_numpy() + 1
    words, has_several = text.str.count_matches(r"[^\s|]+").to_numpy(), parts > 1
    # Two parts in every cell are a name, as in `King, Stephen`, unless a value is on both sides.
    if (parts == 2).all() and len(parts) > 1:
        first, second = (text.str.split("|").list.get(n).str.strip_chars() for n in (0, 1))
        if not first.is_in(second.implode()).any():
            return False
    # Prose has commas too, but many words between them.
    if has_several.mean() > 0.5 and words.sum() < 3 * parts.sum():
        return True
    if not has_several.any() or words[has_several].sum() > 4 * parts[has_several].sum():
        return False
    # Where few cells have several values, those values must stand alone in other cells.
    alone = text.filter(~has_several).unique().implode()
    several = text.filter(has_several).unique().str.split("|")
    is_known = several.list.eval(pl.element().str.strip_chars().is_in(alone)).list.any()
    return is_known.sum() >= len(is_known) / 2


@dataclass(frozen=True)
class Attributes:
    """The usable columns of a table, by kind. Rows keep their positions."""

    texts: pl.DataFrame
    numbers: pl.DataFrame
    labels: pl.DataFrame  # row, field, value: categories and the parts of lists
    rows: int  # the number of rows in the table

    @property
    def has_segments(self) -> bool:
        return bool(self.labels.height or self.numbers.width)

    def segments(self, max_segments: int, binned: bool = True) -> tuple[Sparse, pl.Series]:
        """Returns a (rows, segments) membership matrix and the names, such as "genre: Noir".

        A segment is two or more rows that share a value. Only the `max_segments` largest are
        returned. With `binned`, ranges of numbers are segments too.
        """
        labels = pl.concat([self.labels, *(map(_quantile_labels, self.numbers) if binned else [])])
        named = labels.select("row", name=pl.format("{}: {}", "field", "value"))
        sizes = named.group_by("name").len().filter(pl.col("len") > 1)
        names = (
            sizes.sort("len", "name", descending=[True, False]).head(max_segments)["name"].sort()
        )
        members = named.join(names.to_frame().with_row_index("column"), on="name")
        return mx.from_entries(members["row"], members["column"], 1, (self.rows, len(names))), names


def type_attributes(
    table: pl.DataFrame, types: Mapping[str, str], allowed: tuple[str, ...] = ()
) -> Attributes:
    """Splits a table's columns, after the id in the first, into texts, numbers and labels.

    `types` are those that the config sets. The `allowed` columns are used even if they are named
    like a person's details. A year at the end of a title becomes the number `year`.
    """
    texts, numbers = [], []
    labels = [pl.DataFrame(schema={"row": pl.UInt32, "field": pl.String, "value": pl.String})]
    for column in table.get_columns()[1:]:
        configured = types.get(column.name)
        kind = (
            KIND_OF_TYPE.get(configured, configured)
            if configured
            else infer_kind(column, column.name in allowed)
        )
        if kind == "text":
            texts.append(column.cast(pl.String))
        elif kind == "number" and column.dtype == pl.Datetime:
            numbers.append(column.dt.epoch("s") / SECONDS_PER_DAY)  # in days, as a date is
        elif kind == "number":
            numbers.append(column.to_physical().cast(pl.Float64).fill_nan(None))
        elif kind != "unused":
            labels.append(category_labels(column, configured))
    if "title" in table.columns and "year" not in table.columns:
        years = table["title"].cast(pl.String).str.extract(TITLE_YEAR).cast(pl.Float64)
        if years.count():
            numbers.append(years.alias("year"))
    return Attributes(pl.DataFrame(texts), pl.DataFrame(numbers), pl.concat(labels), table.height)


def category_labels(column: pl.Series, configured_type: str | None = None) -> pl.DataFrame:
    """Returns a frame of `row`, `field` and `value`, with one row for each category in a cell."""
    text = format_as_text(column)
    lists = None if configured_type else as_lists(text)
    values = (text if lists is None else lists).str.split(
        "\0" if configured_type == "category" else "|"
    )
    rows = values.alias("value").to_frame().with_row_index("row")
    parts = rows.explode("value").select(
        "row", field=pl.lit(column.name), value=pl.col("value").str.strip_chars()
    )
    return parts.filter(~pl.col("value").str.to_lowercase().is_in(MISSING_VALUES)).unique(
        maintain_order=True
    )


def _quantile_labels(numbers: pl.Series) -> pl.DataFrame:
    """Returns labels, such as "1990 to 1999", for ranges that hold about equally many rows."""
    rows = numbers.alias("number").to_frame().with_row_index("row").drop_nulls()
    values = rows["number"].to_numpy()
    edges = np.quantile(values, np.arange(1, BINS) / BINS, method="lower") if len(values) else []
    rows = rows.with_columns(bin=np.searchsorted(edges, values))

    def as_text(value: pl.Expr) -> pl.Expr:
        return value.over("bin").round(2).cast(pl.String).str.strip_suffix(".0")

    low, high = as_text(pl.col("number").min()), as_text(pl.col("number").max())
    name = pl.when(low == high).then(low).otherwise(pl.format("{} to {}", low, high))
    return rows.select("row", field=pl.lit(numbers.name), value=name)
