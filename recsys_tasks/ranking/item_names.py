"""What a reason calls an item, and which values of its attributes are worth naming."""

import re
from functools import cached_property

import numpy as np
import polars as pl

from recsys_tasks.data import attributes, ids
from recsys_tasks.data import matrices as mx
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.data.variants import Variants
from recsys_tasks.ranking.top_n import EMPTY

# The columns whose values mean something to a customer. Those of the first kind can name an item.
KIND_OF_ITEM = r"[ck]ategor|department|(product|item|article)_type"
WORTH_NAMING = KIND_OF_ITEM + (
    r"|brand|marke|marque|manufacturer|designer|genre|auth?or|auteur|artist|director|actor|^cast$"
    r"|publisher|series|collection|cuisine|topic|theme"
)
FILLER = (
    r"(?i)\b(misc|miscellaneous|others?|various|general|default|uncategori[sz]ed|^no|unbranded)\b"
)
MAX_VALUE_LENGTH, MAX_SHARE_OF_ITEMS = 60, 0.34


class ItemNames:
    """It reads only the items, so all shards share one."""

    def __init__(self, variants: Variants, untitled: str) -> None:
        self.variants, self.untitled = variants, untitled

    @cached_property
    def subjects(self) -> pl.Series:
        """What a reason can be about: `names`, and then the values."""
        return pl.concat([self.names, self._values[1]], rechunk=True)

    @cached_property
    def names(self) -> pl.Series:
        """What each item is called: its title, or else its narrowest category. Never an id."""
        items, variants = self.variants.dataset.items, self.variants
        titles = items.get_column("title", default=pl.Series([None] * items.height)).cast(pl.String)
        if titles.has_nulls():
            kinds = self._labels.filter(pl.col("field").str.contains(KIND_OF_ITEM))
            kinds = kinds.unique("row", keep="first", maintain_order=True)
            rows = ids.positions(kinds["row"].cast(pl.Int32), pl.Series(variants.product_of))
            titles = titles.fill_null(ids.at(kinds["value"], rows))
        return titles.fill_null(self.untitled)

    @cached_property
    def _labels(self) -> pl.DataFrame:
        """The products' `row`, `field` and `value` that are worth naming, the rarest first."""
        products, value = self.variants.products, pl.col("value")
        labels = products.item_attributes.labels
        fields = [
            name
            for name in labels["field"].unique()
            if re.search(WORTH_NAMING, name) and not attributes.ID_NAME.search(name)
        ]
        return (
            labels.filter(pl.col("field").is_in(fields))
            .with_columns(items=pl.len().over("field", "value"))
            .filter(
                value.n_unique().over("field") > 2,  # or else it is a flag
                value.str.contains(r"\pL{2}") & ~value.str.contains(FILLER),
                value.str.len_chars() <= MAX_VALUE_LENGTH,
                pl.col("items") <= MAX_SHARE_OF_ITEMS * products.shape[1],
            )
            .sort("items", "field", "value", "row")
        )

    @cached_property
    def _values(self) -> tuple[Sparse, pl.Series]:
        """The (products, values) membership, and the values' texts."""
        labels = self._labels.with_columns(column=pl.struct("field", "value").rle_id())
        texts = labels.unique("column", maintain_order=True)["value"]
        shape = self.variants.count, len(texts)
        return mx.from_entries(labels["row"], labels["column"], 1, shape), texts

    def shared_values(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Returns the rarest value that each two products share, or EMPTY."""
        members = self._values[0]
        shared = mx.tidy(members[first] * members[second])
        return np.where(
            mx.row_counts(shared) > 0, np.append(shared.indices, 0)[shared.indptr[:-1]], EMPTY
        )
