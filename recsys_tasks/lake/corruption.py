"""Finds corrupt parts of the lake.

The source is then read again. Rows that it no longer has are dropped only on request.
"""

from pathlib import Path

from recsys_tasks.errors import CorruptionError
from recsys_tasks.lake.manifest import VALID_ROW_DIRECTORIES, LakeFile, LakeManifest, Part
from recsys_tasks.lake.parts import is_part_valid

CorruptParts = list[tuple[LakeFile, Part]]


def remove_corrupt_parts(manifest: LakeManifest, lake: Path) -> CorruptParts:
    """Removes corrupt parts from the manifest in memory, and returns those of source files."""
    corrupt: CorruptParts = []
    for file in manifest.list_files():
        if invalid := [part for part in file.parts if not is_part_valid(lake, part)]:
            file.parts = [part for part in file.parts if part not in invalid]
            corrupt += [(file, part) for part in invalid]
    # Snapshots and `set_aside` derive from the files' parts. Clearing `reading` rebuilds them.
    for history in manifest.snapshots.values():
        while history and not is_part_valid(lake, history[-1].part):
            history.pop()
            manifest.reading = ""
    for kind, parts in list(manifest.set_aside.items()):
        if not all(is_part_valid(lake, part) for part in parts):
            manifest.set_aside[kind] = []
            manifest.reading = ""
    return corrupt


def require_recovered(corrupt: CorruptParts, files: list[LakeFile], lake: Path) -> None:
    """Raises if a corrupt part held rows that the source's current `files` do not cover."""
    digests = {file.digest for file in files}
    for file, part in corrupt:
        if file.digest in digests or part.directory not in VALID_ROW_DIRECTORIES:
            continue
        successor = next((other for other in files if other.name == file.name), None)
        if successor and part.span:
            is_covered = successor.span is not None and successor.span[0] <= part.span[0]
        else:
            is_covered = successor is not None
        if not is_covered:
            raise CorruptionError(
                f"{lake / part.path} is corrupt or missing. It held {part.rows:,} rows of "
                f"{file.path} that the source no longer has. Restore it from a backup, or put "
                "that file back. To go on without those rows, use `recsys run --force`."
            )


def require_valid_parts(lake: Path) -> None:
    """Raises if a part is corrupt, for commands that use the lake without reading the source."""
    manifest = LakeManifest.load(lake)
    reading = manifest.reading
    if remove_corrupt_parts(manifest, lake) or manifest.reading != reading:
        raise CorruptionError(
            f"A part of {lake} is corrupt. `recsys run` repairs it, or says how to."
        )
