"""The config of the exports that follow every publish."""

import re
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import unquote

from pydantic import field_validator, model_validator

from recsys_tasks import tables
from recsys_tasks.common.settings_base import Settings
from recsys_tasks.common.sql import truncate_name
from recsys_tasks.common.urls import mask_url, strip_mask
from recsys_tasks.errors import InputError
from recsys_tasks.ingest.sources.object_storage import STORES

FORMATS = {".parquet": "parquet", ".csv": "csv", ".jsonl": "json", ".ndjson": "json"}

PASSWORD_PATTERN = r"://[^@]*:[^@]*@|://[^/]*:[^/]*@|(password|passwd|pwd)="
# These stay in the export log, so that an erasure can connect to an earlier target.
CLIENT_LABELS = "application_name", "client_name"


class TargetType(NamedTuple):
    """A kind of export target."""

    class_path: str
    """Its `ExportTarget`, as MODULE:CLASS in `recsys_warehouse.exports.targets`."""
    extra: str | None = None
    password_variable: str | None = None
    """Set for a database, which takes `into` and `key` instead of a file name."""
    is_cache: bool = False
    """Whether it only serves lists, so that an erasure rewrites even an export by hand."""


POSTGRES = TargetType("postgres:PostgresTarget", "postgres", "PGPASSWORD")
REDIS = TargetType("redis_keys:RedisTarget", "redis", "REDIS_PASSWORD", is_cache=True)
SQLALCHEMY = TargetType("sqlalchemy_table:SqlalchemyTarget", None, "RECSYS_EXPORT_PASSWORD")
# Selected by the suffix of a path or of an object's URL, since it has no scheme of its own.
DELTA = TargetType("delta_table:DeltaTarget", "delta")
DELTA_SUFFIX = ".delta"
# By URL scheme. A local file has none. `find_target_type` sends other schemes to SQLAlchemy.
TARGET_TYPES = {
    "": TargetType("local_file:FileTarget"),
    **{
        scheme: TargetType("object_storage:ObjectTarget", store.extra)
        for scheme, store in STORES.items()
    },
    **dict.fromkeys(["postgresql", "postgres"], POSTGRES),
    **dict.fromkeys(["redis", "rediss", "valkey", "valkeys"], REDIS),
}


class Export(Settings):
    """One `[[exports]]` section: a table or a query, and where to write it."""

    table: str = tables.RECOMMENDATIONS.name
    """The table or view to export, such as `user_lists` or `lists.email`."""
    query: str | None = None
    """A SELECT on the warehouse, in place of `table`."""
    to: str | Path
    """A .parquet, .csv, .jsonl or .delta path or object, an SQLAlchemy URL, or a redis:// URL."""
    into: str | None = None
    """The database's [SCHEMA.]TABLE, or Redis's prefix. By default, `table` with _ for a dot."""
    key: tuple[str, ...] = ()
    """For a database or Redis, the columns that identify a row. By default they are found."""

    @property
    def scheme(self) -> str:
        """The start of the target's URL, such as `s3`. A file has none."""
        return _scheme(self.to)

    @property
    def target_type(self) -> TargetType:
        return DELTA if _is_delta_table(self.to) else find_target_type(self.scheme)

    @property
    def is_to_database(self) -> bool:
        return self.target_type.password_variable is not None

    @property
    def target(self) -> tuple[str, str | None]:
        """The destination, as a key that is equal for exports that write to the same place."""
        if isinstance(self.to, Path):
            return str(self.to.resolve()), None
        name = self.database_name if self.is_to_database else None
        if name and self.target_type == POSTGRES:
            name = ".".join(truncate_name(part) for part in name.split(".", 1))
        return strip_mask(self.to), name

    @property
    def database_name(self) -> str:
        """The name of the table in a database, or the prefix of the keys in Redis."""
        return self.into or self.table.replace(".", "_")

    @property
    def subject(self) -> str:
        """What is exported, for messages."""
        return "the query" if self.query else self.table

    @field_validator("to")
    @classmethod
    def _known_target(cls, to: str | Path) -> str | Path:
        """Converts a file name to a Path and leaves a URL as text. Rejects the rest."""
        scheme = _scheme(to)
        target_type = find_target_type(scheme)
        password_variable = target_type.password_variable
        if scheme and re.search(PASSWORD_PATTERN, unquote(str(to)), re.IGNORECASE):
            # Not a ValueError: pydantic would repeat the value in its message.
            hint = password_variable or "it in the environment"
            raise InputError(f"An export's URL holds a password. Take it out, and set {hint}.")
        if _is_delta_table(to):
            return str(to).rstrip("/") if scheme else Path(to)
        is_file = Path(to).suffix.lower() in FORMATS
        if (is_file and target_type == SQLALCHEMY) or not (is_file or password_variable):
            raise ValueError(
                "give a .parquet, .csv or .jsonl file or a .delta table, which may be in s3://, "
                "gs:// or az://, or the URL of a database, such as postgresql://, mysql:// or "
                "redis://"
            )
        if re.match(r"sqlite[^:]*://(?!//|/[A-Za-z]:)", str(to)):  # Cron has another directory.
            raise ValueError("give an SQLite file by its absolute path: sqlite:////PATH")
        if password_variable:
            return mask_url(str(to), CLIENT_LABELS)
        return to if scheme else Path(to)

    @model_validator(mode="after")
    def _fitting_keys(self) -> Self:
        if self.query and self.table != tables.RECOMMENDATIONS.name:
            raise ValueError("give either a `table` or a `query`")
        if (self.into or self.key) and not self.is_to_database:
            raise ValueError("`into` and `key` are for a database, but this export is to a file")
        if self.query and self.is_to_database and not self.into:
            raise ValueError(
                "a query needs `into`, the name of its table or the prefix of its keys"
            )
        return self


def find_target_type(scheme: str) -> TargetType:
    """Return the target type of a URL scheme. An unregistered one is an SQLAlchemy dialect."""
    if scheme.startswith("postgresql+"):
        return POSTGRES
    return TARGET_TYPES.get(scheme, SQLALCHEMY)


def _is_delta_table(to: str | Path) -> bool:
    return _scheme(to) in ("", *STORES) and Path(to).suffix.lower() == DELTA_SUFFIX


def _scheme(to: str | Path) -> str:
    return str(to).partition("://")[0] if "://" in str(to) else ""


class ExportSettings(Settings):
    """The top-level config key that lists the exports."""

    exports: tuple[Export, ...] = ()
    """An `[[exports]]` section for each export that follows a publish, rollback or erasure."""
