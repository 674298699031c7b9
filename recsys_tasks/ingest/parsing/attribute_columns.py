"""Selects and names the attribute columns of a file of items or users."""

import re

import polars as pl

from recsys_tasks.ingest.parsing.attribute_text import decode_attribute_text
from recsys_tasks.ingest.parsing.attribute_types import DeclaredType
from recsys_tasks.ingest.parsing.password_columns import (
    list_credential_columns,
    mask_credential_values,
)
from recsys_tasks.ingest.parsing.rows import ParsedRows
from recsys_tasks.ingest.parsing.values import normalize_text
from recsys_tasks.ingest.settings import ColumnType, TableSettings
from recsys_tasks.ingest.source_file import SourceFile
from recsys_tasks.ingest.vocabulary.spelling import to_name_key, to_snake_case

ID_NAME = re.compile(r"(id|sku|code|key|_no|number|parent|master|variant_of)$")


def attribute_columns(
    parsed_rows: ParsedRows, file: SourceFile, table: TableSettings
) -> pl.DataFrame:
    """Return the id, the line number, and each attribute as text under its snake_case name.

    Credentials and ignored columns are excluded.
    """
    role = "item" if file.kind == "items" else "user"
    attributes: dict[str, pl.Expr] = {}
    genres: list[pl.Expr] = []
    excluded_keys = set(map(to_name_key, (*list_credential_columns(file), *table.ignore)))
    for column in (column for column in file.columns if to_name_key(column) not in excluded_keys):
        text = normalize_text(pl.col(column))
        if column == file.roles.get("title"):
            attributes["title"] = text
        elif column.startswith("genres="):
            genres.append(pl.when(text == "1").then(pl.lit(column.removeprefix("genres="))))
        elif column != file.roles[role] and not column.startswith("unnamed_"):
            name = attribute_name(column)
            while (
                name in attributes
                or name in ("user_id", "item_id")
                or (name == "title" and "title" in file.roles)
            ):
                name = f"given_{name}"
            attributes[name] = mask_credential_values(text)
    if genres:
        attributes["genres"] = pl.concat_str(genres, separator="|", ignore_nulls=True).replace(
            "", None
        )
    ids_and_lines = parsed_rows.rows.select(f"{role}_id", pl.col("line").alias("#line"))
    text_columns = {name for name, kind in get_configured_types(table).items() if kind == "text"}
    cells = parsed_rows.raw_rows.select(**attributes)
    return ids_and_lines.hstack(
        [
            decode_attribute_text(column, is_title=column.name in {"title", *text_columns})
            for column in cells
        ]
    )


def find_declared_types(batch: pl.DataFrame, file: SourceFile) -> dict[str, DeclaredType]:
    """Return the types that the attributes' text does not show, such as float for `10.0`.

    pandas stores integers as floats if any is missing, so ids and columns with nulls are omitted.
    """
    declared_types: dict[str, DeclaredType] = {}
    for column in batch.select(file.columns):
        name = attribute_name(column.name)
        if column.dtype == pl.Datetime:
            declared_types[name] = "timestamp"
        elif column.dtype.is_float() or column.dtype.is_decimal():
            is_id = ID_NAME.search(name) or column.name in file.roles.values()
            if not is_id and not column.cast(pl.Float64).fill_nan(None).has_nulls():
                declared_types[name] = "float"
    return declared_types


def attribute_name(column: str) -> str:
    """Return the name under which a column is stored as an attribute."""
    return to_snake_case(re.sub(r":(token|float)(_seq)?$", "", column))  # a type, as in `age:token`


def get_configured_types(table: TableSettings) -> dict[str, ColumnType]:
    """Return the types that the config sets, by attribute name."""
    return {attribute_name(column): kind for column, kind in table.types.items()}
