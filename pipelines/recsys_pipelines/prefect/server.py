"""Finds a Prefect server, or starts one on this machine."""

import recsys_pipelines.prefect.environment  # noqa: F401, I001

import logging
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext

import httpx
from prefect.context import SyncClientContext
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings

from recsys_tasks.errors import InputError, RecsysError

log = logging.getLogger(__name__)
START_TIMEOUT_SECONDS, STOP_TIMEOUT_SECONDS = 180, 10


@contextmanager
def connected(while_starting: AbstractContextManager | None = None) -> Iterator[None]:
    """Connects to the configured server, or else starts a temporary one within `while_starting`."""
    url = get_current_settings().api.url
    address = httpx.URL(url).copy_with(userinfo=b"") if url else "its temporary address"
    log.debug("connecting to Prefect" if url else "starting Prefect (--direct skips this)")
    is_reached = False
    try:
        with ExitStack() as connection:
            with (not url and while_starting) or nullcontext():
                connection.enter_context(SyncClientContext.get_or_create()).client.hello()
            is_reached = True
            yield
    except (httpx.HTTPError, RuntimeError, ValueError) as error:
        if not is_reached:
            raise InputError(
                f"Prefect's server does not answer at {address}, or refuses this client. "
                "Start it, fix PREFECT_API_URL, or run with --direct."
            ) from None
        if isinstance(error, httpx.HTTPError):
            raise RecsysError(
                f"Prefect's server at {address} failed ({type(error).__name__}). "
                "`recsys runs` shows how far the run got."
            ) from None
        raise


@contextmanager
def persistent_server(port: int) -> Iterator[str]:
    """Yields the address of the configured server, or else of a local one on `port`.

    Schedules need such a server, because Prefect's temporary one does not run them.
    """
    if configured := get_current_settings().api.url:
        yield get_current_settings().ui_url or configured
        return
    url = f"http://127.0.0.1:{port}/api"
    with _local_server(url, port), temporary_settings({PREFECT_API_URL: url}):
        os.environ["PREFECT_API_URL"] = url  # for the flow runs' processes
        yield url.removesuffix("/api")


@contextmanager
def _local_server(url: str, port: int) -> Iterator[None]:
    """Runs a server on `port` for the duration of the block, unless one already answers there."""
    if _is_healthy(url):  # started by the user, or left by a killed `recsys schedule`
        yield
        return
    command = [sys.executable, "-P", "-m", "prefect", "--no-prompt", "server", "start"]
    server = subprocess.Popen(
        [*command, "--host", "127.0.0.1", "--port", str(port)],
        stdout=subprocess.DEVNULL,
        start_new_session=True,  # Ctrl-C must not stop it before the runs have reported
    )
    try:
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while not _is_healthy(url):
            if server.poll() is not None or time.monotonic() > deadline:
                raise InputError(f"Prefect's server did not start on port {port}. Try --port.")
            time.sleep(0.5)
        yield
    finally:
        server.terminate()
        try:
            server.wait(STOP_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            server.kill()
            server.wait()


def _is_healthy(url: str) -> bool:
    try:
        return httpx.get(f"{url}/health", trust_env=False).text == "true"
    except httpx.HTTPError:
        return False
