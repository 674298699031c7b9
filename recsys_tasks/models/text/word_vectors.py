"""Text as the mean of its words' vectors, from a word2vec or GloVe text file."""

from pathlib import Path

import numpy as np
import polars as pl

from recsys_tasks.data import matrices as mx
from recsys_tasks.data.terms import tokenise
from recsys_tasks.errors import InputError
from recsys_tasks.ingest.parsing.vectors import split_vectors


def average(texts: pl.Series, path: Path) -> np.ndarray:
    """Returns the mean of each text's word vectors, of shape (texts, dimensions).

    A text with no word in the file gets a vector of zeros.
    """
    text_words = tokenise(texts.alias("text").to_frame().with_row_index("row"))
    word = pl.col("line").str.extract(r"^(\S+)").str.to_lowercase()
    try:
        lines = pl.scan_csv(
            path,
            has_header=False,
            separator="\0",
            quote_char=None,
            schema={"line": pl.String},
            glob=False,
        )
        # word2vec starts with a line of two counts.
        lines = lines.filter(~pl.col("line").str.contains(r"^\d+ \d+\s*$"))
        used = lines.with_columns(word=word).filter(
            pl.col("word").is_in(text_words["word"].implode())
        )
        table = used.collect(engine="streaming").unique("word", keep="first", maintain_order=True)
        vectors = parse(table["line"].str.replace(r"^\S+", ""))
    except (OSError, ValueError, pl.exceptions.PolarsError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{path} is not a text file of word vectors: {cause}") from None
    text_words = text_words.join(table.select("word").with_row_index("column"), on="word")
    counts = mx.from_entries(text_words["row"], text_words["column"], 1, (len(texts), table.height))
    return mx.scale_rows(counts, mx.safe_divide(1, mx.row_sums(counts))) @ vectors


def parse(texts: pl.Series) -> np.ndarray:
    """Parses vectors, or texts of separated numbers, into an array of shape (texts, dimensions).

    A missing text gives zeros. Raises ValueError for unequal lengths or values that are not finite
    numbers.
    """
    numbers = texts if texts.dtype == pl.List else split_vectors(texts.cast(pl.String))
    lengths = numbers.list.len().fill_null(0).to_numpy()
    width = int(lengths.max(initial=1))
    flat = numbers.filter(lengths > 0).explode().cast(pl.Float32, strict=False)
    if flat.has_nulls() or not flat.is_finite().all() or ((lengths > 0) & (lengths < width)).any():
        raise ValueError(f"not every vector has {width} numbers")
    vectors = np.zeros((len(texts), width), np.float32)
    vectors[lengths > 0] = flat.to_numpy().reshape(-1, width)
    return vectors
