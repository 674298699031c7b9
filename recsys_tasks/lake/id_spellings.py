"""Converts between an id and its hexadecimal spelling, which binary Parquet columns can have."""

import polars as pl

from recsys_tasks.ingest.readers.parquet_files import as_uuid

UUID = r"^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"
ASCII = r"^([2-7][0-9a-f])+$"


def decode_hex(digits: pl.Expr) -> pl.Expr:
    """Decodes hex digits to ASCII text, or else to a UUID with dashes. Other values stay."""
    text = pl.when(digits.str.contains(ASCII)).then(digits).str.decode("hex").cast(pl.String)
    return pl.coalesce(text, as_uuid(digits))


def get_alternative_spellings(ids: pl.Series) -> pl.Series:
    """Returns each hexadecimal id decoded, and each other id encoded in hexadecimal.

    Short ids and numbers give null, because their other spelling could be someone else's id.
    """
    original = pl.first()
    is_hex = original.str.contains("^([0-9a-f]{2}){6,}$")
    decoded = pl.when(is_hex).then(decode_hex(original)).otherwise(original)
    encoded = original.str.replace_all("-", "")
    encoded = (
        pl.when(original.str.contains(UUID)).then(encoded).otherwise(original.str.encode("hex"))
    )
    is_distinctive = (decoded.str.len_chars() >= 6) & decoded.str.contains(r"\p{L}|-.*-")
    other = pl.when(is_distinctive).then(
        pl.when(decoded != original).then(decoded).otherwise(encoded)
    )
    return ids.to_frame().select(other).to_series()
