"""Access to the files of a table by name, whether they are local, in a bucket or in an archive.

The table libraries only ever get local paths. So every store needs one set of credentials, a copied
table is read from its copy, and a table's metadata cannot direct a request anywhere else.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

from recsys_tasks.common.urls import strip_query
from recsys_tasks.errors import InputError
from recsys_tasks.ingest.source_entry import TemporaryFiles


@dataclass(frozen=True)
class FileTree:
    """The files under the root of a source. Their names are those of its entries."""

    root_name: str
    """The entry name for a table at the root."""
    file_names: Collection[str]
    """Includes the files of a table that the source's glob matches only in part."""
    fetch: Callable[[str], Path]
    """Returns a local path, even for a file that was committed after the listing."""


@dataclass(frozen=True)
class TableDirectory:
    """The files of one table. Their names are relative to `prefix`."""

    tree: FileTree
    prefix: str
    """The table's directory in `tree`, with a trailing slash. Empty for the root."""
    file_names: list[str]
    temporary_files: TemporaryFiles
    _fetched_paths: dict[str, Path] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.prefix.removesuffix("/") or self.tree.root_name

    def fetch(self, file_name: str) -> Path:
        """Return the local path of `file_name`, which is downloaded at most once."""
        self.require_inside(file_name)
        if file_name not in self._fetched_paths:
            path = self.tree.fetch(self.prefix + file_name)
            if not path.exists():
                raise FileNotFoundError(file_name)
            self._fetched_paths[file_name] = path
        return self._fetched_paths[file_name]

    def release(self, file_name: str) -> None:
        """Delete the temporary copy of the fetched `file_name`, if it has one."""
        path = self._fetched_paths.pop(file_name)
        if path.parent == self.temporary_files.directory:
            path.unlink()

    def require_inside(self, file_name: str) -> None:
        """Raise InputError if `file_name`, from the table's metadata, is outside its directory."""
        path = PureWindowsPath(file_name)  # This accepts the separators and roots of any system.
        if path.anchor or ".." in path.parts or ":/" in file_name:
            raise InputError(
                f"The table {self.name} references {strip_query(file_name)}, which is outside its "
                "directory and is not read. Rewrite or deep-clone the table into one directory."
            )
