"""Summarizes what the lake holds after an extract, and what that extract changed."""

from collections import Counter

import polars as pl
import xxhash
from pydantic import BaseModel

from recsys_tasks.ingest.parsing.item_descriptions import list_item_text_columns
from recsys_tasks.ingest.parsing.rating_scales import compute_like_threshold
from recsys_tasks.ingest.parsing.rows import NON_DATA_CAUSES
from recsys_tasks.ingest.settings import TableType
from recsys_tasks.ingest.vocabulary.statuses import is_known_status
from recsys_tasks.lake.manifest import (
    VALID_ROW_DIRECTORIES,
    LakeFile,
    LakeManifest,
    QuarantinedDelivery,
)
from recsys_tasks.lake.reader import Lake
from recsys_tasks.lake.update.merge_attributes import REPEATED
from recsys_tasks.lake.update.outliers import FUTURE, OFF_SCALE

IS_BAD = ~pl.col("cause").is_in([*NON_DATA_CAUSES, REPEATED])


class FileSummary(BaseModel):
    """What an extract did with one file of the source."""

    name: str
    kind: TableType | None
    state: str
    """One of the values of `FileState`."""
    rows: int
    """Rows used, anonymous events included."""
    repeated: int
    """Rows that a newer file repeats or replaces."""
    erased: int
    """Good rows of erased users. They still show that the file is sound."""
    rejected: int
    bad: int
    """The rejected rows that were meant as data."""
    columns: list[str]
    roles: dict[str, str]
    event_type: str | None

    @property
    def valid(self) -> int:
        return self.rows + self.repeated + self.erased


class ExtractSummary(BaseModel):
    """What the lake holds after an extract: its files, counts and column roles."""

    files: list[FileSummary]
    roles: dict[str, str]
    """The interactions' column for each role."""
    new_roles: dict[str, str] = {}
    """The roles that the workspace did not have before."""
    unused: list[str]
    """The interactions' columns that nothing reads."""
    has_times: bool
    itemless: dict[str, int]
    """The number of rows of each type of event that never has an item."""
    events: int
    anonymous: int
    is_anonymous: bool = False
    """Whether the events have no user column."""
    anonymous_groups: dict[str, int] = {}
    """If `is_anonymous`, the number of "orders", of "sessions" and of "items" with events."""
    void_counts: dict[str, int] = {}
    """The number of events with each void status."""
    unknown_statuses: list[str] = []
    """The statuses that count as valid only because no word or setting classifies them."""
    completion_scale: int = 1
    repeated: int
    """Interaction rows that a newer file repeats or replaces."""
    rejected: int
    rejected_events: int
    """The rejected rows of the files of interactions."""
    bad: int
    """The rejected rows that were meant as interactions."""
    rejected_share: float
    """The share of interaction rows that are bad. Title and total rows are not bad."""
    causes: dict[str, int]
    items: int
    """Rows of the catalogue."""
    users: int
    """Users with attributes."""
    tags: int
    event_weights: dict[str, float | None]
    """None for a type with no known weight, which counts as 1."""
    scale: tuple[float, float] | None
    like_threshold: float | None = None
    """The lowest rating that is a like, if the config sets one."""
    unrated: list[float]
    has_unique_event_ids: bool
    feed_modes: dict[str, str]
    quarantine: list[str]
    """A description of each delivery that awaits a decision."""
    new_delivery_ids: list[str] = []
    """The deliveries that this extract quarantined."""
    deletions: dict[str, int] = {}
    """The number of stored events that this extract deleted, by cause."""
    unused_files: list[str] = []
    """The files that their names or `ignore` rule out."""
    fingerprint: str

    @property
    def has_events(self) -> bool:
        """Whether there are events to make lists from."""
        return bool(self.anonymous if self.is_anonymous else self.events)

    def format_lines(self) -> list[str]:
        """Returns the summary as sentences for the user."""
        counts = {
            "events": self.events,
            "anonymous events": self.anonymous,
            "catalogue items": self.items,
            "users with attributes": self.users,
            "tags": self.tags,
        }
        states = Counter(file.state for file in self.files if file.state != "earlier")
        totals = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
        lines = [
            f"Read {totals or 'nothing'} "
            f"(files: {', '.join(f'{n} {state}' for state, n in states.items())})."
        ]
        lines += self._format_column_lines() if self.roles else []
        for state, meaning in {
            "joined": "Joined to the events",
            "vanished": "Gone from the source, but kept (`ignore` under [input] drops one)",
            "duplicate": "The same as another file, so counted once",
            "discarded": "Discarded from the quarantine, so not read",
        }.items():
            if names := [file.name for file in self.files if file.state == state]:
                lines.append(f"{meaning}: {join_names(names)}.")
        skipped = [file.name for file in self.files if file.state == "skipped"]
        if names := skipped + self.unused_files:
            lines.append(f"Not used: {join_names(names, 20)}.")
        lines += self.format_changes()
        if self.feed_modes:
            modes = [f"{name} = {mode}" for name, mode in self.feed_modes.items()]
            lines.append(f"Feed modes (`mode` overrides them): {join_names(modes, 20)}.")
        if retained := sum(file.rows for file in self.files if file.state == "earlier"):
            lines.append(f"Kept from earlier versions of files or tables: {retained:,} rows.")
        if self.repeated:
            lines.append(
                f"Repeated or replaced by a newer file, so counted once: {self.repeated:,} rows."
            )
        if self.scale:
            lowest = (
                compute_like_threshold(*self.scale)
                if self.like_threshold is None
                else self.like_threshold
            )
            markers = "".join(f"; {marker:g} means no rating" for marker in self.unrated)
            lines.append(
                f"Ratings are on a scale of {self.scale[0]:g} to {self.scale[1]:g}, "
                f"and a like is {lowest:.3g} or more{markers}."
            )
        if self.rejected:
            causes = [f"{cause} ({count:,})" for cause, count in self.causes.items()]
            lines.append(f"Rejected rows: {join_names(causes)}.")
        if unknown := [name for name, weight in self.event_weights.items() if weight is None]:
            lines.append(
                f"Event types that weigh 1 until set in [event_weights]: {join_names(unknown)}."
            )
        return lines

    def format_changes(self) -> list[str]:
        """Returns the lines on deleted events and on the quarantine."""
        lines = [f"Deleted {count:,} events: {cause}." for cause, count in self.deletions.items()]
        if self.quarantine:
            deliveries = join_names(self.quarantine, 20)
            lines.append(f"In quarantine until `recsys quarantine` decides: {deliveries}.")
        return lines

    def _format_column_lines(self) -> list[str]:
        lines = [f"Columns: {_format_roles(self.roles)}."]
        if "event_id" in self.roles and not self.has_unique_event_ids:
            lines.append(f"{self.roles['event_id']} is not unique, so values identify the events.")
        if types := sorted({file.event_type for file in self.files if file.event_type}):
            lines.append(f"Event types from the files' names: {join_names(types)}.")
        if self.new_roles:
            lines.append(
                f"Newly found in this workspace: {_format_roles(self.new_roles)}. The files that "
                "are there were read again; those that are gone keep their rows as they were read."
            )
        if self.is_anonymous:
            groups = [f"{count:,} {name}" for name, count in self.anonymous_groups.items()]
            lines.append(
                "The events have no user column, so there are only lists of items, from "
                f"{', '.join(groups)}."
            )
        if "status" in self.roles or self.void_counts:
            lines += self._format_status_lines()
        if "completion" in self.roles:
            lines.append(
                f"Without a percent sign, a completion of {self.completion_scale} is a whole play."
            )
        if self.unused:
            lines.append(f"Columns not used: {join_names(self.unused, 20)}.")
        if not self.has_times:
            lines.append("The events have no times, so recency and trends play no part.")
        if self.itemless:
            counts = [f"{name} ({count:,})" for name, count in self.itemless.items()]
            lines.append(
                f"Left out, as these types of event never have an item: {join_names(counts)}."
            )
        return lines

    def _format_status_lines(self) -> list[str]:
        counts = [f"{status} ({count:,})" for status, count in self.void_counts.items()]
        lines = ["No event has a void status."]
        if counts:
            total = sum(self.void_counts.values())
            lines = [
                f"Void events, which are no purchases: {total:,}, by {join_names(counts, 20)}."
            ]
        if self.unknown_statuses:
            lines.append(
                "Unknown statuses, which are valid unless void_statuses under [input.interactions] "
                f"lists them: {join_names(self.unknown_statuses, 20)}."
            )
        return lines


def summarize_lake(lake: Lake) -> ExtractSummary:
    """Returns a summary of the lake."""
    manifest = lake.manifest
    rejected = lake.read_rejected_rows()
    by_file: dict[str, Counter[str]] = {}
    for name, cause, count in rejected.group_by("file", "cause").len().iter_rows():
        by_file.setdefault(name, Counter())[cause] = count
    files = [_summarize_file(file, by_file.get(file.name, Counter())) for file in manifest.files]
    interactions = [file for file in files if file.kind == "interactions"]
    bad_count = sum(file.bad for file in interactions)
    used = sum(file.rows for file in interactions)
    # A bad row that several files hold is listed for each, so their valid rows count for each too.
    valid_count = sum(file.valid if file.bad else file.rows + file.erased for file in interactions)
    anonymous = sum(file.count_rows("anonymous") for file in manifest.files)
    causes = sum(by_file.values(), Counter())
    events = [file for file in manifest.files if file.kind == "interactions" and file.roles]
    present = [file for file in events if file.is_present] or events
    status_counts = lake.count_statuses()
    void_counts = {s: count for s, count in status_counts.items() if s in manifest.void_statuses}
    return ExtractSummary(
        files=files,
        roles=max((file.roles for file in present), key=len, default={}),
        unused=_list_unused_columns(present),
        has_times=any(file.span for file in events),
        itemless=dict(sum((Counter(file.itemless) for file in events), Counter()).most_common()),
        events=used - anonymous,
        anonymous=anonymous,
        is_anonymous=manifest.is_anonymous,
        anonymous_groups=_count_anonymous_groups(lake) if manifest.is_anonymous else {},
        void_counts=void_counts,
        unknown_statuses=[s for s in status_counts if not (s in void_counts or is_known_status(s))],
        completion_scale=manifest.completion_scale,
        repeated=sum(file.repeated for file in interactions),
        rejected=rejected.height,
        rejected_events=sum(file.rejected for file in interactions),
        bad=bad_count,
        rejected_share=bad_count / max(valid_count + bad_count, 1),
        causes=dict(sorted(causes.items(), key=lambda pair: (-pair[1], pair[0]))),
        items=lake.count_attribute_rows("items"),
        users=lake.count_attribute_rows("users"),
        tags=sum(file.rows for file in files if file.kind == "tags"),
        event_weights={name: manifest.event_weights.get(name) for name in manifest.event_types},
        scale=manifest.scale,
        unrated=manifest.unrated,
        has_unique_event_ids=manifest.has_unique_event_ids,
        feed_modes=dict(manifest.feed_modes),
        quarantine=[describe_delivery(delivery) for delivery in manifest.pending_deliveries],
        fingerprint=_compute_fingerprint(manifest, used),
    )


def describe_delivery(delivery: QuarantinedDelivery) -> str:
    """Returns a quarantined delivery's id, files and gate."""
    return (
        f"{delivery.id} ({join_names([file.path for file in delivery.files], 2)}; {delivery.gate})"
    )


def _count_anonymous_groups(lake: Lake) -> dict[str, int]:
    events = lake.scan_events(with_anonymous=True)
    labels = {"order_id": "anonymous orders", "session": "anonymous sessions", "item_id": "items"}
    query = events.select(
        pl.col(name).drop_nulls().n_unique().alias(label)
        for name, label in labels.items()
        if name in events.collect_schema()
    )
    return query.collect(engine="streaming").row(0, named=True)


def _summarize_file(file: LakeFile, causes: Counter[str]) -> FileSummary:
    stored = file.count_rows(*VALID_ROW_DIRECTORIES)
    outlier_count = causes[OFF_SCALE] + causes[FUTURE] + causes[REPEATED]
    return FileSummary(
        **file.model_dump(
            include={"name", "kind", "state", "roles", "repeated", "erased", "event_type"}
        ),
        # The first row of a file that was not understood may be data, not names.
        columns=file.columns if file.kind else [],
        rows=stored - outlier_count,
        bad=sum(n for cause, n in causes.items() if cause not in (*NON_DATA_CAUSES, REPEATED)),
        rejected=causes.total(),
    )


def _list_unused_columns(files: list[LakeFile]) -> list[str]:
    """Returns the named columns that have no role and are not used as item text."""
    used = {
        column for file in files for column in (*file.roles.values(), *list_item_text_columns(file))
    }
    columns = dict.fromkeys(column for file in files for column in file.columns)
    return [c for c in columns if c not in used and not c.startswith("unnamed_")]


def _compute_fingerprint(manifest: LakeManifest, events: int) -> str:
    """Returns a digest of the lake's content, read settings and event weights."""
    content = sorted(
        (f.kind, f.digest, sorted(f.roles), f.event_type or "", f.orders)
        for f in manifest.files
        if f.kind and f.parts
    )
    snapshots = [
        history[-1].part.digest for _, history in sorted(manifest.snapshots.items()) if history
    ]
    facts = content, manifest.reading, manifest.event_weights, snapshots, events
    return xxhash.xxh3_64_hexdigest(repr(facts).encode())


def _format_roles(roles: dict[str, str]) -> str:
    return ", ".join(f"{role} = {column}" for role, column in roles.items() if role != "rated_if")


def join_names(names: list[str], limit: int = 4) -> str:
    """Joins the first `limit` names, and says how many more there are."""
    return ", ".join(names[:limit]) + (f" and {len(names) - limit} more" if names[limit:] else "")
