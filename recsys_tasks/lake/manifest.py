"""The manifest, the one file that lists the lake's parts. Unlisted parts are not in the lake."""

import json
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, Field

from recsys_tasks.common import files
from recsys_tasks.common.urls import MaskedUrl
from recsys_tasks.errors import CorruptionError, InputError
from recsys_tasks.ingest.parsing.attribute_types import DeclaredType
from recsys_tasks.ingest.settings import FeedMode
from recsys_tasks.ingest.source_file import SourceFile

FORMAT = 3
EVENT_DIRECTORIES = ("events", "anonymous", "tags")
VALID_ROW_DIRECTORIES = (*EVENT_DIRECTORIES, "items", "users", "tag_names")
DIRECTORIES = (*VALID_ROW_DIRECTORIES, "descriptions", "rejected", "snapshots", "additions")
QUARANTINE = "quarantine"  # the parent of a second set of DIRECTORIES, for refused deliveries
IdType = Literal["integer", "text"]
Span = tuple[int, int]
RECOVERY_HINT = (
    "Restore it from a backup. Or move its directory aside and run again: the source is read "
    "again, and the moved directory keeps the rows of files that the source no longer has."
)


class Part(BaseModel):
    """One Parquet file of the lake."""

    path: str
    """The path, relative to the lake. Its parent directory names the table."""
    rows: int
    ids: dict[str, IdType]
    """The type of each id column that is not all null."""
    columns: list[str] = []
    digest: str | None = None
    """A hash of its bytes, to detect corruption."""
    span: Span | None = None
    """Its first and last time, in microseconds since 1970."""
    untimed_rows: int = 0
    """The number of rows whose time is null or absent."""
    rating_counts: list[tuple[float, int]] | None = None
    """Each distinct rating with its count. None if there are no ratings, or very many."""

    @property
    def directory(self) -> str:
        return self.path.split("/")[-2]


class LakeFile(SourceFile):
    """A file of the source, with the parts that hold its rows."""

    day_first: bool | None = None
    encoding: str | None = None
    """The codec that it was decoded with. None if it is not text, or that was not recorded."""
    declared_types: dict[str, DeclaredType] = {}
    """The types that a typed file gives its attributes, which its parts store as text."""
    timezone: str = "UTC"
    """The `timezone` setting that its stored times reflect."""
    has_local_times: bool | None = None
    """Whether its times depend on that setting. None if that was not recorded."""
    repeated: int = 0
    """The number of rows removed because a newer file repeats or restates them."""
    erased: int = 0
    """The number of valid rows removed or skipped because their user is erased."""
    bad_rows: int = 0
    """The number of rejected rows that were meant as data."""
    ends_mid_row: bool = False
    is_cumulative: bool = True
    """False if it did not repeat the latest events of the version before it, as a delta does."""
    inherited_from: str | None = None
    """The path of another file whose events it took over. Its own are listed in `additions`."""
    may_have_hex_ids: bool = False
    """Whether a migration still has to check its id columns against the source's."""
    withheld_days: list[int] = []
    """The days whose events are left out, because an earlier delivery was refused for them."""
    table_prefix: str | None = None
    """For a snapshot of a Delta or Iceberg table, the table's directory within the source."""
    data_files: list[str] = []
    """The fingerprints of the snapshot's data files, if its parts hold all of their rows."""
    is_purged: bool = False
    """Whether its events were purged from a Delta or Iceberg table, rather than deleted."""
    parts: list[Part] = []
    is_new: bool = Field(default=False, exclude=True)
    """Whether its parts were just written, and are not yet merged with the others. Not stored."""
    is_superseded: bool = Field(default=False, exclude=True)
    """Whether its content has left the source since the last extract. Not stored."""
    invalid_values: dict[int, str] = Field(default={}, exclude=True)
    """The unparsable value in each of its first bad lines, for error messages. Not stored."""
    binary_columns: list[str] = Field(default=[], exclude=True)
    """A copy of `Table.binary_columns`. Not stored."""

    def count_rows(self, *directories: str) -> int:
        """Returns the number of its rows in the given directories of the lake."""
        return sum(part.rows for part in self.parts if part.directory in directories)

    @property
    def event_parts(self) -> list[Part]:
        return [part for part in self.parts if part.directory in EVENT_DIRECTORIES and part.rows]

    @property
    def event_count(self) -> int:
        return self.count_rows(*EVENT_DIRECTORIES)

    @property
    def span(self) -> Span | None:
        """The first and last time of its events, in microseconds since 1970, if they have times."""
        spans = [part.span for part in self.event_parts if part.span]
        return (min(first for first, _ in spans), max(last for _, last in spans)) if spans else None


class QuarantinedDelivery(BaseModel):
    """Files that a gate refused. Their rows are stored, but are in no table of the lake."""

    id: str
    refused_at: datetime
    gate: str
    detail: str
    files: list[LakeFile]
    day_digests: dict[int, int] = {}
    """If it was refused for certain days, a hash of each such day's events."""
    is_discarded: bool = False
    """A discarded delivery has no rows. Its record keeps later deliveries from restoring them."""


class Snapshot(BaseModel):
    """The merged table of the items, or of the users, as it was at one time."""

    taken: datetime
    digest: str
    part: Part


class LakeManifest(BaseModel):
    """The lake's files and parts, and what extracts have learned about the data."""

    format: int = FORMAT
    source: MaskedUrl | None = None
    reading: str = ""
    """A digest of the settings that the files were read with. If empty, all are read again."""
    gate_settings: str = ""
    """A digest of the settings that the quarantined deliveries were checked with."""
    files: list[LakeFile] = []
    quarantine: list[QuarantinedDelivery] = []
    roles: dict[str, str] = {}
    id_types: dict[str, IdType] = {}
    has_unique_event_ids: bool = True
    """False once a detected `event_id` column has been seen to name two different events."""
    feed_modes: dict[str, FeedMode | Literal["snapshot so far", "delta so far"]] = {}
    """The mode of each feed of items or users. It is provisional until deliveries show it."""
    event_types: list[str] = []
    event_weights: dict[str, float] = {}
    void_statuses: list[str] = []
    """The stored statuses that mean that an event is no purchase."""
    completion_scale: int = 1
    """The stored `completion` of a complete play: 1 or 100."""
    unrated: list[float] = []
    """The rating values that mean that there is no rating."""
    scale: tuple[float, float] | None = None
    """The lowest and the highest rating."""
    rating_range: tuple[float, float] | None = None
    """The bounds of a valid rating. None if no rating is outside them."""
    latest: datetime | None = None
    """The latest valid time of an event. None if no event is later."""
    snapshots: dict[str, list[Snapshot]] = {}
    set_aside: dict[str, list[Part]] = {}
    """Rows rejected by checks of a whole table, such as ratings far off the scale."""

    @classmethod
    def parse(cls, text: bytes) -> Self:
        stored = json.loads(text)
        if stored["format"] > FORMAT:
            raise InputError("The lake was written by a newer nightly-recs. Upgrade to use it.")
        return cls.model_validate(stored)

    @classmethod
    def load(cls, lake: Path) -> Self:
        """Reads the lake's manifest, or returns an empty one for a new lake."""
        if manifest := files.read_with_backup(lake / "manifest.json", cls.parse, RECOVERY_HINT):
            return manifest
        if any(files.list_matching(lake / name, files.PART_NAME) for name in DIRECTORIES):
            raise CorruptionError(f"{lake / 'manifest.json'} is missing. {RECOVERY_HINT}")
        return cls()

    @property
    def is_anonymous(self) -> bool:
        """Whether there are events, and no file of them has a user column."""
        files = [file for file in self.files if file.kind == "interactions" and file.event_parts]
        return bool(files) and not any("user" in file.roles for file in files)

    @property
    def pending_deliveries(self) -> list[QuarantinedDelivery]:
        """The quarantined deliveries that are neither accepted nor discarded."""
        return [delivery for delivery in self.quarantine if not delivery.is_discarded]

    def list_files(self) -> list[LakeFile]:
        """Returns the accepted files, and then the quarantined ones."""
        return [*self.files, *chain(*(delivery.files for delivery in self.quarantine))]

    def list_parts(self) -> list[Part]:
        """Returns every part: those of the files, of `set_aside` and of the snapshots."""
        snapshots = [snapshot.part for history in self.snapshots.values() for snapshot in history]
        file_parts = [file.parts for file in self.list_files()]
        return [*chain(*file_parts, *self.set_aside.values()), *snapshots]

    def commit(self, lake: Path) -> None:
        """Makes new parts durable, then swaps the manifest atomically."""
        committed = {part.path for part in LakeManifest.load(lake).list_parts()}
        new_paths = [lake / part.path for part in self.list_parts() if part.path not in committed]
        for path in filter(Path.exists, (*new_paths, *{path.parent for path in new_paths})):
            files.flush(path)
        files.write_with_backup(lake / "manifest.json", self.model_dump_json())
