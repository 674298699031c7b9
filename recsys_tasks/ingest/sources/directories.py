"""Lists a local file, directory or glob as entries."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from recsys_tasks.common.export_marks import is_export
from recsys_tasks.common.files import DATABASE, PART_NAME, RELEASE_NAME, RUN_NAME
from recsys_tasks.errors import InputError
from recsys_tasks.ingest.settings import InputSettings
from recsys_tasks.ingest.source_entry import Entry, TemporaryFiles
from recsys_tasks.ingest.sources.lakehouse.detection import (
    MARKER_DIRECTORIES,
    create_partial_table_error,
    is_metadata_file,
    is_parquet_file,
    is_plain_parquet,
    is_table_directory,
    replace_table_files,
)
from recsys_tasks.ingest.sources.lakehouse.file_tree import FileTree
from recsys_tasks.ingest.vocabulary.file_names import is_data_file

# The files of a workspace, which are skipped if its directory is also the source.
WORKSPACE_FILE = re.compile(
    rf"(workspace|erased|lake/manifest|lake/undo)\.json(\.spare)?|lake/[\w/]+/{PART_NAME}"
    rf"|lock|{DATABASE}|exported/\w+\.log"
    rf"|(runs/|history/[\d-]+_){RUN_NAME}.*|(releases|kept)/{RELEASE_NAME}.*"
    rf"|cache/sentences/\w+/{PART_NAME}"
)


def list_local_files(
    source: str, settings: InputSettings, temporary_files: TemporaryFiles
) -> list[Entry]:
    """Return an entry for each file of `source`, excluding the files of the workspace."""
    workspace = temporary_files.directory.parent.parent.resolve()
    path = Path(source)
    if path.is_file() and not is_metadata_file(path.as_posix()):
        require_plain_files([path])
        return [_create_file_entry(path.name, path)]
    if path.is_dir():
        # The workspace may lie inside the source, as with `recsys run .`.
        root = path
        paths = list(_walk_files(path, workspace))
        table_paths = []
    elif path.is_file():
        root = path.parent.parent
        paths = [path]
        table_paths = [root]
    else:
        root = next(directory for directory in path.parents if directory.is_dir())
        pattern = str(path.relative_to(root))
        matched_names = glob.glob(pattern, root_dir=root, recursive=True)  # noqa: PTH207
        paths = sorted(
            {file for name in matched_names for file in _walk_files(root / name, workspace)}
        )
        if not paths:
            raise InputError(f"The source {source} does not exist.")
        table_paths = [table for table in _find_parent_tables(paths) if table.is_relative_to(root)]
    paths_by_name = {
        file.relative_to(root).as_posix(): file
        for file in paths
        if not (
            file.is_relative_to(workspace)
            and WORKSPACE_FILE.fullmatch(file.relative_to(workspace).as_posix())
        )
    }
    entries = [
        _create_file_entry(name, file)
        if is_data_file(name, settings) and file.is_file() and not is_export(file)
        else Entry(name, None, Path, is_unused=True)
        for name, file in paths_by_name.items()
    ]
    file_names = paths_by_name.keys() | {
        file.relative_to(root).as_posix()
        for table_path in table_paths
        for file in _walk_files(table_path, workspace)
    }
    tree = FileTree(root.name, file_names, root.joinpath)
    entries = replace_table_files(entries, tree, settings, temporary_files)
    require_plain_files(root / entry.name for entry in entries if is_plain_parquet(entry))
    return entries


def require_plain_files(paths: Iterable[Path]) -> None:
    """Raise InputError if one of the absolute `paths` is a data file of a table."""
    for table_path in _find_parent_tables(path for path in paths if is_parquet_file(path.name)):
        raise create_partial_table_error(str(table_path), "The path")


def _find_parent_tables(paths: Iterable[Path]) -> list[Path]:
    """Return the directories of the tables that contain any of `paths`."""
    directories = {path.parent for path in paths}
    if not directories:
        return []
    from fsspec.implementations.local import LocalFileSystem

    directories = directories.union(*(directory.parents for directory in directories))
    return sorted(
        path for path in directories if is_table_directory(LocalFileSystem(), path.as_posix())
    )


def _walk_files(path: Path, workspace: Path) -> Iterator[Path]:
    """Yield the files at or under `path`, skipping hidden directories and nested workspaces.

    A directory that marks a table is yielded too, since it may be hidden or empty.
    """
    if not path.is_dir():
        yield from filter(Path.is_file, [path])
        return
    for directory_name, subdirectories, file_names in os.walk(path, onerror=_raise_listing_error):
        directory = Path(directory_name)
        has_lake = (directory / "lake" / "manifest.json").exists()
        if directory != path and (directory.resolve() == workspace or has_lake):
            subdirectories.clear()
            continue
        yield from (directory / name for name in subdirectories if name in MARKER_DIRECTORIES)
        subdirectories[:] = [name for name in subdirectories if not name.startswith(".")]
        yield from (directory / name for name in file_names)
        yield from filter(Path.is_symlink, (directory / name for name in subdirectories))


def _raise_listing_error(error: OSError) -> None:
    """Raise InputError for a directory that cannot be listed, unless it is `lost+found`."""
    if not str(error.filename).endswith("lost+found"):
        raise InputError(f"{error.filename} cannot be read: {error.strerror}.")


def _create_file_entry(name: str, path: Path) -> Entry:
    if not os.access(path, os.R_OK):
        raise InputError(f"{path} cannot be read: permission denied.")
    status = path.stat()
    fingerprint = f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
    return Entry(name, fingerprint, lambda: path, modified=status.st_mtime)
