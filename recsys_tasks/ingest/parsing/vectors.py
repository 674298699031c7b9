"""Recognises an attribute that holds one numeric vector in each cell, such as an embedding."""

import polars as pl

VECTOR = pl.List(pl.Float64)
VECTOR_ELEMENT = r"[^\s,;|\[\]()]+"
SAMPLE_SIZE = 100
# From this length on, a list of numbers is no list of sizes or of category ids.
MIN_EMBEDDING_LENGTH = 32


def split_vectors(text: pl.Series) -> pl.Series:
    """Parse each cell of `text` as a list of floats. An element that is no number becomes null."""
    return text.str.extract_all(VECTOR_ELEMENT).cast(VECTOR, strict=False)


def infer_vectors(text: pl.Series) -> pl.Series | None:
    """Return `text` as lists of floats, or None unless every cell is a vector.

    Lists of distinct integers, and short lists of varying length, are labels and not vectors.
    """
    for cells in text.drop_nulls().head(SAMPLE_SIZE), text:
        vectors = split_vectors(cells)
        if not vectors.count() or vectors.drop_nulls().explode().has_nulls():
            return None
    lengths = vectors.drop_nulls().list.len()
    is_long = (lengths >= MIN_EMBEDDING_LENGTH).all()
    if not is_long and (lengths.n_unique() > 1 or lengths[0] < 2):
        return None
    # Without `|`, which marks a parsed list, `1,5` is a number and `555 555 1234` a phone number.
    is_list = is_long or text.str.contains("|", literal=True).any()
    if text.str.contains(".", literal=True).any():
        return vectors if is_list or lengths[0] > 2 else None
    has_repeated_elements = (vectors.drop_nulls().list.n_unique() < lengths).any()
    return vectors if is_list and has_repeated_elements else None


def format_as_text(column: pl.Series) -> pl.Series:
    """Cast an attribute of any type to text. A vector becomes `a|b`."""
    if column.dtype == pl.List:
        return column.cast(pl.List(pl.String)).list.join("|")
    return column.cast(pl.String)
