"""Conversion between ids and positions. Positions follow the ids' order, so ties break by id."""

import numpy as np
import polars as pl

UNKNOWN = -1
PLACEHOLDER = -(2**62)  # made-up ids count up from here, far from any real id
MAX_LOOKUP_TABLE_SIZE = 50_000_000
HASHES = 2**63


def index(name: str, *columns: pl.Series) -> pl.Series:
    """Returns the distinct ids of all `columns`, sorted."""
    return pl.concat([column.unique() for column in columns]).unique().sort().alias(name)


def positions(ids: pl.Series, values: pl.Series) -> np.ndarray:
    """Returns each value's position in `ids`, or UNKNOWN. Different types are matched as text."""
    if values.dtype != ids.dtype:
        ids, values = ids.cast(pl.String), values.cast(pl.String)
    if ids.is_empty() or values.is_empty():
        return np.full(len(values), UNKNOWN, np.int32)
    all_positions = np.arange(len(ids), dtype=np.int32)
    if ids.dtype.is_integer() and not values.has_nulls():
        id_numbers, value_numbers = ids.to_numpy(), values.to_numpy()
        largest = max(id_numbers.max(), value_numbers.max())
        if min(id_numbers.min(), value_numbers.min()) >= 0 and largest < MAX_LOOKUP_TABLE_SIZE:
            table = np.full(largest + 1, UNKNOWN, np.int32)  # several times faster than hashing
            table[id_numbers] = all_positions
            return table[value_numbers]
    matches = values.replace_strict(
        ids, pl.Series(all_positions), default=UNKNOWN, return_dtype=pl.Int32
    )
    return matches.to_numpy().copy()  # SciPy cannot index with an array whose memory polars owns


def at(ids: pl.Series, id_positions: np.ndarray) -> pl.Series:
    """Returns the id at each position, or null for UNKNOWN. It is the inverse of `positions`."""
    indexes = pl.Series(id_positions.astype(np.int32, copy=False).view(np.uint32))
    if (unknown := id_positions == UNKNOWN).any():
        indexes = indexes.set(pl.Series(unknown), None)
    return ids.rechunk().gather(indexes)


def hashed(values: pl.Expr, seed: int = 0) -> pl.Expr:
    """Returns a number below HASHES for each value. A null stays null."""
    return pl.when(values.is_not_null()).then((values.hash(seed) // 2).cast(pl.Int64))


def draws(ids: pl.Series, seed: int = 0) -> np.ndarray:
    """Returns a random number from 0 to 1 for each id, which depends on that id alone."""
    return ids.to_frame().select(hashed(pl.first(), seed)).to_series().to_numpy() / HASHES
