"""The `keywords` model: Jaccard similarity between the items' sets of top TF-IDF terms."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.terms import Terms
from recsys_tasks.models import shared
from recsys_tasks.models.base import Model, Range
from recsys_tasks.models.fit_context import Context
from recsys_tasks.models.tfidf import Tfidf, top_terms
from recsys_tasks.ranking.neighbours import nearest, similarity
from recsys_tasks.ranking.scorer import Scorer


class Keywords(Model):
    """Matches each item's top keywords with those of the liked items, by Jaccard."""

    name = "keywords"
    reads_content = True

    keywords: Annotated[int, Field(ge=1, le=1000), Range(3, 50)] = 10
    """How many of an item's terms count, by their weight in `tfidf`."""
    neighbours: Annotated[int, Field(ge=1, le=5000), Range(20, 1000)] = 100
    """How many of each liked item's nearest items are scored."""
    wordnet: Path | None = None
    """A WordNet folder, such as /usr/share/wordnet. Keywords then bring their synonyms."""

    @property
    def extra(self) -> str | None:
        return "semantic" if self.wordnet else None

    def fit(self, dataset: Dataset, context: Context) -> Scorer:
        """Finds each item's nearest items by the Jaccard similarity of their top keywords.

        A user's score for an item sums its similarities to the items that they liked.
        """
        terms = context.settings(Tfidf).terms(dataset, context)
        if not terms.weights.nnz:
            return shared.no_lists(dataset, "the items have no text, tags or categories")
        keywords = Terms(top_terms(terms, self.keywords), terms.words)
        if self.wordnet:
            from recsys_tasks.models.text.wordnet import with_synonyms

            keywords = with_synonyms(keywords, self.wordnet)
        jaccard = similarity(keywords.weights, "jaccard")
        return shared.from_neighbours(
            dataset, nearest(jaccard, self.neighbours), jaccard, is_content=True
        )
