"""A real Prefect server, worker and Dask cluster, on loopback.

`recsys schedule` starts the one server that these tests share, and the last two come after its end.
"""

import json
import os
import re
import shutil
import socket
import sys
import threading
import time
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from uuid import uuid4

import httpx
import psutil
import pytest
from builders import BOOKSHOP
from filelock import FileLock
from shop import ROWS, served, stock, tables

BIN = Path(sys.executable).parent
ROOT = Path(__file__).parents[2]
OUTSIDE = re.compile(r"^PREFECT|_proxy$", re.IGNORECASE)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if found := condition():
                return found
        time.sleep(0.2)
    pytest.fail("timed out")


class RetryingTransport(httpx.HTTPTransport):
    """Retries a 503, as Prefect's own client does. The server sends one while SQLite is locked."""

    def handle_request(self, request):
        for _ in range(50):
            response = super().handle_request(request)
            if response.status_code != 503:
                return response
            response.close()
            time.sleep(0.2)
        return super().handle_request(request)


class Site:
    """The environment of every process here, and its server's API."""

    def __init__(self, home):
        self.port, self.home = free_port(), home
        self.url = f"http://127.0.0.1:{self.port}/api"
        self.http = httpx.Client(
            base_url=self.url, trust_env=False, timeout=60, transport=RetryingTransport()
        )

    def start(self, directory, program, *arguments, **more):
        env = {name: value for name, value in os.environ.items() if not OUTSIDE.search(name)}
        env |= {
            "PREFECT_HOME": str(self.home),
            "PREFECT_API_URL": self.url,
            "PREFECT_RUNNER_POLL_FREQUENCY": "1",
            "PREFECT_SERVER_UI_ENABLED": "false",
            "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
            "DO_NOT_TRACK": "1",
        }
        env = {name: value for name, value in (env | more).items() if value is not None}
        log = self.home / f"{uuid4().hex}.log"
        with log.open("w") as file:
            command = [BIN / program, *map(str, arguments)]
            process = psutil.Popen(command, cwd=directory, env=env, stdout=file, stderr=file)
        process.output = log.read_text
        return process

    def run(self, directory, *command, code=0, **more):
        with ending(self.start(directory, *command, **more)) as process:
            assert process.wait(300) == code, process.output()
        assert "Traceback" not in process.output()
        return process.output()

    def post(self, path, **body):
        return self.http.post(path, json=body).raise_for_status().json()

    def get(self, path):
        return self.http.get(path).json()

    def trigger(self, deployment, **body):
        found = self.get(f"/deployments/name/{deployment}")
        return self.post(f"/deployments/{found['id']}/create_flow_run", **body)["id"]

    def outcome(self, flow_run):
        def final():
            state = self.get(f"/flow_runs/{flow_run}")["state"]
            return state["type"] in ("COMPLETED", "FAILED", "CRASHED") and state

        return until(final)

    def last_flow_run(self):
        started = {"state": {"type": {"not_any_": ["SCHEDULED"]}}}
        return self.post("/flow_runs/filter", flow_runs=started, sort="START_TIME_DESC")[0]

    def log(self, flow_run):
        found = self.post("/logs/filter", logs={"flow_run_id": {"any_": [flow_run]}})
        return "\n".join(each["message"] for each in found)

    def artifact(self, flow_run):
        wanted = {"flow_run_id": {"any_": [flow_run]}, "key": {"any_": ["nightly-recs"]}}
        (found,) = self.post("/artifacts/filter", artifacts=wanted)
        return found["data"]

    def block(self, kind, name, /, **data):
        kind_id = self.get(f"/block_types/slug/{kind}")["id"]
        schemas = self.post(
            "/block_schemas/filter", block_schemas={"block_type_id": {"any_": [kind_id]}}
        )
        ids = {"block_type_id": kind_id, "block_schema_id": schemas[0]["id"]}
        body = {"name": name, "data": data, **ids}
        # The server answers 503 while its SQLite file is locked.
        until(lambda: self.http.post("/block_documents/", json=body).is_success, seconds=30)


@contextmanager
def ending(process):
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for each in [*process.children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
            process.wait()


def stops_cleanly(process, code):
    children = process.children(recursive=True)
    assert children
    process.terminate()
    assert process.wait(60) == code, process.output()
    _, left = psutil.wait_procs(children, timeout=3)
    left = [each for each in left if each.status() != psutil.STATUS_ZOMBIE]
    for each in left:
        each.kill()
    assert not left
    assert "Traceback" not in process.output()


@contextmanager
def serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def among_strangers(directory):
    for package in "pipelines", "warehouse":
        (directory / package).mkdir()
        (directory / package / "__init__.py").write_text("raise RuntimeError('not ours')")


@pytest.fixture(scope="module")
def proxy():
    """It answers every request with an error."""
    with serving(BaseHTTPRequestHandler) as server:
        yield server.url


@pytest.fixture(scope="module")
def site(module_recsys, tmp_path_factory, proxy):
    site = Site(tmp_path_factory.mktemp("prefect"))
    stock(module_recsys)
    among_strangers(module_recsys.directory)
    when = "--cron", "30 3 29 2 *", "--timezone", "Asia/Tokyo", "--name", "shop"
    command = "recsys", "schedule", *when, "--port", site.port
    env = {"PREFECT_API_URL": None, "HTTP_PROXY": proxy, "NO_PROXY": "intranet"}
    with ending(site.start(module_recsys.directory, *command, **env)) as site.schedule:
        until(lambda: "until stopped" in site.schedule.output() or site.schedule.poll() is not None)
        assert site.schedule.poll() is None, site.schedule.output()
        until(lambda: "id" in site.get("/deployments/name/nightly-recs-backfill/backfill-shop"))
        yield site


@pytest.fixture
def web():
    """Serves the ratings, after `failures` errors; and takes notifications."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.paths.append(self.path)
            server.tokens.append(self.headers["Authorization"])
            is_down = len(server.tokens) <= server.failures
            self.send_response(503 if is_down else 200)
            self.end_headers()
            self.wfile.write(b"" if is_down else (BOOKSHOP / "ratings.csv").read_bytes())

        def do_POST(self):
            server.notes.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with serving(Handler) as server:
        server.paths, server.tokens, server.notes, server.failures = [], [], [], 0
        yield server


def test_a_scheduled_run_waits_its_turn_and_is_dated_by_its_time(site, module_recsys):
    shop, deployment = module_recsys, "nightly-recs/nightly-shop"
    (entry,) = site.get(f"/deployments/name/{deployment}")["schedules"]
    assert (entry["schedule"]["cron"], entry["schedule"]["timezone"]) == (
        "30 3 29 2 *",
        "Asia/Tokyo",
    )
    with FileLock(shop.workspace / "lock"):
        late = {"type": "SCHEDULED", "state_details": {"scheduled_time": "2026-06-01T02:00:00Z"}}
        flow_run = site.trigger(deployment, state=late)
        until(lambda: "Waiting for another run" in site.schedule.output())
    assert site.outcome(flow_run)["type"] == "COMPLETED", site.schedule.output()
    assert shop.sql("select kind, as_of::varchar from runs") == [("scheduled", "2026-06-01")]
    until(lambda: "fit als" in site.log(flow_run))
    assert "4,800 recommendations for 240 users" in site.artifact(flow_run)


def test_a_refused_run_fails_its_flow_run_and_notifies(site, recsys, web):
    message = {"text": "{{subject}}: {{body}}"}
    site.block("custom-webhook", "on-call", name="on-call", url=web.url, json_data=message)
    rows = [[f"reader-{user}", *rest] for user, *rest in ROWS]
    stock(recsys, rows)
    recsys("run", "--direct")
    bad = ["reader-1", "1", "superb", "2026-01-01 10:00:00"]
    stock(recsys, [*rows[:600], bad], 'notify = "custom-webhook/on-call"')

    assert "input_size" in site.run(recsys.directory, "recsys", "run", code=3)
    flow_run = site.last_flow_run()
    assert flow_run["state"]["type"] == "FAILED"
    (note,) = web.notes
    assert "input_size" in note["text"]
    told = site.artifact(flow_run["id"]) + site.log(flow_run["id"])
    assert "Failed gate (input_size)" in told
    assert "reader-" not in told

    site.run(recsys.directory, "recsys", "run")
    assert (
        "passed with warnings" in web.notes[1]["text"] and "In quarantine" in web.notes[1]["text"]
    )


def test_a_passing_failure_is_retried_and_secrets_arrive_unchanged_and_stay_secret(
    site, recsys, web
):
    web.failures = 1
    site.block("secret", "feed", value="Bearer sesame")
    like_json = ["12.50", "true", "null", "1e3", '"x"', "007"]
    config = ["[secrets]", 'RECSYS_HTTP_AUTHORIZATION = "feed"']
    for number, value in enumerate([*like_json, {"key": True}]):
        site.block("secret", f"secret-{number}", value=value)
        config.append(f'S{number} = "secret-{number}"')
    recsys.write("recsys.toml", "\n".join(config))
    shown = "[os.getenv(f'S{number}') for number in range(7)]"
    # Python's resource tracker, a child process, runs this too, but with its output closed.
    show = f"lambda: sys.stdout.closed or print({shown})"
    statements = [
        f"import atexit, os, sys; atexit.register({show})",
        # Without the retries of single pages, the failure reaches Prefect.
        "from recsys_tasks.ingest.sources import http_retries",
        "http_retries.BACKOFF_SECONDS = ()",
    ]
    recsys.write("sitecustomize.py", "\n".join(statements))
    # Under this other name, the server is a host to which the proxy applies; it is the proxy too.
    source = f"http://127.1:{web.server_port}/ratings.csv"
    command = "recsys", "run", source, "--models", "als,tfidf"
    output = site.run(recsys.directory, *command, http_proxy=web.url, PYTHONPATH=".")
    assert repr([*like_json, '{"key": true}']) in output
    assert web.paths == [source] * 2
    assert web.tokens == ["Bearer sesame"] * 2
    assert "fit als" in output and "Flow run" not in output
    flow_run = site.last_flow_run()
    until(lambda: "Retry 1/3" in site.log(flow_run["id"]))
    kept = [path.read_text() for path in recsys.workspace.rglob("*.json")]
    assert "sesame" not in repr([output, flow_run, site.log(flow_run["id"]), kept])


def test_bad_input_is_not_retried(site, recsys):
    output = site.run(recsys.directory, "recsys", "run", "missing.csv", code=2)
    assert output.startswith("Error:") and "missing.csv" in output
    log = site.log(site.last_flow_run()["id"])
    assert "missing.csv" in log and "Retry 1" not in log


def test_prefect_is_shown_no_error_that_quotes_data(site, recsys):
    recsys.write("log.csv", "quixote,10\nsancho,20\n")
    assert "quixote" in site.run(recsys.directory, "recsys", "run", "log.csv", code=2)
    assert "has no user column" in site.last_flow_run()["state"]["message"]
    assert not [path for path in site.home.glob("prefect.db*") if b"quixote" in path.read_bytes()]


def test_a_second_workspace_does_not_displace_a_schedule(site, recsys):
    stock(recsys)
    assert "its own --name" in site.run(
        recsys.directory, "recsys", "schedule", "--name", "shop", code=2
    )


def test_a_restart_after_a_crash_cancels_only_its_own_missed_runs(site, recsys):
    """SIGKILL leaves a deployment with an active schedule and no runner, as is created here."""
    stock(recsys)
    flow_id = site.post("/flows/", name="nightly-recs")["id"]

    def create_deployment(name, workspace):
        schedules = [{"schedule": {"interval": 1}, "active": True}]
        body = {"schedules": schedules, "parameters": {"workspace": str(workspace)}}
        return site.post("/deployments/", flow_id=flow_id, name=name, **body)["id"]

    def list_overdue_runs(deployment_id):
        run_filter = {
            "deployment_id": {"any_": [deployment_id]},
            "expected_start_time": {"before_": datetime.now(UTC).isoformat()},
        }
        return site.post("/flow_runs/filter", flow_runs=run_filter)

    def get_state_types(flow_runs):
        return {site.get(f"/flow_runs/{run['id']}")["state_type"] for run in flow_runs}

    deployment_id = create_deployment("nightly-crashed", recsys.workspace)
    other_deployment_id = create_deployment("nightly-other", recsys.directory / "other")
    missed_runs = until(lambda: list_overdue_runs(deployment_id))
    other_runs = until(lambda: list_overdue_runs(other_deployment_id))
    manual_run = {"id": site.trigger("nightly-recs/nightly-crashed")}

    command = "recsys", "schedule", "--name", "crashed", "--cron", "30 3 29 2 *"
    with ending(site.start(recsys.directory, *command)) as process:
        until(lambda: get_state_types([manual_run]) != {"SCHEDULED"} or process.poll() is not None)
    assert get_state_types([manual_run]) <= {"PENDING", "RUNNING"}, process.output()
    assert get_state_types(missed_runs) == {"CANCELLED"}
    assert get_state_types(other_runs) == {"SCHEDULED"}
    assert f"recsys backfill --from {missed_runs[0]['expected_start_time'][:4]}" in process.output()
    site.http.delete(f"/deployments/{other_deployment_id}").raise_for_status()


def test_prefect_yaml_and_a_process_worker(site, recsys):
    stock(recsys)
    among_strangers(recsys.directory)
    shutil.copy(ROOT / "prefect.yaml", recsys.directory)
    site.post("/work_pools/", name="recsys", type="process")
    site.run(recsys.directory, "prefect", "--no-prompt", "deploy", "--all")
    assert site.get("/deployments/name/nightly-recs/nightly")["schedules"]
    dates = {"first": "2026-04-01", "last": "2026-04-02"}
    flow_run = site.trigger("nightly-recs-backfill/backfill", parameters=dates)
    worker = "prefect", "worker", "start", "--pool", "recsys", "--type", "process", "--run-once"
    output = site.run(site.home, *worker)
    assert site.outcome(flow_run)["type"] == "COMPLETED", output
    assert recsys.sql("select count(distinct as_of) from recommendation_history") == [(2,)]


def test_dask_gives_the_same_tables_though_a_worker_dies(site, recsys):
    pytest.importorskip("prefect_dask")
    from distributed import Client, LocalCluster

    stock(recsys)
    dates = "backfill", "--from", "2026-04-01", "--to", "2026-04-02"
    recsys(*dates, "--direct", "--workspace", "local")
    recsys("run", "--direct", "--workspace", "local")

    quiet = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    quiet["scheduler_kwargs"] = {"dashboard": False}
    quiet |= {"processes": False, "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, **quiet) as cluster, Client(cluster) as client:
        address = cluster.scheduler_address
        stock(recsys, config=f'dask_scheduler = "{address}"')
        cluster.new_spec["options"] |= {"nthreads": 1, "memory_limit": "2 GB"}
        cluster.scale(1)
        client.wait_for_workers(1)
        refusal = site.run(recsys.directory, "recsys", "run", code=2)
        assert f"`dask worker {address} --nthreads 1 --memory-limit 0`" in refusal
        cluster.scale(0)
        until(lambda: not client.nthreads())

        worker = "dask", "worker", address, "--host", "127.0.0.1", "--nthreads", 1, "--no-nanny"
        worker += "--memory-limit", 0
        with (
            ending(site.start(site.home, *worker, "--no-dashboard", "--name", "a")) as a,
            ending(site.start(site.home, *worker, "--no-dashboard", "--name", "b")) as b,
        ):
            client.wait_for_workers(2, timeout=120)
            listed = client.scheduler_info()["workers"]
            workers = {at: {"a": a, "b": b}[each["name"]] for at, each in listed.items()}

            def busy():
                return [workers[at] for at, tasks in client.processing().items() if tasks]

            with ending(site.start(recsys.directory, "recsys", *dates)) as job:
                # Kill a worker that has a date in hand, once half-made files are on the disk.
                until(lambda: any(recsys.workspace.glob("runs/*/scratch")) and busy())[0].kill()
                assert job.wait(300) == 0, job.output()
            log = site.run(recsys.directory, "recsys", "run")
            for stage in "count_items: 1", "fit: 3", "describe: 3", "audit: 1":
                assert f"{stage} done on the cluster" in log

    assert tables(recsys.workspace) == tables(recsys.directory / "local")
    history = "select * exclude (run_id) from recommendation_history order by all"
    on_cluster = recsys.sql(history)
    recsys.workspace = recsys.directory / "local"
    assert on_cluster == recsys.sql(history)


def test_sigterm_stops_the_schedule_and_its_server(site, recsys):
    stops_cleanly(site.schedule, 0)
    output = site.run(recsys.directory, "recsys", "demo", code=2)
    assert f"does not answer at {site.url}" in output


def test_sigterm_stops_a_run_and_its_temporary_server(site, recsys, proxy, tmp_path_factory):
    """Behind a proxy, and with a home that cannot be written."""
    temporary = tmp_path_factory.mktemp("temporary")
    env = {"HOME": str(recsys.write("home", "")), "TMPDIR": str(temporary), "PREFECT_HOME": None}
    env |= {"PREFECT_API_URL": None, "all_proxy": proxy.replace("http", "socks5")}
    stock(recsys)
    recsys("run", "--direct")
    with ending(site.start(recsys.directory, "recsys", "run", **env)) as job:
        until(lambda: "build matrices" in job.output() or job.poll() is not None)
        stops_cleanly(job, 143)
    assert not list(temporary.iterdir())
    listed = json.loads(recsys("runs", "--format", "json").out)
    assert (listed[0]["error"], served(recsys)) == ("Interrupted.", 1)
