"""The library for notebooks: load data, fit a model, get frames. Nothing here needs Prefect."""

import logging
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

from recsys_tasks.config.loading import load_config
from recsys_tasks.config.schema import Config
from recsys_tasks.data import ids
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.frames import as_polars, dataset_from_frames
from recsys_tasks.data.load import from_lake
from recsys_tasks.errors import InputError
from recsys_tasks.experiments import holdout, outside_lists
from recsys_tasks.experiments.comparison import compare
from recsys_tasks.experiments.evaluator import Evaluator
from recsys_tasks.experiments.in_memory import named_list, recommender_for, recommender_for_visitor
from recsys_tasks.ingest.id_files import normalize_ids
from recsys_tasks.ingest.list_files import read_lists
from recsys_tasks.ingest.parsing import values
from recsys_tasks.ingest.settings import InputSettings
from recsys_tasks.ingest.vocabulary.header_scores import find_headers
from recsys_tasks.ingest.vocabulary.score_levels import LIKELY
from recsys_tasks.lists import for_you
from recsys_tasks.lists.assembly import Source
from recsys_tasks.lists.recommender import Recommender
from recsys_tasks.lists.rows import user_rows
from recsys_tasks.lists.similar_items import similar_items
from recsys_tasks.models.base import Model, RatingModel
from recsys_tasks.models.rating_predictions import predict_ratings
from recsys_tasks.ranking.holdout_group import is_in_holdout

log = logging.getLogger(__name__)


def load(source: str | Path, config: str | Path | None = None) -> Dataset:
    """Reads any source that `recsys run` reads into a Dataset. Nothing is left on disk."""
    settings = load_config(Path(config) if config else None, source=str(source))
    with holdout.lake_for(settings) as lake:
        return from_lake(lake, settings)


def from_frames(
    events: Any,
    items: Any = None,
    users: Any = None,
    tags: Any = None,
    config: str | Path | dict[str, Any] | None = None,
) -> Dataset:
    """Reads pandas, polars or Arrow tables as `load` reads files. `config` may be a dict."""
    frames = {"events": events, "items": items, "users": users, "tags": tags}
    return dataset_from_frames(frames, _config(config))


@dataclass(frozen=True)
class Fitted:
    """A fitted model, as `fit` returns it."""

    model: Model
    recommender: Recommender
    config: Config

    def recommend(self, users: Iterable[Any] | None = None) -> pl.DataFrame:
        """Returns lists with reasons, as in `recommendations`; by default for every user."""
        source = Source.of(self.recommender.context, self.model)
        return for_you.recommendations(self.recommender, source, self._users(users))

    def recommend_from(self, items: Iterable[Any], **user: Any) -> pl.DataFrame:
        """Returns the list of someone who is not in the data and likes `items`, with no new fit.

        `user` has the attributes that the rules read. Unknown items are passed over.
        """
        items = [items] if isinstance(items, str | int) else items
        wanted = pl.Series(normalize_ids([*items], self.config), dtype=pl.String)
        positions = self.recommender.variants.item_positions(wanted)
        if (unknown := positions == ids.UNKNOWN).any():
            log.warning("There is no item %r, so it is passed over", wanted.filter(unknown)[0])
        visitor = recommender_for_visitor(self.recommender, self.config, positions[~unknown], user)
        made = for_you.with_fallbacks(visitor, Source.of(visitor.context, self.model), np.arange(1))
        rows = user_rows(visitor, made).drop("user_id")
        if rows.is_empty() and visitor.rules.user_sql:
            log.warning(
                "No item meets %s for these attributes", " and ".join(visitor.rules.user_sql)
            )
        return rows

    def list(self, name: str, users: Iterable[Any] | None = None, **settings: Any) -> pl.DataFrame:
        """Returns a list of the config, or of a kind, like its view in the schema `lists`.

        `settings` are the keys of a `[lists.NAME]` section. A list of items takes no `users`.
        """
        base, top = self.recommender, self.config.rules
        named = named_list(base, self.config, name, **settings)
        if named.table.is_for_users:
            own, positions = named.under_rules(base), self._users(users)
            rows = named.for_users(own, named.source(own, self.model, positions), positions)
            return rows.with_columns(
                holdout=is_in_holdout(rows["user_id"], top.holdout_share, top.holdout_salt)
            )
        if users is not None:
            raise InputError(f"{name} is a list for each item, so it takes no users.")
        return named.for_items(named.under_rules(base), self.model)

    def _users(self, users: Iterable[Any] | None) -> np.ndarray:
        """Returns the positions of those of the users whom the rules do not suppress."""
        known = self.recommender.dataset.user_ids
        wanted = known if users is None else pl.Series([*users])
        rows = _positions(known, wanted)
        if (unknown := rows == ids.UNKNOWN).any():
            raise InputError(f"There is no user {wanted.filter(unknown)[0]!r}. Try recommend_from.")
        return rows[self.recommender.rules.served[rows]]

    def similar_items(self) -> pl.DataFrame:
        """Returns each item's most similar items, like the `similar_items` table."""
        return similar_items(self.recommender, self.model)

    def predict(self, pairs: Any) -> pl.DataFrame:
        """Adds `predicted_rating` to a table with a user and an item column."""
        if not isinstance(self.model, RatingModel):
            raise InputError(f"{self.model.name} does not predict ratings.")
        context = self.recommender.context
        pairs = as_polars("pairs", pairs)
        user, item = (find_headers(role, pairs.columns, LIKELY) for role in ("user", "item"))
        if len(user) != 1 or len(item) != 1:
            raise InputError("The pairs need one user_id and one item_id column.")
        users = _positions(context.dataset.user_ids, pairs[user[0]])
        items = _positions(self.recommender.dataset.item_ids, pairs[item[0]])
        items = self.recommender.variants.products_at(items)
        return pairs.with_columns(
            predicted_rating=predict_ratings(self.model, context, users, items)
        )


def fit(
    dataset: Dataset,
    model: str | Model = "hybrid",
    top_n: int = 20,
    config: str | Path | dict[str, Any] | None = None,
    **settings: Any,
) -> Fitted:
    """Fits a model on the dataset.

    `model` is a model's name or a Model of your own. `settings` are the keys of that model's config
    section. `config` gives the rules, lists and reasons.
    """
    loaded = _config(config)
    chosen = _configured_model(model, settings, loaded)
    recommender = recommender_for(dataset, loaded, top_n)
    recommender.context.fit(chosen)
    return Fitted(chosen, recommender, loaded)


def evaluate(
    dataset: Dataset,
    models: Iterable[str | Model],
    k: int = 10,
    split: holdout.SplitKind | None = None,
    share: float = 0.1,
    config: str | Path | dict[str, Any] | None = None,
    lists: Any = None,
    kind: str | None = None,
) -> pl.DataFrame:
    """Compares the models on held-out data, and returns the table of `recsys evaluate`.

    `lists` is a file or a table of another system's lists. `kind` is a kind of list, or the name of
    one in `config`.
    """
    loaded, parts = _config(config), holdout.split(dataset, split, share)
    outside = None
    if isinstance(lists, str | Path):
        outside = read_lists(Path(lists), loaded)
    elif lists is not None:
        with TemporaryDirectory() as directory:
            as_polars("lists", lists).write_parquet(path := Path(directory, "lists.parquet"))
            outside = read_lists(path, loaded)
    kind = kind or (outside_lists.kind_of(outside, loaded, parts) if outside else None)
    chosen = [_configured_model(model, {}, loaded) for model in models]
    evaluator = Evaluator(parts, loaded, k, list_name=kind)
    return compare(
        evaluator, chosen, outside_lists.baseline_of(outside, evaluator) if outside else None
    )


def _config(config: str | Path | dict[str, Any] | None) -> Config:
    """Reads a config file, or takes a dict for one."""
    if isinstance(config, str | Path):
        return load_config(Path(config))
    return load_config(Path(os.devnull), **config or {})


def _positions(known: pl.Series, wanted: pl.Series) -> np.ndarray:
    """Returns each id's position in `known`, or `ids.UNKNOWN`.

    An id with no exact match is normalised like a source's ids and tried again, so `8.0` finds `8`.
    """
    positions = ids.positions(known, wanted)
    if (unknown := positions == ids.UNKNOWN).any():
        positions[unknown] = ids.positions(
            known, values.parse_ids(wanted.filter(unknown), InputSettings())
        )
    return positions


def _configured_model(model: str | Model, settings: dict[str, Any], config: Config) -> Model:
    """Returns a new instance of the model, with `settings` overriding its own."""
    if isinstance(model, str):
        model = config.configured[Config(models=(model,)).models[0]]
    return type(model)(**(dict(model) | settings))
