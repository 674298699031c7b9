"""Normalises names, so that different spellings of one name compare equal."""

import re
import unicodedata
from functools import lru_cache


@lru_cache(maxsize=4096)
def to_snake_case(name: str) -> str:
    """Convert a name to snake case: `imdbId`, `IMDB ID` and `imdb-id` all become `imdb_id`."""
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return "_".join(re.findall(r"[^\W_]+", spaced.lower()))


@lru_cache(maxsize=4096)
def to_name_key(name: str) -> str:
    """Return a key for comparing names that ignores case, punctuation and a trailing unit.

    For example, `Rating (1-5)` and `rating` have the same key.
    """
    return to_snake_case(re.sub(r"(?<=\w) *[(\[].*[)\]]\s*$", "", name)).replace("_", "")
