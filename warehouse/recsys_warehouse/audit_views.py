"""Makes the views that the audits read: one part of a table of lists, and the facts about it."""

from pathlib import Path

from duckdb import DuckDBPyConnection

from recsys_tasks import tables
from recsys_tasks.common.sql import literal
from recsys_tasks.ranking.condition_syntax import USER
from recsys_tasks.tables import ListTable, Table
from recsys_tasks.workspace.run import Run
from recsys_warehouse.connection import parquet


class AuditViews:
    """Loads into `db` what is needed to audit one shard, whose `parts` hold lists of users."""

    def __init__(self, db: DuckDBPyConnection, run: Run, shard: str, parts: list[Path]) -> None:
        self.db, self.run, self.shard, self.has_variants = db, run, shard, bool(run.manifest.parent)
        items = parquet(run.list_parts(tables.ITEMS))
        if self.has_variants:
            db.execute(
                f"""create table products as select item_id as id,
                    if(parent_id is null, item_id, min(item_id) over (partition by parent_id))
                        as product
                from {items}"""
            )
        self.conditions: dict[str, list[str]] = {}
        if (path := run.get_rule_facts_path("conditions")).exists():
            self.conditions = dict(
                db.sql(f"select folder, list(sql) from {parquet([path])} group by all").fetchall()
            )
            facts = db.sql(f"from {parquet([path])} limit 1").pl().row(0, named=True)
            db.execute(f"set timezone = {literal(facts.get('timezone', 'UTC'))}")
        self._load_histories(parts)

    def conditions_of(self, table: ListTable) -> list[str]:
        """Returns the table's SQL conditions that are about its users."""
        return self.conditions.get(_prefix(table), []) if table.is_for_users else []

    def _load_histories(self, parts: list[Path]) -> None:
        """Makes `user_items`. One pass keeps the few pairs that these parts of one shard name."""
        named = f"""select user_id, item_id from {parquet(parts)}
            union all select distinct user_id, because_item_id from {parquet(parts)}
            where because_item_id is not null"""
        histories = self._with_product(self._own(tables.USER_ITEMS))
        self.db.execute(
            f"""create temp table user_items as
            select user_id, item_id, product, liked from {histories}
            semi join {self._with_product(f"({named})")} using (user_id, product)"""
        )

    def select(self, table: ListTable, part: Path) -> None:
        """Makes `lists`, `items`, `users` and `conditions`.

        The column `owner` identifies a list: it is the list's keys, joined with slashes.
        """
        owner = " || '/' || ".join(
            key for key in table.keys if key != "model"
        )  # a file has one model
        rows = f"(select *, {owner} as owner from {parquet([part])})"
        if "item_id" in table.keys:
            rows = f"""(
                select * rename (product as key_product, item_id as key, {table.item} as item_id),
                    null as user_id, null as because_item_id
                from {self._with_product(rows)}
            )"""
        statements = [f"create or replace temp view lists as from {self._with_product(rows)}"]
        items, users = parquet(self.run.list_parts(tables.ITEMS)), self._own(tables.USERS)
        if table.kind:
            items = self._facts(f"{table.directory}-items")
            users = (
                self._facts(f"{table.directory}-users-{self.shard}")
                if table.is_for_users
                else users
            )
        for name, rows in (
            ("items", f"select item_id, eligible, repeatable from {items}"),
            ("users", f"select user_id, suppressed from {users}"),
        ):
            statements.append(f"create or replace temp view {name} as {rows}")
        if conditions := self.conditions_of(table):
            items, users = self._facts("items"), self._facts(f"users-{self.shard}")
            statements.append(
                f"""create or replace temp view conditions as
                select ({") and (".join(conditions)}) as is_met from (
                    select item.*, person."{USER}" from lists
                    join {items} item on item.item_id = lists.item_id
                    join {users} person on person.user_id = lists.user_id
                )"""
            )
        self.db.execute("; ".join(statements))

    def _own(self, table: Table) -> str:
        """Returns SQL for the shard's part of a table."""
        return parquet([self.run.tables / table.directory / f"{self.shard}.parquet"])

    def _facts(self, name: str) -> str:
        return parquet([self.run.get_rule_facts_path(name)])

    def _with_product(self, rows: str) -> str:
        """Returns SQL for the rows and the `product` of their `item_id`."""
        if not self.has_variants:
            return f"(select *, item_id as product from {rows})"
        return f"(select * exclude (id) from {rows} left join products on id = item_id)"


def _prefix(table: ListTable) -> str:
    """Returns what the names of a table's facts start with. The top-level rules have no prefix."""
    return table.directory if table.kind else ""
