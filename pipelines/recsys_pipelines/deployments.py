"""Serves the nightly and backfill deployments from this process."""

import recsys_pipelines.prefect.environment  # noqa: F401, I001

from pathlib import Path
from typing import Any

from prefect import get_client, serve
from prefect.exceptions import ObjectNotFound
from prefect.client.schemas.schedules import CronSchedule
from prefect.types.entrypoint import EntrypointType

from recsys_pipelines import flows
from recsys_pipelines.prefect import server
from recsys_pipelines.prefect.missed_runs import cancel_missed_runs
from recsys_pipelines.prefect.reports import notification_block
from recsys_pipelines.terminal import say
from recsys_tasks.errors import InputError
from recsys_tasks.config.schema import Config


def schedule(
    config: Config, parameters: dict[str, Any], timezone: str, port: int, suffix: str
) -> None:
    """Serves both deployments until stopped. `suffix` is added to their names."""
    try:
        cron_schedule = CronSchedule(cron=config.cron, timezone=timezone)
    except ValueError:
        raise InputError(
            f'Cannot schedule "{config.cron}" in {timezone}. Give five cron fields, such as '
            '"0 2 * * *", and a time zone such as Europe/Paris.'
        ) from None
    shared: dict[str, Any] = {
        "parameters": parameters,
        "entrypoint_type": EntrypointType.MODULE_PATH,
    }
    with server.persistent_server(port) as address, server.connected():
        nightly_name = f"{flows.nightly.name}/nightly{suffix}"
        _require_free_name(nightly_name, parameters["workspace"])
        if config.notify:
            notification_block(config.notify)  # reports a wrong name before a run needs it
        deployments: list[Any] = [
            # Stopping pauses the schedule, so starting has to resume it.
            flows.nightly.to_deployment(
                f"nightly{suffix}", schedules=[cron_schedule], paused=False, **shared
            ),
            flows.backfill.to_deployment(f"backfill{suffix}", paused=False, **shared),
        ]
        cancel_missed_runs(nightly_name, config.timezone)
        say(f'Running on the schedule "{config.cron}" ({timezone}) until stopped.')
        say(f"Runs, logs and backfills: {address}")
        serve(*deployments, print_starting_message=False)


def _require_free_name(name: str, workspace: str) -> None:
    """Raises if another workspace still uses the deployment of this name.

    Serving would replace that deployment, and so end the other workspace's nightly runs.
    """
    try:
        with get_client(sync_client=True) as client:
            deployment = client.read_deployment_by_name(name)
    except ObjectNotFound:
        return
    owner = deployment.parameters.get("workspace", workspace)
    if owner != workspace and (not deployment.paused or Path(owner, "runs").exists()):
        raise InputError(
            f"The deployment {name} runs the workspace {owner}. Give this one its own --name, "
            "or delete that deployment first."
        )
