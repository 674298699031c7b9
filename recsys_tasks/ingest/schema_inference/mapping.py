"""The result of schema inference, and what earlier runs contribute to it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from types import MappingProxyType
from typing import Literal

from recsys_tasks.ingest.schema_inference.table_profile import TableProfile, get_layout
from recsys_tasks.ingest.settings import TableType
from recsys_tasks.ingest.source_file import Join, SourceFile


@dataclass(frozen=True)
class FileMapping:
    """How one file is read. The fields are those of `SourceFile` with the same names."""

    kind: TableType | None = None
    roles: Mapping[str, str] = field(default_factory=dict)
    event_type: str | None = None
    joins: tuple[Join, ...] = ()
    item_separator: str | None = None
    weight_unit: Literal["quantity", "other"] | None = None
    is_descriptive: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "roles", MappingProxyType(dict(self.roles)))

    @classmethod
    def from_file(cls, file: SourceFile) -> FileMapping:
        return cls(**{item.name: getattr(file, item.name) for item in fields(cls)})

    def apply_to(self, file: SourceFile) -> None:
        for item in fields(self):
            setattr(file, item.name, getattr(self, item.name))
        file.roles = dict(self.roles)


@dataclass(frozen=True)
class TableMapping:
    """How each file of a source is read, by its name. A file that is not listed has no roles."""

    files: Mapping[str, FileMapping]

    def __post_init__(self) -> None:
        object.__setattr__(self, "files", MappingProxyType(dict(self.files)))

    def apply_to(self, file: SourceFile) -> None:
        self.files.get(file.name, FileMapping()).apply_to(file)


@dataclass
class SourceHistory[F: SourceFile]:
    """The files that the workspace has read before, and what it learned from them."""

    files: Sequence[F]
    current_files: Sequence[F]
    """The files that were read with the current settings."""
    deleted_files: Sequence[F]
    """The files that have left the source, but whose rows stay."""
    roles: dict[str, str]
    """The roles of the interactions."""
    types_with_items: list[str]
    """The event types that have been seen with an item."""

    def list_similar_files(self, table: TableProfile, kind: TableType | None) -> list[F]:
        """Return the earlier files of `kind` that have the columns of `table`."""
        return [
            file for file in self.files if (file.kind, get_layout(file)) == (kind, table.layout)
        ]

    def get_roles(self, table: TableProfile, kind: TableType) -> dict[str, str]:
        """Return the roles that `kind` had before, preferring files with the columns of `table`.

        The title is left out so that it is inferred again, since no id or event depends on it.
        """
        roles = dict(self.roles) if kind == "interactions" else {}
        for file in self.list_similar_files(table, kind):
            roles |= file.roles
        roles.pop("title", None)
        return roles
