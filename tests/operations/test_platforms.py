"""What Windows refuses and what macOS lacks, imitated."""

import errno
import io
import os
import stat
import subprocess
import sys
from contextlib import suppress

import duckdb
import pytest
from builders import BOOKSHOP
from shop import ROWS, holding, served, stock

from recsys_pipelines.cli import main
from recsys_tasks.common import files

RUN = "run", "--direct", "--models", "popular", "--top-n", 3


def refuse(monkeypatch, name, when):
    real = getattr(os, name)

    def guarded(*arguments, **options):
        with suppress(FileNotFoundError):
            if when(*arguments, **options):
                raise PermissionError(errno.EACCES, "Access is denied", str(arguments[0]))
        return real(*arguments, **options)

    monkeypatch.setattr(os, name, guarded)


def is_read_only(path, dir_fd=None):
    return not os.lstat(path, dir_fd=dir_fd).st_mode & stat.S_IWRITE


@pytest.fixture
def windows(monkeypatch):
    """With the workspace on a drive of its own."""

    def relpath(path, start=".", real=os.path.relpath):
        if len({"/workspace" in os.path.realpath(each) for each in (path, start)}) > 1:
            raise ValueError("path is on mount 'C:', start on mount 'D:'")
        return real(path, start)

    monkeypatch.setattr(files, "IS_WINDOWS", True)
    monkeypatch.setattr(os.path, "relpath", relpath)
    refuse(
        monkeypatch, "open", lambda path, flags, *_, **__: flags & os.O_RDWR and is_read_only(path)
    )
    refuse(monkeypatch, "unlink", is_read_only)
    refuse(monkeypatch, "replace", lambda _, target: is_read_only(target))


@pytest.mark.parametrize("has_links", [True, False])
def test_windows_publishes_exports_and_erases(recsys, windows, monkeypatch, has_links):
    refuse(monkeypatch, "symlink", lambda *_: not has_links)
    rows = [[f"reader-{user}-", *rest] for user, *rest in ROWS if int(user) < 30]
    stock(recsys, rows, '[[exports]]\nto = "lists.csv"')
    recsys(*RUN)
    database, export = recsys.workspace / "recsys.duckdb", recsys.directory / "lists.csv"
    database.chmod(0o644)
    with duckdb.connect(database) as db:
        db.execute("create table mine as select user_id from users")
    for path in database, export:
        path.chmod(0o444)
    recsys(*RUN)
    assert served(recsys) == 2 and database.is_symlink() == has_links

    recsys("erase", "reader-7-")
    assert len(list(recsys.workspace.glob("releases/*"))) == 1
    assert any(recsys.workspace.glob("kept/*/recsys.duckdb"))
    assert not holding(recsys.directory, "reader-7-") - {"data/ratings.csv"}
    assert is_read_only(export)


def test_an_erasure_names_a_release_that_it_cannot_delete(recsys, monkeypatch):
    stock(recsys, ROWS[:100])
    recsys(*RUN)
    (held_open,) = recsys.workspace.glob("releases/*")
    refuse(monkeypatch, "unlink", lambda path, **_: path == "recsys.duckdb")
    assert f"{held_open.name} still holds erased users" in recsys("erase", "7").err
    monkeypatch.undo()
    recsys("erase", "7")
    assert not held_open.exists()


def test_output_to_a_file_is_utf_8_whatever_the_locale(tmp_path, monkeypatch):
    duckdb.connect(tmp_path / "recsys.duckdb").close()
    query = "sql", "select '東京' as city", "--format", "csv", "--workspace", str(tmp_path)
    monkeypatch.setattr(sys, "argv", ["recsys", *query])
    monkeypatch.setattr(sys, "stdout", out := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    with pytest.raises(SystemExit):
        main.main()
    assert out.buffer.getvalue().decode() == "city\n東京\n"


@pytest.mark.parametrize(
    ("module", "error"),
    [
        (
            "lightgbm",
            OSError("dlopen(lib_lightgbm.dylib): Library not loaded: @rpath/libomp.dylib"),
        ),
        ("implicit.cpu.als", ImportError("libgomp.so.1: cannot open shared object file")),
    ],
)
def test_a_missing_openmp_says_what_to_install(recsys, monkeypatch, module, error):
    class Loader:
        def find_spec(self, name, *_):
            if name == module:
                raise error

    monkeypatch.delitem(sys.modules, module, raising=False)
    monkeypatch.setattr(sys, "meta_path", [Loader(), *sys.meta_path])
    told = recsys("run", BOOKSHOP, "--direct", code=2).err
    assert "brew install libomp" in told and "apt install libgomp1" in told


@pytest.mark.parametrize(
    ("given", "exempt"),
    [
        ({"NO_PROXY": "a"}, "a,127.0.0.1,localhost"),
        ({"NO_PROXY": "a", "no_proxy": "b,localhost"}, "b,localhost,127.0.0.1"),
        ({"NO_PROXY": "*"}, "*"),
    ],
)
def test_hosts_that_were_exempt_from_the_proxy_stay_so(tmp_path, given, exempt):
    code = "import recsys_pipelines.prefect.environment, urllib.request as r"
    code += "; print(r.getproxies()['no'])"
    env = given | {"ALL_PROXY": "unused", "HOME": str(tmp_path)}
    assert (
        subprocess.check_output([sys.executable, "-c", code], env=env, text=True) == f"{exempt}\n"
    )
