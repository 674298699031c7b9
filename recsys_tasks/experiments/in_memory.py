"""A recommender outside any run, for experiments and notebooks."""

import os
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from recsys_tasks.config.loading import load_config
from recsys_tasks.config.schema import Config
from recsys_tasks.data import ids
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.user_groups import is_outlier
from recsys_tasks.data.variants import Variants
from recsys_tasks.errors import InputError
from recsys_tasks.lists.named import NamedList
from recsys_tasks.lists.recommender import Recommender
from recsys_tasks.models.fit_context import Context
from recsys_tasks.ranking.reason_texts import ReasonTexts
from recsys_tasks.ranking.rules import RuleResolver
from recsys_tasks.ranking.variant_choice import VariantChoice


def recommender_for(
    dataset: Dataset, config: Config, n: int, cache: Path | None = None
) -> Recommender:
    """Returns a recommender whose fits stay in memory, with the rules as of the newest event."""
    variants = Variants(dataset)
    context = Context(variants.products, config.configured, cache=cache)
    event_counts = np.bincount(dataset.events.user, minlength=dataset.shape[0])
    if len(usual := np.flatnonzero(~is_outlier(event_counts))) < len(event_counts):
        training = variants.part(usual, dataset.events.of_users(usual), dataset.anonymous).products
        variants = variants.of(
            dataset.measured_like(training) if variants.members is None else dataset,
            variants.products.measured_like(training),
        )
        context = replace(context, dataset=training).for_users(variants.products)
    texts = ReasonTexts(config.reasons, VariantChoice(variants))
    return Recommender(context, texts, resolver_for(variants, config).resolve(config.rules), n)


def recommender_for_visitor(
    base: Recommender, config: Config, items: np.ndarray, attributes: dict[str, Any]
) -> Recommender:
    """Returns a recommender with the fits of `base`, whose only user has had `items`."""
    dataset = base.dataset
    if unknown := attributes.keys() - dataset.users.columns[1:]:
        raise InputError(f"The users have no attribute {min(unknown)!r}.")
    no_id = "" if dataset.user_ids.dtype == pl.String else ids.PLACEHOLDER
    try:
        user = pl.DataFrame([attributes | {"user_id": no_id}], schema=dataset.users.schema)
    except pl.exceptions.PolarsError:
        raise InputError(
            f"The user's attributes need these types: {dict(dataset.users.schema)}."
        ) from None
    products = base.variants.products.of_one_user(user, base.variants.product_of[items])
    variants = base.variants.of(dataset.of_one_user(user, items), products)
    rules = RuleResolver(variants, _moment(dataset), config).resolve(config.rules)
    return Recommender(
        base.context.for_users(products), base.texts.for_part(variants), rules, base.n
    )


def named_list(recommender: Recommender, config: Config, name: str, **settings: Any) -> NamedList:
    """Returns a list of the config, or of a kind. `settings` replace keys of its section."""
    section = config.lists[name].model_dump() if name in config.lists else {}
    lists = {name: section | settings | {"enabled": True}}
    wanted = load_config(Path(os.devnull), lists=lists).lists[name]
    resolver = resolver_for(recommender.variants, config)
    return NamedList.of(name, wanted, resolver, config.rules, recommender.rules, recommender.n)


def resolver_for(variants: Variants, config: Config) -> RuleResolver:
    return RuleResolver(variants, _moment(variants.dataset), config)


def _moment(dataset: Dataset) -> datetime:
    return dataset.newest_event or datetime.now(UTC)
