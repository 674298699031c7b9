"""Reads the keys of an exported PostgreSQL table, and gives it the one that replication needs."""

from dataclasses import dataclass
from typing import Self

import psycopg

from recsys_tasks.common.sql import identifier

SUFFIX = "_recsys_key"  # of the name of a key that an export made, and so may replace
COLUMN_NAMES = """array(
    select attname::text from unnest({numbers}) with ordinality as k (attnum, ordinal)
    join pg_attribute a on a.attrelid = {table} and a.attnum = k.attnum order by ordinal
)"""


@dataclass(frozen=True)
class TableKeys:
    """The primary key of a table, and what depends on its rows."""

    oid: int
    has_default_replica_identity: bool
    is_published: bool
    primary_key_name: str | None
    primary_key: tuple[str, ...]
    referenced_keys: list[tuple[str, ...]]
    """The columns of this table that each foreign key references."""

    @classmethod
    def from_table(cls, connection: psycopg.Connection, table: str) -> Self:
        ((oid, has_default_identity, is_published, name, columns),) = connection.execute(
            f"""select t.oid, relreplident = 'd', exists (
                select from pg_publication_tables
                where tablename = relname and schemaname = (
                    select nspname from pg_namespace n where n.oid = relnamespace
                )
            ), conname, {COLUMN_NAMES.format(numbers="conkey", table="t.oid")}
            from pg_class t left join pg_constraint on conrelid = t.oid and contype = 'p'
            where t.oid = to_regclass(%s)""",
            [table],
        ).fetchall()
        references = connection.execute(
            f"""select {COLUMN_NAMES.format(numbers="confkey", table="confrelid")}
            from pg_constraint where confrelid = %s order by oid""",
            [oid],
        )
        referenced_keys = [tuple(names) for (names,) in references]
        return cls(oid, has_default_identity, is_published, name, tuple(columns), referenced_keys)

    def plan_changes(self, key: tuple[str, ...]) -> tuple[list[str], list[str]]:
        """Returns the ALTER TABLE clauses to run before and after the rows change, to have `key`.

        A key or a replica identity that someone else has set stays. While a table has no key, its
        whole row is its replica identity.
        """
        name = self.primary_key_name
        if name and (self.primary_key == key or not name.endswith(SUFFIX)):
            return [], []
        before = []
        after = []
        if name:
            before.append(f"drop constraint {identifier(name)}")
            before += [f"alter {identifier(column)} drop not null" for column in self.primary_key]
        if key:
            columns = ", ".join(map(identifier, key))
            after.append(f"add constraint t{self.oid}{SUFFIX} primary key ({columns})")
        # Changing the table makes readers wait, so it is put off to the end where it can be.
        if self.has_default_replica_identity and (not key or self.is_published):
            before.append("replica identity full")
            if key:
                after.append("replica identity default")
        return before, after
