"""The stage that decides the run's lists and resolves its rules."""

import logging

import polars as pl

from recsys_tasks.common import serialization
from recsys_tasks.config.schema import Config
from recsys_tasks.data.fees import is_fee
from recsys_tasks.data.variants import Variants
from recsys_tasks.lake.summary.extract_summary import join_names
from recsys_tasks.lists.named import NamedList, lists_to_make
from recsys_tasks.models.hybrid.model import Hybrid
from recsys_tasks.ranking.rule_ids import unmatched_ids
from recsys_tasks.ranking.rules import RuleResolver
from recsys_tasks.redaction import sensitive
from recsys_tasks.stages.build_dataset import is_for_the_past
from recsys_tasks.stages.loaded_run import LoadedRun
from recsys_tasks.workspace import erasure
from recsys_tasks.workspace.lifecycle import get_start_of_day, get_today, is_live
from recsys_tasks.workspace.run_manifest import SavedList
from recsys_tasks.workspace.workspace import Workspace, get_workspace

log = logging.getLogger(__name__)


def resolve_rules(loaded: LoadedRun) -> list[str]:
    """Saves the rules of every list, for all users. Returns notes for the stage log."""
    run, config, variants = loaded.run, loaded.config, loaded.population.variants
    day = get_today(config.timezone) if is_live(run) else run.manifest.as_of
    assert day
    resolver = RuleResolver(variants, get_start_of_day(day, config.timezone), config)
    rules = resolver.resolve(config.rules)
    wanted = lists_to_make(config.lists, loaded.training.dataset, config.models[0] == Hybrid.name)
    lists = [
        NamedList.of(name, settings, resolver, config.rules, rules, config.top_n)
        for name, settings in wanted.items()
    ]
    serialization.save((rules, lists), loaded.saved("resolved"))
    run.update(
        rules_key=config.rule_files_key,
        rule_file_entries=resolver.entry_counts,
        lists={each.name: SavedList(kind=each.kind, top_n=each.n) for each in lists},
    )
    notes = (
        []
        if is_for_the_past(loaded)
        else _warn_of_unmatched_ids(get_workspace(run), config, variants)
    )
    return notes + _catalogue_notes(variants, config)


def _catalogue_notes(variants: Variants, config: Config) -> list[str]:
    """Returns a line for each thing that was found in the catalogue and changes the lists."""
    dataset, notes = variants.dataset, []
    if variants.members is not None:
        notes.append(
            f"{dataset.shape[1]:,} items are variants of {variants.count:,} products,"
            f" by the column {dataset.parent}."
        )
    if not config.rules.list_fees and (fees := is_fee(dataset)).any():
        titles = join_names(dataset.items["title"].filter(fees).unique().sort().to_list(), 20)
        notes.append(f"Items that are fees, and so in no list without rules.list_fees: {titles}.")
    return notes


def _warn_of_unmatched_ids(workspace: Workspace, config: Config, variants: Variants) -> list[str]:
    """Warns of ids in the rules that match nothing, and returns notes for the stage log.

    The terminal shows the ids. The notes are stored, so they only give counts.
    """
    notes = []
    unmatched = {
        f"{section}.{name}": ids
        for section, settings in config.rule_sections.items()
        for name, ids in unmatched_ids(settings, variants, config).items()
    }
    for name, ids in unmatched.items():
        if ids and "users" in name.rpartition(".")[2]:
            erased = set(erasure.load_erased_users(workspace).find_erased_ids(pl.Series(ids)))
            ids = [user_id for user_id in ids if user_id not in erased]
        if ids:
            notes.append(f"{name}: ids that match nothing in the data: {len(ids):,}.")
            log.warning("%s: nothing has the id %s", name, sensitive(", ".join(ids[:5])))
    return notes
