"""Keeps the rows that the source no longer has: rotated files, rolling exports, purged tables."""

from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import xxhash

from recsys_tasks.ingest.source_file import OVERWRITTEN_MARKER
from recsys_tasks.lake.manifest import LakeFile, Part
from recsys_tasks.lake.parts import filter_part, read_part


def retain_files(
    lake: Path, stored: list[LakeFile], current: list[LakeFile], are_settings_changed: bool
) -> list[LakeFile]:
    """Returns the `stored` files whose rows stay beside those of the source's `current` files."""
    by_digest = {file.digest: file for file in sorted(current, key=lambda file: bool(file.parts))}
    unchanged = {file.digest for file in current if file.state == "unchanged"}
    names = {file.name for file in current}
    retained = []
    for file in (file for file in stored if file.parts and file.digest not in unchanged):
        if file.state == "earlier":
            retained.append(file)
        elif (same := by_digest.get(file.digest)) and (same.is_new or are_settings_changed):
            # A new reading replaces the old one, but for lines that it rejects, as when an order
            # has left the source before its lines.
            is_rejected = _is_listed(lake, same, "rejected")
            parts = _filter_events(lake, file, is_rejected) if same.bad_rows else []
            retained.append(to_earlier_version(file.model_copy(update={"parts": parts}), file.path))
        elif file.name not in names or file.kind != "tag_names":
            copy = file.model_copy(update={"state": "vanished", "is_superseded": file.is_present})
            retained.append(to_earlier_version(copy, file.path) if file.name in names else copy)
    return [file for file in retained if file.parts]


def to_earlier_version(file: LakeFile, path: str) -> LakeFile:
    """Returns a copy of `file` as overwritten content of `path`, with a unique name and digest."""
    timestamp = datetime.fromtimestamp(file.modified, UTC)
    digest = xxhash.xxh3_128_hexdigest(repr((file.digest, file.parts)).encode())
    name = f"{path}{OVERWRITTEN_MARKER}{timestamp:%Y-%m-%d %H:%M:%S} {digest[:6]}"
    parts = [part for part in file.parts if part.directory != "rejected"]
    changes = {"name": name, "digest": digest, "parts": parts, "stamp": None, "repeated": 0}
    return file.model_copy(update=changes | {"state": "earlier"})


def keep_inherited_events(lake: Path, file: LakeFile) -> LakeFile:
    """Returns an ignored file with only the events that it took over, under their earlier path."""
    parts = _filter_events(lake, file, ~_is_listed(lake, file, "additions"))
    remainder = file.model_copy(update={"parts": parts, "inherited_from": None})
    return to_earlier_version(remainder, str(file.inherited_from))


def _is_listed(lake: Path, file: LakeFile, directory: str) -> pl.Expr:
    """Returns whether a row's line number is among the file's rows in `directory`."""
    tables = [read_part(lake, part, ["line"]) for part in file.parts if part.directory == directory]
    lines = pl.concat([pl.DataFrame(schema={"line": pl.UInt32}), *tables])["line"]
    return pl.col("line").is_in(lines.implode())


def _filter_events(lake: Path, file: LakeFile, keep: pl.Expr) -> list[Part]:
    return [new for part in file.event_parts for new in filter_part(lake, part, keep)]
