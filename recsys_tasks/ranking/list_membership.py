"""Makes `contains` test membership on a list attribute, which is stored as text such as `a|b`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import polars as pl

from recsys_tasks.common.sql import identifier, literal
from recsys_tasks.data import attributes
from recsys_tasks.ranking.condition_syntax import (
    Node,
    format_condition,
    list_columns,
    parse_condition,
    transform_nodes,
)

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# The functions whose result is still the text of a list.
TEXT_FUNCTIONS = {"lower", "upper", "lcase", "ucase", "trim", "strip_accents", "ifnull", "nullif"}
MULTI_WORD_NAME = r"\p{Lu}\p{Ll}+ \p{L}\p{Ll}"


@dataclass(frozen=True)
class AttributeTable:
    """The attributes of items or of users, and the column types that the config sets."""

    rows: pl.DataFrame
    configured_types: Mapping[str, str]

    def list_separators(self, name: str, is_compared_with_column: bool) -> set[str] | None:
        """Returns each text between two values in a list column, or None for any other column."""
        if not (characters := self._find_separator_class(name, is_compared_with_column)):
            return None
        cells = self.rows[name].unique().cast(pl.String)
        return set(cells.str.extract_all(rf"\s*[{characters}]\s*").explode().drop_nulls().unique())

    def _find_separator_class(self, name: str, is_compared_with_column: bool) -> str | None:
        """Returns the regex class of the separators of a list column, or None for any other.

        A category that is compared with another column counts as a list too. Otherwise the meaning
        of a rule would depend on whether some cell has two values today.
        """
        configured_type = self.configured_types.get(name)
        if name not in self.rows.columns or configured_type == "text":
            return None
        cells = self.rows[name]
        if cells.dtype.is_integer():
            return "|"
        if cells.dtype != pl.String or (attributes.TEXT_NAME.search(name) and not configured_type):
            return None
        if configured_type == "list" or cells.str.contains("|", literal=True).any():
            return "|"
        if not configured_type and attributes.as_lists(cells) is not None:
            return ",;"
        is_category = (configured_type or attributes.infer_kind(cells)) == "category"
        if not (is_compared_with_column and is_category):
            return None
        # A space is within a name such as `Northern Ireland`, but between codes such as `DE AT`.
        return ",;/" if cells.str.contains(MULTI_WORD_NAME).any() else r",;/\s"


def rewrite_contains(
    db: DuckDBPyConnection, tree: Node, items: AttributeTable, users: AttributeTable
) -> Node:
    """Returns `tree` with a test of membership for each `contains` or `in` on a list attribute."""

    def rewrite_call(node: Node) -> Node:
        if node.get("function_name", "").lower() != "contains":
            return node
        arguments = [argument["expression"] for argument in node["arguments"]]
        if receiver := node["qualified_name"]["path"][:-1]:  # as in `countries.contains(...)`
            arguments.insert(0, parse_condition(db, ".".join(map(identifier, receiver))))
        if len(arguments) != 2 or not _is_attribute_text(arguments[0]):
            return node
        cell, value = arguments
        is_compared_with_column = any(list_columns(value))
        separator_sets = [
            separators
            for table, names in zip((items, users), list_columns(cell), strict=True)
            for name in names
            if (separators := table.list_separators(name, is_compared_with_column)) is not None
        ]
        if not separator_sets:
            return node
        texts = (format_condition(db, argument) for argument in arguments)
        delimited = (_build_delimited_sql(text, set().union(*separator_sets)) for text in texts)
        return parse_condition(db, f"contains({', '.join(delimited)})")

    return transform_nodes(tree, rewrite_call)


def _build_delimited_sql(expression: str, separators: set[str]) -> str:
    """Returns SQL for a text with `|` around each of its values.

    It runs for each pair of a user's and an item's value, where a regex is 40 times as slow.
    """
    text = f"({expression})::varchar"
    for separator in sorted(separators - {"|"}, key=lambda text: (-len(text), text)):
        text = f"replace({text}, {literal(separator)}, '|')"
    return f"'|' || {text} || '|'"


def _is_attribute_text(node: Node) -> bool:
    """Returns whether a node is a column, or a column with another case or a default."""
    if node["class"] == "CAST":
        return node["type_expr"].get("type_name", "").upper() in ("VARCHAR", "TEXT") and (
            _is_attribute_text(node["child"])
        )
    if node["type"] == "OPERATOR_COALESCE":
        return _is_attribute_text(node["children"][0])
    if node.get("function_name", "").lower() in TEXT_FUNCTIONS and node["arguments"]:
        return _is_attribute_text(node["arguments"][0]["expression"])
    return node["class"] == "COLUMN_REF"
