"""TF-IDF term weights from the items' text, tags and categories."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl
import Stemmer

from recsys_tasks.common.serialization import Serializable
from recsys_tasks.data import matrices as mx
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.data.stop_words import load_stop_words

# Chinese and Japanese have no spaces between words, so each character counts as a word.
WORD = r"[\p{Han}\p{Hiragana}\p{Katakana}]|[\w--[\p{Han}\p{Hiragana}\p{Katakana}]]{2,}"
HTML_TAG = r"</?[a-zA-Z][a-zA-Z\d]*(?:\s[^<>]*)?/?>"
LANGUAGES = Stemmer.algorithms()


@dataclass(frozen=True)
class Terms(Serializable):
    """The weights of each item's terms, and a word to show for each term."""

    weights: Sparse  # (items, terms)
    words: pl.Series  # (terms,): each term's most frequent spelling


def tf_idf(
    dataset: Dataset,
    field_weights: Mapping[str, float] | None = None,
    stemming: str | None = "english",
    stop_words: bool = True,
    ngrams: int = 1,
) -> Terms:
    """Computes the TF-IDF weight of each term in each item's text, tags and categories.

    TF = count / the item's highest count. IDF = ln(items with any term / items with the term).
    """
    attributes = dataset.item_attributes
    weight_by_field = dict(field_weights or {})
    tags = dataset.tags.select(row=pl.col("item").cast(pl.UInt32), text="tag")
    fields = [
        (column.name, column.alias("text").to_frame().with_row_index("row"))
        for column in attributes.texts
    ]
    # A category is one term however many words it has: Tom Hanks is no match for Tom Cruise.
    label_terms = attributes.labels.select(
        "row",
        word=pl.col("value").str.to_lowercase(),
        weight=pl.col("field").replace_strict(
            weight_by_field, default=1.0, return_dtype=pl.Float32
        ),
        is_label=True,
    )
    stop_word_language = (stemming or "english") if stop_words else None
    words = [
        tokenise(rows, stop_word_language, ngrams).with_columns(
            weight=pl.lit(weight_by_field.get(name, 1.0), pl.Float32), is_label=False
        )
        for name, rows in [*fields, ("tags", tags)]
    ]
    occurrences = pl.concat([label_terms, *words]).filter(pl.col("weight") > 0)

    spellings = occurrences.group_by("word", "is_label").len().sort("word", "is_label")
    stems = spellings["word"]
    if stemming:
        stem = Stemmer.Stemmer(stemming).stemWords
        stemmed = pl.Series([" ".join(stem(word.split())) for word in stems], dtype=pl.String)
        one_word = ~stems.str.contains(" ")
        stems = stemmed.zip_with(~spellings["is_label"] | one_word, stems)
    spellings = spellings.with_columns(term=stems.rank("dense") - 1)
    commonest = spellings.sort("term", "len", "word", descending=[False, True, False])
    display_words = commonest.unique("term", keep="first", maintain_order=True)["word"]

    occurrences = occurrences.join(spellings, on=["word", "is_label"], maintain_order="left")
    shape = dataset.shape[1], len(display_words)
    counts = mx.from_entries(occurrences["row"], occurrences["term"], occurrences["weight"], shape)
    if not counts.nnz:
        return Terms(counts, display_words)
    frequency = mx.scale_rows(counts, mx.safe_divide(1, counts.max(axis=1).toarray().ravel()))
    rarity = np.log((mx.row_counts(counts) > 0).sum() / mx.column_counts(counts))
    # A term that every item has weighs 0. Its entries stay, since it can still be a keyword.
    return Terms(mx.scale_columns(frequency, rarity), display_words)


def tokenise(
    rows: pl.DataFrame, stop_word_language: str | None = "english", ngrams: int = 1
) -> pl.DataFrame:
    """Splits `row` and `text` into `row` and `word`: lower-case words, and n-grams of them."""
    word = pl.col("word")
    text = pl.col("text").str.replace_all(HTML_TAG, " ").str.normalize("NFKC").str.to_lowercase()
    single = rows.lazy().select("row", word=text.str.extract_all(WORD)).explode("word").drop_nulls()
    if stop_word_language and (stop_words := load_stop_words(stop_word_language)):
        single = single.filter(~word.is_in(stop_words))
    words = single.collect()
    phrases = [
        words.with_columns(
            word=pl.concat_str([word.shift(-k) for k in range(n)], separator=" ")
        ).filter(pl.col("row") == pl.col("row").shift(1 - n))
        for n in range(2, ngrams + 1)
    ]
    return pl.concat([words, *phrases])
