"""The files that a source lists, the suffixes of known formats, and temporary files."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import IO
from uuid import uuid4

from recsys_tasks.errors import InputError

WORKBOOKS = {".xlsx", ".xlsm", ".xls", ".ods"}
PARQUET = {".parquet", ".pq"}
JSON = {".jsonl", ".ndjson", ".json"}
TEXT = {".csv", ".tsv", ".tab", ".psv", ".txt", ".dat", ".data", ".inter", ".item", ".user"}
DATA = TEXT | WORKBOOKS | PARQUET | JSON | {".zip"}
COMPRESSED = re.compile(r"\.(gz|bz2|xz)$", re.IGNORECASE)
# What logrotate appends to a name: `events.csv.1` or `events.csv-20240131`.
ROTATED = re.compile(r"(?<=[a-z]{2})(\.\d+|[-._]\d[-\d_]{7,})$", re.IGNORECASE)
TAR = {".tar", ".tgz"}
# Formats that are recognised but not supported.
UNSUPPORTED = {".tbz2", ".txz", ".zst", ".lz4", ".7z", ".rar", ".avro", ".orc", ".feather"}


@dataclass(frozen=True)
class TableMetadata:
    """What a database tells of a table without its rows being fetched."""

    name: str
    columns: list[str]
    is_view: bool
    foreign_keys: tuple[tuple[str, str, str], ...]
    """The column, referenced table and referenced column of each declared foreign key."""
    sample_size: int
    fetch_sample: Callable[[], Path]
    """Writes its first `sample_size` rows, in the entry's format."""
    count_rows: Callable[[], int]


@dataclass(frozen=True)
class Entry:
    """One file of a source. Nothing is fetched or unpacked until `fetch` is called."""

    name: str
    stamp: str | None
    """Changes whenever the content does. None if the content must be read to detect a change."""
    fetch: Callable[[], Path]
    format: str = ""
    """The real suffix of a file that this program wrote. Such text is UTF-8, with commas."""
    modified: float | None = None
    """When it was last written, in seconds since 1970, if the source gives that."""
    is_queried: bool = False
    """Whether a query in the config reads it."""
    is_unused: bool = False
    """Whether its name or `ignore` rules it out as data. It is listed, and never fetched."""
    get_source_encoding: Callable[[], str] | None = None
    """Returns the legacy encoding of the source, for a file too short to show its own."""
    metadata: TableMetadata | None = None
    """The database table that it is, or is a slice of. It is fetched only if it is used."""
    digest: str | None = None
    """Identifies the content, in place of a hash of the fetched bytes."""

    @property
    def suffix(self) -> str:
        return self.format or get_suffix(self.name)


@dataclass(frozen=True)
class TemporaryFiles:
    """A temporary directory for fetched and unpacked files.

    It names the files itself, so that an archive cannot choose where its members are written.
    """

    directory: Path
    max_gb: float

    def path(self) -> Path:
        """Return a new, unused path in the directory."""
        return self.directory / uuid4().hex

    def check_size(self, name: str, size: int) -> None:
        """Raise InputError if `size` bytes is more than the limit."""
        if size > self.max_gb * 1e9:
            raise InputError(
                f"{name} comes to more than {self.max_gb:g} GB. "
                "If that is right, raise max_unpacked_gb under [input]."
            )

    def save(self, name: str, blocks: Iterable[bytes]) -> Path:
        """Write the blocks to a new file, within the size limit, and returns its path."""
        path = self.path()
        try:
            with path.open("wb") as file:
                for block in blocks:
                    self.check_size(name, file.tell() + len(block))
                    file.write(block)
        except Exception:
            path.unlink(missing_ok=True)  # Otherwise each retry of a download would use more disk.
            raise
        return path

    def copy(self, name: str, stream: IO[bytes]) -> Path:
        """Write the stream to a new file, within the size limit, and returns its path."""
        return self.save(name, iter(lambda: stream.read(8 << 20), b""))


def get_suffix(name: str) -> str:
    """Return the lower-case suffix, ignoring compression and rotation: `.csv` for `a.CSV.1.gz`."""
    return PurePosixPath(strip_rotation(name).lower()).suffix


def strip_rotation(name: str) -> str:
    """Return the name without a compression suffix, and without a rotation number after that."""
    name = COMPRESSED.sub("", name)
    original = ROTATED.sub("", name)
    return original if PurePosixPath(original.lower()).suffix in DATA else name


def is_sheet(name: str) -> bool:
    """Return whether the name is that of a workbook's sheet, such as `shop.xlsx/orders`."""
    return get_suffix(PurePosixPath(name).parent.name) in WORKBOOKS


def matches_any_pattern(name: str, patterns: Iterable[str]) -> bool:
    """Return whether a name or glob matches the file, or a directory or archive around it."""
    return any(
        f"/{pattern.strip('/')}/" in f"/{name}/"
        or fnmatchcase(f"/{name}/", f"*/{pattern.strip('/')}/*")
        for pattern in patterns
    )
