"""The business rules as masks and weights, for one dataset at one time."""

from dataclasses import dataclass, replace
from datetime import date, datetime
from pathlib import Path

import numpy as np
import polars as pl
import scipy.sparse as sp

from recsys_tasks.common.serialization import Serializable
from recsys_tasks.data import attributes, purchases
from recsys_tasks.data import matrices as mx
from recsys_tasks.data.dataset import micros
from recsys_tasks.data.events import DAY
from recsys_tasks.data.fees import is_fee
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.data.variants import Variants
from recsys_tasks.errors import InputError
from recsys_tasks.ingest.id_files import read_pairs
from recsys_tasks.ingest.settings import SourceSettings
from recsys_tasks.ranking.allowed import UserCondition
from recsys_tasks.ranking.conditions import Conditions
from recsys_tasks.ranking.list_membership import AttributeTable
from recsys_tasks.ranking.rule_ids import configured_ids, excluded_pairs
from recsys_tasks.ranking.rule_settings import CategoryCap, Ids, ListRules, Pin, RuleSettings


@dataclass(frozen=True)
class Caps(Serializable):
    """The categories of all the capped columns, side by side."""

    categories: Sparse  # (items, categories): membership
    limits: np.ndarray  # (categories,): the most items of it in a list
    columns: np.ndarray  # (categories,): the number of the cap that it belongs to

    def of_columns(self, mask: np.ndarray) -> Caps:
        """Returns only the caps that a mask marks."""
        kept = mask[self.columns]
        return Caps(mx.tidy(self.categories[:, kept]), self.limits[kept], self.columns[kept])


@dataclass(frozen=True)
class PinnedItems(Serializable):
    """The items of which the best takes a rank."""

    rank: int
    mask: np.ndarray  # (items,)
    conditions: tuple[UserCondition, ...] = ()


@dataclass(frozen=True)
class Rules(Serializable):
    """Items here are those of the source: variants, and not products."""

    weights: np.ndarray  # (items,): 0 if the item may not be listed, or else its boost
    conditions: tuple[UserCondition, ...]  # these apply only to the lists of users
    served: np.ndarray  # (users,): whether the user gets a list
    excluded: Sparse  # (users, items): pairs that may not be listed, apart from those seen
    repeatable: np.ndarray  # (items,): whether users who liked the item may get it again
    caps: Caps
    pins: tuple[PinnedItems, ...]  # by rank
    diversity: float
    user_sql: tuple[str, ...]  # the parts of `eligible` that are about users, for the audits
    day: str  # the value of `as_of` in conditions
    bought_since: int | None = None  # what a user has bought from this time on may not be listed

    def of_users(self, users: np.ndarray) -> Rules:
        """Returns the rules for a part of the dataset that has these users."""

        def narrowed(conditions: tuple[UserCondition, ...]) -> tuple[UserCondition, ...]:
            return tuple(replace(each, user_groups=each.user_groups[users]) for each in conditions)

        return replace(
            self,
            conditions=narrowed(self.conditions),
            served=self.served[users],
            excluded=mx.tidy(self.excluded[users]),
            pins=tuple(replace(pin, conditions=narrowed(pin.conditions)) for pin in self.pins),
        )

    def hidden(self, variants: Variants) -> Sparse:
        """Returns the (users, products) pairs that no list may hold."""
        seen = self.seen_without_repeats(variants)
        excluded = self.find_excluded_products(variants)
        return mx.tidy(mx.binary(seen) + excluded) if excluded.nnz else seen

    def find_excluded_products(self, variants: Variants) -> Sparse:
        """Returns the (users, products) pairs with an excluded or a recently bought variant."""
        excluded = self.excluded
        if self.bought_since is not None:
            excluded = mx.tidy(excluded + purchases.bought(variants.dataset, self.bought_since))
        return variants.by_product(excluded)

    def seen_without_repeats(self, variants: Variants) -> Sparse:
        """Returns the (users, products) pairs that were seen, except likes that may be repeated."""
        products, repeatable = variants.products, ~variants.any_variant(~self.repeatable)
        if not repeatable.any():
            return products.seen
        may_repeat = products.is_like & repeatable[products.seen.indices]
        if variants.members is not None:
            liked = variants.by_product(variants.dataset.liked)
            may_repeat &= mx.find(liked, products.pair_users, products.seen.indices) >= 0
        return mx.keep(products.seen, ~may_repeat)


def condition_columns(variants: Variants, day: str) -> pl.DataFrame:
    """Returns the items' columns that a condition can read."""
    items = variants.dataset.items.with_columns(as_of=date.fromisoformat(day))
    if (times := variants.dataset.publication_times) is not None:
        # Like `as_of`, they are local times. A source column with one of these names is kept.
        local_times = times.dt.replace_time_zone(None)
        names = [name for name in ("published", "published_at") if name not in items.columns]
        items = items.with_columns(local_times.alias(name) for name in names)
    if variants.parent_ids is None or "parent_id" in items.columns:
        return items
    return items.with_columns(parent_id=variants.parent_ids)


class RuleResolver:
    """Evaluates rules at `moment`. Their ids and files are read with the `source` settings."""

    def __init__(self, variants: Variants, moment: datetime, source: SourceSettings) -> None:
        self.variants = variants
        self.dataset = variants.dataset
        self.moment = moment
        self.source = source
        # By setting, the fewest entries that were read from its file, which may change meanwhile.
        self.entry_counts: dict[str, int] = {}

    def resolve(
        self, settings: ListRules, section: str = "rules", base: Rules | None = None
    ) -> Rules:
        """Returns `base`, or else no rules, with these added. `section` is for error messages.

        `repeats` and `diversity` replace those of `base`, if they are set.
        """
        base, dataset = (
            base or self._no_rules(isinstance(settings, RuleSettings) and settings.list_fees),
            self.dataset,
        )
        weights = base.weights * ~self._named(
            self._read_ids(settings.block, "item", f"{section}.block")
        )
        conditions = list(base.conditions)
        excluded = base.excluded
        if settings.exclusions:
            pairs = read_pairs(settings.exclusions, self.source)
            self._record_entry_count(f"{section}.exclusions", pairs.height)
            excluded = excluded + excluded_pairs(pairs, settings, dataset, self.moment)
        if settings.allow is not None:
            weights *= self._named(configured_ids(settings.allow, "item", self.source))
        about_users: list[str] = []
        if settings.eligible:
            evaluator = self.conditions(f"{section}.eligible")
            about_items, about_users = evaluator.split(settings.eligible)
            for part in about_items:
                weights *= evaluator.of_items(part)
            for part in about_users:
                found = evaluator.with_exceptions(part)
                conditions.append(found[0] if found else evaluator.of_users(part))
                excluded = excluded + found[1] if found else excluded
                if dataset.shape[0]:
                    weights *= conditions[-1].is_met.any(axis=0)[conditions[-1].item_groups]
        for boost in settings.boosts:
            evaluator = self.conditions(f"{section}.boosts")
            if evaluator.split(boost.where)[1]:
                conditions.append(
                    replace(evaluator.of_users(boost.where), factors=(1, boost.factor))
                )
            else:
                weights[evaluator.of_items(boost.where)] *= boost.factor
        since = [] if base.bought_since is None else [base.bought_since]
        if settings.not_bought_days:
            since.append(micros(self.moment) - int(settings.not_bought_days * DAY))
        suppressed = self._read_ids(settings.suppress_users, "user", f"{section}.suppress_users")
        pins = {pin.rank: pin for pin in base.pins}
        pins |= {pin.rank: self._pinned(pin, section) for pin in settings.pins}
        is_suppressed = (
            dataset.user_ids.cast(pl.String).is_in(suppressed).to_numpy()
            if suppressed
            else np.False_
        )
        return Rules(
            weights=weights,
            conditions=tuple(conditions),
            served=base.served & ~is_suppressed,
            excluded=mx.tidy(excluded),
            repeatable=self._repeatable(settings.repeats, section, base.repeatable),
            caps=self._with_caps(base.caps, settings.category_cap, section),
            pins=tuple(pins[rank] for rank in sorted(pins)),
            diversity=base.diversity if settings.diversity is None else settings.diversity,
            user_sql=(*base.user_sql, *about_users),
            day=base.day,
            bought_since=min(since, default=None),
        )

    def conditions(self, key: str) -> Conditions:
        items = condition_columns(self.variants, str(self.moment.date()))
        users = AttributeTable(self.dataset.users, self.dataset.user_types)
        return Conditions(
            AttributeTable(items, self.dataset.item_types), users, key, self.source.timezone
        )

    def categories(self, column: str, key: str) -> tuple[Sparse, pl.Series]:
        """Returns the (items, values) membership of a column, and the values."""
        items = self.dataset.items
        if column not in items.columns:
            raise InputError(
                f"{key}: items have no column {column!r}. They have: {', '.join(items.columns)}."
            )
        labels = attributes.category_labels(items[column], self.dataset.item_types.get(column))
        values = labels["value"].unique().sort()
        shape = items.height, len(values)
        return mx.from_entries(labels["row"], labels["value"].rank("dense") - 1, 1, shape), values

    def _no_rules(self, list_fees: bool) -> Rules:
        dataset, none = self.dataset, np.zeros(0, np.int64)
        return Rules(
            weights=(dataset.known & ~dataset.delisted & (list_fees | ~is_fee(dataset))).astype(
                np.float32
            ),
            conditions=(),
            served=np.ones(dataset.shape[0], bool),
            excluded=mx.empty(dataset.shape),
            repeatable=np.zeros(dataset.shape[1], bool),
            caps=Caps(mx.empty((dataset.shape[1], 0)), none, none),
            pins=(),
            diversity=0,
            user_sql=(),
            day=str(self.moment.date()),
        )

    def _read_ids(self, setting: Ids, kind: str, key: str) -> list[str]:
        ids = configured_ids(setting, kind, self.source)
        if isinstance(setting, Path):
            self._record_entry_count(key, len(set(ids)))
        return ids

    def _record_entry_count(self, key: str, count: int) -> None:
        self.entry_counts[key] = min(count, self.entry_counts.get(key, count))

    def _named(self, ids: list[str]) -> np.ndarray:
        """Returns an (items,) mask of the ids. A parent's id stands for all its variants."""
        named = set(ids)
        item_ids = self.dataset.item_ids.cast(pl.String)
        mask = item_ids.is_in(named)
        if (parents := self.variants.parent_ids) is not None:
            parents = parents.cast(pl.String)
            named -= set(item_ids.filter(mask & item_ids.ne_missing(parents)))
            mask |= parents.is_in(named).fill_null(False)
        return mask.to_numpy()

    def _repeatable(self, repeats: bool | str | None, section: str, base: np.ndarray) -> np.ndarray:
        if isinstance(repeats, str):
            return self.conditions(f"{section}.repeats").of_items(repeats)
        return base if repeats is None else np.full(len(base), repeats)

    def _pinned(self, pin: Pin, section: str) -> PinnedItems:
        if pin.item is not None:
            return PinnedItems(
                pin.rank, self._named(configured_ids((pin.item,), "item", self.source))
            )
        evaluator = self.conditions(f"{section}.pins")
        about_items, about_users = evaluator.split(pin.where or "")
        masks = [np.ones(self.dataset.shape[1], bool), *map(evaluator.of_items, about_items)]
        return PinnedItems(
            pin.rank, np.all(masks, axis=0), tuple(map(evaluator.of_users, about_users))
        )

    def _with_caps(self, caps: Caps, settings: tuple[CategoryCap, ...], section: str) -> Caps:
        for number, cap in enumerate(settings, caps.columns.max(initial=-1) + 1):
            members, values = self.categories(cap.column, f"{section}.category_cap")
            caps = Caps(
                mx.tidy(sp.hstack([caps.categories, members])),
                np.append(caps.limits, np.full(len(values), cap.limit)),
                np.append(caps.columns, np.full(len(values), number)),
            )
        return caps
