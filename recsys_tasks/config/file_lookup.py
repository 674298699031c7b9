"""Finds a workspace's config file. It imports no pydantic, so that queries start quickly.

`state` is the content of `workspace.json`, or empty if the workspace does not exist.
"""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from recsys_tasks.errors import InputError

DEFAULT_FILE = Path("recsys.toml")


def select_config_file(workspace_directory: Path, state: Mapping[str, Any]) -> Path | None:
    """Returns the config file to use without `--config`, or None for the defaults.

    `./recsys.toml` takes precedence over the last recorded file only if it also belongs to this
    workspace: it lies beside the workspace, or an earlier run used it.
    """
    recorded_paths = list_recorded_files(workspace_directory, state)
    local_path = DEFAULT_FILE.resolve()
    sibling_path = workspace_directory.resolve().parent / DEFAULT_FILE
    if local_path.exists() and local_path in map(Path.resolve, [sibling_path, *recorded_paths]):
        return DEFAULT_FILE
    if recorded_paths:
        return _require_exists(recorded_paths[-1])
    had_settings = state.get("unknown_config_run") is not None
    # A config beside the workspace belongs to it in the default layout, or if it had settings.
    is_default_layout = workspace_directory.name == "workspace" and (
        state or not local_path.exists()
    )
    if sibling_path.exists() and (had_settings or is_default_layout):
        return sibling_path
    if local_path.exists() or not had_settings:
        return DEFAULT_FILE if local_path.exists() else None
    raise InputError(
        f"Earlier runs in {workspace_directory} had rules, exports or input settings, and would "
        "now lose them. Name their config once with --config; for none, name an empty file."
    )


def list_recorded_files(workspace_directory: Path, state: Mapping[str, Any]) -> list[Path]:
    """Returns the paths of the recorded config files, the latest last.

    The path relative to the workspace is preferred if it exists, since both may have been moved.
    """
    paths = []
    for entry in state.get("config_files", []):
        moved_path = Path(os.path.normpath(workspace_directory.resolve() / entry["relative"]))
        paths.append(moved_path if moved_path.exists() else Path(entry["absolute"]))
    return paths


def _require_exists(file: Path) -> Path:
    if not file.exists():
        raise InputError(
            f"Config file {file}, recorded in workspace.json, does not exist. Restore it or pass "
            "--config; for no config, pass an empty file."
        )
    return file
