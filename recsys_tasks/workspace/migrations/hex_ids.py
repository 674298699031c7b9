"""Converts the ids that format 1 stored in hexadecimal.

Format 1 read Parquet's binary columns as hex digits, so UUIDs lost their dashes and strings were
hex-encoded. Only the source shows which columns are binary, so the first extract finishes this.
"""

from functools import partial

import polars as pl

from recsys_tasks.ingest.parsing.values import parse_plain_integers
from recsys_tasks.lake.id_spellings import decode_hex
from recsys_tasks.lake.lake_update import LakeUpdate
from recsys_tasks.lake.parts import rewrite_part


def decode_binary_ids(update: LakeUpdate) -> None:
    """Decodes a stored id column that is binary in a newly read file with the same columns."""
    files = update.base.files
    for file in (file for file in files if file.may_have_hex_ids):
        file.may_have_hex_ids = False
        similar = next((f for f in files if f.is_new and f.columns == file.columns), None)
        for role in "user", "item":
            if similar and file.roles.get(role) in similar.binary_columns:
                change = partial(_decode_column, f"{role}_id")
                file.parts = [rewrite_part(update.directory, part, change) for part in file.parts]


def _decode_column(column: str, rows: pl.DataFrame) -> pl.DataFrame:
    if column not in rows.columns:
        return rows
    ids = rows.select(decode_hex(pl.col(column).cast(pl.String)).alias(column)).to_series()
    numbers = None if "cause" in rows.columns else parse_plain_integers(ids)
    return rows.with_columns(ids if numbers is None else numbers)
