"""`manifest.json` of a run: its status, and the config and input that it ran with."""

import json
from datetime import date, datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, SerializerFunctionWrapHandler, model_serializer

from recsys_tasks.errors import InputError

FORMAT = 3

Kind = Literal["manual", "dated", "scheduled", "backfill"]
Status = Literal["running", "passed", "refused", "failed"]


class Record(BaseModel):
    """The base class of a manifest's sections.

    A section declares the fields that later code reads, and keeps all others. Unlike the settings
    that it records, it has no validation rules, so a rule that a later release adds cannot make an
    old run unreadable. It is falsy until a stage has filled it in.
    """

    model_config = ConfigDict(extra="allow")

    def __bool__(self) -> bool:
        return bool(self.model_fields_set)

    @model_serializer(mode="wrap")
    def _serialize_set_fields(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Writes only the fields that were set, so an old run never gains a newer field."""
        return {
            key: value for key, value in serialize(self).items() if key in self.model_fields_set
        }


class Holdout(BaseModel):
    """The settings that decide which users are held out of an A/B test."""

    share: float
    salt: str

    @classmethod
    def from_settings(cls, share: float, salt: str) -> Holdout:
        return cls(share=share, salt=salt if share else "")

    @property
    def settings(self) -> tuple[float, str]:
        return self.share, self.salt

    def __str__(self) -> str:
        return f"{100 * self.share:g}% with the salt {self.salt!r}" if self.share else "none"


class Serving(BaseModel):
    """A time at which a run's lists began to be served."""

    since: datetime
    holdout: Holdout


class SavedRules(Record):
    holdout_share: float = 0
    holdout_salt: str = ""
    suppress_users: list[int | str] | str = []  # ids, or a file's path


class SavedListSettings(Record):
    rules: SavedRules = SavedRules()


class SavedTable(Record):
    query: str | None = None


class SavedInput(Record):
    exact_ids: bool = False
    interactions: SavedTable = SavedTable()
    items: SavedTable = SavedTable()
    users: SavedTable = SavedTable()
    tags: SavedTable = SavedTable()
    tag_names: SavedTable = SavedTable()

    @property
    def tables(self) -> list[SavedTable]:
        return [value for _, value in self if isinstance(value, SavedTable)]


class SavedExport(Record):
    table: str
    to: str
    into: str | None = None


class SavedConfig(Record):
    """The whole `Config` of a run, defaults included."""

    source: str | None
    models: list[str]
    top_n: int
    history_days: int
    keep_runs: int
    keep_dates: int | None
    like_threshold: float | None
    event_weights: dict[str, float]
    memory_gb: float | None = None
    personal_features: list[str] = []
    lists: dict[str, SavedListSettings] = {}
    reasons: dict[str, str] = {}
    exports: list[SavedExport]
    rules: SavedRules
    input: SavedInput


class InputTotals(Record):
    """The totals of the whole lake. The fields mean the same as in `ExtractSummary`."""

    roles: dict[str, str] = {}
    events: int = 0
    anonymous: int = 0
    is_anonymous: bool = False
    repeated: int = 0
    rejected: int = 0
    rejected_events: int | None = None
    itemless: dict[str, int] = {}
    rejected_share: float = 0
    items: int = 0
    users: int = 0
    deletions: dict[str, int] = {}
    quarantine: list[str] = []
    new_delivery_ids: list[str] = []

    @property
    def primary_event_count(self) -> int:
        """The number of known users' events, or of anonymous ones if there is no user column."""
        return self.anonymous if self.is_anonymous else self.events


class Counts(Record):
    """The size of the run's Dataset."""

    events: int = 0
    users: int = 0
    items: int = 0


class SavedList(Record):
    """One of the lists that a run makes, in the schema `lists`."""

    kind: str
    top_n: int


class RunManifest(BaseModel):
    """The content of a run's `manifest.json`."""

    format: int = FORMAT
    run_id: str
    kind: Kind
    status: Status = "running"
    as_of: date | None = None
    scheduled_at: datetime | None = None
    started_at: datetime
    finished_at: datetime | None = None
    forced: bool = False
    rolled_back: bool = False
    error: str | None = None
    config: SavedConfig
    config_key: str  # equal for configs that make equal lists
    versions: dict[str, str]  # of the product and its main libraries
    generation: int = 0  # rises when the workspace takes a new source
    input: InputTotals = InputTotals()
    input_key: str | None = None  # equal for equal input
    rules_key: str | None = None  # changes when a file that the rules refer to changes
    rule_file_entries: dict[str, int] = {}  # as in `ServingState`
    read: list[str] = []  # the summary of the extract, as lines of text
    previous: str | None = None  # the run whose fits this one starts from
    counts: Counts = Counts()
    newest_event: datetime | None = None
    lists: dict[str, SavedList] = {}  # by name
    parent: str | None = None  # the catalogue's column that groups variants into products
    term_reason: str | None = None  # the start of reasons that go on with words of tags and texts
    servings: list[Serving] = []
    rollback_holdout: Holdout | None = None  # that of the config at the last rollback to this run

    @property
    def holdout(self) -> Holdout:
        """The hold-out group that the run's lists have when they are served."""
        rules = self.config.rules
        return self.rollback_holdout or Holdout.from_settings(
            rules.holdout_share, rules.holdout_salt
        )

    @property
    def is_for_present(self) -> bool:
        """Whether the run was started for the present day, and not for a date of one's choice."""
        return self.kind in ("manual", "scheduled")

    @property
    def is_decided(self) -> bool:
        """Whether the gates have passed or refused the run."""
        return self.status in ("passed", "refused")


def parse_versioned(text: bytes) -> dict[str, Any]:
    """Parses JSON that has a `format`, and refuses a format newer than this release knows."""
    stored = json.loads(text)
    if stored["format"] > FORMAT:
        raise InputError("This workspace was written by a newer nightly-recs. Upgrade to use it.")
    return stored
