"""Widen keywords with their synonyms in WordNet."""

import io
import warnings
from pathlib import Path
from typing import Any

import polars as pl

from recsys_tasks.common import extras
from recsys_tasks.data import matrices as mx
from recsys_tasks.data.terms import Terms
from recsys_tasks.errors import InputError

LEXICAL_FILES = 45


def with_synonyms(terms: Terms, directory: Path) -> Terms:
    """Adds to each keyword the words of its commonest sense. Rarer senses would add noise."""
    reader = _reader(directory)
    used = mx.column_counts(terms.weights).nonzero()[0]
    pairs = [
        (term, name.lower().replace("_", " "))
        for term, word in zip(used.tolist(), terms.words.gather(used), strict=True)
        for name in {word}.union(*(sense.lemma_names() for sense in reader.synsets(word)[:1]))
    ]
    links = pl.DataFrame(pairs, schema=["term", "word"], orient="row").unique()
    words = links["word"].unique().sort()
    shape = len(terms.words), len(words)
    widening = mx.from_entries(links["term"], links["word"].rank("dense") - 1, 1, shape)
    return Terms(mx.tidy(terms.weights @ widening), words)


def _reader(directory: Path) -> Any:
    """Returns an NLTK reader for the WordNet in `directory`."""
    extras.require("semantic", "model.keywords.wordnet")
    import nltk
    from nltk.corpus.reader import WordNetCorpusReader

    if not (directory / "index.noun").is_file():
        raise InputError(f"{directory} holds no WordNet. On Debian: apt install wordnet-base.")

    class PlainWordNet(WordNetCorpusReader):
        """Reads a plain WordNet, which lacks two things that NLTK's own download has."""

        def open(self, file: str) -> Any:
            if file == "lexnames":  # the names of broad topics, which are not used here
                return io.StringIO("".join(f"{k} topic{k} 0\n" for k in range(LEXICAL_FILES)))
            return super().open(file)

        def map_wn(self, version: str = "") -> None:
            """Skips building the map to other languages' editions."""

    root = str(directory.resolve())
    if root not in nltk.data.path:  # NLTK reads only from folders on its data path
        nltk.data.path.append(root)
    with warnings.catch_warnings(action="ignore"):
        return PlainWordNet(root, None)
