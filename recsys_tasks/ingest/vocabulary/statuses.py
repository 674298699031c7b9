"""Classifies order statuses by the terms in statuses.toml."""

import re
from functools import cache

import polars as pl

from recsys_tasks.ingest.vocabulary.term_lists import (
    build_term_pattern,
    load_term_lists,
    normalize_phrase,
)

VOID_CATEGORIES = ("void", "reversal", "failure")
# The affixes of a header in one lower-case word, such as `iscancelled`.
HEADER_AFFIXES = r"(?i)^(?:is|was|has)|(?:at|on|date|flag)$"


def is_void_status(value: str) -> bool:
    """Return whether the status `value` means that the order is no purchase.

    "cancelled" and "payment failed" are void. "partially refunded", "not cancelled" and
    "refund declined" are not.
    """
    phrase = re.sub(_get_patterns()["negated"], " ", normalize_phrase(value))
    categories = _find_categories(phrase)
    if "partial" in categories:
        return False
    if "void" in categories:
        return True
    if "reversal" in categories:
        return categories.isdisjoint({"failure", "unconfirmed"})
    return "failure" in categories


def is_known_status(value: str) -> bool:
    """Return whether `value` is an order status, void or not, such as "shipped"."""
    return not _find_categories(normalize_phrase(value)).isdisjoint({*VOID_CATEGORIES, "valid"})


def is_return(text: str) -> bool:
    """Return whether `text` says "returned", which a loan is without being void."""
    return "returned" in _find_categories(normalize_phrase(text))


def is_void_header(header: str) -> bool:
    """Return whether a true flag or a time under `header` means void, as under `cancelled_at`."""
    if "negation" in _find_categories(normalize_phrase(header)):
        return False
    return is_void_status(header) or is_void_status(re.sub(HEADER_AFFIXES, "", header))


def parse_flag(text: pl.Expr) -> pl.Expr:
    """Return `text` as a Boolean, or null where it is no flag value such as "yes" or "0"."""
    term_lists = load_term_lists("statuses.toml")
    flags = dict.fromkeys(term_lists["true"], True) | dict.fromkeys(term_lists["false"], False)
    return text.str.to_lowercase().replace_strict(flags, default=None, return_dtype=pl.Boolean)


def _find_categories(phrase: str) -> set[str]:
    return {name for name, pattern in _get_patterns().items() if re.search(pattern, phrase)}


@cache
def _get_patterns() -> dict[str, str]:
    """Return the regular expression of each category, and under "negated" of a negated term."""
    term_lists = load_term_lists("statuses.toml")
    patterns = {category: build_term_pattern(terms) for category, terms in term_lists.items()}
    void_terms = "|".join(patterns[category] for category in VOID_CATEGORIES)
    patterns["negated"] = f"{patterns['negation']} ?(?:{void_terms})"
    return patterns
