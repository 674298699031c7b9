"""The `quarantine` command, which lists refused deliveries and decides them."""

from pathlib import Path

import click

from recsys_pipelines.cli import options
from recsys_pipelines.cli.row_output import print_rows
from recsys_pipelines.terminal import progress, say
from recsys_tasks.errors import InputError


@click.command()
@click.option("--accept", "accepted_id", metavar="ID", help="Merge this delivery into the lake.")
@click.option("--discard", "discarded_id", metavar="ID", help="Delete this delivery's rows.")
@options.common
@options.format_option
def quarantine(
    accepted_id: str | None,
    discarded_id: str | None,
    workspace: Path,
    config_file: Path | None,
    form: str,
) -> None:
    """List the deliveries that a gate refused, or accept or discard one."""
    from recsys_tasks.lake.manifest import VALID_ROW_DIRECTORIES, LakeManifest
    from recsys_tasks.workspace.workspace import Workspace

    space = Workspace(workspace.resolve())
    if accepted_id is not None and discarded_id is not None:
        raise click.UsageError("Give either --accept or --discard.")
    if not space.exists:
        raise InputError(f"There is no workspace in {workspace}.")
    if (delivery_id := accepted_id if discarded_id is None else discarded_id) is not None:
        from recsys_pipelines.maintenance import decide_delivery

        with progress():
            lines = decide_delivery(space, delivery_id, discarded_id is None, config_file)
        return say("\n".join(lines))
    rows = [
        [
            delivery.id,
            f"{delivery.refused_at:%Y-%m-%d %H:%M}",
            ", ".join(file.path for file in delivery.files),
            sum(file.count_rows(*VALID_ROW_DIRECTORIES) for file in delivery.files),
            delivery.gate,
            delivery.detail,
        ]
        for delivery in LakeManifest.load(space.lake).pending_deliveries
    ]
    if rows or form != "table":
        print_rows(["id", "refused_at", "files", "rows", "gate", "detail"], iter(rows), form)
    else:
        say("No delivery is in quarantine.")
