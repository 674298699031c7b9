"""Migrates a lake of format 1 or 2. No event is lost, even if its source file is gone."""

import json
from contextlib import suppress
from pathlib import Path

import polars as pl

from recsys_tasks.common import files
from recsys_tasks.common.serialization import UNREADABLE
from recsys_tasks.ingest.parsing.password_columns import remove_credentials
from recsys_tasks.ingest.settings import SourceSettings
from recsys_tasks.lake.checkpoint import delete_unused_parts
from recsys_tasks.lake.extract import compute_settings_digest
from recsys_tasks.lake.manifest import FORMAT, RECOVERY_HINT, LakeManifest, Part
from recsys_tasks.lake.parts import (
    LISTED,
    compute_part_digest,
    describe_part,
    is_part_valid,
    read_part,
    rewrite_part,
)
from recsys_tasks.lake.update.deduplication import Comparison
from recsys_tasks.lake.update.merge_attributes import add_delisted_items
from recsys_tasks.workspace.migrations.private_data import has_only_role_columns, remove_raw_lines
from recsys_tasks.workspace.workspace import Workspace


def load_erased_ids(lake: Path) -> list[str]:
    """Returns the erased ids that a lake of format 1 has in its manifest."""
    stored = files.read_with_backup(lake / "manifest.json", json.loads, RECOVERY_HINT)
    return (stored or {}).get("erased", [])


def migrate_lake(workspace: Workspace) -> None:
    """Upgrades the lake to the current format, if it is older."""
    lake = workspace.lake
    manifest = LakeManifest.load(lake)
    if manifest.format == FORMAT:
        return
    for part in manifest.list_parts():
        _describe_stored_part(lake, part)
    if manifest.format == 1:
        _migrate_format_1(lake, manifest)
    timezone = _find_timezone(workspace, manifest)
    overwritten = {file.path for file in manifest.files if file.state == "earlier"}
    for file in manifest.files:
        file.timezone = timezone
        file.is_cumulative = file.path not in overwritten
        file.bad_rows = file.count_rows("rejected")
        file.parts = [
            _remove_raw_lines(lake, part, has_only_role_columns(file)) for part in file.parts
        ]
    for kind, parts in manifest.set_aside.items():
        is_kept = kind not in ("items", "users")
        manifest.set_aside[kind] = [_remove_raw_lines(lake, part, is_kept) for part in parts]
    # The next extract reads the source again, to find event ids and to record local times.
    manifest.reading = ""
    manifest.format = FORMAT
    manifest.commit(lake)
    delete_unused_parts(lake)


def _find_timezone(workspace: Workspace, manifest: LakeManifest) -> str:
    """Returns the `timezone` that the lake was last read with, or else that of the served run."""
    for run in reversed(workspace.list_runs()):
        saved = run.manifest.config.model_dump(include={"timezone", "input"})
        with suppress(ValueError):
            if compute_settings_digest(settings := SourceSettings(**saved)) == manifest.reading:
                return settings.timezone
    served = workspace.get_served_run()
    return getattr(served and served.manifest.config, "timezone", "UTC")


def _describe_stored_part(lake: Path, part: Part) -> None:
    """Fills in the fields that the part's entry lacks. The next extract repairs a corrupt part."""
    try:
        rows = read_part(lake, part)
        digest = part.digest or compute_part_digest(lake, part)
    except UNREADABLE:
        return
    if rows.height == part.rows:
        for name, value in describe_part(part.path, rows, digest):
            setattr(part, name, value)


def _migrate_format_1(lake: Path, manifest: LakeManifest) -> None:
    """Removes credentials and events that several files hold, and marks the delisted items."""
    for file in manifest.files:
        size_and_times = (file.stamp or "").split(":")
        file.modified = int(size_and_times[1]) / 1e9 if len(size_and_times) == 3 else 0
        file.may_have_hex_ids = True
        file.parts = [_remove_credentials(lake, part) for part in file.parts]
    for history in manifest.snapshots.values():
        for snapshot in history:
            snapshot.part = _remove_credentials(lake, snapshot.part)

    # Format 1 kept no record of what was delisted, but its snapshots show it.
    if history := [s for s in manifest.snapshots.get("items", []) if is_part_valid(lake, s.part)]:
        earlier = [read_part(lake, snapshot.part) for snapshot in history[-2::-1]]
        history[-1].part = rewrite_part(
            lake,
            history[-1].part,
            lambda rows: add_delisted_items(rows.with_columns(**{LISTED: True}), earlier),
        )
    for kind in "interactions", "tags":
        timed = [
            file.model_copy(update={"is_new": True})
            for file in manifest.files
            if file.kind == kind and file.span and all(is_part_valid(lake, p) for p in file.parts)
        ]
        results = {file.name: file for file in Comparison(lake, timed, False).write_results()}
        manifest.files = [results.get(file.name, file) for file in manifest.files]


def _remove_credentials(lake: Path, part: Part) -> Part:
    if part.directory in ("items", "users", "snapshots") and is_part_valid(lake, part):
        return rewrite_part(lake, part, remove_credentials)
    return part


def _remove_raw_lines(lake: Path, part: Part, is_kept: bool) -> Part:
    if part.directory == "rejected" and is_part_valid(lake, part):
        return rewrite_part(lake, part, lambda rows: remove_raw_lines(rows, pl.lit(is_kept)))
    return part
