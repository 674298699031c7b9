"""The settings of the source. They are saved with each run, so they must hold no secret."""

import re
from pathlib import Path
from typing import Annotated, Literal, get_args
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, Field, field_validator

from recsys_tasks.common.settings_base import Settings
from recsys_tasks.common.urls import SCHEME, mask_url
from recsys_tasks.errors import InputError

TableType = Literal["interactions", "items", "users", "tags", "tag_names"]
TABLE_TYPES: tuple[TableType, ...] = get_args(TableType)
# The roles whose column can be named in the config.
SETTABLE_ROLES = (
    "user",
    "item",
    "rating",
    "weight",
    "event",
    "time",
    "order",
    "event_id",
    "session",
    "amount",
    "price",
    "status",
    "completion",
    "tag",
    "title",
    "parent",
    "published",
)
# More columns that can mark an order as void. They are inferred beside `status`.
FURTHER_STATUS_ROLES = ("status_2", "status_3")
FeedMode = Literal["snapshot", "delta"]
ColumnType = Literal["text", "category", "list", "number", "boolean", "date"]
Texts = Annotated[tuple[str, ...], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]


class TableSettings(Settings):
    """Where one table is, and its columns. A role set to "" has no column."""

    files: Texts = ()
    """Names or globs within the source; in a database, table names."""
    query: str | None = None
    """A SELECT that gives the table. On files DuckDB runs it, and a file's name is a table."""
    names: Texts = ()
    """The column names of a file without a header."""
    user: str | None = None
    item: str | None = None
    rating: str | None = None
    weight: str | None = None
    """A count, quantity or duration."""
    event: str | None = None
    """The event type, such as view or purchase."""
    time: str | None = None
    order: str | None = None
    """The id of the order, invoice or basket."""
    event_id: str | None = None
    """A unique key of the event or order line."""
    session: str | None = None
    """The id of the session or visit."""
    amount: str | None = None
    """The monetary value of the whole event, such as an order line's total."""
    price: str | None = None
    """The price of one unit. Without an amount, the amount is this times the quantity."""
    status: str | None = None
    """The status of the order. A cancelled, voided, failed or refunded one is no purchase."""
    void_statuses: Texts | None = None
    """The values of `status` that mean no purchase. By default, words such as "cancelled"."""
    completion: str | None = None
    """The fraction or percentage played. An abandoned play is no like."""
    tag: str | None = None
    title: str | None = None
    """The item's display name."""
    parent: str | None = None
    """The id of the product of which the item is a variant, such as one size."""
    published: str | None = None
    """When the item became available."""
    item_separator: str | None = None
    """What separates several item ids in one cell. With "", a cell is always one id."""
    ignore: Texts = ()
    """Columns to leave out."""
    types: dict[str, ColumnType] = Field(default_factory=dict)
    """The types of item or user attributes, for those whose type is detected wrongly."""
    mode: FeedMode | None = None
    """Whether a delivery of items or users is the whole table or only its changed rows."""


class InputSettings(Settings):
    """How the source is read. Settings that are left out are detected from the files."""

    interactions: TableSettings = TableSettings()
    items: TableSettings = TableSettings()
    users: TableSettings = TableSettings()
    tags: TableSettings = TableSettings()
    tag_names: TableSettings = TableSettings()
    """Gives the text of tags that the tags table holds as ids."""
    ignore: Texts = ()
    """Names or globs of files to leave out."""
    separator: str | None = Field(default=None, pattern='^[^"\r\n]{1,4}$')
    """The separator between the fields of a text file."""
    encoding: str | None = None
    """Needed only if it is not UTF-8, UTF-16, Windows-1252 or -1251, GB18030 or Shift JIS."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark of ratings and weights."""
    day_first: bool | None = None
    """Whether 01/02/2024 is the first of February."""
    time_format: str | None = Field(default=None, pattern="%|^seconds$|^excel$")
    """A strftime pattern, "seconds" (since 1970) or "excel" (days since 1900)."""
    rating_scale: tuple[float, float] | None = None
    """The lowest and highest rating. Others are rejected."""
    exact_ids: bool = False
    """Keep ids such as 17850.0 and NULL as they are written."""
    late_days: float = Field(default=3, ge=0, le=36500)
    """Days before a database's newest event to read every night, even if they look unchanged."""
    max_unpacked_gb: float = Field(default=50, gt=0)
    """The size limit of one download, or of one archive or compressed file when unpacked."""
    snapshots: int = Field(default=400, ge=1)
    """How many past versions of the catalogue, and of the users, are kept for backfills."""

    def table(self, kind: TableType) -> TableSettings:
        return getattr(self, kind)

    @field_validator("encoding")
    @classmethod
    def _validate_encoding(cls, name: str | None) -> str | None:
        try:
            "a".encode(name or "utf-8")
        except LookupError:
            raise ValueError(f"{name!r} is not an encoding") from None
        return name

    @field_validator("rating_scale")
    @classmethod
    def _validate_rating_scale(
        cls, scale: tuple[float, float] | None
    ) -> tuple[float, float] | None:
        if scale and scale[0] > scale[1]:
            raise ValueError("give the lowest rating first")
        return scale


class SourceSettings(Settings):
    source: str | None = None
    """A file, directory, glob or zip; an HTTP(S), S3, GCS or Azure URL; or a database."""
    timezone: str = "UTC"
    """The time zone of times that do not give one."""
    max_rejected: float = Field(default=0.05, ge=0, le=1)
    """The share of bad interaction rows above which the input is refused."""
    input: InputSettings = InputSettings()
    event_weights: dict[str, float] = Field(default_factory=dict)
    """The weight of each event type. A negative one is a dislike."""
    secrets: dict[str, str] = Field(default_factory=dict)
    """Environment variables to fill from Prefect Secret blocks: variable = block name."""

    @field_validator("source")
    @classmethod
    def _no_secret(cls, source: str | None) -> str | None:
        return source and _mask_source(source)

    @field_validator("timezone")
    @classmethod
    def _validate_timezone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except KeyError, ValueError, OSError:
            raise ValueError(f"{name!r} is not a time zone such as Europe/Paris") from None
        return name


def is_url(source: str) -> bool:
    return re.match(f"{SCHEME}://", source) is not None


def resolve_source(source: str, base: Path) -> str:
    """Return a local source as an absolute path, resolved against `base`. A URL is masked."""
    source = _mask_source(source)
    path = re.sub(r"^(?:file://|sqlite(?:\+\w+)?:///|duckdb:///)", "", source)
    return source if is_url(path) else str((base / Path(path).expanduser()).resolve())


def _mask_source(source: str) -> str:
    """Return the source with its query masked. Raises InputError for an evident credential."""
    in_address = r"^https?://[^/]*@|://[^/@:]*:(?!\d+/).*@|://[^/]*:[^/]*@"
    in_address += r"|^(?:postgres|mysql|mariadb|mssql|oracle|snowflake|redshift)[^/]*//[^@]*:.*@"
    in_query = r"[?&](?!ssl_?key=)[\w-]*(?:password|pwd|secret|token|key|signature|sig|credential)="
    in_query += r"|[?&]passwd=|odbc_connect=.*pwd(?:=|%3D)"
    if is_url(source) and re.search(f"{in_address}|{in_query}", source, re.IGNORECASE):
        # Not a ValueError: pydantic would repeat the value in its message.
        raise InputError(
            "The source URL holds a password or token, which belongs in the environment. "
            "Take it out, and set PGPASSWORD (PostgreSQL), RECSYS_SOURCE_PASSWORD (another "
            "database), AWS_ACCESS_KEY_ID and "
            "AWS_SECRET_ACCESS_KEY (S3), or RECSYS_HTTP_AUTHORIZATION or RECSYS_HTTP_QUERY (HTTP)."
        )
    return mask_url(source)
