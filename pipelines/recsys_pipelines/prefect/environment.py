"""Sets the environment variables that Prefect reads when it is imported. Import this first."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path
from urllib.request import getproxies


def _keep_loopback_off_the_proxy() -> None:
    """Adds this machine to `no_proxy`, if a proxy is configured.

    A proxy cannot reach a server on this machine, and Prefect's clients consult only `no_proxy`.
    """
    proxies = getproxies()
    if proxies and proxies.get("no") != "*":
        hosts = [*proxies.get("no", "").split(","), "127.0.0.1", "localhost"]
        proxies["no"] = ",".join(dict.fromkeys(filter(None, hosts)))
        # Lower-case variables take precedence over upper-case ones. All proxies are set, because
        # setting any one hides the system's proxy settings on macOS and Windows.
        os.environ.update({f"{scheme}_proxy": value for scheme, value in proxies.items()})


def _writable_home() -> Path:
    """Returns Prefect's home if it is writable, or else a private one that is deleted at exit."""
    home = Path(os.environ.get("PREFECT_HOME") or "~/.prefect").expanduser()
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=home).close()
    except OSError:
        if os.access(profiles := home / "profiles.toml", os.R_OK):  # it may name the server
            os.environ.setdefault("PREFECT_PROFILES_PATH", str(profiles))
        home = Path(tempfile.mkdtemp(prefix="recsys-prefect-"))
        atexit.register(shutil.rmtree, home, ignore_errors=True)
        os.environ["PREFECT_HOME"] = str(home)
    return home


_keep_loopback_off_the_proxy()
for name, value in {
    # By default Prefect reports usage to outside hosts.
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "DO_NOT_TRACK": "1",
    # With smaller batches, a temporary server loses task records and prints tracebacks at exit.
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "1000",
    "PREFECT_SERVER_EPHEMERAL_ENABLED": "true",
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "120",
    # The server would copy its UI into its own package, which may be read-only.
    "PREFECT_UI_STATIC_DIRECTORY": str(_writable_home() / "recsys-ui"),
}.items():
    os.environ.setdefault(name, value)


def quiet() -> None:
    """Keeps Prefect's log off the terminal. The server still receives it."""
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    os.environ.setdefault("PREFECT_INTERNAL_LOGGING_LEVEL", "CRITICAL")
    os.environ.setdefault("PREFECT_SERVER_LOGGING_LEVEL", "CRITICAL")
