"""Infers the narrowest lossless type of an attribute. An ambiguous attribute stays text."""

import re
from contextlib import suppress
from typing import Literal

import polars as pl

from recsys_tasks.errors import InputError
from recsys_tasks.ingest.parsing.times import (
    DATE_PATTERN,
    UTC,
    extract_date_parts,
    infer_day_first,
    parse_date_text,
    to_utc,
)
from recsys_tasks.ingest.parsing.values import parse_numbers, parse_plain_integers, trim_to_text
from recsys_tasks.ingest.parsing.vectors import (
    SAMPLE_SIZE,
    format_as_text,
    infer_vectors,
    split_vectors,
)
from recsys_tasks.ingest.settings import ColumnType, InputSettings, SourceSettings
from recsys_tasks.redaction import sensitive

DeclaredType = Literal["float", "timestamp"]
DECIMAL_MARK_SAMPLE_SIZE = 1000
ZERO_DATE = r"^0000-00-00.*"  # MySQL's missing value
# A number with no leading zero and no more digits than a float holds. Its digits may be grouped
# by spaces only if it has decimals.
DECIMAL = (
    r"^-?(?:0|[1-9]\d{0,14}|[1-9]\d{0,2}(?:[.,]\d{3}){1,4})(?:[.,]\d+)?(?:[eE][-+]\d+)?$"
    r"|^-?[1-9]\d{0,2}(?:\s\d{3}){1,4}[.,]\d+$"
)
INVALID_NUMBER = r"^(?:#(?:DIV/0|VALUE|REF|NUM)!|-?inf|-?Infinity)$"
FULL_WIDTH = {chr(ord(character) + 0xFEE0): character for character in "0123456789.,-"}
# Money has a currency before or after it, and may have a sign or brackets around both.
CURRENCY = r"(?:[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|INR|JPY|CNY|CHF|CAD|AUD|SEK|BRL|Rs\.?|kr\.?|zł)"
MONEY = (
    rf"^(?<sign>[-(]?)(?<before>{CURRENCY})? ?(?<amount>-?\d[\d.,' ]*?) ?(?<after>{CURRENCY})?\)?$"
)


def infer_attribute_type(
    text: pl.Series,
    settings: SourceSettings,
    declared_type: DeclaredType | None = None,
    decimal_mark: str | None = None,
) -> pl.Series:
    """Convert `text` as `infer_type` does, or else to timestamps or vectors if every value is one.

    `declared_type` is the column's type in a typed file, which its text does not show.
    `decimal_mark` is that of the file's other columns, which shows whether `1.200` is an integer.
    """
    if not declared_type and (integers := _parse_grouped_integers(text, decimal_mark)) is not None:
        return integers
    column = text if declared_type == "timestamp" else infer_type(text)
    if declared_type == "float" and column.dtype.is_integer():
        return column.cast(pl.Float64)
    if column.dtype != pl.String:
        return column
    if (timestamps := _infer_timestamps(text, settings)) is not None:
        return timestamps
    return text if (vectors := infer_vectors(text)) is None else vectors


def find_decimal_mark(table: pl.DataFrame) -> str | None:
    """Return the decimal mark of the numeric text columns of `table`, if they show only one."""
    marks: set[str] = set()
    for column in table.head(DECIMAL_MARK_SAMPLE_SIZE).select(pl.col(pl.String)):
        if (cells := trim_to_text(column)).str.contains(DECIMAL).all():
            marks.update(cells.str.extract(r"([.,])\d\d?$").drop_nulls())
    return marks.pop() if len(marks) == 1 else None


def _parse_grouped_integers(text: pl.Series, decimal_mark: str | None) -> pl.Series | None:
    """Return `text` as integers if it mixes values such as `7` and `1,200`, or else None.

    A column in which every value is grouped may hold phone numbers or three decimals.
    """
    separator = {",": r"[.\s]", ".": r"[,\s]", None: r"\s"}[decimal_mark]
    for cells in text.head(SAMPLE_SIZE), text:
        cells = trim_to_text(cells)
        if not cells.str.contains(rf"^-?(?:0|[1-9]\d{{0,2}}(?:{separator}\d{{3}}){{0,4}})$").all():
            return None
    is_grouped = cells.str.contains(separator)
    if is_grouped.all() or not is_grouped.any():
        return None
    return parse_plain_integers(cells.str.replace_all(separator, ""))


def _infer_timestamps(text: pl.Series, settings: SourceSettings) -> pl.Series | None:
    """Return `text` as timestamps, or None unless every value is one.

    They are in UTC if any value has a time zone, and otherwise naive, as written.
    """
    if (
        extract_date_parts(trim_to_text(text.head(SAMPLE_SIZE)).drop_nulls())
        .struct.field("a")
        .has_nulls()
    ):
        return None
    cells = trim_to_text(text.str.replace(ZERO_DATE, ""))
    if not cells.count() or not cells.str.contains(r"\d{4}").all():
        return None
    day_first = settings.input.day_first
    try:
        day_first = infer_day_first([cells], text.name, None) if day_first is None else day_first
    except InputError:
        return None
    parts = extract_date_parts(cells).struct.unnest()
    if parts["utc"].count() or parts["sign"].count():
        timestamps = parse_date_text(cells, settings.timezone, bool(day_first))
    else:
        timestamps = parse_date_text(cells, "UTC", bool(day_first)).dt.replace_time_zone(None)
    return timestamps.alias(text.name) if timestamps.count() == cells.count() else None


def cast_attribute(column: pl.Series, dtype: pl.DataType, timezone: str) -> pl.Series:
    """Cast an earlier version of an attribute to `dtype`, with null where that is impossible."""
    if column.dtype == dtype:
        return column
    if dtype == pl.String:
        return format_as_text(column)
    if dtype == pl.List:
        return split_vectors(format_as_text(column))
    if column.dtype == pl.String:
        declared_type: DeclaredType | None = "timestamp" if dtype == pl.Datetime else None
        column = infer_attribute_type(column, SourceSettings(timezone=timezone), declared_type)
    if dtype.is_temporal() and column.dtype.is_temporal():
        timestamps = to_utc(column, timezone)
        if dtype == UTC:
            return timestamps
        return timestamps.dt.convert_time_zone(timezone).dt.replace_time_zone(None).cast(dtype)
    if column.dtype == dtype or (dtype.is_numeric() and column.dtype.is_numeric()):
        return column.cast(dtype, strict=False)
    return pl.repeat(None, len(column), dtype=dtype, eager=True).alias(column.name)


def infer_type(text: pl.Series) -> pl.Series:
    """Convert text to integers, booleans, floats or dates, if every value fits that type."""
    if (text.str.len_bytes() > 40).any() or not (cells := trim_to_text(text)).count():
        return text
    cells = trim_to_text(cells.str.replace(INVALID_NUMBER, "").str.replace_many(FULL_WIDTH))
    if not cells.count():
        return text
    if (integers := parse_plain_integers(cells.str.replace(r"\.0$", ""))) is not None:
        return integers
    lowercase = cells.str.to_lowercase()
    parsed = None
    # PostgreSQL writes t and f. In a gender column, though, f means female.
    is_abbreviated = cells.is_in(["t", "f"]).all() and not re.search("gender|sex", text.name)
    if is_abbreviated or lowercase.is_in(["true", "false"]).all():
        return lowercase.str.starts_with("t")
    with suppress(InputError):
        if cells.str.contains(DECIMAL).all():
            parsed = parse_numbers(cells, text.name, InputSettings(), ",")
        elif cells.str.contains(CURRENCY).any():
            parsed = parse_money(cells, InputSettings())
        elif lowercase.str.contains(DATE_PATTERN).all() and cells.str.contains(r"\d{4}").all():
            times = parse_date_text(cells, "UTC", bool(infer_day_first([cells], text.name, None)))
            parsed = times.dt.date() if (times.dt.truncate("1d") == times).all() else None
    return text if parsed is None or parsed.count() < cells.count() else parsed.alias(text.name)


def as_type(
    text: pl.Series,
    column_type: ColumnType,
    settings: InputSettings,
    files: pl.Series,
    lines: pl.Series,
) -> pl.Series:
    """Convert text to the configured `column_type`. Raises InputError for an invalid value.

    `files` and `lines` give the origin of each value, for that error's message.
    """
    if column_type == "list":
        return (
            text.str.replace_all(r"\s*[,;]\s*", "|") if not text.str.contains(r"\|").any() else text
        )
    if column_type in ("text", "category"):
        return text
    cells = trim_to_text(text)
    if column_type == "date":
        day_first = settings.day_first
        day_first = infer_day_first([cells], text.name, None) if day_first is None else day_first
        parsed = parse_date_text(cells, "UTC", bool(day_first)).dt.date()
    else:
        is_money = cells.str.contains(CURRENCY).any()
        parsed = (
            parse_money(cells, settings)
            if is_money
            else parse_numbers(cells, text.name, settings, ",")
        )
        parsed = (
            parsed.replace_strict([0, 1], [False, True], default=None)
            if column_type == "boolean"
            else parsed
        )
    for row_index in (parsed.is_null() & cells.is_not_null()).arg_true().head(1):
        raise InputError(
            f"{files[row_index]}, line {lines[row_index]}: {sensitive(cells[row_index][:60])} "
            f"in {text.name} is no {column_type}, which `types` says that it is."
        )
    return parsed.alias(text.name)


def parse_money(text: pl.Series, settings: InputSettings) -> pl.Series:
    """Parse amounts of money, such as `$1,299.00`.

    Amounts in any but the commonest currency become null, because they are not comparable.
    """
    parts = text.str.normalize("NFKC").str.extract_groups(MONEY).struct.unnest()
    currency = parts["before"].fill_null(parts["after"])
    # Prices have at most two decimals, so three digits after a mark are thousands.
    amounts = parts["amount"].str.replace_all(r"[.,' ](\d{3})\b", "$1")
    amounts = parts["amount"].zip_with(
        parts["amount"].str.starts_with("0").fill_null(False), amounts
    )
    parsed = parse_numbers(amounts, text.name, settings, ",") * (
        1 - 2 * (parts["sign"] != "").cast(pl.Int8)
    )
    is_other_currency = (
        (currency != currency.drop_nulls().mode().min()).fill_null(False)
        if currency.count()
        else None
    )
    return parsed if is_other_currency is None else parsed.set(is_other_currency, None)
