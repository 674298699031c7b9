"""Finds the owner of an export target that format 1 wrote, since that format left no owner note."""

from contextlib import suppress
from pathlib import Path

from recsys_tasks.config.exports import Export
from recsys_tasks.errors import InputError
from recsys_tasks.workspace.run_manifest import SavedExport
from recsys_tasks.workspace.workspace import Workspace


def has_unmarked_exports(workspace: Workspace) -> bool:
    """Returns whether the workspace has exported without writing an owner note."""
    manifests = (run.manifest for run in workspace.list_runs())
    return any(manifest.format == 1 and manifest.config.exports for manifest in manifests)


def find_unmarked_owner(workspace: Workspace, export: Export) -> Path | None:
    """Returns the nearby workspace that wrote the target more often than this one, if any."""
    expected = SavedExport(**export.model_dump(mode="json", include={"table", "to", "into"}))

    def get_evidence(directory: Path) -> tuple[int, bool]:
        manifests = []
        with suppress(InputError, OSError):
            manifests = [run.manifest for run in Workspace(directory).list_runs()]
        count = sum(m.format == 1 and expected in m.config.exports for m in manifests)
        return count, directory.name == "workspace"

    directory = workspace.directory.resolve()
    parents = [directory.parent, Path.cwd()]
    parents += [Path(file.absolute).parent for file in workspace.state.config_files]
    parents += export.to.resolve().parents[1:3] if isinstance(export.to, Path) else ()
    nearby = {
        path.parent.resolve() for parent in parents for path in parent.glob("*/workspace.json")
    }
    best = max(nearby - {directory}, key=get_evidence, default=None)
    return (
        best
        if best and get_evidence(best)[0] and get_evidence(best) >= get_evidence(directory)
        else None
    )
