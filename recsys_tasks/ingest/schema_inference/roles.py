"""The roles that the columns of each kind of table can have."""

from recsys_tasks.ingest.settings import FURTHER_STATUS_ROLES, TableType

REQUIRED_ROLES: dict[TableType, tuple[str, ...]] = {
    "interactions": ("user", "item"),
    "items": ("item",),
    "users": ("user",),
    "tags": ("item", "tag"),
    "tag_names": ("tag_id", "tag"),
}
# These are stored with an event, but do not show that a table holds events.
DETAIL_ROLES = ("session", "price", "amount", "event_id")
# Roles are assigned in this order, because each is evidence for the later ones.
OPTIONAL_ROLES: dict[TableType, tuple[str, ...]] = {
    "interactions": (
        *("order", "time", "event", "status", "completion", "weight", "rating", "title"),
        *DETAIL_ROLES,
    ),
    "items": ("title", "published"),
    "tags": ("user", "time"),
}
# These determine what an event means.
MEANING_ROLES = ("rating", "weight", "event", "time", "status", "completion")
# These change no event's meaning. So a tie is not asked about, and files may differ in them.
INCIDENTAL_ROLES = ("order", "title", "published", *FURTHER_STATUS_ROLES, *DETAIL_ROLES)
FEEDBACK_ROLES = frozenset({"rating", "event", "weight", "completion"})
