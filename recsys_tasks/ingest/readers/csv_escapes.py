"""Converts the backslash-escaped quotes that MySQL, Spark and PHP write to those of RFC 4180."""

import re

FIELD_START = rb'(?<![^\n,;\t|]) *"'
FIELD_END = rb'" *(?=[\n,;\t|])'
STANDARD_FIELD = re.compile(FIELD_START + rb'(?:[^"]++|"")*+' + FIELD_END)
BACKSLASH_FIELD = re.compile(FIELD_START + rb'(?:[^"\\]++|\\.)*+' + FIELD_END, re.DOTALL)
ESCAPE = re.compile(rb'\\(["\\])')


def convert_backslash_escapes(block: bytes) -> bytes:
    """Return `block` in RFC 4180's quoting, if backslash escapes leave fewer unmatched quotes."""
    if b"\\" not in block or b'\\"' not in block:
        return block
    unmatched_count = _count_unmatched_quotes(block, STANDARD_FIELD)
    if not unmatched_count or unmatched_count <= _count_unmatched_quotes(block, BACKSLASH_FIELD):
        return block
    return BACKSLASH_FIELD.sub(lambda field: ESCAPE.sub(_convert_escape, field[0]), block)


def _count_unmatched_quotes(block: bytes, quoted_field: re.Pattern[bytes]) -> int:
    return quoted_field.sub(b"", block).count(b'"')


def _convert_escape(escape: re.Match[bytes]) -> bytes:
    return b'""' if escape[1] == b'"' else b"\\"
