"""The stop words of each stemming language."""

import unicodedata
from functools import cache
from pathlib import Path

from stop_words import safe_get_stop_words

ENGLISH_STOP_WORDS_PATH = Path(__file__).with_name("stop_words.txt")
STEMMER_LANGUAGES = {"porter": "english", "dutch_porter": "dutch"}


@cache
def load_stop_words(stemming: str) -> tuple[str, ...]:
    """Return the stop words for the Snowball algorithm `stemming`, or none if it has no list."""
    language = STEMMER_LANGUAGES.get(stemming, stemming)
    if language == "english":
        # The library's English list has "fire", "system" and "computer", which describe items.
        return tuple(ENGLISH_STOP_WORDS_PATH.read_text(encoding="utf-8").split())
    words = safe_get_stop_words(language)
    return tuple(unicodedata.normalize("NFKC", word).lower() for word in words)
