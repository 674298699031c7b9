"""A reading: the roles that one table, with the tables that it references, would have."""

from dataclasses import dataclass, field

from recsys_tasks.ingest.questions import Question
from recsys_tasks.ingest.schema_inference.column_profile import ColumnProfile
from recsys_tasks.ingest.schema_inference.references import Reference
from recsys_tasks.ingest.schema_inference.table_profile import TableProfile
from recsys_tasks.ingest.settings import TableType

FIXED_SCORE = float("inf")  # the score of a role from the config or an earlier run


@dataclass(frozen=True)
class ColumnPath:
    """A `column` of `table`, which is reached from a reading's own table through `references`."""

    table: TableProfile
    column: str
    references: tuple[Reference, ...] = ()

    @property
    def profile(self) -> ColumnProfile:
        return self.table[self.column]

    @property
    def label(self) -> str:
        """The column's name once it is joined, such as `customer_id (of orders)`."""
        return f"{self.column} (of {self.table.series[0]})" if self.references else self.column

    def list_joined_columns(self, reference: Reference) -> list[ColumnPath]:
        """Return the paths to the columns that `reference`, which starts here, gives."""
        return [
            ColumnPath(reference.table, column, (*self.references, reference))
            for column in reference.table.columns
            if column != reference.key
        ]


@dataclass(eq=False)
class Reading:
    """The column of each role, if `table` were of the given `kind`, and what remains unclear."""

    table: TableProfile
    kind: TableType
    paths: list[ColumnPath]
    """All columns that could have a role: the table's own, and then the joined ones."""
    roles: dict[str, ColumnPath] = field(default_factory=dict)
    scores: dict[str, float] = field(default_factory=dict)
    missing_roles: list[str] = field(default_factory=list)
    """The roles that the table needs, or that the config names, and that no column has."""
    questions: list[Question] = field(default_factory=list)
    has_quantities: bool = False
    """Whether the price times the weight was seen to equal the amount."""

    def assign(self, role: str, path: ColumnPath, score: float) -> None:
        self.roles[role] = path
        self.scores[role] = score

    def list_free_paths(self) -> list[ColumnPath]:
        """Return the columns that have no role."""
        return [path for path in self.paths if path not in self.roles.values()]

    def get_column(self, role: str, table: TableProfile) -> str | None:
        """Return the column that has `role`, if it is one of `table`."""
        path = self.roles.get(role)
        return path.column if path and path.table is table else None

    def is_attribute(self, path: ColumnPath) -> bool:
        """Return whether the column describes the user or the item, and not the event."""
        table = path.table
        order_column = self.get_column("order", table)
        is_determined = (
            table.is_determined_by(path.column, self.get_column(role, table), order_column)
            for role in ("item", "user")
        )
        return path.profile.distinct_count > 1 and any(is_determined)
