"""File helpers, chiefly atomic writes: a crash or power cut leaves the old or the new content."""

import os
import re
import shutil
import stat
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from recsys_tasks.errors import CorruptionError

# NumPy, polars and DuckDB report a full disk only in the message, with no error number.
DISK_FULL_MESSAGE = re.compile(
    r"No space left|not enough space|quota exceeded|File too large|\d+ requested and \d+ written"
)
IS_WINDOWS = os.name == "nt"
DATABASE = "recsys.duckdb"
# The patterns of the names that the product generates. A user's own file is unlikely to match.
PART_NAME = r"[0-9a-f]{32}\.parquet"
RUN_NAME = r"\d{5,}-\d{8}T\d{6}"
RELEASE_NAME = r"\d{8}T\d{6}-[0-9a-f]{6}"
HISTORY_NAME = rf"\d{{4}}-\d\d-\d\d_{RUN_NAME}_\d+\.(parquet|draft)"


def is_disk_full(error: BaseException) -> bool:
    return bool(DISK_FULL_MESSAGE.search(str(error)))


def flush(path: Path) -> None:
    """Forces a file, or a folder's list of names, onto the disk. On Windows it must be writable."""
    if IS_WINDOWS and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if IS_WINDOWS else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def replace(draft: Path, target: Path, mode: int | None = None) -> None:
    """Atomically replaces `target` with `draft`, and flushes the change to the disk."""
    flush(draft)
    if mode is not None:
        draft.chmod(mode)
    make_writable(target)
    draft.replace(target)
    flush(target.parent)


def make_writable(path: Path) -> None:
    """Makes a file writable on Windows, which neither deletes nor replaces a read-only file."""
    if IS_WINDOWS and path.is_file() and not path.is_symlink():
        path.chmod(path.stat().st_mode | stat.S_IWRITE)


def remove_directory(directory: Path) -> None:
    """Removes a folder, read-only files included. Whatever cannot be removed is left."""
    for path in directory.rglob("*"):
        with suppress(OSError):
            make_writable(path)
    shutil.rmtree(directory, ignore_errors=True)


def relative(path: Path | str, start: Path) -> str:
    """Returns `path` relative to `start`, or the absolute path if there is no relative one."""
    try:
        return os.path.relpath(path, start)
    except ValueError:  # on Windows, no relative path leads to another drive
        return str(Path(path).absolute())


def write_text(path: Path, text: str) -> None:
    """Writes a UTF-8 file atomically, and creates its folder if needed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(path.name + ".draft")
    draft.write_text(text, encoding="utf-8")
    replace(draft, path)


def write_with_backup(path: Path, text: str) -> None:
    """Writes a file and a backup beside it. It is for small files that the workspace depends on."""
    write_text(path, text)
    try:
        write_text(backup_path(path), text)
    except OSError:  # the file itself is written, and an outdated backup is worse than none
        backup_path(path).unlink(missing_ok=True)


def read_with_backup[T](path: Path, parse: Callable[[bytes], T], remedy: str) -> T | None:
    """Parses a file, or its backup if the file is damaged or missing.

    Returns None if neither exists. If no copy can be parsed, raises DamagedError with `remedy` as
    advice.
    """
    copies = [copy for copy in (path, backup_path(path)) if copy.exists()]
    for copy in copies:
        try:
            return parse(copy.read_bytes())
        except ValueError, KeyError, TypeError:
            continue
    if copies:
        raise CorruptionError(f"{path} is damaged, or was not written by nightly-recs. {remedy}")
    return None


def backup_path(path: Path) -> Path:
    return path.with_name(path.name + ".spare")


def list_matching(directory: Path, pattern: str) -> list[Path]:
    """Returns the sorted paths in a folder whose names match the regular expression.

    Callers use it to find the product's own files and leave the user's files alone.
    """
    return sorted(path for path in directory.glob("*") if re.fullmatch(pattern, path.name))


def link(source: str, target: str) -> None:
    """Gives a file a second name, or copies it if the file system cannot do that."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)
