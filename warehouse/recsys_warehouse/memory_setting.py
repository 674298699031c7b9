"""Reads a workspace's `memory_gb` without pydantic, whose import would slow down every query."""

import json
import tomllib
from contextlib import suppress
from math import inf
from pathlib import Path
from typing import Any

from recsys_tasks.common.files import read_with_backup
from recsys_tasks.config.file_lookup import select_config_file
from recsys_tasks.errors import CorruptionError, InputError


def read_memory_gb(workspace_directory: Path, explicit_path: Path | None) -> float | None:
    """Returns `memory_gb` from the workspace's config file, or from `explicit_path` if given.

    If that file is missing or invalid, the value is that of the served run. It never raises for a
    corrupt file, because queries must work while the config or the workspace is being repaired.
    """
    directory = workspace_directory.resolve()
    state = _read_json(directory / "workspace.json")
    with suppress(InputError, OSError, ValueError, KeyError, TypeError):
        if path := explicit_path or select_config_file(directory, state):
            return _parse_memory_gb(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    with suppress(ValueError, LookupError, TypeError):
        manifest = _read_json(directory / "runs" / state["served"][-1] / "manifest.json")
        return _parse_memory_gb(manifest["config"])
    return None


def _parse_memory_gb(config: dict[str, Any]) -> float | None:
    if (value := config.get("memory_gb")) is None:
        return None
    if not 0 < float(value) < inf:
        raise ValueError(f"memory_gb must be positive and finite, but is {value}.")
    return float(value)


def _read_json(path: Path) -> dict[str, Any]:
    """Returns the JSON object in `path` or in its backup, or {} if neither is valid."""
    with suppress(OSError, CorruptionError):
        return read_with_backup(path, lambda content: dict(json.loads(content)), "") or {}
    return {}
