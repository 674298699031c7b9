"""Computes the report's banner: whether a run is served, since when, and how the exports went."""

from dataclasses import dataclass
from datetime import datetime

from recsys_tasks.errors import InputError
from recsys_tasks.workspace.run import Run
from recsys_tasks.workspace.stage_log import INTEGRITY, Check
from recsys_tasks.workspace.workspace import Workspace, get_workspace
from recsys_warehouse import queries
from recsys_warehouse.exports.outcomes import Outcome, load_outcomes


@dataclass(frozen=True)
class Served:
    """The run whose lists the warehouse holds, and their exports since it has held them."""

    run: Run
    since: datetime | None
    exports: list[Outcome]

    @property
    def failed_exports(self) -> int:
        return sum(not each.has_worked for each in self.exports)

    @property
    def lacks_exports(self) -> bool:
        """Whether the run has exports, and none is known to have been tried."""
        return bool(self.run.manifest.config.exports) and not self.exports

    @property
    def exports_sentence(self) -> str:
        if self.failed_exports:
            return (
                f"{self.failed_exports} of {len(self.exports)} exports failed, so those targets "
                "are out of date. The command recsys export tries again."
            )
        if self.lacks_exports:
            return "There is no record of its exports. The command recsys export runs them."
        return "All exports worked." if self.exports else "No exports are set up."


@dataclass(frozen=True)
class Status:
    """`tone` is the status of a check: only a served run with no problem is `passed`."""

    tone: str
    heading: str
    problems: list[Check]
    detail: str | None = None
    is_served: bool = False


def served_now(workspace: Workspace) -> Served | None:
    """Asks the warehouse itself, since a publish may have failed after a run passed."""
    try:
        with queries.connect_served(workspace.directory) as db:
            run_id = queries.served_run_id(db)
    except InputError:
        return None
    if not run_id or not (run := workspace.get_run(run_id)).is_readable:
        return None
    since = max((each.since for each in run.manifest.servings), default=None)
    return Served(
        run, since, [each for each in load_outcomes(run) if each.at >= (since or each.at)]
    )


def status_of(run: Run, served: Served | None) -> Status:
    """Returns what has become of the run."""
    manifest, checks = run.manifest, run.checks
    problems = [
        each for status in ("failed", "warning") for each in checks if each.status == status
    ]
    if manifest.status == "refused":
        return Status("failed", "Not served: this run was refused", problems)
    if manifest.status != "passed":
        was_checked = any(check.name.startswith(INTEGRITY) for check in checks)
        why = "publishing failed" if was_checked else "this run did not finish"
        return Status("failed", f"Not served: {why}", problems, manifest.error)
    if served and served.run == run:
        tone, heading = _when_served(served, problems)
        return Status(tone, heading, problems, is_served=True)
    if get_workspace(run).get_served_run() == run:
        remedy = "The run passed, and the next run or backfill publishes again."
        return Status("failed", "Not served: publishing failed", problems, remedy)
    if manifest.rolled_back:
        return Status("warning", "No longer served: this run was rolled back", problems)
    if run.manifest.servings:
        return Status("skipped", "No longer served: another run replaced it", problems)
    why = "a backfill" if manifest.kind == "backfill" else "a past date"
    return Status("skipped", f"Not served: {why}, kept as history only", problems)


def _when_served(served: Served, problems: list[Check]) -> tuple[str, str]:
    """Returns the tone and the heading of the served run."""
    if served.failed_exports:
        return "failed", "This run is being served, but an export failed"
    if served.lacks_exports:
        return "warning", "This run is being served, but may not be exported"
    if any(check.status == "failed" for check in problems):
        return "warning", "This run is being served, forced past a failed gate"
    if problems:
        return "warning", "This run is being served, with a warning"
    return "passed", "This run is being served"
