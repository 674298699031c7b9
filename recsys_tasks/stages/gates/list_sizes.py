"""The gates that compare the size of a run's lists with those of the served run.

The gates of deliveries have passed the data by now. So a fall is refused only if a file that the
rules name can explain it, and is otherwise a warning.
"""

from dataclasses import dataclass
from typing import Any

import polars as pl

from recsys_tasks import tables
from recsys_tasks.stages.gates.attribute_files import MIN_USER_FRACTION, has_turnover
from recsys_tasks.stages.gates.results import (
    NO_BASELINE,
    TOLERANCE,
    check_decrease,
    create_check,
    downgrade_failure,
    select_worst,
    skip_check,
)
from recsys_tasks.tables import NAMED, ListTable
from recsys_tasks.workspace.run import Run
from recsys_tasks.workspace.run_manifest import SavedConfig
from recsys_tasks.workspace.stage_log import Check
from recsys_tasks.workspace.table_files import count_rows

ROW_TOLERANCE = 100  # a named list may always lose this many rows
RULES_NOT_ABOUT_ITEMS = (
    *("suppress_users", "pins", "holdout_share", "holdout_salt", "boosts", "diversity"),
)


@dataclass(frozen=True)
class TableSizes:
    """The counts from a run's tables that these gates compare."""

    config: SavedConfig
    eligible_ids: pl.Series  # as text
    row_count: int
    user_count: int  # of those with a list
    suppressed_count: int

    @classmethod
    def from_run(cls, run: Run) -> TableSizes:
        ranks = run.scan(tables.RECOMMENDATIONS).select(pl.len(), (pl.col("rank") == 1).sum())
        row_count, user_count = ranks.collect(engine="streaming").row(0)
        suppressed_count = run.scan(tables.USERS).select(pl.sum("suppressed")).collect().item()
        eligible = run.scan(tables.ITEMS).filter("eligible").select(pl.col("item_id").cast(str))
        eligible_ids = eligible.collect().to_series()
        return cls(run.manifest.config, eligible_ids, row_count, user_count, suppressed_count)

    @property
    def item_rules(self) -> dict[str, Any]:
        """The run's rules that decide which items may be listed."""
        return {k: v for k, v in self.config.rules if v and k not in RULES_NOT_ABOUT_ITEMS}

    @property
    def mean_length(self) -> float:
        return self.row_count / max(self.user_count, 1)


def check_list_sizes(run: Run, served: Run | None) -> list[Check]:
    """Returns the results of these gates. With no served run, nothing is compared."""
    new = TableSizes.from_run(run)
    if served is None:
        skipped = [
            skip_check(n, NO_BASELINE) for n in ("users_served", "eligible_items", "list_length")
        ]
        return [_check_any_rows(new, None), *skipped, _check_named_lists(run, None)]
    old = TableSizes.from_run(served)
    checks = [_check_users_served(new, old), _check_named_lists(run, served)]
    if new.item_rules == old.item_rules:
        quantity = "The number of eligible items"
        expected_length = min(old.mean_length, new.config.top_n)
        checks += [
            check_decrease(
                "eligible_items", quantity, len(new.eligible_ids), len(old.eligible_ids)
            ),
            check_decrease(
                "list_length", "The mean list length", new.mean_length, expected_length, tolerance=3
            ),
        ]
    else:
        checks += [
            skip_check(n, "The rules were changed.") for n in ("eligible_items", "list_length")
        ]
    ids = pl.concat([old.eligible_ids, new.eligible_ids]).unique()
    masks = [ids.is_in(sizes.eligible_ids.implode()).to_numpy() for sizes in (old, new)]
    if run.manifest.rules_key == served.manifest.rules_key or has_turnover(*masks):
        checks = list(map(downgrade_failure, checks))
    return [_check_any_rows(new, old), *checks]


def _check_any_rows(new: TableSizes, old: TableSizes | None) -> Check:
    """Fails a run with no recommendations, if no item is eligible or the served run had some."""
    eligible_count = len(new.eligible_ids)
    passed = new.row_count > 0 or (eligible_count > 0 and not (old and old.row_count > TOLERANCE))
    detail = f"{new.row_count:,} recommendations, from {eligible_count:,} eligible items."
    return create_check("any_rows", passed, new.row_count, 1, detail)


def _check_users_served(new: TableSizes, old: TableSizes) -> Check:
    """Checks that the number of users with a list has not fallen.

    Users whom the config itself has newly suppressed do not count as lost. An unchanged path to a
    file of suppressed users is treated as input, so users who are added to that file do count.
    """
    settings = [sizes.config.rules.suppress_users for sizes in (new, old)]
    count = new.user_count
    if isinstance(settings[0], list) or settings[0] != settings[1]:
        count += max(new.suppressed_count - old.suppressed_count, 0)
    quantity = "The number of users with a list"
    return check_decrease("users_served", quantity, count, old.user_count, MIN_USER_FRACTION)


def _check_named_lists(run: Run, served: Run | None) -> Check:
    """Fails if a list has lost rows though its settings are the same, and warns of an empty one."""
    checks = [
        check_decrease(
            "list_rows",
            f"The number of rows of {NAMED}.{table.name}",
            count_rows(run.list_parts(table)),
            count_rows(served.list_parts(table)),
            tolerance=ROW_TOLERANCE,
        )
        for table in (served.named_lists if served else [])
        if served and _get_list_settings(run, table) == _get_list_settings(served, table)
    ]
    if empty := [f"{NAMED}.{t.name}" for t in run.named_lists if not count_rows(run.list_parts(t))]:
        detail = f"The data and the rules leave no row in {', '.join(empty)}."
        checks.append(create_check("list_rows", False, 0, 1, detail, "warning"))
    return select_worst("list_rows", checks, "No list has the settings of one in a served run.")


def _get_list_settings(run: Run, table: ListTable) -> tuple:
    """Returns the settings that decide how many rows a list has."""
    config = run.manifest.config
    input_settings = config.input, config.event_weights, config.like_threshold
    return (
        config.lists.get(table.name),
        config.rules,
        config.top_n,
        config.models[0],
        input_settings,
    )
