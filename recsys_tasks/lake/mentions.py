"""Finds and removes user ids within the attributes of items and users."""

import re

import polars as pl

from recsys_tasks.ingest.vocabulary.harmless_attributes import is_descriptive_attribute
from recsys_tasks.ingest.vocabulary.header_scores import score_header
from recsys_tasks.ingest.vocabulary.words import USER_NOUNS

SEPARATORS = "|,;"
TOKEN_CHARACTERS = r"\w%+@-"
# A token, such as an email address or a code. Dots are within it, but not at its end.
TOKEN = rf"[{TOKEN_CHARACTERS}]+(?:\.[{TOKEN_CHARACTERS}]+)*"
# Within other text, only a token with such a character and this length is no ordinary word.
DISTINCTIVE_CHARACTER = r"[\d@_]"
MIN_TOKEN_LENGTH = 5
QUOTED_TEXT = "\"[^\"]+\"|'[^']+'"
# A number this short may as well be a price, or the id of a seller.
SHORT_NUMBER = r"^-?\d{1,8}$"
WORDS = r"^[\p{L} ]+$"
RELATED_USER = re.compile(r"(referred|invited)_by(_id)?|(friend|referrer|spouse)_ids?")
USER_LIST_NOUNS = USER_NOUNS | {
    *("buyer", "friend", "follower", "following", "follow", "household", "liker", "viewer"),
    "watcher",
}


def list_possible_ids(cells: pl.Series, attribute: str) -> pl.Series:
    """Returns the texts in a column that could be a user's id.

    Those are cells, list elements, quoted strings and distinctive tokens. Left out are short
    numbers, unless `attribute` is a column of users, and plain words in a column that is known to
    be descriptive, such as `city`.
    """
    if not (cells.dtype == pl.String or cells.dtype.is_integer()):
        return pl.Series(dtype=pl.String)
    texts = cells.drop_nulls().unique().cast(pl.String)
    lists = texts.filter(texts.str.contains(f"[{SEPARATORS}]"))
    elements = lists.str.extract_all(f"[^{SEPARATORS}]+").explode().str.strip_chars()
    quoted = texts.str.extract_all(QUOTED_TEXT).explode().str.slice(1).str.head(-1)
    tokens = (
        texts.filter(texts.str.contains(DISTINCTIVE_CHARACTER)).str.extract_all(TOKEN).explode()
    )
    candidates = pl.concat([texts, elements, quoted, _filter_distinctive(tokens)]).drop_nulls()
    if not _is_user_column(attribute, has_lists=not lists.is_empty()):
        candidates = candidates.filter(~candidates.str.contains(SHORT_NUMBER))
    if is_descriptive_attribute(attribute):
        candidates = candidates.filter(~candidates.str.contains(WORDS))
    return candidates


def _filter_distinctive(tokens: pl.Series) -> pl.Series:
    is_long = tokens.str.len_chars() >= MIN_TOKEN_LENGTH
    return tokens.filter(is_long & tokens.str.contains(DISTINCTIVE_CHARACTER))


def _is_user_column(attribute: str, has_lists: bool) -> bool:
    """Returns whether the column's name says that it holds users' ids, and not sellers' own."""
    name = attribute.removeprefix("given_")
    noun = re.sub(r"(_ids?|s)$", "", name).rpartition("_")[2]
    # Without lists, a plural such as `followers` is a count.
    is_user_list = has_lists and noun in USER_LIST_NOUNS
    return is_user_list or bool(RELATED_USER.fullmatch(name)) or score_header("user", name) > 70


def remove_ids(cells: pl.Series, user_ids: list[str]) -> pl.Series:
    """Returns the column without `user_ids`. A cell with nothing else becomes null."""
    is_id = cells.cast(pl.String).is_in(user_ids).fill_null(False)
    cells = cells.clone().set(is_id, None)
    if cells.dtype != pl.String:
        return cells
    ids = "|".join(map(pl.escape_regex, user_ids))
    separator = f"[{SEPARATORS}]"
    patterns = {
        rf"{separator}\s*(?:{ids})\s*({separator}|$)": "${1}",
        rf"^\s*(?:{ids})\s*(?:{separator}\s*|$)": "",
        rf"""(["'])(?:{ids})(["'])""": "${1}${2}",
    }
    if tokens := "|".join(map(pl.escape_regex, _filter_distinctive(pl.Series(user_ids)))):
        boundary = f"[^.{TOKEN_CHARACTERS}]"
        patterns[rf"((?:^|{boundary})\.*)(?:{tokens})(\.*(?:{boundary}|$))"] = "${1}${2}"
    remaining = cells
    for pattern, replacement in patterns.items():
        # Matches do not overlap, so adjacent ids take several passes.
        while remaining.str.contains(pattern).any():
            remaining = remaining.str.replace_all(pattern, replacement)
    return remaining.set(((remaining == "") & (cells != "")).fill_null(False), None)
