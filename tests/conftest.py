"""Fixtures for all tests: the command, run in process, and the public data if it is there."""

import io
import os
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass, replace
from math import inf
from pathlib import Path

import duckdb
import pytest

from recsys_pipelines.cli import main

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
# The test workers inherit this. They already fill the cores, so more threads would only wait.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_collection_modifyitems(items):
    """The slowest files go first, so that no worker is left to finish one alone."""
    items.sort(
        key=lambda item: (
            item.path.name != "test_prefect.py",
            item.path.parent.name not in ("operations", "models"),
        )
    )


@dataclass
class Result:
    code: int
    out: str
    err: str


class Recsys:
    """`recsys(...)` runs a command in a scratch folder; `recsys.sql(...)` reads its warehouse."""

    def __init__(self, directory):
        self.directory = directory
        self.workspace = directory / "workspace"

    def __call__(self, *arguments, code=0):
        out, err, status = io.StringIO(), io.StringIO(), 0
        with pytest.MonkeyPatch.context() as patch, redirect_stdout(out), redirect_stderr(err):
            patch.chdir(self.directory)
            patch.setattr(sys, "argv", ["recsys", *map(str, arguments)])
            try:
                main.main()
            except SystemExit as stop:
                status = stop.code or 0
        assert code in (status, None), out.getvalue() + err.getvalue()
        return Result(status, out.getvalue(), err.getvalue())

    def write(self, name, text):
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return path

    def sql(self, query):
        with duckdb.connect(self.workspace / "recsys.duckdb", read_only=True) as db:
            return db.sql(query).fetchall()


@pytest.fixture
def recsys(tmp_path):
    return Recsys(tmp_path)


@pytest.fixture(scope="module")
def module_recsys(tmp_path_factory):
    """For a run that a whole module reads."""
    return Recsys(tmp_path_factory.mktemp("module"))


@pytest.fixture(scope="session")
def new_recsys(tmp_path_factory):
    """Returns a function that creates a project directory."""
    return lambda: Recsys(tmp_path_factory.mktemp("project"))


@pytest.fixture(scope="session")
def public_data():
    if not DATA.is_dir():
        pytest.skip(f"the public data sets are not in {DATA}")
    return DATA


@pytest.fixture(scope="module")
def without_reports_or_comments():
    """For modules of many small runs that read neither. They take a third of such a run."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("recsys_warehouse.after_publish.write_reports", lambda *_: None)
        patch.setattr("recsys_warehouse.build.add_comments", lambda *_: None)
        yield


@pytest.fixture
def as_if_large(monkeypatch):
    """Call it to give the hybrid and `rating_mf` the budget of large data, on a small data set."""
    from recsys_tasks.models import size_budget

    def pretend(als_iterations=size_budget.SMALL.als_iterations):
        large = replace(size_budget.HUGE, als_iterations=als_iterations, als_solver_steps=3)
        monkeypatch.setattr(size_budget, "BUDGETS", [(inf, large)])

    return pretend
