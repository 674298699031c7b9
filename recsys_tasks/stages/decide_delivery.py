"""Accepts or discards a quarantined delivery, without reading the source."""

from recsys_tasks.config.schema import Config
from recsys_tasks.lake import quarantine
from recsys_tasks.lake.checkpoint import delete_unused_parts
from recsys_tasks.lake.corruption import require_valid_parts
from recsys_tasks.lake.lake_update import LakeUpdate
from recsys_tasks.lake.manifest import LakeManifest
from recsys_tasks.lake.summary.extract_summary import ExtractSummary
from recsys_tasks.workspace.workspace import Workspace


def accept_delivery(workspace: Workspace, config: Config, delivery_id: str) -> ExtractSummary:
    """Merges the delivery into the lake as if it had passed the gates, and returns a summary."""
    require_valid_parts(workspace.lake)
    old = LakeManifest.load(workspace.lake)
    base = old.model_copy(deep=True)
    try:
        quarantine.release_delivery(workspace.lake, base, delivery_id)
        candidate = LakeUpdate(workspace.lake, config, old, base).build_candidate()
        candidate.commit()
    finally:
        delete_unused_parts(workspace.lake)
    return candidate.summary


def discard_delivery(workspace: Workspace, delivery_id: str) -> None:
    """Deletes the delivery's rows."""
    manifest = LakeManifest.load(workspace.lake)
    quarantine.discard_delivery(manifest, delivery_id)
    manifest.commit(workspace.lake)
    delete_unused_parts(workspace.lake)
