"""The hidden file beside an exported file, which names the workspace that writes it."""

from pathlib import Path

TABLE_MARKER = ".recsys"  # An exported Delta table has its marker inside its directory.


def marker_path(export: Path) -> Path:
    return export.with_name(_marker_name(export.name))


def marker_key(export: str) -> str:
    """Returns the key of an exported object's marker."""
    directory, _, name = export.rpartition("/")
    return f"{directory}/{_marker_name(name)}"


def _marker_name(name: str) -> str:
    return f".{name}.recsys"


def is_export(path: Path) -> bool:
    """Returns whether a workspace exported this file, judged by the marker beside it."""
    return marker_path(path).exists()
