"""Detects a file that was read while it was being written, or whose upload broke off."""

import polars as pl

from recsys_tasks.ingest.parsing.rows import NON_DATA_CAUSES, ParsedRows
from recsys_tasks.ingest.readers.table import FAULT, LINE, TOO_MANY


def is_last_row_short(batch: pl.DataFrame, parsed_rows: ParsedRows, columns: list[str]) -> bool:
    """Return whether the batch's last row seems to be cut off.

    It does if it lacks fields, or if its last value is shorter than those above it, which all have
    one length.
    """
    if batch.is_empty():
        return False
    if parsed_rows.rejected is not None:
        causes = parsed_rows.rejected.filter(line=batch[LINE][-1])["cause"]
        if causes.is_in(NON_DATA_CAUSES).any():
            return False
    if FAULT in batch.columns and batch[FAULT][-1] not in (None, TOO_MANY):
        return True
    *lengths, last = batch[columns[-1]].tail(200).cast(pl.String).fill_null("").str.len_chars()
    return len(lengths) >= 5 and len(set(lengths)) == 1 and lengths[0] >= max(6, last + 1)
