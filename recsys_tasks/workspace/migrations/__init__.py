"""Upgrades a workspace that an earlier release wrote. No other code knows the earlier formats.

Each step is safe to repeat, and `workspace.json` takes the current format last.
"""

from contextlib import suppress

from recsys_tasks.errors import CorruptionError
from recsys_tasks.ingest.id_files import normalize_ids
from recsys_tasks.ingest.settings import SourceSettings
from recsys_tasks.lake.manifest import LakeManifest
from recsys_tasks.workspace import erasure
from recsys_tasks.workspace.migrations.export_owners import (
    find_unmarked_owner,
    has_unmarked_exports,
)
from recsys_tasks.workspace.migrations.hex_ids import decode_binary_ids
from recsys_tasks.workspace.migrations.int96_times import correct_int96_times
from recsys_tasks.workspace.migrations.lake import load_erased_ids, migrate_lake
from recsys_tasks.workspace.migrations.private_data import remove_unlisted_data
from recsys_tasks.workspace.migrations.runs import (
    estimate_rule_file_entries,
    migrate_runs,
    remove_private_data,
)
from recsys_tasks.workspace.rebuild import finish_rebuild
from recsys_tasks.workspace.run_manifest import FORMAT
from recsys_tasks.workspace.workspace import Workspace

__all__ = [
    "correct_int96_times",
    "decode_binary_ids",
    "find_unmarked_owner",
    "has_unmarked_exports",
    "is_readable_as_stored",
    "migrate_workspace",
]


def is_readable_as_stored(workspace: Workspace) -> bool:
    """Returns whether commands that only read the workspace can do so without a migration."""
    return workspace.state.format > 1


def migrate_workspace(workspace: Workspace, allow_missing_lake: bool) -> None:
    """Migrates the workspace, unless it is already in the current format.

    Format 1 kept the erased users' ids in the lake, so there a missing lake is an error unless
    `allow_missing_lake` is set.
    """
    state = workspace.state
    if state.format == FORMAT:
        with suppress(CorruptionError):  # The command reports that, if it needs the lake.
            # An older lake may have been restored from a backup.
            if LakeManifest.load(workspace.lake).format < FORMAT:
                _migrate_erased_ids(workspace)
                migrate_lake(workspace)
        return
    if state.format == 1:
        has_lake = LakeManifest.load(workspace.lake).source or not state.source
        if not (has_lake or allow_missing_lake) and workspace.list_runs():
            raise CorruptionError(
                f"The lake of {workspace.directory} is gone, and the release that wrote it kept "
                "the ids of erased users only there. Restore it, or give all of them to "
                "`recsys erase` again. If nobody was ever erased, use `recsys run --force`."
            )
        _migrate_erased_ids(workspace)
        remove_private_data(workspace)
    # Format 2 kept a checkpoint during every run, until the gates had decided.
    finish_rebuild(workspace)
    migrate_runs(workspace)
    remove_unlisted_data(workspace)
    estimate_rule_file_entries(workspace)
    migrate_lake(workspace)
    workspace.update(format=FORMAT)


def _migrate_erased_ids(workspace: Workspace) -> None:
    """Moves the erased ids from the lake, where format 1 stored them as typed, to their hashes."""
    if ids := load_erased_ids(workspace.lake):
        latest = workspace.get_last_decided_run()
        if not (latest and latest.manifest.config.input.exact_ids):
            ids = normalize_ids(ids, SourceSettings())
        # The erasure is marked as pending, so that the next release has no trace of them either.
        erasure.start_erasure(workspace, erasure.load_erased_users(workspace).with_ids(ids))
