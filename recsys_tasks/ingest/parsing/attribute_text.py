"""Normalises an attribute's text: lists become `a|b`, and HTML entities are decoded."""

import html

import polars as pl

QUOTED_STRING = r""""(?:[^"\\]|\\.|"")*"|u?'(?:[^'\\]|\\.)*'"""
ELEMENT = rf"""{QUOTED_STRING}|[^\s,\[\]{{}}][^,\[\]{{}}]*"""
NAME_FIELD = rf"""["']?(?:name|label|title)["']?\s*:\s*(?:{QUOTED_STRING}|[^,}}]+)"""
# JSON, Python and DuckDB write [...], PostgreSQL {...} and R c(...).
LIST = r"(?s)^(?:\[.*\]|\{.*\}|c\(.*\))$"
OBJECT = r"""\{\s*u?["'][^"']*["']\s*:"""
ENTITY = r"&(?:amp;)*(?:[a-zA-Z]{2,8}\d{0,2}|#\d{1,7}|#[xX][\da-fA-F]{1,6});"
NULL_SPELLINGS = ["", "null", "NULL", "None", "nan", "NA"]


def decode_attribute_text(text: pl.Series, is_title: bool = False) -> pl.Series:
    """Decodes HTML entities and, unless `is_title`, rewrites lists like `["a", "b"]` as `a|b`."""
    return _decode_entities(text if is_title else _join_lists(text))


def _join_lists(text: pl.Series) -> pl.Series:
    """Rewrites lists as `a|b`, if the column clearly holds lists.

    A few cells in brackets are not enough, because a description may be in brackets too.
    """
    # In `[DVD] Region 2 [UK]` the first bracket closes early.
    closes_early = text.str.replace_all(QUOTED_STRING, "").str.contains(r"[\]}]\s*[^\s,\]})]")
    is_list = (text.str.contains(LIST) & ~closes_early).fill_null(False)
    # A single element often has no brackets, but quotes within brackets identify a list.
    has_quoted_elements = (
        text.str.contains(r"""^(?:\[|c\()\s*u?["'{].*["'}]\s*[\])]$""").sum() > text.count() / 10
    )
    if not is_list.any() or not (has_quoted_elements or is_list.sum() >= 0.9 * text.count()):
        return text
    cell = pl.first()
    names = cell.str.extract_all(NAME_FIELD).list.eval(pl.element().str.replace(r"^[^:]*:\s*", ""))
    tokens = cell.str.replace(r"(?s)^c\((.*)\)$", "$1").str.extract_all(ELEMENT)
    has_objects = cell.str.contains(OBJECT)
    elements = (
        pl.when(has_objects).then(names).otherwise(tokens).list.eval(_remove_quotes(pl.element()))
    )
    joined = elements.list.eval(pl.element().filter(~pl.element().is_in(NULL_SPELLINGS))).list.join(
        "|"
    )
    is_unchanged = ~is_list | (
        has_objects & (names.list.len() == 0)
    )  # objects without a name stay JSON
    result = pl.when(is_unchanged).then(cell).otherwise(joined.replace("", None))
    return text.to_frame().select(result.alias(text.name)).to_series()


def _remove_quotes(element: pl.Expr) -> pl.Expr:
    """Removes the quotes and escapes from an element of a list."""
    element = element.str.strip_chars()
    content = element.str.replace(r"""(?s)^u?["'](.*)["']$""", "$1").str.replace_all(r"\\(.)", "$1")
    from_json = pl.when(element.str.starts_with('"')).then(element).str.json_path_match("$")
    return pl.coalesce(from_json, content).str.strip_chars()


def _decode_entities(text: pl.Series) -> pl.Series:
    """Decodes HTML entities. They must end in a semicolon: `&copy=1` in a URL is not one."""
    if not text.str.contains(ENTITY).any():
        return text
    entities = text.str.extract_all(ENTITY).explode().drop_nulls().unique().to_list()
    entities.sort(key=len, reverse=True)
    # Text that was escaped twice has `&amp;quot;`.
    characters = [html.unescape(html.unescape(entity)).replace("\xa0", " ") for entity in entities]
    return text.str.replace_many(entities, characters, leftmost=True)
