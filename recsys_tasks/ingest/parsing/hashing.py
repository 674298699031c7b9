"""A stable 64-bit hash of each row's text."""

import numpy as np
import polars as pl

from recsys_tasks.common.parallel import kernel


def hash_rows(rows: pl.DataFrame) -> pl.Series:
    """Return the 64-bit FNV-1a hash of each row's text.

    The hash is stored, so polars' own cannot be used: it changes between versions.
    """
    digests = np.full(rows.height, 0xCBF29CE484222325, np.uint64)
    for column in rows:
        # One missing value is enough for pandas to write every 10 of a column as 10.0.
        text = column.cast(pl.String).fill_null("").str.strip_suffix(".0")
        array = text.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())
        _, offset_buffer, content = array.buffers()
        offsets = np.frombuffer(offset_buffer, np.int64)[array.offset :]
        _update_digests(digests, offsets, np.frombuffer(content or b"", np.uint8))
    return pl.Series(digests)


@kernel
def _update_digests(digests: np.ndarray, offsets: np.ndarray, content: np.ndarray) -> None:
    """Hashes one column into `digests` (rows,), in place.

    The bytes of row i are `content[offsets[i] : offsets[i + 1]]`.
    """
    prime = np.uint64(0x100000001B3)
    for row_index in range(len(digests)):
        digest = digests[row_index]
        for byte_index in range(offsets[row_index], offsets[row_index + 1]):
            digest = (digest ^ np.uint64(content[byte_index])) * prime
        # 0xFF never occurs in UTF-8, so it marks the end of the cell.
        digests[row_index] = (digest ^ np.uint64(0xFF)) * prime
