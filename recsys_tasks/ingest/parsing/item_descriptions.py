"""Collects the text about items, such as titles and brands, that rows of events carry."""

import polars as pl

from recsys_tasks.ingest.parsing import values
from recsys_tasks.ingest.parsing.attribute_text import decode_attribute_text
from recsys_tasks.ingest.parsing.rows import ParsedRows
from recsys_tasks.ingest.parsing.times import UTC
from recsys_tasks.ingest.settings import TableSettings
from recsys_tasks.ingest.source_file import SourceFile
from recsys_tasks.ingest.vocabulary.spelling import to_name_key, to_snake_case
from recsys_tasks.ingest.vocabulary.words import ITEM_TEXT


def list_item_text_columns(file: SourceFile) -> list[str]:
    """Return the columns of an event file that describe the item, such as its brand."""
    return [
        column
        for column in file.columns
        if to_name_key(column) in ITEM_TEXT and column not in file.roles.values()
    ]


def count_descriptions(
    parsed_rows: ParsedRows, file: SourceFile, table: TableSettings
) -> pl.DataFrame | None:
    """Counts each item title and attribute value in event rows, per item and quarter of an hour.

    Returns None if the file has no such columns.
    """
    names = {
        column: to_snake_case(column)
        for column in list_item_text_columns(file)
        if to_name_key(column) not in map(to_name_key, table.ignore)
    }
    title = file.roles.get("title") or next(
        (column for column in names if "description" in to_name_key(column)), None
    )
    if title:
        names[title] = "title"
    if not names:
        return None
    time_bucket = (
        pl.col("at").dt.truncate("15m") if "at" in parsed_rows.rows.columns else pl.lit(None, UTC)
    )
    count_queries = [
        parsed_rows.rows.lazy()
        .select(
            "item_id", at=time_bucket, attribute=pl.lit(name), value=parsed_rows.raw_rows[column]
        )
        .with_columns(values.normalize_text(pl.col("value")))
        .filter(~pl.col("value").is_in(values.ANALYTICS_PLACEHOLDERS))
        .group_by("item_id", "at", "attribute", "value")
        .len("count")
        for column, name in names.items()
    ]
    return pl.concat(
        rows.with_columns(
            decode_attribute_text(rows["value"], is_title=name == "title")
        ).drop_nulls("value")
        for rows, name in zip(pl.collect_all(count_queries), names.values(), strict=True)
    )
