"""Adds a comment to every table and column of a release."""

import tomllib
from pathlib import Path

from duckdb import DuckDBPyConnection

from recsys_tasks import tables
from recsys_tasks.common.sql import identifier, literal

COMMENTS = tomllib.loads(Path(__file__).with_name("comments.toml").read_text(encoding="utf-8"))
STORED_TABLE_COMMENT = "Storage behind the views of lists. Query those: the names here change."
SOURCE_ATTRIBUTE_COMMENT = "An attribute from the source."
# Any other column of items or users comes from the source, even if another table has its name.
COMPUTED_COLUMNS = {
    "items": "item_id title events users likes ratings mean_rating bayesian_rating keywords"
    " eligible repeatable parent_id",
    "users": "user_id events items likes ratings mean_rating holdout suppressed cluster",
}


def column_comment(table: str, column: str) -> str:
    """Returns a column's text from `comments.toml`, or a general one for a source's attribute."""
    if table in COMPUTED_COLUMNS and column not in COMPUTED_COLUMNS[table].split():
        return SOURCE_ATTRIBUTE_COMMENT
    return COMMENTS.get(f"{table}.{column}") or COMMENTS[column]


def add_comments(db: DuckDBPyConnection, named_lists: list[tables.ListTable]) -> None:
    """Sets the comment of every table, view and column in the current database."""
    relations = db.execute(
        """select table_schema, table_name, table_type = 'VIEW', list(column_name)
        from information_schema.tables join information_schema.columns
        using (table_catalog, table_schema, table_name)
        where table_catalog = current_database() group by all"""
    ).fetchall()
    statements = []
    rows = {(tables.MAIN, table.name): table.row for table in tables.PUBLIC}
    for each in named_lists:
        rows[tables.NAMED, each.name] = each.row
        rows[tables.NAMED_HISTORY, each.name] = f"{each.row} Of the last history_days dates run."
    for schema, table, is_view, columns in relations:
        name = f"{schema}.{identifier(table)}"
        text = literal(rows.get((schema, table), STORED_TABLE_COMMENT))
        statements.append(f"comment on {'view' if is_view else 'table'} {name} is {text}")
        for column in columns:
            text = literal(column_comment(table if schema == tables.MAIN else "", column))
            statements.append(f"comment on column {name}.{identifier(column)} is {text}")
    db.execute("; ".join(["begin", *statements, "commit"]))
