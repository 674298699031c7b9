"""The stages that number the run's users and items, divide the users, and count the events."""

from dataclasses import replace
from datetime import timedelta
from functools import partial
from zoneinfo import ZoneInfo

import numpy as np

from recsys_tasks.common import serialization
from recsys_tasks.common.memory import memory_budget
from recsys_tasks.data.census import Census
from recsys_tasks.data.item_counts import ItemCounts
from recsys_tasks.data.load import index_lake
from recsys_tasks.data.personal_data import list_private_columns
from recsys_tasks.data.population import Population
from recsys_tasks.data.user_groups import Group, is_outlier, shard_starts, training_groups
from recsys_tasks.data.variants import Variants
from recsys_tasks.errors import InputError
from recsys_tasks.lake.reader import Lake
from recsys_tasks.stages.loaded_run import Layout, LoadedRun
from recsys_tasks.stages.partition_events import partition_loaders
from recsys_tasks.workspace.lifecycle import (
    get_start_of_day,
    get_today,
    is_live,
    should_replace_served_run,
)
from recsys_tasks.workspace.run import Run
from recsys_tasks.workspace.run_manifest import Counts
from recsys_tasks.workspace.workspace import get_workspace


def build_dataset(loaded: LoadedRun) -> list[str]:
    """Saves the run's `Layout`, and records its date and counts. Returns the stage's notes."""
    run, config = loaded.run, loaded.config
    lake, as_of = Lake(get_workspace(run).lake).pin_manifest(), run.manifest.as_of
    cutoff = get_start_of_day(as_of, config.timezone) if as_of else None
    attributes_before = cutoff if is_for_the_past(loaded) else None
    published_by = None if is_live(run) else cutoff
    dataset, store = index_lake(
        lake, config, partition_loaders(run), cutoff, attributes_before, published_by=published_by
    )
    (users, items), census = dataset.shape, Census.of(store, dataset.shape[0])
    by_user = census.event_counts
    has_events = census.anonymous_events if lake.manifest.is_anonymous else by_user.any()
    if as_of and run.manifest.input.primary_event_count and not has_events:
        raise InputError(f"There are no events before {as_of}.")

    memory, order = memory_budget(config.memory_gb), partial(census.latest_first, dataset.user_ids)
    groups = training_groups(by_user, order, census.anonymous_events, items, memory)
    if len(groups) > 1:
        share = by_user[groups[0].users].sum() / max(by_user.sum(), 1)
        dataset = replace(dataset, sample_share=float(share) or 1.0)
    sample = Population(Variants(dataset), store, groups).load(groups[0])
    references = census.reference(sample.dataset), census.reference(sample.products)
    outliers = Group(np.flatnonzero(is_outlier(by_user)))
    longest = max([config.top_n, *(each.top_n or 1 for each in config.lists.values())])
    starts = shard_starts(by_user, longest)
    layout = Layout(
        dataset, references, store.positions, store.before, by_user, groups, outliers, starts
    )
    serialization.save(layout, loaded.saved("layout"))
    loaded.sample = sample.measured_by(references)

    newest = replace(dataset, reference=references[0]).newest_event
    if as_of is None and newest:
        as_of = newest.astimezone(ZoneInfo(config.timezone)).date() + timedelta(days=1)
    run.update(
        as_of=as_of or get_today(config.timezone),
        newest_event=newest,
        counts=Counts(events=int(by_user.sum()), users=users, items=items),
        parent=None if sample.members is None else dataset.parent,
    )
    run.update(previous=_warm_start_run_id(run))
    notes = _notes(layout, memory)
    if names := list_private_columns(dataset.users, dataset.personal_features):
        notes.append(
            "User attributes that are no features or segments until `personal_features` names "
            f"them: {', '.join(names)}."
        )
    return notes


def count_items(loaded: LoadedRun, number: int) -> None:
    """Saves one group's counts of the items and of the products."""
    part = loaded.uncounted.load(loaded.counted_groups[number]) if number else loaded.sample
    of_items = ItemCounts.of(part.dataset)
    of_products = of_items if part.members is None else ItemCounts.of(part.products)
    serialization.save((of_items, of_products), loaded.saved(f"counts-{number}"))


def is_for_the_past(loaded: LoadedRun) -> bool:
    """Returns whether the run uses the catalogue of its date.

    A live run needs the current stock, even though its catalogue was read after the day began.
    """
    as_of = loaded.run.manifest.as_of
    return bool(as_of and as_of < get_today(loaded.config.timezone) and not is_live(loaded.run))


def _notes(layout: Layout, memory: float) -> list[str]:
    notes = []
    if len(layout.groups) > 1:
        notes.append(
            f"With {memory / 1e9:.2g} GB to use (memory_gb), models train on the"
            f" {len(layout.groups[0].users):,} most recently active users."
            " Counts and lists cover all."
        )
    if count := len(layout.outliers.users):
        notes.append(
            f"Users with far more events than others, which no model learns from: {count:,}."
        )
    return notes


def _warm_start_run_id(run: Run) -> str | None:
    """Returns the id of the run whose fits this run may start from, or None.

    That is the served run, unless it saw later events or another source. A backfill, or any run
    that will not be served, starts cold.
    """
    served, new = get_workspace(run).get_served_run(), run.manifest
    if served is None or new.kind == "backfill" or not should_replace_served_run(run):
        return None
    old = served.manifest
    saw_later = old.newest_event and new.newest_event and old.newest_event > new.newest_event
    return None if saw_later or old.generation != new.generation else served.run_id
