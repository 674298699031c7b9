"""Decides which workspace owns an export's target: the first whose config writes it.

So a trial in another workspace, with the same config, cannot overwrite what production exports.
"""

import socket
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from pydantic import BaseModel, ValidationError

from recsys_tasks.common import files
from recsys_tasks.config.exports import Export
from recsys_tasks.errors import InputError
from recsys_tasks.workspace import migrations
from recsys_tasks.workspace.run import get_current_time
from recsys_tasks.workspace.workspace import Workspace
from recsys_warehouse.exports import export_log

TRIAL_DURATION = timedelta(hours=20)


class OtherOwnerError(InputError):
    """Another workspace writes this export."""

    is_trial = False
    """Whether this workspace seems to be a short trial beside the owner."""


@dataclass(frozen=True)
class TargetState:
    """What a target holds before it is written."""

    exists: bool
    owner_note: str = ""
    is_unmarked_export: bool = False
    """Whether it has no owner note, but its content shows that an export wrote it."""


class OwnerNote(BaseModel):
    """What is stored with a target. A copy of a workspace has its id, but another path."""

    id: str = ""
    """Empty if format 2 wrote the note."""
    workspace: str
    """The directory. For a file it is relative, so that a project can move with its exports."""
    host: str


@dataclass(frozen=True)
class ExportRequest:
    """A workspace's request to write one export."""

    workspace: Workspace
    export: Export
    take_over: bool = False
    is_by_hand: bool = False  # typed on the command line, which does not change the owner
    only_if_exists: bool = False  # a target that is gone is not created again

    def claim_target(self, state: TargetState) -> str:
        """Returns the owner note that the target should have.

        Raises:
            OtherOwnerError: Another workspace owns the target, and `take_over` is not set.
        """
        if not self.take_over:
            self._require_ownership(state)
        if self.is_by_hand:
            return state.owner_note
        path = self.workspace.directory.resolve()
        name = files.relative(path, self._file_directory) if self._file_directory else str(path)
        note = OwnerNote(id=self.workspace.state.id, workspace=name, host=socket.gethostname())
        return note.model_dump_json()

    @property
    def _file_directory(self) -> Path | None:
        """The directory of a file target, or None for any other."""
        return self.export.to.resolve().parent if isinstance(self.export.to, Path) else None

    def _require_ownership(self, state: TargetState) -> None:
        try:
            note = OwnerNote.model_validate_json(state.owner_note)
        except ValidationError:
            return self._require_unmarked_ownership(state)
        path = ((self._file_directory or Path()) / note.workspace).resolve()
        if not self._is_owner(note, path):
            is_same_path = path == self.workspace.directory.resolve()
            article = "another" if is_same_path else "the"
            # At the owner's path this workspace may be its replacement, which must not go unseen.
            raise self._create_error(f"{article} workspace {path} on {note.host}", not is_same_path)

    def _is_owner(self, note: OwnerNote, path: Path) -> bool:
        """Returns whether this workspace may write a target whose `note` names `path`."""
        is_same_path = path == self.workspace.directory.resolve()
        is_same_host = note.host == socket.gethostname()
        is_vacated = is_same_host and not (path / "runs").exists()
        if self._file_directory and is_same_host:  # A deleted workspace releases its files.
            return is_same_path or is_vacated
        if note.id:
            is_same_workspace = note.id == self.workspace.state.id
        else:
            is_same_workspace = export_log.has_written(self.workspace, self.export)
        # The host alone decides nothing, as a container has a new name on each run.
        return is_same_workspace and (is_same_path or is_vacated)

    def _require_unmarked_ownership(self, state: TargetState) -> None:
        if self.is_by_hand:
            return
        if owner := migrations.find_unmarked_owner(self.workspace, self.export):
            raise self._create_error(f"the workspace {owner}", may_be_trial=True)
        if state.is_unmarked_export and not (
            export_log.has_written(self.workspace, self.export)
            or migrations.has_unmarked_exports(self.workspace)
        ):
            raise self._create_error("another workspace", may_be_trial=True)

    def _create_error(self, owner: str, may_be_trial: bool) -> OtherOwnerError:
        error = OtherOwnerError(
            f"{self.export.to} is written by {owner}, so it is left alone. "
            "To write it from this one, pass --take-over to `recsys export`."
        )
        first_runs = self.workspace.list_runs()[:1]
        error.is_trial = may_be_trial and all(
            get_current_time() - run.manifest.started_at < TRIAL_DURATION for run in first_runs
        )
        return error
