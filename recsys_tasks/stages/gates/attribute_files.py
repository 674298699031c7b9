"""The gates that compare a new catalogue, or a new table of users, with the accepted one."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import polars as pl

from recsys_tasks.config.schema import Config
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.load import catalogue_only
from recsys_tasks.data.variants import Variants
from recsys_tasks.errors import InputError
from recsys_tasks.ingest.file_versions import get_series, is_named_delta
from recsys_tasks.ingest.parsing.parent_column import find_parent_column
from recsys_tasks.lake.lake_update import Candidate, LakeUpdate
from recsys_tasks.lake.manifest import LakeFile
from recsys_tasks.lake.parts import DAY, MICROSECONDS
from recsys_tasks.lake.quarantine import Refusal
from recsys_tasks.lake.reader import Lake
from recsys_tasks.lake.update.feeds import get_feed_name
from recsys_tasks.lake.update.restatement import NEARLY_ALL
from recsys_tasks.ranking.rule_settings import ListRules
from recsys_tasks.ranking.rules import RuleResolver, Rules
from recsys_tasks.stages.gates.results import (
    MIN_FRACTION,
    TOLERANCE,
    Finding,
    check_decrease,
    create_check,
    downgrade_failure,
)
from recsys_tasks.workspace.lifecycle import get_start_of_day, get_today
from recsys_tasks.workspace.stage_log import Check

MIN_USER_FRACTION = 0.85
RECENT_DAYS = 7


def check_attributes(
    update: LakeUpdate, candidate: Candidate, deliveries: list[LakeFile], configs: list[Config]
) -> Iterator[Finding]:
    """Yields the findings about the new files of items and users.

    If several feeds have delivered, those that fail alone are blamed, or else all.
    """
    feeds: dict[tuple, list[str]] = {}
    for file in deliveries:
        if file.kind in ("items", "users") and update.old.snapshots.get(file.kind):
            feeds.setdefault((file.kind, get_series(file)), []).append(file.name)
    if not feeds:
        return
    previous = Lake(update.directory, update.old)
    inferred = [f for f in deliveries if f.kind and not configs[0].input.table(f.kind).mode]
    yield from _check_delta_sizes(previous, candidate.lake, inferred)
    names = [name for feed in feeds.values() for name in feed]
    findings = [Finding(check, names) for check in _compare(previous, candidate.lake, configs)]
    if len(feeds) > 1 and any(finding.check.status == "failed" for finding in findings):
        by_feed = []
        for feed in feeds.values():
            excluded = [
                Refusal("", "", file.name) for file in update.deliveries if file.name not in feed
            ]
            checks = _compare(previous, update.build_candidate(excluded).lake, configs)
            by_feed += [Finding(check, feed) for check in checks if check.status == "failed"]
        findings = by_feed or findings
    for finding in findings:
        finding.check.detail = f"{finding.file_names[0]}: {finding.check.detail}"
        yield finding


def _check_delta_sizes(old: Lake, new: Lake, deliveries: list[LakeFile]) -> Iterator[Finding]:
    """Warns of a file that is as large as the table, in a feed that was inferred to be a delta."""
    for file in deliveries:
        if file.kind in ("items", "users") and not is_named_delta(file):
            size = file.count_rows(file.kind)
            limit = NEARLY_ALL * old.count_attribute_rows(file.kind) - TOLERANCE
            if new.manifest.feed_modes.get(get_feed_name(file)) == "delta" and size > limit > 0:
                detail = (
                    f"{file.name} has {size:,} rows, but is read as a delta, which removes none. "
                    f'If it is the whole table, set mode = "snapshot" under [input.{file.kind}].'
                )
                yield Finding(
                    create_check("catalogue", False, size, limit, detail, "warning"), [file.name]
                )


def has_turnover(previous: np.ndarray, current: np.ndarray) -> bool:
    """Returns whether new items arrive while others go, which a truncated feed does not show.

    The arguments are aligned masks of items. At least a third as many must remain.
    """
    return bool(10 * (current & ~previous).sum() >= current.sum() >= previous.sum() / 3)


def _compare(old: Lake, new: Lake, configs: list[Config]) -> list[Check]:
    """Returns the failed checks and the warnings about the attributes of `new`."""
    config = configs[0]
    old_items = old.read_items()
    new_items = new.read_items()
    demand = _count_recent_events(new)
    item_ids = _merge_ids(old_items["item_id"], new_items["item_id"], demand["item_id"])
    user_ids = _merge_ids(old.read_users()["user_id"], new.read_users()["user_id"])
    was_listed, is_listed = (
        _to_mask(item_ids, items["item_id"]) for items in (old_items, new_items)
    )
    check = check_decrease("catalogue", "The number of items", is_listed.sum(), was_listed.sum())
    checks = [downgrade_failure(check) if has_turnover(was_listed, is_listed) else check]
    if check.status == "failed":
        checks[
            0
        ].detail += ' If it holds only changed rows, set mode = "delta" under [input.items].'
    if old.manifest.reading in (new.manifest.reading, ""):
        checks += _check_columns(old_items, new_items, configs, "item")
        checks += _check_columns(old.read_users(), new.read_users(), configs, "user")

    parent = find_parent_column(new_items, config.input.items)
    old_item_ids = item_ids.filter(was_listed | ~is_listed)
    datasets = [
        catalogue_only(old, config, user_ids, old_item_ids),
        catalogue_only(new, config, user_ids, item_ids),
    ]
    datasets = [
        replace(d, parent=parent if parent in d.catalogue.columns else None) for d in datasets
    ]
    event_counts = item_ids.replace_strict(
        demand["item_id"].cast(item_ids.dtype), demand["len"], default=0
    ).to_numpy()
    for section in config.rule_sections:
        checks += _check_eligibility(section, datasets, item_ids, event_counts, configs)
    return [check for check in checks if check.status != "passed"]


def _check_columns(
    old: pl.DataFrame, new: pl.DataFrame, configs: list[Config], kind: str
) -> Iterator[Check]:
    """Checks the number of distinct titles, and of values in the columns that rules read."""
    rules = str([section.model_dump() for c in configs for section in c.rule_sections.values()])
    words = set(re.findall(r"\w+", rules.lower()))
    current_words = str(
        [section.model_dump() for section in configs[0].rule_sections.values()]
    ).lower()
    scale = min(new.height / max(old.height, 1), 1) if kind == "item" else 1
    if "title" in old.columns and kind == "item":
        count = new["title"].n_unique() if "title" in new.columns else 0
        yield check_decrease(
            "catalogue", "The number of distinct titles", count, old["title"].n_unique() * scale
        )
    for name in sorted(words.intersection(old.columns) - {f"{kind}_id"}):
        if name in new.columns or name in current_words:
            count = new[name].count() if name in new.columns else 0
            quantity = f"The number of {kind}s with a value for {name}"
            yield check_decrease("catalogue", quantity, count, old[name].count() * scale)


def _check_eligibility(
    section: str,
    datasets: list[Dataset],
    item_ids: pl.Series,
    event_counts: np.ndarray,
    configs: list[Config],
) -> Iterator[Check]:
    """Checks what one section's `eligible` allows in the old dataset and in the new.

    `event_counts` has the recent events of each of `item_ids`. The first config whose condition is
    valid for both datasets is used.
    """
    for config in (config for config in configs if section in config.rule_sections):
        with suppress(InputError):
            old, new = (_resolve_eligible(dataset, config, section) for dataset in datasets)
            break
    else:
        return
    was_eligible, is_eligible = (
        _to_mask(item_ids, dataset.item_ids.filter(rules.weights > 0))
        for dataset, rules in zip(datasets, (old, new), strict=True)
    )
    if was_eligible.any() and not is_eligible.any() and section == "rules":
        yield create_check("any_rows", False, 0, 1, "No item meets the rules.")
    quantity = f"The number of items that {section} allow"
    checks = [check_decrease("eligible_items", quantity, is_eligible.sum(), was_eligible.sum())]
    is_turnover = has_turnover(was_eligible, is_eligible)
    if (was_eligible & ~is_eligible).sum() > TOLERANCE and (
        previous := event_counts[was_eligible].sum()
    ):
        fraction = event_counts[is_eligible].sum() / previous
        detail = f"Items that {section} allow have {fraction:.0%} as many recent events as before."
        checks.append(
            create_check("eligible_items", fraction >= MIN_FRACTION, fraction, MIN_FRACTION, detail)
        )
        is_turnover &= fraction >= 0.1  # Otherwise the catalogue has other ids than the events.
    yield from map(downgrade_failure, checks) if is_turnover else checks
    if section == "rules" and new.conditions:
        counts = [_count_users_with_items(rules) for rules in (new, old)]
        yield check_decrease(
            "users_served",
            "The number of users who may get an item",
            counts[0],
            counts[1],
            MIN_USER_FRACTION,
        )


def _resolve_eligible(dataset: Dataset, config: Config, section: str) -> Rules:
    today = get_start_of_day(get_today(config.timezone), config.timezone)
    settings = ListRules(eligible=config.rule_sections[section].eligible)
    return RuleResolver(Variants(dataset), today, config).resolve(settings, section)


def _count_users_with_items(rules: Rules) -> int:
    has_item = rules.served.copy()
    for condition in rules.conditions:
        is_met = condition.is_met[:, np.unique(condition.item_groups[rules.weights > 0])]
        has_item &= is_met.any(axis=1)[condition.user_groups]
    return int(has_item.sum())


def _count_recent_events(lake: Lake) -> pl.DataFrame:
    """Returns each `item_id` with events in the last RECENT_DAYS of data, and their `len`."""
    files = [file for file in lake.manifest.files if file.kind == "interactions"]
    parts = [part for file in files for part in file.event_parts]
    start = max((part.span[1] for part in parts if part.span), default=0) - RECENT_DAYS * DAY
    paths = {part.path for part in parts if not part.span or part.span[1] >= start}
    events = lake.scan_events(with_anonymous=lake.manifest.is_anonymous, only=paths)
    if "at" in events.collect_schema():
        events = events.filter((start <= MICROSECONDS).fill_null(True))
    return events.group_by("item_id").len().collect(engine="streaming")


def _merge_ids(*columns: pl.Series) -> pl.Series:
    return (
        pl.concat([column.to_frame() for column in columns], how="vertical_relaxed")
        .to_series()
        .unique()
    )


def _to_mask(ids: pl.Series, members: pl.Series) -> np.ndarray:
    return ids.is_in(members.cast(ids.dtype).implode()).to_numpy()
