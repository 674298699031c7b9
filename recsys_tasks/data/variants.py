"""Variants, such as sizes, and the products that they belong to. Models learn on products."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl

from recsys_tasks.data import ids
from recsys_tasks.data import matrices as mx
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.events import Events
from recsys_tasks.data.item_counts import ItemCounts
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.data.reference import Reference
from recsys_tasks.ingest.parsing.parent_column import FIRST_WORD, OPTION, parse_parent_ids


class Variants:
    """Maps a dataset's items to products. An item without a parent is a product of its own."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset, self.count = dataset, dataset.shape[1]
        self.parent_ids = _parent_ids(dataset)
        self.product_of = np.arange(self.count, dtype=np.int32)  # (items,)
        self.members: Sparse | None = None  # (products, items); None if there are no parents
        if self.parent_ids is not None:
            rows = self.parent_ids.alias("parent").to_frame().with_row_index()
            first = pl.when(pl.col("parent").is_not_null()).then(pl.min("index").over("parent"))
            product = rows.select(first.otherwise("index").rank("dense").cast(pl.Int32) - 1)
            self.product_of = product.to_series().to_numpy().copy()
            self.count = int(self.product_of.max()) + 1
            items = np.arange(dataset.shape[1])
            self.members = mx.from_entries(self.product_of, items, 1, (self.count, len(items)))

    @cached_property
    def products(self) -> Dataset:
        """The dataset with products as its items. Each takes the row of its first variant."""
        dataset = self.dataset
        if self.members is None:
            return dataset

        def moved(rows: pl.DataFrame) -> pl.DataFrame:
            return rows.with_columns(item=self.product_of[rows["item"].to_numpy()])

        first = self.members.indices[self.members.indptr[:-1]]
        return replace(
            dataset,
            catalogue=dataset.catalogue.drop(
                {str(dataset.parent), *self.option_columns} - {"title"}
            )[first],
            listed=self.any_variant(dataset.listed),
            delisted=~self.any_variant(~dataset.delisted),
            events=self._merged(dataset.events),
            anonymous=self._merged(dataset.anonymous) if dataset.anonymous else None,
            tags=moved(dataset.tags),
            descriptions=moved(dataset.descriptions),
            configured_scale=dataset.scale,
            parent=None,
            publication_times=None,
            reference=None,
            totals=None,
        )

    def part(self, users: np.ndarray, events: Events, anonymous: Events | None = None) -> Variants:
        """Returns the same items and products with only these users. See `Dataset.part`."""
        dataset = products = self.dataset.part(users, events, anonymous)
        if self.members is not None:
            visits = self._merged(anonymous) if anonymous else None
            products = self.products.part(users, self._merged(events), visits)
        return self.of(dataset, products)

    def measured_by(
        self, references: Sequence[Reference], totals: Sequence[ItemCounts | None] = (None, None)
    ) -> Variants:
        """Gives the items and the products their measures. See `Dataset.measured_by`."""
        both = self.dataset, self.products
        return self.of(*map(Dataset.measured_by, both, references, totals, strict=True))

    def of(self, dataset: Dataset, products: Dataset) -> Variants:
        """Returns the same grouping for other datasets of these items and products."""
        result = copy(self)
        result.dataset, result.products = dataset, dataset if self.members is None else products
        return result

    def _merged(self, events: Events) -> Events:
        users = int(events.user.max(initial=0)) + 1
        return replace(events, item=self.product_of[events.item]).sorted(users, self.count)

    @cached_property
    def option_columns(self) -> list[str]:
        """The catalogue's columns, such as size and colour, that tell variants apart."""
        catalogue = self.dataset.catalogue
        names = [name for name in catalogue.columns if OPTION.search(name)]
        counts = catalogue.group_by(pl.Series("#", self.product_of)).agg(pl.col(names).n_unique())
        return [name for name in names if (counts[name] > 1).any()]

    def item_positions(self, item_ids: pl.Series) -> np.ndarray:
        """Returns each item's position, or UNKNOWN. A parent's id stands for its first variant."""
        items = ids.positions(self.dataset.item_ids, item_ids)
        if (parents := self.parent_ids) is not None and (unknown := items == ids.UNKNOWN).any():
            firsts = np.flatnonzero(parents.is_first_distinct() & parents.is_not_null())
            found = ids.positions(parents.gather(firsts), item_ids.filter(unknown))
            items[unknown] = np.where(found == ids.UNKNOWN, found, firsts[found])
        return items

    def positions(self, item_ids: pl.Series) -> np.ndarray:
        """Returns the position of each item's product, or UNKNOWN."""
        return self.products_at(self.item_positions(item_ids))

    def products_at(self, items: np.ndarray) -> np.ndarray:
        """Turns items' positions into their products'. UNKNOWN stays."""
        return np.where(items == ids.UNKNOWN, items, self.product_of[items])

    def any_variant(self, mask: np.ndarray) -> np.ndarray:
        """Turns an (items,) mask into a (products,) mask of those with a marked variant."""
        return np.bincount(self.product_of, mask, self.count) > 0

    def by_product(self, matrix: Sparse) -> Sparse:
        """Turns a (rows, items) matrix into a (rows, products) one, with 1 for any entry."""
        if self.members is None:
            return matrix
        return mx.binary(mx.tidy(mx.binary(matrix) @ self.members.T))

    def product_categories(self, categories: Sparse) -> Sparse:
        """Turns (items, categories) into (products, categories), with those of any variant."""
        return mx.tidy(self.by_product(mx.tidy(categories.T)).T)


def _parent_ids(dataset: Dataset) -> pl.Series | None:
    """Returns each item's parent, or None if no item has one.

    Some catalogues have a row for the parent itself, which then is its own parent.
    """
    items = dataset.catalogue
    if dataset.parent not in items.columns or dataset.parent is None:
        return None
    parents = parse_parent_ids(items[dataset.parent])
    if not parents.count():
        return None
    child = ids.positions(
        parents.alias("id").drop_nulls().unique(maintain_order=True), items["item_id"]
    )
    child_rows = np.flatnonzero((parents.is_first_distinct() & parents.is_not_null()).to_numpy())
    child = np.where(child == ids.UNKNOWN, child, child_rows[child])
    own = ids.at(parents, child)
    if "title" in items.columns:  # the two kinds of id may be equal by chance
        words = items.select(FIRST_WORD).to_series()
        own = own.set((words != ids.at(words, child)).fill_null(False), None)
    return parents.fill_null(own)
