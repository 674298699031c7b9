"""The `tfidf` model: cosine similarity of the items' TF-IDF vectors (Salton and Buckley, 1988)."""

from dataclasses import replace
from typing import Annotated

import numpy as np
import polars as pl
from pydantic import AfterValidator, Field

from recsys_tasks.common.serialization import digest
from recsys_tasks.data import matrices as mx
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.terms import LANGUAGES, Terms, tf_idf
from recsys_tasks.models import shared
from recsys_tasks.models.base import Choice, Range, RatingModel
from recsys_tasks.models.fit_context import Context
from recsys_tasks.models.fold_in import fold_in, without_history
from recsys_tasks.ranking.allowed import Allowed
from recsys_tasks.ranking.approximate import similar_texts
from recsys_tasks.ranking.engine import Product
from recsys_tasks.ranking.neighbour_ratings import neighbour_means
from recsys_tasks.ranking.neighbours import as_product, nearest, similarity
from recsys_tasks.ranking.scorer import Scorer


def _check_language(name: str) -> str:
    if name != "none" and name not in LANGUAGES:
        raise ValueError(f"choose none or one of: {', '.join(LANGUAGES)}")
    return name


class Tfidf(RatingModel):
    """Matches items' text, tags and categories with those of the items that a user liked."""

    name = "tfidf"
    reads_content = True

    field_weights: dict[str, Annotated[float, Field(ge=0)]] = Field(default={})
    """How much a word counts in each item column, and in `tags`. 1 if not given; 0 ignores it."""
    stop_words: bool = True
    """Leave out the commonest words of the `stemming` language, or of English if that is `none`."""
    stemming: Annotated[str, AfterValidator(_check_language)] = "english"
    """The language whose word endings are removed, or `none`."""
    ngrams: Annotated[int, Field(ge=1, le=3), Choice((1, 2))] = 1
    """The most words in a term."""
    neighbours: Annotated[int, Field(ge=1, le=5000), Range(20, 1000)] = 100
    """How many of each liked item's nearest items are scored."""
    exact: bool = False
    """Score by the cosine with the user's whole profile. Too slow for large data."""

    def fit(self, dataset: Dataset, context: Context) -> Scorer | tuple[Scorer, Product]:
        """Finds each item's nearest items by the cosine of their TF-IDF vectors.

        A user's score for an item sums its similarities to the items that they liked. With `exact`,
        it is the cosine with the weighted sum of those items' unit vectors.
        """
        terms = self.terms(dataset, context)
        if not terms.weights.nnz:
            return shared.no_lists(dataset, "the items have no text, tags or categories")
        cosine = similarity(terms.weights)
        # By the terms and not the catalogue, in which stock and prices change every night.
        key = f"tfidf-neighbours-{self.neighbours}-{mx.content_digest(terms.weights)}"
        neighbours = context.cached(key, lambda: nearest(similar_texts(cosine), self.neighbours))
        scorer = shared.from_neighbours(dataset, neighbours, cosine, is_content=True)
        return (without_history(scorer), cosine) if self.exact else scorer

    def fold_in(self, fit: tuple[Scorer, Product], dataset: Dataset, context: Context) -> Scorer:
        """Scores by whole profiles, for `exact`."""
        scorer, cosine = fit
        profiles = mx.unit_rows(mx.tidy(dataset.liked @ cosine.left))
        scorer = fold_in(scorer, dataset, context.training_positions)
        return replace(scorer, users=Product(profiles, cosine.right))

    def predict(
        self, dataset: Dataset, context: Context, users: np.ndarray, items: np.ndarray
    ) -> np.ndarray:
        """Returns the mean of the user's ratings, weighted by each item's cosine with this one."""
        cosine = similarity(self.terms(dataset, context).weights)
        return neighbour_means(cosine, items, dataset.ratings, users, k=dataset.shape[1])

    def terms(self, dataset: Dataset, context: Context) -> Terms:
        """Returns the TF-IDF terms, which are cached until the content or these settings change."""
        stemming = None if self.stemming == "none" else self.stemming
        return context.cached(
            self._content_key(dataset),
            lambda: tf_idf(dataset, self.field_weights, stemming, self.stop_words, self.ngrams),
        )

    def _content_key(self, dataset: Dataset) -> str:
        """Returns a cache key that covers the items' content and the settings for making terms."""
        term_settings = self.model_dump_json(
            include={"field_weights", "stop_words", "stemming", "ngrams"}
        )
        return f"tfidf-terms-{digest(term_settings, dataset.content_key)}"


def top_terms(terms: Terms, count: int) -> mx.Sparse:
    """Returns an (items, terms) matrix of each item's `count` highest weights."""
    items, width = terms.weights.shape
    return (
        as_product(mx.with_values(terms.weights, terms.weights.data.clip(1e-9)))
        .top(np.arange(items), count, Allowed.everything((items, width)))
        .matrix(width)
    )


def keyword_lists(terms: Terms, count: int = 10) -> pl.Series:
    """Returns a list for each item of its top `count` terms as words, highest weight first."""
    best = top_terms(terms, count)
    items = np.arange(best.shape[0])
    words = pl.DataFrame(
        {
            "item": mx.repeat_rows(best, items),
            "weight": best.data,
            "word": terms.words.gather(best.indices),
        }
    )
    lists = words.sort("weight", "word", descending=[True, False]).group_by("item").agg("word")
    return pl.DataFrame({"item": items}).join(lists, "item", how="left", maintain_order="left")[
        "word"
    ]
