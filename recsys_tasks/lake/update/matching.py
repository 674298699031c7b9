"""Matches equal keys across files, respecting the number of copies in each."""

import numpy as np
import polars as pl


def match_rows(
    keys: np.ndarray, owners: np.ndarray, is_unique: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Matches the n-th copy of a key in one owner with the n-th copy in the next that has it.

    Args:
        keys: (rows,) the 64-bit hash of each row, oldest row first.
        owners: (rows,) the rank of each row's file, or -1 for all the stored files.
        is_unique: (rows,) whether the key is an id, so that its copies match each other too.

    Returns:
        Each row's successor or -1, and a mask of the rows whose key a later owner has.
    """
    successors = _find_successors(keys)
    is_repeated = successors >= 0
    successor_owners = owners[successors]
    has_copies = is_repeated & (successor_owners == owners)
    # Copies in stored files may be apart, with a new file's row between them.
    positions = np.flatnonzero(is_repeated & (successor_owners < owners))
    if len(positions):
        has_copies[positions] = np.isin(positions, successors, kind="table")
    if (has_copies := has_copies & ~is_unique).any():
        rows = np.flatnonzero(pl.Series(keys).is_in(pl.Series(keys[has_copies]).implode()))
        copies = pl.DataFrame({"key": keys[rows], "owner": owners[rows]}).with_row_index("row")
        copies = copies.sort("key", "owner", maintain_order=True)
        position = pl.int_range(pl.len(), dtype=pl.UInt64)
        is_copy = pl.all_horizontal(pl.col("key", "owner") == pl.col("key", "owner").shift())
        first = pl.when(is_copy).then(None).otherwise(position).forward_fill()
        copies = copies.select(
            "row", key=pl.col("key") + (position - first), first=pl.col("row").gather(first)
        ).sort("row")
        matches = _find_successors(copies["key"].to_numpy())
        successors[rows] = np.where(matches >= 0, rows[matches], -1)
        is_repeated[rows] = matches[copies["first"].to_numpy()] >= 0
    return successors, is_repeated


def _find_successors(keys: np.ndarray) -> np.ndarray:
    """Returns the index of the next row with an equal key, or -1."""
    successors = np.full(len(keys), -1, np.int32)
    # Sorting one range of keys at a time needs a fraction of the memory, and is faster.
    ranges = (keys >> 60).astype(np.uint8)
    for rows in (np.flatnonzero(ranges == number) for number in range(16)):
        table = pl.DataFrame({"key": keys[rows], "row": rows}).sort("key", maintain_order=True)
        ordered, order = (column.to_numpy() for column in table)
        is_match = ordered[1:] == ordered[:-1]
        successors[order[:-1][is_match]] = order[1:][is_match]
    return successors
