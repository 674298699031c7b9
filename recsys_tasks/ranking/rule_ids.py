"""Reads the ids and pairs that rules name, directly or in files."""

from datetime import datetime
from pathlib import Path

import polars as pl

from recsys_tasks.data import ids
from recsys_tasks.data import matrices as mx
from recsys_tasks.data.dataset import Dataset, micros
from recsys_tasks.data.events import DAY, NO_TIME
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.data.variants import Variants
from recsys_tasks.errors import InputError
from recsys_tasks.ingest.id_files import normalize_ids, read_ids, read_pairs
from recsys_tasks.ingest.settings import SourceSettings
from recsys_tasks.ranking.rule_settings import Ids, ListRules


def configured_ids(setting: Ids, kind: str, source: SourceSettings) -> list[str]:
    """Returns the normalised ids that a setting gives, either directly or in a file."""
    return (
        read_ids(setting, kind, source)
        if isinstance(setting, Path)
        else normalize_ids(setting, source)
    )


def unmatched_ids(
    settings: ListRules, variants: Variants, source: SourceSettings
) -> dict[str, list[str]]:
    """Returns, for each setting that lists ids, those that match no user or item."""
    known = {"user": variants.dataset.user_ids, "item": variants.dataset.item_ids}
    if (parents := variants.parent_ids) is not None:
        known["item"] = ids.index("item_id", known["item"].cast(pl.String), parents.cast(pl.String))
    configured = {
        name: (kind, pl.Series(configured_ids(listed, kind, source), dtype=pl.String))
        for name, kind in (("allow", "item"), ("block", "item"), ("suppress_users", "user"))
        if (listed := getattr(settings, name))
    }
    if pinned := tuple(pin.item for pin in settings.pins if pin.item is not None):
        configured["pins"] = "item", pl.Series(configured_ids(pinned, "item", source))
    if settings.exclusions:
        pairs = read_pairs(settings.exclusions, source)
        configured |= {f"exclusions ({kind}s)": (kind, pairs[f"{kind}_id"]) for kind in known}
    unmatched = {
        name: values.filter(ids.positions(known[kind], values) == ids.UNKNOWN)
        for name, (kind, values) in configured.items()
    }
    return {
        name: values.drop_nulls().unique().sort().cast(pl.String).to_list()
        for name, values in unmatched.items()
    }


def excluded_pairs(
    pairs: pl.DataFrame, settings: ListRules, dataset: Dataset, moment: datetime
) -> Sparse:
    """Returns the (users, items) matrix of the exclusions whose cooldown has not ended."""
    if settings.cooldown_days:
        if pairs.height and "at" not in pairs.columns:
            raise InputError(f"rules.cooldown_days needs a time column in {settings.exclusions}.")
        cutoff = micros(moment) - int(settings.cooldown_days * DAY)
        at = pl.col("at").dt.epoch("us").fill_null(NO_TIME)
        pairs = pairs.filter((at == NO_TIME) | (at >= cutoff)) if pairs.height else pairs
    user = ids.positions(dataset.user_ids, pairs["user_id"])
    item = ids.positions(dataset.item_ids, pairs["item_id"])
    known = (user != ids.UNKNOWN) & (item != ids.UNKNOWN)
    return mx.from_entries(user[known], item[known], 1, dataset.shape)
