"""Selects the current metadata file of an Iceberg table.

Only the table's catalog records which file is current, and a failed commit leaves its file behind.
So the highest version is used only if nothing in the directory contradicts it.
"""

import gzip
import json
import re
from collections import Counter
from datetime import UTC, datetime
from functools import cache
from pathlib import PurePosixPath
from typing import Any

from recsys_tasks.errors import InputError
from recsys_tasks.ingest.sources.gzip_encoding import is_gzip_file
from recsys_tasks.ingest.sources.lakehouse.file_tree import TableDirectory

METADATA_FILE = r"metadata/v?(?P<version>\d+)(?:-[^/]*)?(?:\.gz)?\.metadata\.json(?:\.gz)?"
VERSION_HINT = "metadata/version-hint.text"


def read_current_metadata(directory: TableDirectory) -> dict[str, Any]:
    """Return the parsed current metadata file. Raises InputError if several could be current."""

    @cache
    def read_metadata(name: str) -> dict[str, Any]:
        path = directory.fetch(name)
        content = path.read_bytes()
        return json.loads(gzip.decompress(content) if is_gzip_file(path) else content)

    versions = {
        name: int(match["version"])
        for name in directory.file_names
        if (match := re.fullmatch(METADATA_FILE, name))
    }
    if not versions:
        raise InputError(f"`ignore` matches every metadata file of the table {directory.name}.")
    file_counts = Counter(versions.values())
    candidates = {name for name, version in versions.items() if version == max(file_counts)}
    if hinted_names := _find_hinted_files(directory, versions):
        candidates = hinted_names if hinted_names <= candidates else candidates | hinted_names
    if len(candidates) == 1:
        latest = read_metadata(*candidates)
        ancestors = {
            f"metadata/{PurePosixPath(entry['metadata-file']).name}"
            for entry in latest.get("metadata-log", [])
        }
        # A table that was dropped and created again restarts at a lower version.
        candidates |= {
            name
            for name, version in versions.items()
            if name not in ancestors
            and (file_counts[version] > 1 or version + 1 not in file_counts)
            and read_metadata(name).get("table-uuid") != latest.get("table-uuid")
            and read_metadata(name)["last-updated-ms"] > latest["last-updated-ms"]
        }
    if len(candidates) == 1:
        return read_metadata(*candidates)
    descriptions = [
        _describe_metadata(directory.prefix + name, read_metadata(name))
        for name in sorted(candidates)
    ]
    if hinted_names:
        descriptions.append(
            f"  {directory.prefix}{VERSION_HINT}: names {min(hinted_names)}; ignore it if outdated"
        )
    raise InputError(
        f"The current metadata file of the Iceberg table {directory.name} is uncertain, as a "
        "failed commit or a dropped table leaves its files behind. The candidates are:\n"
        + "\n".join(descriptions)
        + "\nLook up `metadata_location` in the table's catalog. Then add the other files to "
        "`ignore` under [input], or give the current file as the source."
    )


def _find_hinted_files(directory: TableDirectory, versions: dict[str, int]) -> set[str]:
    """Return the keys of `versions` that VERSION_HINT names, by version number or by file name."""
    if VERSION_HINT not in directory.file_names:
        return set()
    hint = PurePosixPath(directory.fetch(VERSION_HINT).read_text("utf-8").strip()).name
    if hint.isdecimal():
        return {name for name, version in versions.items() if version == int(hint)}
    return {f"metadata/{hint}", f"metadata/{hint}.metadata.json"} & versions.keys()


def _describe_metadata(name: str, metadata: dict[str, Any]) -> str:
    """Return one line with the time and the row count of the metadata file `name`."""
    timestamp = datetime.fromtimestamp(metadata["last-updated-ms"] / 1000, UTC)
    description = f"  {name}: written {timestamp:%Y-%m-%d %H:%M:%S} UTC"
    for snapshot in metadata.get("snapshots", []):
        row_count = snapshot.get("summary", {}).get("total-records")
        if row_count and snapshot["snapshot-id"] == metadata.get("current-snapshot-id"):
            description += f", {int(row_count):,} rows"
    return description
