"""Measures one kind of list on held-out data, under the configured rules."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from recsys_tasks import tables
from recsys_tasks.config.schema import Config
from recsys_tasks.data import matrices as mx
from recsys_tasks.data.variants import Variants
from recsys_tasks.errors import InputError
from recsys_tasks.evaluation import metrics
from recsys_tasks.evaluation.metrics import Estimate
from recsys_tasks.evaluation.questions import Questions
from recsys_tasks.evaluation.splits import Split
from recsys_tasks.experiments.in_memory import named_list, recommender_for
from recsys_tasks.lists.for_you import model_lists
from recsys_tasks.lists.named import LEARNED, NamedList
from recsys_tasks.lists.recommender import Recommender, item_vectors
from recsys_tasks.lists.rows import as_lists
from recsys_tasks.models.base import Model, RatingModel
from recsys_tasks.models.fit_context import Context
from recsys_tasks.models.popular import Popular
from recsys_tasks.models.rating_predictions import predict_ratings
from recsys_tasks.ranking.engine import Product
from recsys_tasks.ranking.neighbours import as_product
from recsys_tasks.ranking.top_n import Lists

MAX_GROUPS, MAX_RATINGS = 20_000, 100_000  # larger test sets are sampled


class Evaluator:
    """Measures any model on one train/test split: `recommendations`, or the list `list_name`."""

    def __init__(
        self,
        split: Split,
        config: Config,
        k: int = 10,
        cache: Path | None = None,
        list_name: str | None = None,
    ) -> None:
        self.k, self.recommender = k, recommender_for(split.train, config, k, cache)
        self.named = self._named(config, list_name) if list_name else None
        self.table = self.named.table if self.named else tables.RECOMMENDATIONS
        self.learned = LEARNED.get(self.table.kind or "")
        if self.named:
            self.recommender = self.named.under_rules(self.recommender)
        rules, variants = self.recommender.rules, self.recommender.variants
        self.split = Split(variants.products, Variants(split.test).products)
        if self.learned:
            questions = self.learned.questions(self.split)
        else:
            questions = Questions.of_users(self.split.truth(rules.seen_without_repeats(variants)))
        has_list = rules.served if self.table.is_for_users else variants.products.known
        self.questions = questions.sample(has_list, MAX_GROUPS)
        self.keys = self.questions.keys

    def _named(self, config: Config, name: str) -> NamedList:
        if name not in (names := dict.fromkeys([*config.lists, *tables.KINDS])):
            raise InputError(f"There is no list {name!r}. Choose from: {', '.join(names)}.")
        own = config.lists.get(name)
        if (own.kind if own else name) != "by_category":
            return named_list(self.recommender, config, name, top_n=self.k)
        return named_list(self.recommender, config, name, column=own.column if own else "category")

    def require_questions(self) -> None:
        """Raises InputError if the held-out events have nothing to evaluate on."""
        if len(self.keys):
            return
        if self.learned:
            raise InputError(
                f"The held-out events cannot score {self.table.kind}, whose rows are: "
                f"{self.table.row} Hold out more, or give events of that kind."
            )
        raise InputError(
            "No user has both a history and a held-out like. Where the split is by time, only "
            "a later visit counts. Try another --split."
        )

    def unfitted(self) -> Recommender:
        """Returns a recommender with no fits, so a model's time includes the models it uses."""
        return replace(self.recommender, context=self.recommender.context.unfitted())

    def model_for(self, model: Model) -> Model:
        """Returns what scores the list if `model` is served."""
        return self.named.model(model) if self.named else model

    def lists(self, recommender: Recommender, model: Model) -> Lists:
        """Returns the lists of `keys` if `model` is served."""
        named, own = self.named, self.model_for(model)
        if named is None or named.kind == "for_you":
            return model_lists(recommender, own, self.keys)
        if self.table.is_for_users:
            rows = named.for_users(
                recommender, named.source(recommender, model, self.keys), self.keys
            )
        else:
            rows = named.for_items(recommender, model)
        return as_lists(recommender, rows, self.table, self.keys, self.k)

    def best_sellers(self, recommender: Recommender) -> Lists:
        """Returns the most liked of the items that each of the lists may hold."""
        recommender, context = replace(recommender, n=self.k), recommender.context
        model = context.settings(Popular)
        if not self.learned:
            return model_lists(recommender, model, self.keys)
        likes = model.item_scores(context.dataset)
        if self.table.is_for_users:
            dataset = context.dataset
            is_own = dataset.is_like & (dataset.pair_sums(self.learned.own_events(dataset)) > 0)
            own = mx.binary(mx.keep(dataset.seen, is_own))
            return recommender.user_builder.top(as_product(mx.scale_columns(own, likes)), self.keys)
        return recommender.item_builder.top(Product.same_for_all(len(likes), likes), self.keys)

    def ndcg(self, model: Model) -> float:
        """Fits the model and returns its mean nDCG@k."""
        sums = self.questions.accuracy(self.lists(self.unfitted(), model))
        return metrics.ratio(sums["ndcg"], self.questions.counts()).value

    def list_metrics(self, lists: Lists) -> dict[str, Estimate]:
        """Returns the accuracy, coverage, novelty and diversity of the lists of `keys`, by name."""
        sums, counts = self.questions.accuracy(lists), self.questions.counts()
        listed = np.bincount(lists.items[lists.filled], minlength=self.split.train.shape[1])
        is_allowed = self.recommender.is_listable
        return {name: metrics.ratio(each, counts) for name, each in sums.items()} | {
            "coverage": Estimate(metrics.coverage(listed[is_allowed], is_allowed.sum())),
            "novelty": metrics.mean(metrics.novelty(lists, self.split.train.seen)),
            "diversity": metrics.mean(metrics.diversity(lists, self._item_vectors)),
        }

    def rating_metrics(self, context: Context, model: Model) -> dict[str, Estimate]:
        """Returns the model's errors on held-out ratings. Empty if it cannot predict any."""
        held_out = self.split.test.ratings
        if not (isinstance(model, RatingModel) and held_out.nnz and self.split.train.ratings.nnz):
            return {}
        sample = slice(None, None, 1 + held_out.nnz // MAX_RATINGS)
        users = mx.repeat_rows(held_out, np.arange(held_out.shape[0]))[sample]
        predicted = predict_ratings(model, context, users, held_out.indices[sample])
        return metrics.rating_errors(predicted, held_out.data[sample])

    @cached_property
    def _item_vectors(self) -> mx.Sparse:
        return item_vectors(self.recommender.context)
