"""The settings for operating the nightly job: its schedule, notifications and resources."""

from pydantic import Field

from recsys_tasks.common.settings_base import Settings


class ServiceSettings(Settings):
    """The top-level config keys for scheduling, notifications, Dask and memory."""

    cron: str = "0 2 * * *"
    """When `recsys schedule` runs the nightly job, in `timezone`."""
    notify: str | None = Field(default=None, pattern=r"^[a-z0-9-]+/[a-z0-9-]+$")
    """A Prefect notification block, as type/name, to call when a run fails or is refused."""
    dask_scheduler: str | None = Field(default=None, pattern=r"^((tcp|tls)://)?[^/@\s]+:\d+$")
    """A Dask scheduler, such as tcp://host:8786. Its workers must share the workspace."""
    memory_gb: float | None = Field(default=None, gt=0)
    """What a run plans to use. By default a quarter of the machine's or container's, at least 2."""
