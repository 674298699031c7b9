"""The `semantic` model: item neighbours by sentence vectors (Reimers and Gurevych, 2019).

Word vectors or a column of vectors can be used instead.
"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import polars as pl
from pydantic import Field

from recsys_tasks.data.dataset import Dataset
from recsys_tasks.errors import InputError
from recsys_tasks.models import shared
from recsys_tasks.models.base import Model, Range
from recsys_tasks.models.fit_context import Context
from recsys_tasks.models.text import sentences, word_vectors
from recsys_tasks.ranking.neighbours import nearest, similarity
from recsys_tasks.ranking.scorer import Scorer


class Semantic(Model):
    """Matches items by meaning, with vectors from a pretrained model or from you."""

    name = "semantic"
    reads_content = True

    sentence_model: str = "Xenova/all-MiniLM-L6-v2"
    """A hub name or a folder, with `tokenizer.json` and `onnx/model.onnx`."""
    word_vectors: Path | None = None
    """Instead: a word2vec or GloVe text file. An item is the mean of its words."""
    vector_column: str | None = None
    """Instead: an item column that holds vectors."""
    distance: Literal["cosine", "euclidean"] = "cosine"
    """Euclidean scores are 1 - (distance / the greatest possible distance)²."""
    neighbours: Annotated[int, Field(ge=1, le=5000), Range(20, 1000)] = 100
    """How many of each liked item's nearest items are scored."""

    @property
    def extra(self) -> str | None:
        return None if self.word_vectors or self.vector_column else "semantic"

    def fit(self, dataset: Dataset, context: Context) -> Scorer:
        """Finds each item's nearest items by their vectors.

        A user's score for an item sums its similarities to the items that they liked.
        """
        vectors, embedded = self.vectors(dataset, context)
        if not vectors.any():
            return shared.no_lists(dataset, "the items have no text that it knows")
        similarities = similarity(vectors, self.distance)
        scorer = shared.from_neighbours(
            dataset, nearest(similarities, self.neighbours), similarities, is_content=True
        )
        return replace(scorer, metrics={"embedded": embedded})

    def vectors(self, dataset: Dataset, context: Context) -> tuple[np.ndarray, int]:
        """Returns the (items, dimensions) vectors, and how many texts had to be embedded."""
        if self.vector_column:
            try:
                return word_vectors.parse(dataset.items[self.vector_column]), 0
            except (pl.exceptions.ColumnNotFoundError, ValueError) as error:
                raise InputError(f"model.semantic.vector_column: {error}") from None
        texts = item_texts(dataset)
        if self.word_vectors:
            return word_vectors.average(texts, self.word_vectors), 0
        if not (has_text := (texts != "").to_numpy()).any():
            return np.zeros((len(texts), 1), np.float32), 0
        text_vectors, embedded = sentences.embed(
            texts.filter(has_text), self.sentence_model, context.cache
        )
        vectors = np.zeros((len(texts), text_vectors.shape[1]), np.float32)
        vectors[has_text] = text_vectors
        return vectors, embedded


def item_texts(dataset: Dataset) -> pl.Series:
    """Returns one text for each item: its title, categories, other text and commonest tags.

    The most useful parts come first, because a sentence model reads only the beginning.
    """
    attributes = dataset.item_attributes
    tags = dataset.tags.group_by("item", "tag").len().sort("len", "tag", descending=[True, False])
    table = pl.DataFrame({"#row": np.arange(attributes.rows, dtype=np.uint32)}).with_columns(
        attributes.texts
    )
    for name, rows in (
        ("#labels", attributes.labels.select("row", "value")),
        ("#tags", tags.select(row=pl.col("item").cast(pl.UInt32), value="tag")),
    ):
        joined = rows.group_by("row").agg(pl.col("value").head(20).str.join(", ").alias(name))
        table = table.join(
            joined, left_on="#row", right_on="row", how="left", maintain_order="left"
        )
    first = [name for name in ("title", "#labels") if name in table.columns]
    parts = [*first, pl.exclude("#row", *first)]
    return table.select(pl.concat_str(parts, separator=". ", ignore_nulls=True)).to_series()
