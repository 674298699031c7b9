"""The memory limit and the spill directory of connections to the served warehouse."""

import json
import re
import stat
import tempfile
from pathlib import Path

import duckdb
import pytest

from recsys_tasks.common.duckdb_connections import connect_read_only
from recsys_tasks.config.loading import load_config
from recsys_tasks.workspace.config_lookup import find_config_file, record_config_file
from recsys_tasks.workspace.workspace import Workspace
from recsys_warehouse.memory_setting import read_memory_gb
from recsys_warehouse.queries import connect_served

LIMIT_QUERY = "select parse_formatted_bytes(current_setting('memory_limit')) as memory_limit"
SPILLING_QUERY = "create temporary table large as select range from range(40_000_000)"


@pytest.fixture
def project(recsys, monkeypatch):
    """A project with `memory_gb = 0.1`, a one-table warehouse and its own temporary directory."""
    recsys.workspace.mkdir()
    with duckdb.connect(recsys.workspace / "recsys.duckdb") as connection:
        connection.execute("create table items as select 1 as item_id")
    recsys.write("recsys.toml", "memory_gb = 0.1")
    recsys.temporary_directory = recsys.directory / "temporary"
    recsys.temporary_directory.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(recsys.temporary_directory))
    monkeypatch.chdir(recsys.temporary_directory)
    return recsys


def test_sql_command_follows_memory_gb(project):
    def get_memory_limit(*options):
        (row,) = json.loads(project("sql", LIMIT_QUERY, "--format", "json", *options).out)
        return row["memory_limit"]

    project.write("recsys.toml", "memory_gb = 0.8")
    project.write("other.toml", "memory_gb = 0.4")
    assert get_memory_limit() == pytest.approx(6e8, rel=0.01)
    assert get_memory_limit("--config", "other.toml") == pytest.approx(3e8, rel=0.01)


def test_query_spills_to_a_private_directory_outside_the_workspace(project):
    with connect_served(project.workspace) as connection:
        connection.execute(SPILLING_QUERY)
        (spill_directory,) = project.temporary_directory.iterdir()
        assert any(spill_directory.iterdir())
        assert stat.S_IMODE(spill_directory.stat().st_mode) == 0o700
        assert [path.name for path in project.workspace.iterdir()] == ["recsys.duckdb"]
    assert not spill_directory.exists()


@pytest.mark.parametrize("output_format", ["table", "csv"])
def test_query_that_cannot_spill_names_memory_gb(project, output_format):
    query = "select len(list(range)) from range(100_000_000)"
    result = project("sql", query, "--format", output_format, code=2)
    assert "memory limit of 0.25 GB. Raise memory_gb" in result.err


def test_query_runs_without_a_temporary_directory(project):
    project.temporary_directory.rmdir()
    with connect_served(project.workspace) as connection:
        assert connection.sql("select current_setting('temp_directory')").fetchall() == [("",)]


def test_connections_to_one_file_have_independent_limits(project):
    with (
        duckdb.connect(project.workspace / "recsys.duckdb", read_only=True) as plain_connection,
        connect_served(project.workspace) as first_connection,
    ):
        project.write("recsys.toml", "memory_gb = 0.8")
        with connect_served(project.workspace) as second_connection:
            connections = plain_connection, first_connection, second_connection
            query = f"{LIMIT_QUERY} from items"
            limits = [connection.execute(query).fetchone()[0] for connection in connections]
    assert limits[1:] == pytest.approx([2.5e8, 6e8], rel=0.01)


@pytest.mark.parametrize("name", ["shop.2024.duckdb", "memory.duckdb", "temp.db", "it's [1].db"])
def test_any_file_name_can_be_attached(tmp_path, name):
    with duckdb.connect(tmp_path / "source.db") as connection:
        connection.execute("create table events as select 1")
    with connect_read_only((tmp_path / "source.db").rename(tmp_path / name)) as connection:
        assert connection.sql("show tables").fetchall() == [("events",)]


@pytest.mark.parametrize("workspace_name", ["workspace", "output"])
@pytest.mark.parametrize("recorded_names", [[], ["a"], ["b", "a"]])
@pytest.mark.parametrize("current_name", [".", "b", "empty"])
def test_memory_gb_comes_from_the_config_file_of_a_run(
    recsys, monkeypatch, workspace_name, recorded_names, current_name
):
    for memory_gb, name in enumerate([".", "a", "b"], 1):
        recsys.write(f"{name}/recsys.toml", f"memory_gb = {memory_gb}")
    (recsys.directory / "empty").mkdir()
    workspace = Workspace(recsys.directory / workspace_name)
    workspace.update()
    for name in recorded_names:
        record_config_file(workspace, load_config(recsys.directory / name / "recsys.toml"), True)
    monkeypatch.chdir(recsys.directory / current_name)
    expected = load_config(find_config_file(workspace, None)).memory_gb
    assert read_memory_gb(workspace.directory, None) == expected


@pytest.mark.parametrize("config", ["memory_gb = ", "memory_gb = -1", "memory_gb = [1]"])
def test_invalid_config_falls_back_to_the_served_run(project, config):
    project.write("recsys.toml", config)
    assert read_memory_gb(project.workspace, None) is None
    Workspace(project.workspace).update(served=["00001"])
    project.write("workspace/runs/00001/manifest.json", '{"config": {"memory_gb": 3}}')
    assert read_memory_gb(project.workspace, None) == 3


def test_only_one_module_opens_duckdb_connections():
    root = Path(__file__).parents[2]
    paths = [
        path
        for directory in ("pipelines", "recsys_tasks", "warehouse")
        for path in (root / directory).rglob("*.py")
        if re.search(r"\bduckdb\.(connect|execute|query|sql)\(", path.read_text(encoding="utf-8"))
    ]
    assert {path.name for path in paths} == {"duckdb_connections.py"}
