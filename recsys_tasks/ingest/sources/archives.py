"""Unpacks archives, workbooks and compressed files into one entry for each table."""

import lzma
import tarfile
import time
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Lock
from typing import IO

from recsys_tasks.errors import InputError
from recsys_tasks.ingest.settings import InputSettings
from recsys_tasks.ingest.source_entry import (
    COMPRESSED,
    TAR,
    UNSUPPORTED,
    WORKBOOKS,
    Entry,
    TemporaryFiles,
    get_suffix,
    matches_any_pattern,
)
from recsys_tasks.ingest.sources.lakehouse.detection import replace_table_files
from recsys_tasks.ingest.sources.lakehouse.file_tree import FileTree
from recsys_tasks.ingest.vocabulary.file_names import is_data_file

ARCHIVES = {".zip", *TAR}
CORRUPTION_ERRORS = (
    EOFError,
    RuntimeError,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
)


def unpack_entry(
    entry: Entry, settings: InputSettings, temporary_files: TemporaryFiles
) -> list[Entry]:
    """Return the tables in `entry`: an archive's members, a workbook's sheets, or itself."""
    if entry.is_unused or entry.format:
        return [entry]
    if entry.suffix in UNSUPPORTED:
        raise InputError(f"{entry.name}: {entry.suffix} is not read. Unpack or convert it first.")
    if COMPRESSED.search(entry.name) or entry.suffix == ".tgz":
        entry = replace(entry, fetch=partial(_decompress_to_file, entry, temporary_files))
    if entry.suffix in ARCHIVES:
        members = _list_members(entry, settings, temporary_files)
        return [
            table for member in members for table in unpack_entry(member, settings, temporary_files)
        ]
    if entry.suffix in WORKBOOKS:
        from recsys_tasks.ingest.readers.workbooks import list_sheets

        return [
            sheet
            for sheet in list_sheets(entry, temporary_files)
            if not matches_any_pattern(sheet.name, settings.ignore)
        ]
    return [entry]


@contextmanager
def open_decompressed(entry: Entry) -> Iterator[IO[bytes]]:
    """Open `entry` as a byte stream, decompressed according to the suffix of its name."""
    import fsspec

    compression = "gzip" if entry.suffix == ".tgz" else fsspec.utils.infer_compression(entry.name)
    path = entry.fetch()
    with (
        _explain_unpack_errors(entry.name),
        fsspec.filesystem("file").open(path, compression=compression) as stream,
    ):
        yield stream


def _decompress_to_file(entry: Entry, temporary_files: TemporaryFiles) -> Path:
    with open_decompressed(entry) as stream:
        return temporary_files.copy(entry.name, stream)


def _list_members(
    entry: Entry, settings: InputSettings, temporary_files: TemporaryFiles
) -> list[Entry]:
    """Return an entry for each member of the zip or tar archive `entry`."""
    import fsspec

    protocol = "tar" if entry.suffix in TAR else "zip"
    path = entry.fetch()
    with _explain_unpack_errors(entry.name):
        archive = fsspec.filesystem(protocol, fo=path.open("rb"), skip_instance_cache=True)
        members = archive.find("", detail=True)
    data_members = {name: info for name, info in members.items() if is_data_file(name, settings)}
    temporary_files.check_size(entry.name, sum(info["size"] for info in data_members.values()))
    if nested_archives := [name for name in data_members if get_suffix(name) in ARCHIVES]:
        raise InputError(
            f"{entry.name} contains another archive, {nested_archives[0]}. Unpack it first."
        )
    read_lock = Lock()  # The members share one file offset.

    def fetch_member(name: str) -> Path:
        with read_lock, _explain_unpack_errors(entry.name), archive.open(name) as stream:
            return temporary_files.copy(entry.name, stream)

    def fetch_entry(entry_name: str) -> Path:
        if entry_name not in member_names:
            raise FileNotFoundError(entry_name)
        return fetch_member(member_names[entry_name])

    member_names = {f"{entry.name}/{name.removeprefix('./')}": name for name in members}
    entries = [
        Entry(
            entry_name,
            f"{info['size']}:{info['CRC']}" if protocol == "zip" else None,
            partial(fetch_member, name),
            modified=time.mktime(info["date_time"] + (0, 0, 0))
            if protocol == "zip"
            else info["mtime"],
            is_unused=name not in data_members,
        )
        for entry_name, name in member_names.items()
        for info in [members[name]]
    ]
    tree = FileTree(entry.name, member_names, fetch_entry)
    return replace_table_files(entries, tree, settings, temporary_files)


@contextmanager
def _explain_unpack_errors(name: str) -> Iterator[None]:
    """Convert the errors of the corrupt archive `name` to InputError."""
    try:
        yield
    except (*CORRUPTION_ERRORS, OSError) as error:
        if getattr(error, "errno", None):  # An I/O error, not corrupt content.
            raise
        raise InputError(
            f"{name} cannot be unpacked: it is truncated, corrupt or encrypted."
        ) from None
