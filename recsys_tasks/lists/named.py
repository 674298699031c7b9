"""The lists of the schema `lists`: which ones a run makes, and how each kind is put together."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from recsys_tasks import tables
from recsys_tasks.common.serialization import Serializable
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.lists import for_you
from recsys_tasks.lists.assembly import Source, assemble, trending
from recsys_tasks.lists.bought_together import BoughtTogether
from recsys_tasks.lists.buy_again import BuyAgain
from recsys_tasks.lists.by_category import by_category
from recsys_tasks.lists.learning import LearnedList
from recsys_tasks.lists.recommender import Recommender
from recsys_tasks.lists.related import Related
from recsys_tasks.lists.rows import item_rows, user_rows
from recsys_tasks.lists.settings import DEFAULT_ROWS, ListSettings
from recsys_tasks.lists.still_interested import StillInterested
from recsys_tasks.models.base import Model
from recsys_tasks.ranking.rule_settings import RuleSettings
from recsys_tasks.ranking.rules import RuleResolver, Rules
from recsys_tasks.ranking.shared_scores import SharedScores

# These appear by themselves beside the hybrid. The other kinds take the served model's scores.
LEARNED: dict[str, LearnedList] = {
    kind.name: kind for kind in (BuyAgain(), StillInterested(), BoughtTogether(), Related())
}


def lists_to_make(
    configured: Mapping[str, ListSettings], dataset: Dataset, with_built_in: bool
) -> dict[str, ListSettings]:
    """Returns the built-in lists that the data supports, and those that the config names."""
    built_in = {
        name: ListSettings(kind=name)  # type: ignore[arg-type]
        for name, kind in LEARNED.items()
        if with_built_in and name not in configured and kind.is_supported(dataset)
    }
    return built_in | {name: each for name, each in configured.items() if each.enabled}


def list_rules(
    resolver: RuleResolver, name: str, settings: ListSettings, top: RuleSettings, base: Rules
) -> Rules:
    """Returns the rules of one list. `base` is the top-level rules, `top`, as resolved."""
    if settings.kind != "for_you":
        base = replace(base, pins=())
    if settings.kind == "still_interested" or (
        settings.kind == "buy_again" and not isinstance(top.repeats, str)
    ):
        base = replace(base, repeatable=np.ones_like(base.repeatable))
    # A row is all of one category, so a cap on that column would only shorten it.
    is_other = [cap.column != settings.column for cap in top.category_cap]
    base = replace(base, caps=base.caps.of_columns(np.array(is_other, bool)))
    return resolver.resolve(settings.rules, f"lists.{name}.rules", base)


@dataclass(frozen=True)
class NamedList(Serializable):
    """One list, with its rules resolved for a dataset."""

    name: str
    kind: str
    n: int
    rules: Rules
    rows: int = DEFAULT_ROWS
    categories: tuple[Sparse, pl.Series] | None = None
    has_own_repeats: bool = False  # whether it may repeat items that the top-level rules do not
    has_own_boosts: bool = False

    @classmethod
    def of(
        cls,
        name: str,
        settings: ListSettings,
        resolver: RuleResolver,
        top: RuleSettings,
        base: Rules,
        top_n: int,
    ) -> NamedList:
        column = settings.column
        return cls(
            name=name,
            kind=str(settings.kind),
            n=settings.top_n or top_n,
            rules=list_rules(resolver, name, settings, top, base),
            rows=settings.rows or DEFAULT_ROWS,
            categories=resolver.categories(column, f"lists.{name}.column") if column else None,
            has_own_repeats=bool(settings.rules.repeats) and settings.rules.repeats != top.repeats,
            has_own_boosts=bool(settings.rules.boosts),
        )

    @property
    def table(self) -> tables.ListTable:
        return tables.named_list(self.name, self.kind)

    @property
    def can_share_scores(self) -> bool:
        """Whether it only narrows what `recommendations` chooses from."""
        return not (self.kind in LEARNED or self.has_own_repeats or self.has_own_boosts)

    def depth_needed(self, base: Recommender) -> float:
        """Returns how far down the lists of `base` it must look to fill nearly all its own."""
        rules = self.rules
        if self.categories or rules.pins or rules.diversity or len(rules.caps.limits):
            return np.inf
        if len(rules.conditions) > len(base.rules.conditions):
            return np.inf
        likes = base.dataset.counts.likes * (base.rules.weights > 0)
        share = max(likes[rules.weights > 0].sum() / max(likes.sum(), 1), 0.01)
        return (self.n + 2.5 * np.sqrt(self.n * (1 - share))) / share

    def model(self, served: Model) -> Model:
        """Returns the model whose scores the list takes."""
        return LEARNED.get(self.kind) or (served.with_repeats() if self.has_own_repeats else served)

    def source(self, recommender: Recommender, served: Model, users: np.ndarray) -> Source:
        """Returns its own scores of these users. `recommender` must be `under_rules`."""
        context, model = recommender.context, self.model(served)
        source = Source.of(context, model)
        if not (self.categories and (depth := model.shared_depth(context.dataset))):
            return source
        # Every row of categories looks at the same candidates, so they are ranked only once.
        users, allowed = np.unique(users), recommender.user_builder.allowed
        deep = source.scores.top(users, depth, allowed)
        return replace(source, scores=SharedScores(source.scores, users, deep, allowed, self.n))

    def under_rules(self, recommender: Recommender) -> Recommender:
        return replace(recommender, rules=self.rules, n=self.n)

    def for_users(
        self, recommender: Recommender, source: Source, users: np.ndarray
    ) -> pl.DataFrame:
        """Returns the lists of some users. `recommender` must be `under_rules`."""
        users = users[self.rules.served[users]]
        if self.categories:
            return by_category(recommender, source, users, self.categories, self.rows)
        if kind := LEARNED.get(self.kind):
            sources = partial(kind.sources, recommender.context)
            made = assemble(recommender.user_builder, sources, users, self.rules.pins)
        else:
            made = for_you.with_fallbacks(recommender, source, users)
        return user_rows(recommender, made)

    def for_items(self, recommender: Recommender, served: Model) -> pl.DataFrame:
        """Returns the list of every item. `recommender` must be `under_rules`."""
        context, kind = recommender.context.without_users, LEARNED[self.kind]
        count = recommender.variants.count

        def sources() -> Iterator[Source]:
            yield from kind.sources(context)
            yield from kind.fallbacks(context, served)

        # There is no user here, so a pin's conditions on users do not apply.
        pins = [replace(pin, conditions=()) for pin in self.rules.pins]
        any_item = trending(context, count) if pins else None
        made = assemble(recommender.item_builder, sources, np.arange(count), pins, any_item)
        return item_rows(recommender, made, self.table.item)
