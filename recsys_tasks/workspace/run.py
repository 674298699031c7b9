"""The record of one run: a directory with its manifest, measurements, checks and tables."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recsys_tasks import tables
from recsys_tasks.common import files
from recsys_tasks.errors import CorruptionError
from recsys_tasks.tables import ListTable, Table
from recsys_tasks.workspace.run_manifest import RunManifest, Status, parse_versioned
from recsys_tasks.workspace.stage_log import Check, Metric, ModelChoice, StageLog

if TYPE_CHECKING:
    import polars as pl

FILTERED = "filtered"  # the directory with a run's tables after the current rules are reapplied
FILTERED_TEMPORARY = f"{FILTERED}.draft"
CORRUPT_SUFFIX = ".damaged"  # the suffix of a corrupt table's directory


def get_current_time() -> datetime:
    """Returns the current time in UTC."""
    return datetime.now(UTC)


@lru_cache(maxsize=8192)
def _parse_manifest(text: bytes) -> RunManifest:
    """Parses a manifest, with a cache because every listing of the runs reads all manifests.

    The result is shared, so it must not be changed.
    """
    return RunManifest.model_validate(parse_versioned(text))


def list_parts_in(directory: Path, table: Table) -> list[Path]:
    """Returns the sorted Parquet files of a table that is stored under `directory`."""
    return sorted((directory / table.directory).glob("*.parquet"))


@dataclass(frozen=True)
class Run:
    """A run's directory. It is all that a stage needs, so any process can run one."""

    directory: Path

    @property
    def run_id(self) -> str:
        return self.directory.name

    @property
    def number(self) -> int:
        """The sequence number that the run's id starts with."""
        return int(self.run_id.partition("-")[0])

    def has_name(self, name: str) -> bool:
        """Returns whether `name` is the run's full id or its number."""
        return name == self.run_id or name.lstrip("0") == str(self.number)

    @property
    def manifest(self) -> RunManifest:
        path = self.directory / "manifest.json"
        hint = "Restore it from a backup."
        if manifest := files.read_with_backup(path, _parse_manifest, hint):
            return manifest
        raise CorruptionError(f"{path} is missing. {hint}")

    @property
    def is_readable(self) -> bool:
        """Whether the manifest exists and can be parsed."""
        with suppress(CorruptionError):
            return bool(self.manifest)
        return False

    def save(self, manifest: RunManifest) -> None:
        """Writes the manifest."""
        files.write_with_backup(
            self.directory / "manifest.json", manifest.model_dump_json(indent=1)
        )

    def update(self, **changes: Any) -> None:
        """Changes fields of the stored manifest."""
        self.save(self.manifest.model_copy(update=changes))

    def finish(self, status: Status, error: str | None = None) -> None:
        """Records the final status and deletes the scratch files, and a failed run's output."""
        # Deleting comes first, because on a full disk it makes room for the manifest.
        shutil.rmtree(self.temporary_directory, ignore_errors=True)
        if status == "failed":
            shutil.rmtree(self.models, ignore_errors=True)
            shutil.rmtree(self.tables, ignore_errors=True)
        self.update(status=status, error=error, finished_at=get_current_time())

    def log(self, entry: StageLog) -> None:
        """Saves a stage's log, replacing any earlier log of that stage."""
        path = self.directory / "stages" / f"{entry.stage.replace(' ', '-')}.json"
        files.write_text(path, entry.model_dump_json())

    @property
    def stages(self) -> list[StageLog]:
        """The readable stage logs, in the order in which the stages started."""
        entries = []
        for path in (self.directory / "stages").glob("*.json"):
            with suppress(ValueError):  # a corrupt log is skipped, and the others are still read
                entries.append(StageLog.model_validate_json(path.read_bytes()))
        return sorted(entries, key=lambda entry: entry.started_at)

    @property
    def metrics(self) -> list[Metric]:
        return [metric for entry in self.stages for metric in entry.metrics]

    def get_metric(self, model: str, name: str) -> Metric | None:
        matches = (
            metric for metric in self.metrics if (metric.model, metric.metric) == (model, name)
        )
        return next(matches, None)

    def get_choice(self, model: str) -> ModelChoice | None:
        """Returns which alternative the model chose in this run, if it made a choice."""
        choices = (entry.choice for entry in self.stages)
        return next((choice for choice in choices if choice and choice.model == model), None)

    @property
    def checks(self) -> list[Check]:
        return [check for entry in self.stages for check in entry.checks]

    @property
    def temporary_directory(self) -> Path:
        """The directory that holds the Dataset and the rules until the run finishes."""
        return self.directory / "scratch"

    def get_rule_facts_path(self, name: str) -> Path:
        """Returns the path of a file that tells the audits what the rules allow."""
        return self.temporary_directory / "rules" / f"{name}.parquet"

    @property
    def models(self) -> Path:
        return self.directory / "models"

    @property
    def tables(self) -> Path:
        return self.directory / "tables"

    @property
    def named_lists(self) -> list[ListTable]:
        """The run's tables in the schema `lists`."""
        return [
            tables.named_list(name, settings.kind) for name, settings in self.manifest.lists.items()
        ]

    @property
    def lists(self) -> list[ListTable]:
        """All the run's tables of lists."""
        return [*tables.LISTS, *self.named_lists]

    @property
    def history_tables(self) -> list[ListTable]:
        """The run's tables that are kept for every date."""
        return [tables.RECOMMENDATIONS, *self.named_lists]

    def list_parts(self, table: Table) -> list[Path]:
        """Returns a table's Parquet files in order; none once retention has deleted them."""
        return list_parts_in(self.tables, table)

    def list_filtered_parts(self, table: Table) -> list[Path]:
        """Returns a table's files as `reapply_rules` filtered them; none if it had no need to."""
        return list_parts_in(self.tables / FILTERED, table)

    def list_served_parts(self, table: Table) -> list[Path]:
        """Returns a table's filtered files if there are any, and otherwise the original ones."""
        return self.list_filtered_parts(table) or self.list_parts(table)

    def scan(self, table: Table) -> pl.LazyFrame:
        """Returns the original, unfiltered table as a LazyFrame."""
        import polars as pl

        return pl.scan_parquet(self.list_parts(table), glob=False, hive_partitioning=False)

    @property
    def table_index(self) -> Path:
        """The file that lists the tables' files. It exists only while all tables are complete."""
        return self.tables / "whole"

    @property
    def is_servable(self) -> bool:
        """Whether the run passed and still has all its tables."""
        return self.table_index.exists() and self.is_readable and self.manifest.status == "passed"
