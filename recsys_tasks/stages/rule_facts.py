"""Writes what the audits need to check the rules that the run's own tables do not show."""

import polars as pl

from recsys_tasks.lists.named import NamedList
from recsys_tasks.lists.recommender import Recommender
from recsys_tasks.ranking.condition_syntax import USER
from recsys_tasks.ranking.rules import condition_columns
from recsys_tasks.workspace.run import Run
from recsys_tasks.workspace.table_files import write_part


def write_item_facts(
    run: Run, recommender: Recommender, lists: list[NamedList], timezone: str
) -> None:
    """Writes each named list's flags, and the conditions about users with the columns they read."""
    items = recommender.dataset.item_ids.to_frame()
    for each in lists:
        flags = {"eligible": each.rules.weights > 0, "repeatable": each.rules.repeatable}
        write_part(
            run.get_rule_facts_path(f"{each.table.directory}-items"), items.with_columns(**flags)
        )
    if conditions := _conditions(recommender, lists):
        columns = condition_columns(recommender.variants, recommender.rules.day)
        write_part(run.get_rule_facts_path("items"), columns)
        table = pl.DataFrame(conditions, ["folder", "sql"], orient="row")
        write_part(
            run.get_rule_facts_path("conditions"), table.with_columns(timezone=pl.lit(timezone))
        )


def write_user_facts(run: Run, recommender: Recommender, lists: list[NamedList], part: str) -> None:
    """Writes the same for the users of one shard."""
    users = recommender.dataset.users
    for each in (each for each in lists if each.table.is_for_users):
        flags = users.select("user_id").with_columns(suppressed=~each.rules.served)
        write_part(run.get_rule_facts_path(f"{each.table.directory}-users-{part}"), flags)
    if _conditions(recommender, lists):
        write_part(
            run.get_rule_facts_path(f"users-{part}"),
            users.select("user_id", pl.struct(pl.all()).alias(USER)),
        )


def _conditions(recommender: Recommender, lists: list[NamedList]) -> list[tuple[str, str]]:
    by_directory = {"": recommender.rules} | {each.table.directory: each.rules for each in lists}
    return [(directory, sql) for directory, rules in by_directory.items() for sql in rules.user_sql]
