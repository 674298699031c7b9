"""Parses an event's key, order, session, amount and completion. None of them rejects a row."""

from contextlib import suppress

import polars as pl

from recsys_tasks.errors import InputError
from recsys_tasks.ingest.parsing import values
from recsys_tasks.ingest.parsing.attribute_types import parse_money
from recsys_tasks.ingest.parsing.hashing import hash_rows
from recsys_tasks.ingest.parsing.order_statuses import STATUS_ROLES
from recsys_tasks.ingest.settings import InputSettings
from recsys_tasks.ingest.source_file import SourceFile
from recsys_tasks.ingest.vocabulary.weight_units import is_price_per_weight_unit

DETAIL_ROLES = ("order", "session", "amount", "price", "event_id", "completion", *STATUS_ROLES)
DETAIL_COLUMNS = ("order_id", "session", "amount", "event_id", "completion")
PERCENT_SIGN = r"\s*[%\uff05]\s*"


def parse_event_details(
    batch: pl.DataFrame,
    file: SourceFile,
    weights: pl.Series | None,
    settings: InputSettings,
    separator: str,
) -> dict[str, pl.Series]:
    """Return the detail columns that `file.roles` provides. An unreadable value is null."""
    roles = file.roles
    details = {}
    if "order" in roles:
        details["order_id"] = values.parse_ids(batch[roles["order"]], settings)
    for role, encode_ids in ("session", _hash_ids), ("event_id", _encode_event_ids):
        if role in roles:
            details[role] = encode_ids(values.parse_ids(batch[roles[role]], settings))
    if "completion" in roles:
        details |= _parse_completions(batch[roles["completion"]], file, settings, separator)
    if "price" in roles:
        prices = parse_amounts(batch[roles["price"]], settings, separator)
        if weights is not None and is_price_per_weight_unit(file):
            prices = prices * weights.fill_null(1)
        details["amount"] = prices
    if "amount" in roles:
        amounts = parse_amounts(batch[roles["amount"]], settings, separator)
        details["amount"] = amounts.fill_null(details["amount"]) if "price" in roles else amounts
    return details


def _parse_completions(
    raw_completions: pl.Series, file: SourceFile, settings: InputSettings, separator: str
) -> dict[str, pl.Series]:
    """Return `completion`, whose scale the lake infers, and `completion_percent` if any has a "%".

    A negative value is a placeholder, so it is null.
    """
    has_percent_sign = pl.repeat(False, len(raw_completions), eager=True)
    location = f"{file.name}, column {raw_completions.name}"
    if raw_completions.dtype == pl.String:
        has_percent_sign = raw_completions.str.contains(PERCENT_SIGN).fill_null(False)
        raw_completions = raw_completions.str.replace(PERCENT_SIGN, "")
    numbers = values.parse_numbers(raw_completions, location, settings, separator).cast(pl.Float32)
    numbers = numbers.set((numbers < 0).fill_null(False), None)
    columns = {"completion": numbers.set(has_percent_sign, None)}
    if has_percent_sign.any():
        columns["completion_percent"] = numbers.set(~has_percent_sign, None)
    return columns


def _hash_ids(ids: pl.Series) -> pl.Series:
    """Hash ids to Int64. Only the hash is stored, because a session id may be a login cookie."""
    hashes = hash_rows(ids.to_frame()).reinterpret(signed=True)
    return hashes.set(ids.is_null(), None)


def _encode_event_ids(ids: pl.Series) -> pl.Series:
    """Return Int64 keys: an integer id itself, even among text ids, and the hash of any other."""
    if ids.dtype == pl.Int64:
        return ids
    integers = ids.cast(pl.Int64, strict=False)
    return integers.zip_with(integers.cast(pl.String).eq_missing(ids), _hash_ids(ids))


def parse_amounts(raw_amounts: pl.Series, settings: InputSettings, separator: str) -> pl.Series:
    """Parse plain numbers, or numbers with a currency such as `$1,299.00`."""
    amounts = pl.repeat(None, len(raw_amounts), dtype=pl.Float64, eager=True)
    with suppress(InputError):  # `1,299` is ambiguous as a number, but not as money
        amounts = values.parse_numbers(raw_amounts, raw_amounts.name, settings, separator)
    if raw_amounts.dtype == pl.String and amounts.null_count() > raw_amounts.null_count():
        with suppress(InputError):
            amounts = amounts.fill_null(parse_money(values.trim_to_text(raw_amounts), settings))
    return amounts
