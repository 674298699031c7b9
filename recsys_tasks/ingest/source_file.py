"""What is known about one file of the source: its identity, its table and its column roles."""

from typing import Literal

from pydantic import BaseModel

from recsys_tasks.ingest.settings import TableType

# When a file is overwritten, its old rows stay in the lake under the name FILE/until TIME.
OVERWRITTEN_MARKER = "/until "
FileState = Literal[
    "read",
    "unchanged",
    "vanished",
    "earlier",
    "duplicate",
    "skipped",
    "joined",
    "queried",
    "quarantined",
    "discarded",
]


class Join(BaseModel, frozen=True):
    """A many-to-one join that adds columns to a file's rows."""

    column: str
    """The foreign key: a column of the file, or one that an earlier join added."""
    series: tuple[str, ...]
    """The series of the files that hold the referenced table."""
    key: str
    is_required: bool = True
    """Whether it leads to the user or the item, without which the row is no event."""
    columns: dict[str, str] = {}
    """The referenced table's column for each added column."""


class SourceFile(BaseModel):
    """A file, a sheet of a workbook, or a slice of a database table."""

    name: str
    stamp: str | None
    """A marker of change, such as the size and modification time. None if the source has none."""
    digest: str
    """A hash of the content."""
    columns: list[str]
    is_descriptive: bool = False
    """Whether it has text, or one row for each id, as a file of attributes does."""
    kind: TableType | None = None
    """The table that it belongs to."""
    roles: dict[str, str] = {}
    """The column of each role. Empty if the file is not used."""
    weight_unit: Literal["quantity", "other"] | None = None
    """Whether the weight column counts units bought. None if only its header can tell."""
    event_type: str | None = None
    """The type of all its events, where its name gives that."""
    joins: tuple[Join, ...] = ()
    item_separator: str | None = None
    """What separates the ids in a cell of the item column, if a cell may hold several."""
    state: FileState = "read"
    """What the last extract did with it."""
    modified: float = 0
    """When this content was written, in seconds since 1970."""
    itemless: dict[str, int] = {}
    """The number of rows of each event type that never has an item, such as `session_start`."""
    orders: list[str] = []
    """The digests of the files that its joined columns came from."""

    @property
    def is_present(self) -> bool:
        """Return whether the source still has this content."""
        return self.state not in ("vanished", "earlier")

    @property
    def path(self) -> str:
        """Return the name that the file has, or had, in the source."""
        return self.name.partition(OVERWRITTEN_MARKER)[0]
