"""Splits a header or a table's name, in any listed language, into English words."""

import re
import tomllib
from functools import lru_cache
from pathlib import Path

from recsys_tasks.ingest.vocabulary.term_lists import normalize_phrase
from recsys_tasks.ingest.vocabulary.words import (
    ALL_ITEM_NOUNS,
    COMPOUND_PARTS,
    ENGLISH_WORDS,
    ID_WORDS,
    ITEM_NOUNS,
    NAME_WORDS,
    NON_ITEM_NOUNS,
    USER_NOUNS,
)

Words = tuple[str, ...]
# A unit in brackets, a type as in `rating:float`, or the marker of a repeated header.
HEADER_SUFFIX = re.compile(r"(?<=\w) *([(\[（].*[)\]）]|:(token|float|int|str)\w*|#\d+)\s*$")  # noqa: RUF001
FIRST_CJK_CHARACTER = "\u3000"
MAX_COMPOUND_LENGTH = 60


def _load_translations() -> dict[str, Words]:
    text = Path(__file__).with_name("header_translations.toml").read_text("utf-8")
    translations = {
        word: tuple(english.split())
        for language in tomllib.loads(text).values()
        for english, words in language.items()
        for word in map(normalize_phrase, words.split())
    }
    return {word: english for word, english in translations.items() if word not in ENGLISH_WORDS}


TRANSLATIONS = _load_translations()
# These scripts have no spaces, so a known word is matched anywhere, the longest first.
CJK_WORDS = sorted((word for word in TRANSLATIONS if word >= FIRST_CJK_CHARACTER), key=len)
CJK_WORD = re.compile(f"({'|'.join(reversed(CJK_WORDS))})")
ALL_COMPOUND_PARTS = COMPOUND_PARTS | {word for word in TRANSLATIONS if len(word) > 2}


@lru_cache(maxsize=8192)
def split_header(header: str) -> Words:
    """Return the English words of `header`, with a word for an id or a name last.

    For example, `Lineitem SKU` gives (line, item, sku), and `cod_cliente` gives (customer, code).
    """
    text = normalize_phrase(HEADER_SUFFIX.sub("", header).replace("°", "o "))
    tokens = [
        token
        for word in CJK_WORD.sub(r" \1 ", text).split()
        for token in _split_compound(word) or _split_id_affix(word)
    ]
    words = tuple(word for token in tokens for word in TRANSLATIONS.get(token, (token,)))
    if not words:
        return tuple(tokens)
    if words == ("entity", "id"):
        return ("id",)
    # In English, `number_of_items` is a count, so only unambiguous words are moved.
    is_translated = words != tuple(tokens)
    names_entity = len(words) == 2 and words[1] in USER_NOUNS | ITEM_NOUNS
    prefixes = ID_WORDS | NAME_WORDS if is_translated or names_entity else {"id", "code", "ref"}
    return (*words[1:], words[0]) if words[0] in prefixes and words[-1] != "id" else words


def _split_id_affix(word: str) -> Words:
    """Split `id` off an unknown word: `jokeid` gives (joke, id)."""
    return (word[:-2], "id") if re.fullmatch(r"\D{3,}id", word) else (word,)


@lru_cache(maxsize=8192)
def _split_compound(word: str) -> Words:
    """Split a word such as `eventdate` into known words, or return () if that is impossible."""
    if word in ENGLISH_WORDS or word in TRANSLATIONS:
        return (word,)
    if len(word) < MAX_COMPOUND_LENGTH:
        for end in range(len(word) - 2, 1, -1):
            remainder = _split_compound(word[end:]) if word[:end] in ALL_COMPOUND_PARTS else ()
            if remainder and ALL_COMPOUND_PARTS.issuperset(remainder):
                return (word[:end], *remainder)
    return ()


def to_singular(word: str) -> str:
    """Return a form that an English noun shares with its plural. It need not be a word."""
    return re.sub(r"(ie|y)$", "i", word.removesuffix("s")).removesuffix("e").removesuffix("s")


ENTITY_NOUNS = frozenset(map(to_singular, ALL_ITEM_NOUNS | NON_ITEM_NOUNS)) - {"detail"}
