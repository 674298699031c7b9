"""The workspace: its paths, which run is served, and the lock for its one writer."""

import logging
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout
from pydantic import BaseModel

from recsys_tasks import tables
from recsys_tasks.common import files
from recsys_tasks.common.urls import MaskedUrl
from recsys_tasks.errors import BusyError, InputError, RecsysError
from recsys_tasks.workspace.run import Run, get_current_time
from recsys_tasks.workspace.run_manifest import FORMAT, parse_versioned
from recsys_tasks.workspace.serving_state import ServingState

log = logging.getLogger(__name__)
RECOVERY_HINT = "Restore it from a backup, or use another --workspace."


class ConfigFile(BaseModel):
    absolute: str
    relative: str  # from the workspace, for when both are moved


class SourceState(BaseModel):
    """The source that the workspace belongs to, and its config."""

    source: MaskedUrl | None = None
    relative_source: str | None = None  # from the workspace, for when both are moved
    is_demo: bool = False
    generation: int = 0  # rises with each new source
    config_files: list[ConfigFile] = []  # those that runs have used, the latest last


class WorkspaceState(SourceState, ServingState):
    """The content of `workspace.json`."""

    format: int = FORMAT
    id: str = ""  # random, and set by the first writer
    unknown_config_run: str | None = None  # the last run with settings from an unrecorded file
    has_erased: bool = False  # so that the loss of the list of erased users is noticed
    # Set while a run rebuilds the lake from nothing, and restored if that run does not pass.
    before_refresh: SourceState | None = None


@dataclass(frozen=True)
class Workspace:
    """A workspace's directory. The paths within it are relative, so it can be moved or copied."""

    directory: Path

    @property
    def lake(self) -> Path:
        return self.directory / "lake"

    @property
    def cache(self) -> Path:
        return self.directory / "cache"

    @property
    def export_log(self) -> Path:
        return self.directory / "exported"

    @property
    def state(self) -> WorkspaceState:
        """The content of `workspace.json`, read on each access; the defaults if it is missing."""
        return self._load_state() or WorkspaceState()

    @property
    def exists(self) -> bool:
        return self._load_state() is not None

    def _load_state(self) -> WorkspaceState | None:
        def parse(text: bytes) -> WorkspaceState:
            return WorkspaceState.model_validate(parse_versioned(text))

        return files.read_with_backup(self.directory / "workspace.json", parse, RECOVERY_HINT)

    def update(self, **changes: object) -> None:
        """Changes fields of `workspace.json`, and creates the file if needed."""
        state = self.state.model_copy(update=changes)
        files.write_with_backup(self.directory / "workspace.json", state.model_dump_json(indent=1))

    def get_run(self, run_id: str) -> Run:
        return Run(self.directory / "runs" / run_id)

    def create_run(self) -> Run:
        """Returns a run with the next id. Ids count up, so a wrong clock cannot reorder runs."""
        count = max((run.number for run in self.list_run_directories()), default=0)
        return self.get_run(f"{count + 1:05}-{get_current_time():%Y%m%dT%H%M%S}")

    def list_run_directories(self) -> list[Run]:
        """Returns all runs, oldest first, including those with a corrupt manifest."""
        return [Run(path) for path in files.list_matching(self.directory / "runs", files.RUN_NAME)]

    def list_runs(self) -> list[Run]:
        """Returns the runs with a readable manifest, oldest first."""
        return [run for run in self.list_run_directories() if run.is_readable]

    def get_last_decided_run(self) -> Run | None:
        """Returns the last run that passed or was refused. Its config says how much is kept."""
        readable = (run for run in reversed(self.list_run_directories()) if run.is_readable)
        return next((run for run in readable if run.manifest.is_decided), None)

    def find_run_with_tables(self) -> Run | None:
        """Returns the served run or, if none is, the last decided run that has tables."""
        decided = (run for run in reversed(self.list_runs()) if run.manifest.is_decided)
        with_tables = (run for run in decided if run.list_parts(tables.ITEMS))
        return self.get_served_run() or next(with_tables, None)

    def list_servable_runs(self) -> list[Run]:
        """Returns the runs that were served and still could be. The last is the current one."""
        return [run for run in map(self.get_run, self.state.served) if run.is_servable]

    def get_served_run(self) -> Run | None:
        """Returns the run that is being served, if any."""
        return next(reversed(self.list_servable_runs()), None)

    def get_corrupt_served_run(self) -> Run | None:
        """Returns the run that the warehouse was built from, if it has become corrupt since."""
        listed = map(self.get_run, reversed(self.state.served))
        last = next((r for r in listed if not r.is_readable or r.manifest.status == "passed"), None)
        return None if last is None or last.is_servable else last

    def serve(self, run: Run) -> None:
        """Makes this run the served one."""
        earlier = [other.run_id for other in self.list_servable_runs() if other != run]
        self.update(served=[*earlier, run.run_id])

    @contextmanager
    def lock_for_writing(self, wait: bool = False) -> Iterator[None]:
        """Holds the writer's lock, and marks the runs that a dead process left running as failed.

        The lock is the operating system's, so it is released if the process dies. If another
        process has it, this raises BusyError, unless `wait` is set.
        """
        self._refuse_to_overwrite()
        # DuckDB takes what follows it for a URL's query, and opens its log in another directory.
        if any("?" in name for name in self.directory.resolve().parts[1:]):
            raise InputError(
                f"DuckDB cannot write to {self.directory.resolve()}, as that path has a `?`. "
                "Rename the directory, or use another --workspace."
            )
        lock = FileLock(self.directory / "lock")
        try:
            self.directory.mkdir(parents=True, exist_ok=True)
            lock.acquire(timeout=0)
        except Timeout:
            if not wait:
                raise BusyError(f"Another run is writing to {self.directory}. Try later.") from None
            log.info("Waiting for another run to finish")
            lock.acquire()
        except OSError as error:
            raise InputError(f"Cannot write to {self.directory}: {error.strerror}.") from None
        try:
            for run in self.list_runs():
                if run.manifest.status == "running":
                    run.finish("failed", "Interrupted.")
            # This write follows the clean-up, because a dead run's files may have filled the disk.
            self.update(id=self.state.id or uuid4().hex)
            yield
        except Exception as error:
            # Compiled code raises its own error when a signal stops it.
            if str(error) == "Query interrupted" or isinstance(error.__cause__, SystemExit):
                raise SystemExit(128 + signal.SIGTERM) from None
            if files.is_disk_full(error):
                raise RecsysError(
                    f"The disk of {self.directory} is full. The served tables are unchanged. "
                    "Make room, and run again."
                ) from None
            raise
        finally:
            lock.release()

    def _refuse_to_overwrite(self) -> None:
        """Raises InputError if creating a workspace here would overwrite someone's files.

        It also reads the state, so a workspace of a newer format is refused before any write.
        """
        if not (self.exists or self.list_run_directories()):
            for path in self.directory / files.DATABASE, self.directory / "lock":
                if path.exists() and path.stat().st_size:
                    raise InputError(
                        f"{path} is not nightly-recs' own, and a workspace needs that name. "
                        "Use another --workspace."
                    )


def get_workspace(run: Run) -> Workspace:
    """Returns the workspace that holds the run."""
    return Workspace(run.directory.parents[1])
