"""Evolves the stored schema in place: column roles, id types and the time zone."""

from functools import partial
from pathlib import Path

import polars as pl
import tomlkit

from recsys_tasks.errors import InputError
from recsys_tasks.ingest.parsing.times import to_utc
from recsys_tasks.ingest.schema_inference.roles import INCIDENTAL_ROLES, MEANING_ROLES
from recsys_tasks.ingest.settings import SETTABLE_ROLES, InputSettings
from recsys_tasks.ingest.vocabulary.spelling import to_name_key
from recsys_tasks.lake.manifest import VALID_ROW_DIRECTORIES, LakeFile, LakeManifest
from recsys_tasks.lake.parts import rewrite_part

FILE_NAME = "the file's name"


def update_roles(manifest: LakeManifest, settings: InputSettings) -> dict[str, str]:
    """Records the events' column for each role in `manifest`, and returns the roles that are new.

    A role may be added. Raises InputError if one has moved or is lost, unless the config says so.
    """
    files = [f for f in manifest.files if f.kind == "interactions" and f.is_present and f.roles]
    files = [file for file in files if file.state not in ("quarantined", "discarded")]
    headers = {to_name_key(column) for file in files for column in file.columns}
    columns_by_role: dict[str, set[str]] = {}
    for file in files:
        for role, column in (
            file.roles | {"event": FILE_NAME} if file.event_type else file.roles
        ).items():
            if role not in INCIDENTAL_ROLES:
                columns_by_role.setdefault(role, set()).add(column)
    previous_roles = dict(manifest.roles)
    new_roles: dict[str, str] = {}
    for role in sorted(columns_by_role.keys() | previous_roles.keys()) if files else ():
        previous = previous_roles.get(role)
        columns = columns_by_role.get(role, set())
        if previous in set(map(to_name_key, columns)):
            continue
        setting = {"rated_if": "rating"}.get(role, role if role in SETTABLE_ROLES else "time")
        # An id column may be renamed. Another column beside it would hold other ids.
        may_move = setting in MEANING_ROLES or previous not in headers
        is_configured = getattr(settings.interactions, setting) is not None
        if previous and not ((may_move and is_configured) or FILE_NAME in columns):
            spellings = {to_name_key(c): c for file in manifest.files for c in file.roles.values()}
            mapping = tomlkit.dumps({setting: min(columns, default="")}).strip()
            hint = f"If that is intended, say so:\n\n[input.interactions]\n{mapping}"
            raise InputError(
                f"The {role} column was {spellings.get(previous, previous)} in earlier runs, and "
                f"is now {min(columns, default='absent')}. "
                + (hint if may_move else "To start again with other ids, pass --new-source.")
            )
        manifest.roles.pop(role, None)
        if columns:
            manifest.roles[role] = min(map(to_name_key, columns))
            new_roles |= {role: min(columns)} if previous_roles and not previous else {}
    return new_roles


def widen_id_types(manifest: LakeManifest) -> None:
    """Records the type of the user and the item ids. Integers widen to text, and never narrow."""
    directories = set(VALID_ROW_DIRECTORIES)
    if not manifest.is_anonymous:
        directories.remove("anonymous")
    for part in (part for file in manifest.files for part in file.parts):
        if part.directory in directories:
            for column in part.ids.keys() & {"user_id", "item_id"}:
                if manifest.id_types.get(column) != "text":
                    manifest.id_types[column] = part.ids[column]


def change_timezone(lake: Path, file: LakeFile, timezone: str, current: list[LakeFile]) -> None:
    """Re-times a stored file's rows in place, as if they had been read with `timezone`.

    If it is not recorded whether its times were local, the `current` files of its table decide.
    """
    if file.timezone == timezone:
        return
    if file.has_local_times is None:
        file.has_local_times = any(f.has_local_times for f in current if f.kind == file.kind)
    if file.has_local_times:
        change = partial(_reinterpret_times, file.timezone, timezone)
        file.parts = [
            rewrite_part(lake, part, change) if part.span else part for part in file.parts
        ]
    file.timezone = timezone


def _reinterpret_times(old_zone: str, new_zone: str, rows: pl.DataFrame) -> pl.DataFrame:
    local_times = rows["at"].dt.convert_time_zone(old_zone).dt.replace_time_zone(None)
    return rows.with_columns(to_utc(local_times, new_zone))
