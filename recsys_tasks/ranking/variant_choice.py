"""Picks the variant in which a product is listed."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import polars as pl

from recsys_tasks.data import ids, purchases
from recsys_tasks.data import matrices as mx
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.data.variants import Variants
from recsys_tasks.ingest.parsing.vectors import format_as_text
from recsys_tasks.ranking.allowed import Allowed

# Each of these outweighs all that follow it. The last resort is a variant's share of the likes.
OWN_VARIANT, NOT_THE_PARENT, SIZE, OTHER_OPTION = 1e13, 1e10, 1e8, 1e4
VIEW = 0.01  # of a purchase, as evidence of a user's size

type Preference = Callable[[np.ndarray, np.ndarray], np.ndarray]


class VariantChoice:
    """In every method, the arrays have a value for each entry of some lists."""

    def __init__(self, variants: Variants, same_items: VariantChoice | None = None) -> None:
        self.variants, self.dataset = variants, variants.dataset
        self._same_items = same_items  # lends what it has found out about the items

    def for_users(self, users: np.ndarray, products: np.ndarray, allowed: Allowed) -> np.ndarray:
        """Returns the allowed variant that the user had, or else that in their usual size."""

        def preference(users: np.ndarray, items: np.ndarray) -> np.ndarray:
            own = OWN_VARIANT * mx.values_at(self._own, users, items).astype(float)
            return own + sum(
                weight * mx.values_at(usual, users, codes[items]).astype(float)
                for (codes, weight), usual in zip(self._options, self._usual, strict=True)
            )

        return self._best(users, products, allowed, preference)

    def for_items(self, keys: np.ndarray, products: np.ndarray, allowed: Allowed) -> np.ndarray:
        """Returns the allowed variant with the size and colour of the item whose list it is."""

        def preference(keys: np.ndarray, items: np.ndarray) -> np.ndarray:
            matches = (weight * (codes[keys] == codes[items]) for codes, weight in self._options)
            return sum(matches, np.zeros(len(items)))

        return self._best(keys, products, allowed, preference)

    def most_liked(self, products: np.ndarray, allowed: Allowed) -> np.ndarray:
        return self._best(products, products, allowed, lambda _, items: np.zeros(len(items)))

    def _best(
        self, rows: np.ndarray, products: np.ndarray, allowed: Allowed, preference: Preference
    ) -> np.ndarray:
        if self.variants.members is None or not len(products):
            return products
        choices = self.variants.members[products]
        rows, items = mx.repeat_rows(choices, rows), choices.indices
        by_variant = Allowed(allowed.hidden, allowed.weights, allowed.conditions)
        is_allowed = by_variant.pair_weights(rows, items[:, None])[:, 0] > 0
        scores = np.where(is_allowed, preference(rows, items) + self._appeal[items], -1)
        best = np.maximum.reduceat(scores, choices.indptr[:-1])
        winners = np.flatnonzero(scores == mx.repeat_rows(choices, best))
        return items[winners[np.searchsorted(winners, choices.indptr[:-1])]]

    @cached_property
    def _appeal(self) -> np.ndarray:
        """(items,): what decides between variants if nothing is known about the user."""
        likes, parents = self.dataset.counts.everyones_likes, self.variants.parent_ids
        assert parents is not None
        is_parent = (parents.cast(pl.String) == self.dataset.item_ids.cast(pl.String)).fill_null(
            False
        )
        return likes / (likes.max() + 1) + NOT_THE_PARENT * ~is_parent.to_numpy()

    @cached_property
    def _is_bought(self) -> np.ndarray:
        """(likes,)"""
        return self.dataset.pair_sums(purchases.is_purchase(self.dataset))[self.dataset.is_like] > 0

    @cached_property
    def _own(self) -> Sparse:
        """(users, items): the likes, higher for a purchase and then for a later one."""
        dataset, days = self.dataset, np.zeros(self.dataset.liked.nnz)
        if dataset.pairs.last_at is not None:
            days = dataset.days_ago(dataset.pairs.last_at[dataset.is_like])
        return mx.with_values(dataset.liked, 1 + self._is_bought + 0.5 / (1 + np.log1p(days)))

    @cached_property
    def _usual(self) -> list[Sparse]:
        """For each option, (users, its values): the share of the user's likes with that value."""
        likes = mx.with_values(self.dataset.liked, np.where(self._is_bought, 1, VIEW))
        likes = mx.scale_rows(likes, mx.safe_divide(1, mx.row_sums(likes)))
        users, count = mx.repeat_rows(likes, np.arange(likes.shape[0])), likes.shape[0]
        return [
            mx.from_entries(
                users,
                codes[likes.indices],
                likes.data * (codes[likes.indices] > 0),
                (count, codes.max() + 1),
            )
            for codes, _ in self._options
        ]

    @cached_property
    def _options(self) -> list[tuple[np.ndarray, float]]:
        """For size, colour and the like: each item's value as a number, or 0, and their weight."""
        if self._same_items:
            return self._same_items._options
        columns = [self.dataset.catalogue[name] for name in self.variants.option_columns]
        return [
            (
                format_as_text(column)
                .str.to_lowercase()
                .rank("dense")
                .fill_null(0)
                .cast(pl.Int32)
                .to_numpy(),
                SIZE if "size" in column.name else OTHER_OPTION,
            )
            for column in columns or [self._distinguishing_words().alias("size")]
        ]

    def _distinguishing_words(self) -> pl.Series:
        """Each item's words that its fellow variants lack, from its title or else from its id."""
        items, result = self.dataset.items, []
        for name in (name for name in ("title", "item_id") if name in items.columns):
            text = items[name].cast(pl.String).str.extract_all(r"[\pL\pN.]+").alias("word")
            rows = pl.DataFrame({"product": self.variants.product_of, "word": text})
            words = (
                rows.with_row_index().with_columns(size=pl.len().over("product")).explode("word")
            )
            own = words.filter(pl.len().over("product", "word") < pl.col("size"))
            joined = own.group_by("index").agg(pl.col("word").str.join(" "))
            result.append(
                ids.at(
                    joined["word"], ids.positions(joined["index"], rows.with_row_index()["index"])
                ).alias(name)
            )
        return pl.DataFrame(result).select(pl.coalesce(pl.all())).to_series()
