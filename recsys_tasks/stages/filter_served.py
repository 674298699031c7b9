"""Applies the current rules, catalogue and users to an earlier run's lists, while they are served.

The run's own tables stay unchanged, for the history. The filtered copies are written beside them.
"""

import logging
import shutil
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from recsys_tasks import tables
from recsys_tasks.config.schema import Config
from recsys_tasks.data import ids
from recsys_tasks.data import matrices as mx
from recsys_tasks.data.dataset import micros
from recsys_tasks.data.events import DAY
from recsys_tasks.data.load import catalogue_only, with_recent_events
from recsys_tasks.data.publication import is_published_by
from recsys_tasks.data.variants import Variants
from recsys_tasks.errors import InputError
from recsys_tasks.lake.reader import Lake
from recsys_tasks.lists.named import list_rules
from recsys_tasks.lists.settings import ListSettings
from recsys_tasks.lists.user_segments import without_private_segments
from recsys_tasks.ranking.allowed import Allowed
from recsys_tasks.ranking.holdout_group import is_in_holdout, with_holdout
from recsys_tasks.ranking.list_builder import ListBuilder
from recsys_tasks.ranking.rule_settings import ListRules
from recsys_tasks.ranking.rules import RuleResolver, Rules
from recsys_tasks.stages.gates.rule_files import (
    accept_rule_files,
    check_rule_files,
)
from recsys_tasks.tables import ListTable
from recsys_tasks.workspace.lifecycle import get_run_config, get_start_of_day, get_today
from recsys_tasks.workspace.run import FILTERED, FILTERED_TEMPORARY, Run, list_parts_in
from recsys_tasks.workspace.table_files import count_rows, read, write_part
from recsys_tasks.workspace.workspace import get_workspace

log = logging.getLogger(__name__)
# The rules that can filter a finished list, each with the value that removes nothing. The others
# only change a list's order.
FILTER_RULES: dict[str, object] = {
    **{"eligible": None, "allow": None, "category_cap": (), "repeats": True},
    **{"block": (), "suppress_users": (), "exclusions": None, "not_bought_days": None},
}
CONDITIONS = "eligible", "allow", "category_cap", "repeats"
OTHER_RULES: dict[str, object] = {"boosts": (), "pins": ()}


class NoRowsError(InputError):
    """The rules would remove every recommendation."""


def filter_run(
    run: Run,
    config: Config,
    is_incremental: bool = False,
    invalid_rules: Collection[str] | None = None,
) -> None:
    """Writes the run's tables as the rules of `config` filter them.

    Args:
        run: The run whose tables are filtered.
        config: The current config.
        is_incremental: Filter the result of the last call, so that no removed row returns.
        invalid_rules: None to raise InputError for a rule that cannot be evaluated. Otherwise such
            a rule, and those that this names, have the value that the run itself was made with.

    Raises:
        InputError: A rule is invalid, or its file has shrunk so that removed rows would return.
        NoRowsError: No recommendation would be left.
    """
    workspace = get_workspace(run)
    is_same_source = run.manifest.generation == workspace.state.generation
    list_parts = run.list_served_parts if is_incremental else run.list_parts
    items = pl.concat(map(read, list_parts(tables.ITEMS)))
    users = pl.concat(map(read, list_parts(tables.USERS)))
    lake = Lake(workspace.lake).pin_manifest() if is_same_source else None
    dataset = replace(
        catalogue_only(lake, config, users["user_id"], items["item_id"]), parent=run.manifest.parent
    )
    item_indices = ids.positions(dataset.item_ids, items["item_id"])
    is_published = is_published_by(dataset.publication_times, datetime.now(UTC), default=True)
    is_listed = dataset.listed & is_published
    is_listed[item_indices[items["events"].to_numpy() > 0]] = True
    dataset = replace(dataset, listed=is_listed)
    today = get_start_of_day(get_today(config.timezone), config.timezone)
    if lake and (days := config.max_not_bought_days):
        dataset = with_recent_events(dataset, lake, micros(today) - int(days * DAY))
    variants = Variants(dataset)
    resolver = RuleResolver(variants, today, config)

    def select_rules[S: ListRules](settings: S, section: str) -> S:
        disabled = OTHER_RULES | {
            key: FILTER_RULES[key] for key in CONDITIONS if not is_same_source
        }
        settings = settings.model_copy(update=disabled)
        if invalid_rules is None:
            return settings
        previous = get_run_config(run).rule_sections.get(section, ListRules())
        return _replace_invalid_rules(resolver, section, settings, previous, invalid_rules)

    settings = select_rules(config.rules, "rules")
    rules = resolver.resolve(settings)
    rules_by_table = dict.fromkeys(tables.LISTS, rules)
    for table in run.named_lists:
        section = config.lists.get(table.name)
        if not section or section.kind != table.kind:
            section = ListSettings.model_validate({"kind": table.kind})
        section = section.model_copy(
            update={"rules": select_rules(section.rules, f"lists.{table.name}.rules")}
        )
        rules_by_table[table] = list_rules(resolver, table.name, section, settings, rules)

    if not is_incremental:
        check = check_rule_files(workspace, resolver.entry_counts, config.gates)
        if check.status == "failed":
            raise InputError(f"{check.detail} Restore it, or accept it with `recsys run --force`.")
        accept_rule_files(workspace, resolver.entry_counts)

    current_items = items.with_columns(
        pl.col("eligible") & pl.Series(rules.weights[item_indices] > 0),
        pl.col("repeatable") & pl.Series(rules.repeatable[item_indices]),
    )
    is_served = rules.served[ids.positions(dataset.user_ids, users["user_id"])]
    is_held_out = is_in_holdout(users["user_id"], *run.manifest.holdout.settings)
    current_users = users.with_columns(
        pl.col("suppressed") | pl.Series(~is_served), holdout=is_held_out
    )
    has_lost_repeats = not current_items["repeatable"].equals(items["repeatable"])
    has_lost_features = not set(run.manifest.config.personal_features) <= set(
        config.personal_features
    )
    # The tables of items and users do not show these rules, nor those of a single list.
    has_exclusions = rules.excluded.nnz or settings.not_bought_days
    has_other_rules = has_exclusions or rules.conditions or settings.category_cap
    has_list_rules = any(section.rules != ListRules() for section in config.lists.values())
    is_unchanged = current_items.equals(items) and current_users.equals(users)
    if is_unchanged and not (has_other_rules or has_list_rules or has_lost_features):
        if not is_incremental:
            shutil.rmtree(run.tables / FILTERED, ignore_errors=True)
        return

    output = run.tables / FILTERED_TEMPORARY
    shutil.rmtree(output, ignore_errors=True)
    write_part(output / tables.ITEMS.name / "0.parquet", current_items)
    write_part(output / tables.USERS.name / "0.parquet", current_users)
    for table, table_rules in rules_by_table.items():
        row_filter = RowFilter(run, variants, table_rules)
        for part in list_parts(table):
            rows = read(part)
            if "holdout" in rows.columns:
                rows = with_holdout(rows, users["user_id"], is_held_out)
            if table == tables.POPULAR_ITEMS and has_lost_features:
                rows = without_private_segments(rows, users, config.personal_features)
            if has_lost_repeats or table.kind:
                rows = row_filter.remove_seen(rows)
            write_part(output / table.directory / part.name, row_filter.filter_rows(rows, table))
    _replace_filtered_tables(run, output)


def _replace_filtered_tables(run: Run, output: Path) -> None:
    table = tables.RECOMMENDATIONS
    if count_rows(run.list_parts(table)) and not count_rows(list_parts_in(output, table)):
        shutil.rmtree(output)
        raise NoRowsError(f"Today's rules leave no row of the lists of run {run.run_id}.")
    shutil.rmtree(run.tables / FILTERED, ignore_errors=True)
    output.rename(run.tables / FILTERED)


def _replace_invalid_rules[S: ListRules](
    resolver: RuleResolver, section: str, settings: S, previous: ListRules, invalid: Collection[str]
) -> S:
    """Returns `settings` with the `previous` value, or else no value, for each invalid rule."""
    values = {}
    for key, neutral in FILTER_RULES.items():
        values[key] = neutral
        # A file has only its current content, so one that is invalid has no previous value.
        is_same_file = key in invalid and isinstance(getattr(previous, key), Path)
        for source in [settings] * (key not in invalid) + [previous] * (not is_same_file):
            with suppress(InputError, OSError):
                rule = {key: getattr(source, key), "cooldown_days": source.cooldown_days}
                resolver.resolve(ListRules().model_copy(update=rule), section)
                values[key] = rule[key]
                break
    return settings.model_copy(update=values)


class RowFilter:
    """Removes the rows of a run's lists that the rules do not allow."""

    def __init__(self, run: Run, variants: Variants, rules: Rules) -> None:
        self.run = run
        self.dataset = variants.dataset
        self.rules = rules
        self.product_indices = variants.product_of
        self.excluded_products = rules.find_excluded_products(variants)

    def filter_rows(self, rows: pl.DataFrame, table: ListTable) -> pl.DataFrame:
        """Returns the allowed rows with their ranks renumbered. A removed item is not replaced."""
        rules = self.rules
        allowed = Allowed(rules.excluded, rules.weights, rules.conditions)
        items = ids.positions(self.dataset.item_ids, rows[table.item])
        is_allowed = rules.weights[items] > 0
        if table.is_for_users and rows.height:
            users = ids.positions(self.dataset.user_ids, rows["user_id"])
            is_allowed &= rules.served[users]
            is_allowed &= mx.find(self.excluded_products, users, self.product_indices[items]) < 0
            is_allowed &= allowed.pair_weights(users, items[:, None])[:, 0] > 0
        rows = rows.filter(is_allowed)
        rank = pl.int_range(1, pl.len() + 1, dtype=pl.Int32).over(table.keys)
        if len(rules.caps.limits) and rows.height:
            list_index = pl.struct(table.keys).rank("dense") - 1
            lists, columns = rows.select(list_index, rank - 1).to_numpy().T
            builder = ListBuilder(allowed, int(columns.max()) + 1, rules.caps)
            rows = rows.filter(builder.check_caps(lists, columns, items[is_allowed]))
        if "row_rank" in table.keys:
            rows = rows.with_columns(
                pl.col("row_rank").rank("dense").over("user_id").cast(pl.Int32)
            )
        return rows.with_columns(rank=rank)

    def remove_seen(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Removes each user's seen items, except those that the rules allow to be repeated."""
        if "user_id" not in rows.columns or self.rules.repeatable.all():
            return rows
        item_ids = self.dataset.item_ids.filter(~self.rules.repeatable)
        is_barred = pl.col("item_id").cast(item_ids.dtype).is_in(item_ids.implode())
        seen = self.run.scan(tables.USER_ITEMS).filter(is_barred)
        pair = ["user_id", "item_id"]
        return rows.lazy().join(seen, on=pair, how="anti", maintain_order="left").collect()
