"""Decides whether an export may write an existing database table."""

from collections.abc import Set

from recsys_tasks.config.exports import Export
from recsys_tasks.errors import InputError
from recsys_tasks.workspace.workspace import Workspace
from recsys_warehouse.exports import export_log


def check_existing_table(
    workspace: Workspace,
    export: Export,
    has_export_mark: bool,
    existing_columns: Set[str],
    exported_columns: Set[str],
) -> bool:
    """Return whether an export has written the table, which allows changes to its columns.

    Raises:
        InputError: No export has written it, and `existing_columns` are not `exported_columns`.
    """
    # Someone may have overwritten the comment that held the mark.
    is_export = has_export_mark or (
        export_log.has_written(workspace, export) and existing_columns >= exported_columns
    )
    if not is_export and existing_columns != exported_columns:
        raise InputError(
            f"The table {export.database_name} has other columns and was not made by an export, "
            "so it is left alone. Name another table with `into`."
        )
    return is_export
