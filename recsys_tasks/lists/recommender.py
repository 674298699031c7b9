"""The inputs that every kind of list shares: the fitted models, the rules and the list length."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from recsys_tasks.data import matrices as mx
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.data.variants import Variants
from recsys_tasks.models.fit_context import Context
from recsys_tasks.models.tfidf import Tfidf
from recsys_tasks.ranking.allowed import Allowed
from recsys_tasks.ranking.approximate import similar_texts
from recsys_tasks.ranking.list_builder import ListBuilder
from recsys_tasks.ranking.neighbours import nearest, similarity
from recsys_tasks.ranking.reason_texts import ReasonTexts
from recsys_tasks.ranking.rules import Rules
from recsys_tasks.ranking.variant_choice import VariantChoice


@dataclass(frozen=True)
class Recommender:
    """Combines the fitted models with one list's rules, which apply to ranking and never to a fit.

    Models and builders work on products. Rules and finished rows are about the source's items.
    """

    context: Context
    texts: ReasonTexts
    rules: Rules
    n: int

    @property
    def choice(self) -> VariantChoice:
        return self.texts.choice

    @property
    def variants(self) -> Variants:
        return self.choice.variants

    @property
    def dataset(self) -> Dataset:
        """The dataset of the source's items. That of the products is the context's."""
        return self.variants.dataset

    @property
    def is_listable(self) -> np.ndarray:
        """A (products,) mask of those that may be listed."""
        return self.variants.any_variant(self.rules.weights > 0)

    def builder(self, hidden: Sparse) -> ListBuilder:
        """Returns a builder of lists that belong to no user. `hidden` is (lists, products)."""
        rules, variants = self.rules, self.variants
        # A product counts towards the categories of all its variants, so any of them fits the caps.
        categories = variants.product_categories(rules.caps.categories)
        allowed = Allowed(hidden, rules.weights, variants=variants.members)
        caps = replace(rules.caps, categories=categories)
        return ListBuilder(allowed, self.n, caps, rules.diversity, self._item_similarities)

    @cached_property
    def user_builder(self) -> ListBuilder:
        """The builder of users' lists, which omits what they have seen or the rules exclude."""
        return self.builder(self.rules.hidden(self.variants)).within(True, self.rules.conditions)

    @cached_property
    def item_builder(self) -> ListBuilder:
        """The builder of products' lists, which omits the product itself."""
        return self.builder(mx.identity(self.variants.count))

    @property
    def _item_similarities(self) -> Sparse | None:
        """Each item's similarity to its nearest items, (items, items). None without diversity."""
        if not self.rules.diversity:
            return None
        vectors = item_vectors(self.context)
        key = f"resemblance-{mx.content_digest(vectors)}"
        return self.context.cached(key, lambda: nearest(similar_texts(similarity(vectors)), 200))


def item_vectors(context: Context) -> Sparse:
    """Returns the vectors that diversity is measured on, one row for each item.

    They are the TF-IDF weights, (items, terms), or if no item has a term, the likes, (items,
    users).
    """
    terms = context.settings(Tfidf).terms(context.dataset, context).weights
    return terms if terms.nnz else context.learn("audiences", lambda t: mx.tidy(t.dataset.liked.T))
