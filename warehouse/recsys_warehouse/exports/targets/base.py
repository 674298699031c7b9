"""The interface of export targets. `recsys_tasks.config.exports.TARGET_TYPES` registers them."""

from contextlib import AbstractContextManager
from pkgutil import resolve_name
from typing import Protocol, Self

from recsys_tasks.common import extras
from recsys_tasks.workspace.workspace import Workspace
from recsys_warehouse.exports.ownership import TargetState
from recsys_warehouse.exports.rows import ExportRows


class ExportTarget(Protocol):
    """A destination for the rows of one export. The caller decides who may write it."""

    @classmethod
    def connect(cls, workspace: Workspace, rows: ExportRows) -> AbstractContextManager[Self]:
        """Opens `rows.export.to`. The context turns the client's errors into InputError."""

    def read_state(self) -> TargetState:
        """Returns the target's state. Raises InputError if it holds data that is no export."""

    def replace_rows(self, owner_note: str) -> None:
        """Makes the target hold exactly the rows, and stores `owner_note` with them."""


def connect_target(workspace: Workspace, rows: ExportRows) -> AbstractContextManager[ExportTarget]:
    """Opens the target that is registered for the export's URL scheme."""
    target_type = rows.export.target_type
    if target_type.extra:
        extras.require(target_type.extra, f"The export to {rows.export.to}")
    target_class: type[ExportTarget] = resolve_name(f"{__package__}.{target_type.class_path}")
    return target_class.connect(workspace, rows)
