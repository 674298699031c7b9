"""Logs where a workspace has exported to, so that an erasure can update those targets too."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import xxhash

from recsys_tasks.common import files
from recsys_tasks.config.exports import Export
from recsys_tasks.errors import InputError
from recsys_tasks.workspace.workspace import Workspace


class PartialExportError(InputError):
    """An export failed after it had changed its target."""


@contextmanager
def record_export(workspace: Workspace, export: Export, is_by_hand: bool) -> Iterator[None]:
    """Logs a target while it is written, and undoes that if an error leaves it unchanged.

    An export by hand does not replace the entry of a configured one.
    """
    entry = export.model_dump(mode="json") | {"to": _location(workspace, export)}
    path = entry_path(workspace, export)
    previous_text = None
    # A user who cannot write to the workspace must still be able to export.
    with suppress(OSError):
        previous_text = path.read_text("utf-8") if path.exists() else None
        if not (is_by_hand and _was_configured(workspace, export)):
            files.write_text(path, json.dumps([entry, is_by_hand]))
    try:
        yield
    except Exception as error:
        if not isinstance(error, PartialExportError):
            with suppress(OSError):
                if previous_text:
                    files.write_text(path, previous_text)
                else:
                    path.unlink()
        raise


def has_written(workspace: Workspace, export: Export) -> bool:
    """Returns whether the workspace's log has the export's target."""
    return any(logged.target == export.target for logged, _ in recorded_exports(workspace))


def _was_configured(workspace: Workspace, export: Export) -> bool:
    logged = recorded_exports(workspace)
    return any(each.target == export.target and not is_by_hand for each, is_by_hand in logged)


def entry_path(workspace: Workspace, export: Export) -> Path:
    """Returns the path of a target's log file."""
    name = xxhash.xxh3_64_hexdigest(repr((_location(workspace, export), export.target[1])).encode())
    return workspace.export_log / f"{name}.log"


def _location(workspace: Workspace, export: Export) -> str:
    """A file's is relative, so that the project can be moved."""
    if isinstance(export.to, Path):
        return files.relative(export.to.resolve(), workspace.directory.resolve())
    return export.to


def recorded_exports(workspace: Workspace) -> list[tuple[Export, bool]]:
    """Returns each logged export, and whether it was made by hand."""
    exports = []
    for path in files.list_matching(workspace.export_log, r"[0-9a-f]{16}\.log"):
        with suppress(ValueError):
            entry, is_by_hand = json.loads(path.read_bytes())
            if "://" not in entry["to"]:
                entry["to"] = (workspace.directory.resolve() / entry["to"]).resolve()
            exports.append((Export.model_validate(entry), is_by_hand))
    return exports
