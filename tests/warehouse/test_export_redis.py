"""Exports to a real Redis or Valkey server."""

import json
import shutil
import signal
import subprocess
import threading
import time
from contextlib import contextmanager

import pytest
from builders import BOOKSHOP
from ingest.test_databases import PASSWORD, free_port

from recsys_tasks.common.sql import EXPORT_MARK

redis = pytest.importorskip("redis")


@contextmanager
def start_server(directory, *options):
    """Yields the port and the process of a new server."""
    if not (program := shutil.which("valkey-server") or shutil.which("redis-server")):
        pytest.skip("neither Valkey nor Redis is installed")
    port = free_port()
    log = directory / "log"
    log.touch()
    options += ("--bind", "127.0.0.1", "--port", str(port), "--save", "", "--logfile", log)
    options += ("--requirepass", PASSWORD, "--masterauth", PASSWORD)
    with subprocess.Popen([program, *options], cwd=directory) as process:
        try:
            while "Ready to accept" not in log.read_text():
                assert process.poll() is None, log.read_text()
                time.sleep(0.02)
            yield port, process
        finally:
            process.kill()


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    options = "--repl-diskless-sync-delay", "0", "--maxmemory-policy", "volatile-lru"
    with start_server(tmp_path_factory.mktemp("redis"), *options) as (port, _):
        yield port


@pytest.fixture
def url(port, monkeypatch):
    monkeypatch.setenv("REDIS_PASSWORD", PASSWORD)
    return f"redis://127.0.0.1:{port}/0"


@pytest.fixture
def server(url):
    with redis.Redis.from_url(url, password=PASSWORD, decode_responses=True) as client:
        client.config_set("maxmemory", 0, "client-query-buffer-limit", "1gb")
        client.flushall()
        client.config_resetstat()
        yield client


def contents(server, pattern="*"):
    return {key: server.get(key) for key in server.keys(pattern)}


def test_a_key_for_each_user_or_item(awkward, url, server, titles):
    for table in "recommendations", "user_lists", "items", "similar_items", "popular_items":
        awkward("export", table, url.replace("redis", "valkey"))
    for user, items, reasons in awkward.sql("select user_id, item_ids, reasons from user_lists"):
        rows = json.loads(server.get(f"recommendations:{user}"))
        assert [(row["item_id"], row["reason"]) for row in rows] == [
            *zip(items, reasons, strict=True)
        ]
        assert json.loads(server.get(f"user_lists:{user}"))["item_ids"] == items
    assert {item: json.loads(server.get(f"items:{item}"))["title"] for item in titles} == titles
    assert json.loads(server.get("similar_items:als:it's"))[0]["rank"] == 1
    assert len(json.loads(server.get("popular_items:popular:all"))) == 5


def test_a_query_without_a_rank_keeps_its_order(awkward, url, server):
    awkward(
        "export", "select user_id, item_id from recommendations order by rank", url, "--into", "x"
    )
    for user, items in awkward.sql("select user_id, item_ids from user_lists"):
        assert [row["item_id"] for row in json.loads(server.get(f"x:{user}"))] == items


def test_only_its_own_keys_are_replaced(awkward, url, server):
    server.mset({"users:1": "precious", "a1:1": "precious"})
    assert "left alone" in awkward("export", "users", url, code=2).err
    for prefix in "a*", "a*:inner":
        awkward("export", "users", url, "--into", prefix)
    awkward("export", "select user_id from users where user_id = -1", url, "--into", "a*")
    assert len(server.keys("a\\*:inner:*")) == 24
    others = {key for key in contents(server) if "inner" not in key}
    assert others == {"users:1", "a1:1", "a*:-1", "a*#owner"}


def test_a_reader_sees_only_one_whole_export(awkward, url, server):
    seen, is_done = set(), threading.Event()

    def export(version):
        rows = f"select range as user_id, {version} as version from range({12_000 - version})"
        awkward("export", rows, url, "--into", "x")

    def read():
        while not is_done.wait(0.001):
            seen.add(tuple(server.mget("x:0", "x:6000", "x:11999")))

    export(0)
    (reader := threading.Thread(target=read)).start()
    export(1)
    time.sleep(0.05)
    is_done.set(), reader.join()
    assert seen == {('{"version":0}',) * 3, ('{"version":1}', '{"version":1}', None)}


def select_values(count, size, letter="x"):
    return f"select range as user_id, repeat('{letter}', {size}) as text from range({count})"


def count_values(server, letter):
    return sum(f'"{letter * 2}' in value for value in server.mget(server.keys("x:*")))


@pytest.mark.parametrize("size", [10, 330, 2100])
def test_no_export_evicts_a_key_at_any_fill_level(awkward, url, server, size):
    """It either fits or changes nothing, and a replacement needs no room for two exports."""
    sessions = server.pipeline(transaction=False)
    for number in range(2000):
        sessions.set(f"session:{number}", "s" * 100, ex=3600)
    sessions.execute()
    server.config_set("maxmemory", server.info()["used_memory"] + 5_000_000)
    counts = [int(megabytes * 1e6 / (size + 100)) for megabytes in (2, 3, 4, 4.9, 7)]
    stored_count = 0
    for count in counts:
        result = awkward("export", select_values(count, size), url, "--into", "x", code=None)
        assert result.code == 0 or "maxmemory leaves" in result.err
        stored_count = count if result.code == 0 else stored_count
        assert server.dbsize() == 2000 + 1 + stored_count
    assert counts[0] <= stored_count < counts[-1]
    awkward("export", select_values(stored_count, size, "y"), url, "--into", "x")
    assert server.info()["evicted_keys"] == 0
    server.config_set("maxmemory", 0)
    assert count_values(server, "y") == stored_count


def test_an_export_above_the_query_buffer_limit_is_written_in_batches(awkward, url, server):
    server.config_set("client-query-buffer-limit", "1mb")
    awkward("export", select_values(3000, 1000), url, "--into", "x")
    awkward("export", select_values(2000, 1000, "y"), url, "--into", "x")
    assert (count_values(server, "y"), server.dbsize()) == (2000, 2001)
    result = awkward("export", select_values(1, 2**20), url, "--into", "x", code=2)
    assert "too large" in result.err and count_values(server, "y") == 2000


def test_a_paused_replica_stays_connected(awkward, url, server, port, tmp_path):
    server.config_set("client-output-buffer-limit", "replica 2mb 0 0")
    with start_server(tmp_path, "--replicaof", "127.0.0.1", str(port)) as (_, replica):
        server.set("ready", 1)
        while server.info().get("slave0", {}).get("state") != "online" or not server.wait(1, 100):
            time.sleep(0.02)
        replica.send_signal(signal.SIGSTOP)
        threading.Timer(1.5, replica.send_signal, [signal.SIGCONT]).start()
        awkward("export", select_values(2000, 10_000), url, "--into", "x")
        info = server.info()
    assert (info["sync_full"], info["sync_partial_ok"], info["connected_slaves"]) == (1, 0, 1)
    assert server.dbsize() == 2002


def test_an_account_needs_info_but_not_config(awkward, url, server):
    user_url = url.replace("//", "//shop@")
    server.execute_command("acl", "setuser", "shop", "on", f">{PASSWORD}", "~*", "+@all", "-config")
    awkward("export", "users", user_url)
    server.execute_command("acl", "setuser", "shop", "-info")
    assert "+info" in awkward("export", "users", user_url, code=2).err


def test_values_are_strict_json(awkward, url, server):
    query = """select 1 as user_id, 'nan'::float as score, {'NaN': ['-inf'::double, 1]} as nested,
        'NaN "NaN" \\' as text"""
    awkward("export", query, url, "--into", "x")
    assert json.loads(server.get("x:1"), parse_constant=pytest.fail) == {
        "score": None,
        "nested": {"NaN": [None, 1]},
        "text": 'NaN "NaN" \\',
    }


def test_the_owner_is_known_by_its_id_and_not_by_its_path_or_host(recsys, url, server, monkeypatch):
    def run_on(host, top_n, code=0):
        monkeypatch.setattr("socket.gethostname", lambda: host)
        recsys("run", BOOKSHOP, "--direct", "--top-n", top_n, code=code)
        return len(json.loads(server.get("recommendations:1")))

    recsys.write("recsys.toml", f'models = ["popular"]\n[[exports]]\nto = "{url}"')
    assert run_on("container-1", 2) == 2
    note = f'{{"workspace": "{recsys.workspace}", "host": "container-1"}}'  # As format 2 wrote it.
    server.set("recommendations#owner", f"{EXPORT_MARK} {note}")
    assert run_on("container-2", 3) == 3
    recsys.workspace.rename(recsys.directory / "moved")
    assert run_on("staging", 4, code=5) == 3
    monkeypatch.setattr("socket.gethostname", lambda: "container-2")
    recsys("export", code=5)
    shutil.rmtree(recsys.workspace)
    recsys("export", "--workspace", "moved")


def test_an_erased_user_leaves_every_prefix_and_a_trial_changes_none(recsys, url, server):
    export = f'models = ["popular"]\n[[exports]]\nto = "{url}"\n'
    recsys.write("recsys.toml", export + 'into = "old"')
    recsys("run", BOOKSHOP, "--direct", "--top-n", 2)
    before = contents(server)
    assert "Not exported" in recsys("run", BOOKSHOP, "--direct", "--workspace", "trial").err
    assert contents(server) == before
    recsys("export", "users", url)
    recsys.write("recsys.toml", export + 'into = "new"')
    server.config_set("maxmemory", 1)
    assert recsys("erase", 7, code=5).err.count("may still hold erased users") == 2
    server.config_set("maxmemory", 0)
    assert server.keys("*:7") == []
    recsys("erase", 7)
    assert server.keys("*:7") == [] and sorted(server.keys("*:8")) == ["new:8", "old:8", "users:8"]


def test_bad_requests(awkward, url, server, monkeypatch):
    assert "Name them in `key`" in awkward("export", "checks", url, code=2).err
    assert "colour" in awkward("export", "users", f"{url}?colour=red", code=2).err
    monkeypatch.setenv("REDIS_PASSWORD", "battery-staple")
    err = awkward("export", "users", url, code=2).err
    assert "REDIS_PASSWORD" in err and "battery" not in err and not server.keys()
