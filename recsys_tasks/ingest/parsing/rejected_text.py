"""Selects what is stored of a rejected row: only the columns that the lake stores as given."""

import polars as pl

from recsys_tasks.ingest.parsing.password_columns import mask_credential_values
from recsys_tasks.ingest.readers.table import FAULT
from recsys_tasks.ingest.source_file import SourceFile

MAX_TEXT_LENGTH = 500
# Not `session` or `event_id`, which the lake hashes, nor `price`, which it does not store.
SHOWN_ROLES = {
    *("user", "item", "rating", "weight", "event", "order", "amount", "tag", "tag_id"),
    *("time", "clock", "year", "month", "day"),
}


def list_shown_columns(file: SourceFile) -> list[str]:
    """Return the columns of `file` that a rejected row's text has, in the file's order."""
    role_columns = {column for role, column in file.roles.items() if role in SHOWN_ROLES}
    return [column for column in file.columns if column in role_columns]


def is_aligned(batch: pl.DataFrame, file: SourceFile) -> pl.Expr:
    """Return whether a row's shown cells can contain only the values of their own columns.

    A missing or extra field shifts the others, and an unclosed quote includes the next lines.
    """
    if not (shown_columns := list_shown_columns(file)):  # All its roles are joined columns.
        return pl.lit(False)
    cells = pl.col(shown_columns).cast(pl.String)
    has_one_line = ~pl.any_horizontal(cells.str.contains(r"[\r\n]").fill_null(False))
    return has_one_line & pl.col(FAULT).is_null() if FAULT in batch.columns else has_one_line


def format_shown_cells(file: SourceFile, separator: str) -> pl.Expr:
    cells = [pl.col(column).cast(pl.String) for column in list_shown_columns(file)]
    shown_cells = [mask_credential_values(cell).fill_null("") for cell in cells]
    return pl.concat_str(shown_cells or [pl.lit("")], separator=separator).str.head(MAX_TEXT_LENGTH)
