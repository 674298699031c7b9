"""Records how the latest exports of a run's lists went, for its report."""

from contextlib import suppress
from datetime import datetime

from pydantic import BaseModel, TypeAdapter

from recsys_tasks.common import files
from recsys_tasks.config.exports import Export
from recsys_tasks.workspace.run import Run, get_current_time

FILE = "exports.json"


class Outcome(BaseModel):
    """One export."""

    target: str
    at: datetime
    error: str | None = None

    @property
    def has_worked(self) -> bool:
        return self.error is None

    @classmethod
    def from_export(cls, export: Export) -> Outcome:
        target = f"{export.database_name} in " * export.is_to_database + str(export.to)
        return cls(target=target, at=get_current_time())


OUTCOMES = TypeAdapter(list[Outcome])


def save_outcomes(run: Run, outcomes: list[Outcome]) -> None:
    # A user who cannot write to the workspace must still be able to export.
    with suppress(OSError):
        files.write_text(run.directory / FILE, OUTCOMES.dump_json(outcomes).decode())


def load_outcomes(run: Run) -> list[Outcome]:
    """Returns none if the run's lists have not been exported."""
    with suppress(OSError, ValueError):
        return OUTCOMES.validate_json((run.directory / FILE).read_bytes())
    return []
