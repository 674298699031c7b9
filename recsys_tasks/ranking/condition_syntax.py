"""Parses the SQL conditions of rules with DuckDB, and inspects and rewrites their trees."""

import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# What `user` in `user.NAME` becomes. No column of the items can have this name.
USER = "#user"
type Node = dict  # a part of a condition, as DuckDB parses it


def parse_condition(db: DuckDBPyConnection, condition: str) -> Node:
    """Returns the tree of one SQL expression. Raises DuckDB's error for anything else."""
    import duckdb

    duckdb.SQLExpression(condition)
    node = _serialize(db, f"select {condition}")["statements"][0]["node"]["select_list"][0]
    return transform_nodes(node, _rename_user)


def format_condition(db: DuckDBPyConnection, node: Node) -> str:
    """Returns the SQL of a tree."""
    statement = _serialize(db, "select 1")
    statement["statements"][0]["node"]["select_list"] = [node | {"alias": ""}]
    ((text,),) = db.execute("select json_deserialize_sql(?)", [json.dumps(statement)]).fetchall()
    return str(text).removeprefix("SELECT ")


def transform_nodes(tree: Any, transform: Callable[[Node], Node]) -> Any:
    """Returns a copy of `tree` with `transform` applied to each expression, innermost first."""
    if isinstance(tree, list):
        return [transform_nodes(child, transform) for child in tree]
    if not isinstance(tree, dict):
        return tree
    node = {name: transform_nodes(child, transform) for name, child in tree.items()}
    return transform(node) if "class" in node else node


def list_columns(tree: Node) -> tuple[set[str], set[str]]:
    """Returns the names of the items' columns that a tree reads, and those of the users'."""
    item_names: set[str] = set()
    user_names: set[str] = set()

    def collect_name(node: Node) -> Node:
        if node["class"] == "COLUMN_REF":
            first, *rest = (name.lower() for name in node["column_names"])
            if first == USER and rest:
                user_names.add(rest[0])
            else:
                item_names.add(first)
        return node

    transform_nodes(tree, collect_name)
    return item_names, user_names


def _rename_user(node: Node) -> Node:
    names = node.get("column_names", [])
    if node["class"] == "COLUMN_REF" and len(names) > 1 and names[0].lower() == "user":
        return node | {"column_names": [USER, *names[1:]]}
    return node


def _serialize(db: DuckDBPyConnection, sql: str) -> dict:
    return json.loads(db.execute("select json_serialize_sql(?)", [sql]).fetchall()[0][0])
