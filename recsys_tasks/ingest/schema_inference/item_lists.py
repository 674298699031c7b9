"""Recognises and splits cells that hold several item ids."""

import polars as pl

from recsys_tasks.ingest.schema_inference.column_profile import NEARLY_ALL, ColumnProfile

BRACKETED_LIST = r"^\[.*\]$|^\{.*\}$"
LIST_ELEMENT = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s,\[\]{}][^,\[\]{}]*"""
SEPARATORS = ("|", ";", ",", " ")


def is_bracketed_list(profile: ColumnProfile) -> bool:
    """Return whether the cells are lists as JSON, Python or PostgreSQL write them."""
    is_list = profile.match_fraction(BRACKETED_LIST) >= NEARLY_ALL
    return is_list and profile.match_fraction(r"""^\[.*[,'"]|^\[\d*\]$|^\{[^:]*,""") > 0


def find_list_separator(profile: ColumnProfile) -> str | None:
    """Return a separator that splits the cells into parts which recur in other cells.

    Titles and codes contain such characters too. But a list has a varying number of parts, and
    splitting lists gives fewer distinct values, or parts that are also whole cells.
    """
    cells = profile.text.unique().sort()
    for separator in SEPARATORS:
        if not profile.subsample.str.contains(separator, literal=True).any():
            continue
        parts = split_cells(cells, separator)
        lengths = parts.list.len()
        elements = parts.filter(lengths > 1).explode().drop_nulls()
        has_list_lengths = lengths.n_unique() > 1 or (lengths > 3).all()
        if len(elements) < 0.4 * len(cells) or not has_list_lengths:
            continue
        recurs = not parts.explode().is_unique().all()
        are_codes = elements.str.contains(r"\d").sum() >= 0.98 * len(elements)
        if recurs and (are_codes or separator == "|"):
            return separator
        are_cells = elements.is_in(cells.implode()).sum() > 0.5 * len(elements)
        if separator != " " and (are_cells or elements.n_unique() < 0.5 * int((lengths > 1).sum())):
            return separator
    return None


def split_cells(cells: pl.Series, separator: str) -> pl.Series:
    """Return each of `cells` as a list of text: its elements if in brackets, or else its parts."""
    if cells.dtype.is_nested():
        return cells.cast(pl.List(pl.String))
    text = pl.first().cast(pl.String).str.strip_chars()
    element = pl.element().str.strip_chars()
    unquoted = element.str.replace(r"""^"(.*)"$|^'(.*)'$""", "$1$2").str.replace_all(r"\\(.)", "$1")
    elements = (
        pl.when(text.str.contains(BRACKETED_LIST))
        .then(text.str.extract_all(LIST_ELEMENT).list.eval(unquoted))
        .otherwise(text.str.split(separator).list.eval(element))
    )
    return cells.to_frame().select(elements.list.filter(pl.element() != "")).to_series()
