"""Cancels the scheduled flow runs that became due while `recsys schedule` was not running.

A clean shutdown pauses the deployment, which deletes its scheduled runs. After a crash they remain
on the server, and would all start as soon as the deployment is served again.
"""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas import filters
from prefect.client.schemas.objects import FlowRun, StateType
from prefect.client.schemas.sorting import FlowRunSort
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelled

from recsys_pipelines.terminal import say

CANCELLATION_MESSAGE = "`recsys schedule` was not running at the scheduled time."


def cancel_missed_runs(deployment_name: str, timezone: str) -> None:
    """Cancels the overdue runs of the deployment's schedule, and prints the backfill command.

    It keeps the runs that a user has created or retried. `timezone` determines a run's date.
    """
    with get_client(sync_client=True) as client:
        missed_runs = [
            run
            for run in _list_overdue_runs(client, deployment_name)
            if run.auto_scheduled and run.run_count == 0
        ]
        for run in missed_runs:
            client.set_flow_run_state(run.id, Cancelled(message=CANCELLATION_MESSAGE))
    start_times = filter(None, (run.expected_start_time for run in missed_runs))
    if dates := sorted(time.astimezone(ZoneInfo(timezone)).date() for time in start_times):
        say(
            f"Missed runs cancelled: {len(dates)}. To fill their dates: "
            f"recsys backfill --from {dates[0]} --to {dates[-1]}"
        )


def _list_overdue_runs(client: SyncPrefectClient, deployment_name: str) -> list[FlowRun]:
    try:
        deployment = client.read_deployment_by_name(deployment_name)
    except ObjectNotFound:
        return []
    run_filter = filters.FlowRunFilter.model_validate(
        {
            "deployment_id": {"any_": [deployment.id]},
            "state": {"type": {"any_": [StateType.SCHEDULED]}},
            "next_scheduled_start_time": {"before_": datetime.now(UTC)},
        }
    )
    runs: list[FlowRun] = []
    while page := client.read_flow_runs(
        flow_run_filter=run_filter, sort=FlowRunSort.ID_DESC, offset=len(runs)
    ):
        runs += page
    return runs
