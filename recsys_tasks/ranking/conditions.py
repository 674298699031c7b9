"""Evaluates the SQL conditions of rules, which read item columns and `user.NAME`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from recsys_tasks.common.duckdb_connections import connect_in_memory
from recsys_tasks.data import matrices as mx
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.errors import InputError
from recsys_tasks.ranking.allowed import UserCondition
from recsys_tasks.ranking.condition_syntax import (
    USER,
    Node,
    format_condition,
    list_columns,
    parse_condition,
)
from recsys_tasks.ranking.list_membership import AttributeTable, rewrite_contains
from recsys_tasks.redaction import sensitive

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

MAX_PAIRS, PAIRS_PER_QUERY = 500_000_000, 5_000_000  # of a user's value and an item's
DIFFERS = "COMPARE_NOTEQUAL", "COMPARE_DISTINCT_FROM"


class Conditions:
    """`items` and `users` have a row for each position. `key` names the setting, for errors.

    `timezone` is that of dates and naive timestamps, when compared with timestamps in UTC.
    """

    def __init__(
        self, items: AttributeTable, users: AttributeTable, key: str, timezone: str
    ) -> None:
        self.tables = items, users
        self.items = items.rows
        self.users = users.rows
        self.key = key
        self.timezone = timezone

    def split(self, condition: str) -> tuple[list[str], list[str]]:
        """Splits a condition at `and`, into the parts about items alone and those about users."""
        if not re.search(r'(?i)\buser"?\s*\.', condition):
            return [condition], []
        with self._database() as db:
            node = self._parse(db, condition)
            parts = node["children"] if node["type"] == "CONJUNCTION_AND" else [node]
            about_items = [
                format_condition(db, part) for part in parts if not list_columns(part)[1]
            ]
            return about_items, [
                format_condition(db, part) for part in parts if list_columns(part)[1]
            ]

    def of_items(self, condition: str) -> np.ndarray:
        """Returns an (items,) mask of the items that meet a condition."""
        import duckdb

        if self.split(condition)[1]:
            raise InputError(f"{self.key}: this condition cannot depend on the user.")
        with self._database() as db:
            expression = duckdb.SQLExpression(format_condition(db, self._parse(db, condition)))
            met = db.from_arrow(self.items.to_arrow()).select(expression).pl()
        self._require_boolean(
            met.dtypes == [pl.Boolean] and met.height == self.items.height, condition
        )
        return met.to_series().fill_null(False).to_numpy(writable=True)

    def of_users(self, condition: str) -> UserCondition:
        """Evaluates a condition for each distinct value of the users with each of the items."""
        with self._database() as db:
            node = self._parse(db, condition)
            sql, groups, classes = self._register_values(db, node, condition)
            return UserCondition(groups, classes, self._cross(db, sql, groups.max(initial=-1) + 1))

    def with_exceptions(self, condition: str) -> tuple[UserCondition, Sparse] | None:
        """Evaluates a condition such as `seller <> user.user_id`, or returns None for any other.

        Each user has a value of their own there, so the pairs are too many to try. It returns what
        holds for users whose value differs from the item's, and the (users, items) exceptions.
        """
        with self._database() as db:
            node = self._parse(db, condition)
            if not (test := _only_inequality(node)):
                return None
            sql, groups, classes = self._register_values(db, node, condition)
            left, right = format_condition(db, test["left"]), format_condition(db, test["right"])
            of_user = left if list_columns(test["left"])[1] else right
            pairs = db.sql(
                f"""select "#group", "#class" from user_values, item_values
                where {left} = {right} and ({sql}) is not true"""
            ).pl()
            is_null = db.sql(f'select {of_user} is null from user_values order by "#group"').pl()
            is_null = is_null.to_series().to_numpy()
            # An item's value cannot equal those of two users, so one of them shows the usual case.
            samples = [np.flatnonzero(~is_null)[:2], np.flatnonzero(is_null)[:1]]
            is_met = np.array([self._rows(db, sql, each).any(axis=0) for each in samples])
        shape = len(is_null), is_met.shape[1]
        barred = mx.from_entries(pairs["#group"], pairs["#class"], 1, shape)[groups][:, classes]
        return UserCondition(is_null[groups].astype(np.int32), classes, is_met), mx.tidy(barred)

    def _parse(self, db: DuckDBPyConnection, condition: str) -> Node:
        return rewrite_contains(db, parse_condition(db, condition), *self.tables)

    def _register_values(
        self, db: DuckDBPyConnection, node: Node, condition: str
    ) -> tuple[str, np.ndarray, np.ndarray]:
        """Makes tables of the distinct values that `node`, the tree of `condition`, reads.

        Returns the condition as parsed, each user's row of those tables, and each item's.
        """
        item_names, user_names = list_columns(node)
        if absent := user_names - set(map(str.lower, self.users.columns)):
            raise InputError(
                f"{self.key}: the users have no column {min(absent)!r}."
                f" They have: {', '.join(self.users.columns)}."
            )
        users, groups = _distinct(self.users, user_names, "#group")
        items, classes = _distinct(self.items, item_names, "#class")
        user_values = users.select("#group", pl.struct(pl.all()).alias(USER))
        db.from_arrow(user_values.to_arrow()).create("user_values")
        db.from_arrow(items.to_arrow()).create("item_values")
        sql = format_condition(db, node)
        types = db.sql(f"select {sql} from user_values, item_values").types
        self._require_boolean(types == ["BOOLEAN"], condition)
        return sql, groups, classes

    def _cross(self, db: DuckDBPyConnection, sql: str, groups: int) -> np.ndarray:
        """Returns whether a condition holds, as (user values, item values)."""
        classes = db.table("item_values").shape[0]
        if int(groups) * classes > MAX_PAIRS:
            raise InputError(
                f"{self.key}: the condition compares {groups:,} values of users with {classes:,} of"
                f" items, and the limit is {MAX_PAIRS:,} pairs. Round the values, or join smaller"
                " conditions with `and`."
            )
        batches = np.array_split(np.arange(groups), 1 + int(groups) * classes // PAIRS_PER_QUERY)
        return np.vstack([self._rows(db, sql, batch) for batch in batches])

    def _rows(self, db: DuckDBPyConnection, sql: str, groups: np.ndarray) -> np.ndarray:
        """Returns whether a condition holds, as (`groups`, item values). They must be rising."""
        db.register("wanted", pl.DataFrame({"#group": groups}))
        met = db.sql(
            f"""select "#group", "#class"
            from (from user_values semi join wanted using ("#group")), item_values where {sql}"""
        ).fetchnumpy()
        is_met = np.zeros((len(groups), db.table("item_values").shape[0]), bool)
        is_met[np.searchsorted(groups, met["#group"]), met["#class"]] = True
        return is_met

    def _require_boolean(self, is_boolean: bool, condition: str) -> None:
        if not is_boolean:
            raise InputError(
                f"{self.key}: {sensitive(repr(condition))} is not true or false for each item."
            )

    @contextmanager
    def _database(self) -> Iterator[DuckDBPyConnection]:
        """Yields a database that can reach no file. Its errors become InputError."""
        import duckdb

        with connect_in_memory(timezone=self.timezone, enable_external_access=False) as db:
            try:
                yield db
            except duckdb.Error as error:
                cause = str(error).splitlines()[0]
                cause = cause if isinstance(error, duckdb.BinderException) else sensitive(cause)
                columns = ", ".join(self.items.columns)
                raise InputError(f"{self.key}: {cause}\nThe item columns are: {columns}.") from None


def _distinct(table: pl.DataFrame, names: set[str], index: str) -> tuple[pl.DataFrame, np.ndarray]:
    """Returns the distinct values of some columns, numbered as `index`, and each row's number."""
    rows = table.select(name for name in table.columns if name.lower() in names)
    if not rows.width:
        return pl.DataFrame({index: [0]}), np.zeros(table.height, np.int32)
    values = rows.unique(maintain_order=True).with_row_index(index)
    numbers = rows.join(values, on=rows.columns, nulls_equal=True, maintain_order="left")[index]
    return values, numbers.to_numpy().astype(np.int32)


def _only_inequality(node: Node) -> Node | None:
    """Returns the test `item's value <> user's value`, if that is all a node asks of the user."""
    if node["type"] == "CONJUNCTION_OR":
        about_users = [child for child in node["children"] if list_columns(child)[1]]
        return _only_inequality(about_users[0]) if len(about_users) == 1 else None
    if node["type"] not in DIFFERS:
        return None
    sides = sorted(tuple(map(bool, list_columns(node[side]))) for side in ("left", "right"))
    return node if sides == [(False, True), (True, False)] else None
