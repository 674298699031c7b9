"""Loads the multilingual term lists of this package, and matches their terms in text."""

import re
import tomllib
import unicodedata
from collections.abc import Iterable
from functools import cache, lru_cache
from importlib.resources import files

from recsys_tasks.ingest.vocabulary.spelling import to_snake_case

# Chinese and Japanese are written without spaces, so their terms match anywhere in a word.
UNSPACED_SCRIPT = "[\u3040-\u9fff]"
DIACRITICS = "[\u0300-\u036f]"
# Unicode has no decomposition for the Turkish dotless i or the Polish l with a stroke.
BASE_LETTERS = str.maketrans("\u0131\u0142", "il")


@cache
def load_term_lists(file_name: str) -> dict[str, list[str]]:
    """Return the terms of each category in the TOML file `file_name`, of all its languages."""
    languages = tomllib.loads(files(__package__).joinpath(file_name).read_text("utf-8"))
    term_lists: dict[str, list[str]] = {}
    for categories in languages.values():
        for category, terms in categories.items():
            term_lists.setdefault(category, []).extend(terms.split())
    return term_lists


@lru_cache(maxsize=4096)
def normalize_phrase(text: str) -> str:
    """Return the words of `text` in lower case, without diacritics, separated by spaces."""
    unaccented = re.sub(DIACRITICS, "", unicodedata.normalize("NFKD", text))
    return to_snake_case(unaccented).translate(BASE_LETTERS).replace("_", " ")


def to_term_key(text: str) -> str:
    """Return the normalized words of `text` as one word, for looking up a whole term."""
    return normalize_phrase(text).replace(" ", "")


def build_term_pattern(terms: Iterable[str]) -> str:
    """Return a regular expression that finds any of `terms` in a normalized phrase."""
    patterns = []
    for term in sorted(terms, key=len, reverse=True):
        pattern = normalize_phrase(term)
        if term.endswith("*"):
            pattern += r"\w*"
        patterns.append(pattern if re.search(UNSPACED_SCRIPT, term) else rf"\b{pattern}\b")
    return f"(?:{'|'.join(patterns)})"
