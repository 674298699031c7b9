"""Selects the bytes from which chardet detects the encoding of a text file."""

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

from recsys_tasks.ingest.source_entry import JSON, TEXT, Entry

# Unrestricted detection mistakes short Western text for rarer code pages.
LEGACY_ENCODINGS = ("cp1252", "cp1251", "gb18030", "cp932")
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", *LEGACY_ENCODINGS)
BLOCK_BYTES = 1 << 16
MAX_SAMPLED_BLOCKS = 16
MAX_SAMPLE_BYTES = 1 << 14
# With fewer non-ASCII bytes in its sample, a file does not distinguish the legacy encodings.
MIN_CONCLUSIVE_BYTES = 128
# No multibyte character of ENCODINGS contains an ASCII space, control character or one of these.
WORD_DELIMITERS = re.compile(rb'[\x00-\x20",;:<>/]+')


def detect_encoding(path: Path, get_source_encoding: Callable[[], str] | None = None) -> str:
    """Return the codec name of the text file at `path`.

    `get_source_encoding` decides for a file in a legacy encoding whose sample is inconclusive.
    """
    sample = _read_sample(path)
    encoding = detect_sample_encoding(sample, ENCODINGS)
    is_conclusive = sum(byte > 127 for byte in sample) >= MIN_CONCLUSIVE_BYTES
    if encoding in LEGACY_ENCODINGS and not is_conclusive and get_source_encoding:
        return get_source_encoding()
    return encoding


def attach_source_encoding(entries: list[Entry], stored_encoding: str | None) -> list[Entry]:
    """Return `entries` with a shared `get_source_encoding`.

    It returns `stored_encoding`, or else detects one from all the files in a legacy encoding.
    """

    @cache
    def get_source_encoding() -> str:
        if stored_encoding:
            return stored_encoding
        samples = [
            _read_sample(entry.fetch())
            for entry in entries
            if entry.suffix in {*TEXT, *JSON, ""} and not entry.is_unused
        ]
        legacy_samples = [
            sample
            for sample in samples
            if detect_sample_encoding(sample, ENCODINGS) in LEGACY_ENCODINGS
        ]
        words = dict.fromkeys(b" ".join(legacy_samples).split())
        return detect_sample_encoding(b" ".join(words), LEGACY_ENCODINGS)

    return [replace(entry, get_source_encoding=get_source_encoding) for entry in entries]


def _read_sample(path: Path) -> bytes:
    """Return the file's UTF-16 BOM, or else the distinct words of its first non-ASCII lines."""
    sampled_blocks: list[bytes] = []
    with path.open("rb") as file:
        if (prefix := file.peek()[:2]) in (BOM_UTF16_LE, BOM_UTF16_BE):
            return prefix
        while len(sampled_blocks) < MAX_SAMPLED_BLOCKS and (block := file.read(BLOCK_BYTES)):
            if not block.isascii():
                block_end = file.tell()
                # Extend the block to a delimiter, so that it ends with a complete character.
                suffix = WORD_DELIMITERS.split(file.read(BLOCK_BYTES), maxsplit=1)[0]
                file.seek(block_end + len(suffix))
                lines = (block + suffix).splitlines()
                sampled_blocks.append(b" ".join(line for line in lines if not line.isascii()))
    words = dict.fromkeys(WORD_DELIMITERS.split(b" ".join(sampled_blocks)))
    sample = b" ".join(word for word in words if not word.isascii())
    # The trailing space marks the last character as complete.
    return sample and sample + b" "


def detect_sample_encoding(sample: bytes, encodings: tuple[str, ...]) -> str:
    if not sample:
        return "utf-8"
    import chardet  # Deferred, because ASCII files do not need it.

    result = chardet.detect(
        sample, max_bytes=MAX_SAMPLE_BYTES, include_encodings=encodings, compat_names=False
    )
    return (result["encoding"] or "utf-8").removesuffix("-sig")
