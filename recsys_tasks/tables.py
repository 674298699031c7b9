"""The registry of every table that a run writes or the warehouse shows.

Publishing, audits, history, erasure, rollback, exports and the docs all read it, so a table that is
added here cannot be missed by any of them. Columns are described in the warehouse's
`comments.toml`.
"""

from dataclasses import dataclass

# The warehouse's schemas: three that users query, and one that only views read.
MAIN, NAMED, NAMED_HISTORY, STORED = "main", "lists", "list_history", "stored"
NAMED_PREFIX = "lists-"


@dataclass(frozen=True)
class Table:
    """A table or view: its name, its description and its schema in the warehouse."""

    name: str
    row: str  # what one row is; this is the table's comment in the warehouse
    schema: str = MAIN
    unique: tuple[str, ...] = ()  # the columns that identify a row, if any do

    @property
    def primary_key(self) -> tuple[str, ...]:
        return self.unique

    @property
    def directory(self) -> str:
        """The name of the folder in which a run keeps the table's files."""
        return NAMED_PREFIX + self.name if self.schema == NAMED else self.name


@dataclass(frozen=True, kw_only=True)
class ListTable(Table):
    """A table of ranked lists of items. Each row has a `rank` and a `score`.

    No list spans two Parquet files, and a file holds the lists of one model.
    """

    keys: tuple[str, ...]  # the columns that identify a list
    item: str = "item_id"  # the column of the listed item
    has_reasons: bool = False  # whether it has `reason` and, for users, `because_item_id`
    kind: str | None = None  # of a named list

    @property
    def primary_key(self) -> tuple[str, ...]:
        return *self.keys, "rank"

    @property
    def is_for_users(self) -> bool:
        return "user_id" in self.keys


RECOMMENDATIONS = ListTable(
    "recommendations",
    "A served recommendation. Lists are filled up from fallbacks to top_n.",
    keys=("user_id",),
    has_reasons=True,
)
OTHER_MODELS = ListTable(
    "other_models",
    "A recommendation by a model that is not served. Query model_recommendations.",
    STORED,
    keys=("model", "user_id"),
)
SIMILAR_ITEMS = ListTable(
    "similar_items",
    "An item's neighbour, by one model.",
    keys=("model", "item_id"),
    item="similar_item_id",
)
POPULAR_ITEMS = ListTable(
    "popular_items", "An entry of a list for visitors with no history.", keys=("list", "segment")
)
ITEMS = Table(
    "items", "An item, with its given attributes and its statistics.", unique=("item_id",)
)
USERS = Table(
    "users", "A user, with their given attributes and their statistics.", unique=("user_id",)
)
USER_ITEMS = Table("user_items", "What a user did with an item.", unique=("user_id", "item_id"))
REJECTED_ROWS = Table("rejected_rows", "A row of the source that was not used.")

# Each run writes these as Parquet, and the warehouse copies those of the served run.
RUN_TABLES = [
    RECOMMENDATIONS,
    OTHER_MODELS,
    SIMILAR_ITEMS,
    POPULAR_ITEMS,
    ITEMS,
    USERS,
    USER_ITEMS,
    REJECTED_ROWS,
]
LISTS = [table for table in RUN_TABLES if isinstance(table, ListTable)]

# A run also writes the lists that its manifest names: `Run.lists`. Each is of one of these kinds.
KINDS = {
    "for_you": "A new item that the user is likely to want.",
    "buy_again": "One of the user's own purchases, by how due it is.",
    "still_interested": "An item that the user viewed or put in the cart, and did not buy.",
    "by_category": "An item in one of the user's best categories.",
    "bought_together": "An item that goes into orders with another.",
    "related": "An item that people turn to after looking at another.",
}


def named_list(name: str, kind: str) -> ListTable:
    """Returns the table of a list in the schema `lists`."""
    if kind in ("bought_together", "related"):
        keys, item = ["item_id"], "related_item_id"
    else:
        keys, item = ["user_id", *["row_rank"] * (kind == "by_category")], "item_id"
    return ListTable(
        name, KINDS[kind], NAMED, keys=tuple(keys), item=item, has_reasons=True, kind=kind
    )


# The named lists and `recommendations` are kept for every date. Their files are in `history/`.
# The schema `list_history` and the view below show the latest dates.
HISTORY = Table(
    "recommendation_history",
    "A recommendation of one of the last history_days dates run.",
    unique=("as_of", "user_id", "rank"),
)

# The warehouse makes these from the stage logs of all runs.
LOG_TABLES = [
    Table("metrics", "A measurement of one model in one run."),
    Table("checks", "A gate's result in one run."),
    Table("stages", "A stage of one run, and its time."),
]

# The warehouse makes these in this order, each from its file `tables/NAME.sql`.
SQL_TABLES = [
    Table("runs", "A run, whatever became of it.", unique=("run_id",)),
    Table(
        "model_recommendations",
        "One model's own recommendation, without fallbacks or pins.",
        unique=OTHER_MODELS.primary_key,
    ),
    Table(
        "recommendation_changes",
        "An entry that differs between the served lists and those of the date run before.",
    ),
    Table(
        "titled_recommendations",
        "A served recommendation, with titles.",
        unique=RECOMMENDATIONS.primary_key,
    ),
    Table(
        "titled_similar_items",
        "An item's neighbour, with titles.",
        unique=SIMILAR_ITEMS.primary_key,
    ),
    Table(
        "titled_popular_items",
        "An entry of a list for visitors with no history, with its title.",
        unique=POPULAR_ITEMS.primary_key,
    ),
    Table("user_lists", "A user, with the served list as an array.", unique=("user_id",)),
    Table(
        "audiences",
        "A user for whom the served model lists an item. Fallbacks are left out.",
        unique=("item_id", "user_id"),
    ),
]

BY_NAME: dict[str, Table] = {
    table.name: table for table in (*RUN_TABLES, HISTORY, *LOG_TABLES, *SQL_TABLES)
}
PUBLIC = [table for table in BY_NAME.values() if table.schema == MAIN]
