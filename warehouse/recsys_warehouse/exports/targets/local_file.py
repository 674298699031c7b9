"""Exports rows to a local Parquet, CSV or JSON Lines file."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import duckdb

from recsys_tasks.common import files
from recsys_tasks.common.export_marks import marker_path
from recsys_tasks.common.sql import literal
from recsys_tasks.errors import InputError
from recsys_tasks.lake.manifest import LakeManifest
from recsys_tasks.workspace.workspace import Workspace
from recsys_warehouse.exports.file_formats import get_format, write_file
from recsys_warehouse.exports.locking import create_temporary_path
from recsys_warehouse.exports.ownership import TargetState
from recsys_warehouse.exports.rows import ExportRows

# A killed export of format 1 or 2 left such a file beside its target, with no record of it.
UNRECORDED_TEMPORARY_NAME = r"\.[0-9a-f]{32}\.draft"


@dataclass(frozen=True)
class FileTarget:
    """A file that is replaced atomically. Its owner note is a hidden file beside it."""

    workspace: Workspace
    rows: ExportRows
    path: Path

    @classmethod
    @contextmanager
    def connect(cls, workspace: Workspace, rows: ExportRows) -> Iterator[Self]:
        yield cls(workspace, rows, Path(rows.export.to).resolve())

    def read_state(self) -> TargetState:
        self._refuse_source_file()
        note = self._read_note()
        return TargetState(self.path.exists(), note, not note and self._has_export_columns())

    def replace_rows(self, owner_note: str) -> None:
        directory = self.path.parent
        directory.mkdir(parents=True, exist_ok=True)
        for path in files.list_matching(directory, UNRECORDED_TEMPORARY_NAME):
            with suppress(PermissionError):  # It is another account's.
                path.unlink(missing_ok=True)
        with create_temporary_path(self.workspace, directory) as temporary_path:
            write_file(self.rows, temporary_path)
            # The new file keeps the old one's permissions, so that it gains no readers.
            mode = self.path.stat().st_mode if self.path.exists() else None
            files.replace(temporary_path, self.path, mode)
        if owner_note != self._read_note():
            files.write_text(marker_path(self.path), owner_note)

    def _read_note(self) -> str:
        marker = marker_path(self.path)
        return marker.read_text("utf-8", errors="replace") if marker.exists() else ""

    def _refuse_source_file(self) -> None:
        """Raises InputError if the target is one of the files that the lake was read from."""
        lake = LakeManifest.load(self.workspace.lake)
        # The project may have been moved since its last run.
        moved_source = self.workspace.directory / (self.workspace.state.relative_source or "")
        roots = {
            next(filter(Path.is_dir, (source, *source.parents))).resolve()
            for source in (Path(lake.source or ""), moved_source)
        }
        if self.path in {root / file.name for root in roots for file in lake.files if file.kind}:
            raise InputError(
                f"{self.rows.export.to} is a file of the source, so no export is written over it."
            )

    def _has_export_columns(self) -> bool:
        """Returns whether the file is readable and has the first three exported columns."""
        pattern = literal(glob.escape(str(self.path)))
        try:
            existing = self.rows.db.sql(f"from read_{get_format(self.rows)}({pattern})")
            return set(existing.columns) >= set(self.rows.columns[:3])
        except duckdb.Error:
            return False
