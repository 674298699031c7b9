"""Installed outside the checkout, the command runs the job. Dependencies are this environment's."""

import ast
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
DIRECTORIES = ["pipelines/recsys_pipelines", "recsys_tasks", "warehouse/recsys_warehouse"]
PROJECT = [Path(directory).name for directory in DIRECTORIES]

# For extras that the tests do not install, the distributions that are not named like their package.
UNINSTALLED_DISTRIBUTIONS = {"cuda": ["cuda-pathfinder"]}


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    directory = tmp_path_factory.mktemp("repository")
    for package in DIRECTORIES:
        shutil.copytree(ROOT / package, directory / package)
    for name in "pyproject.toml", "README.md", ".gitignore":
        shutil.copy(ROOT / name, directory)
    git = "git", "-C", directory, "-c", "user.name=test", "-c", "user.email=test@localhost"
    call(*git, "init")
    call(*git, "add", ".")
    call(*git, "commit", "--no-gpg-sign", "-m", "Test")
    return directory


def install(what, directory):
    """Gives the new environment's packages folder."""
    call("uv", "venv", "--python", sys.executable, directory)
    call("uv", "pip", "install", "--python", directory, "--no-deps", what, cwd=directory)
    (packages,) = directory.glob("lib/*/site-packages")
    # A plain path, so that this environment's own link to the checkout is not followed.
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return packages


def contents(root, directories=PROJECT):
    return {
        path.relative_to((root / directory).parent): path.read_bytes()
        for directory in directories
        for path in (root / directory).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }


def without_a_cache(packages, directory):
    """An environment in which neither the install nor the home can be written, even by root."""
    for source in [path for name in PROJECT for path in (packages / name).rglob("__init__.py")]:
        shutil.rmtree(cache := source.with_name("__pycache__"), ignore_errors=True)
        cache.touch()
    (directory / "home").touch()
    env = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    return env | {"HOME": str(directory / "home"), "TMPDIR": str(directory)}


def list_imported_packages(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            yield node.module.partition(".")[0]


def test_every_third_party_import_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    requirement_lists = [project["dependencies"], *project["optional-dependencies"].values()]
    declared_names = {
        canonicalize_name(Requirement(requirement).name)
        for requirements in requirement_lists
        for requirement in requirements
    }
    importing_paths = {
        package: path
        for directory in DIRECTORIES
        for path in (ROOT / directory).rglob("*.py")
        for package in list_imported_packages(path)
        if package not in sys.stdlib_module_names and package not in PROJECT
    }
    assert "numba" in importing_paths
    distributions = UNINSTALLED_DISTRIBUTIONS | packages_distributions()
    undeclared_imports = {
        package: path
        for package, path in importing_paths.items()
        if declared_names.isdisjoint(map(canonicalize_name, distributions.get(package, [package])))
    }
    assert not undeclared_imports


@pytest.mark.skipif(not shutil.which("uv"), reason="needs uv")
def test_a_wheel_and_a_git_url_give_a_command_that_runs_the_job(repository, tmp_path):
    call("uv", "build", "--wheel", "--out-dir", tmp_path, repository)
    from_wheel = install(next(tmp_path.glob("*.whl")), tmp_path / "wheel")
    from_git = install(f"git+{repository.as_uri()}", tmp_path / "git")
    # The same files, so one run speaks for both; compiling the kernels is most of its time.
    assert contents(from_wheel) == contents(from_git) == contents(repository, DIRECTORIES)

    for package in "pipelines", "warehouse":
        (tmp_path / package).mkdir()
        (tmp_path / package / "__init__.py").write_text("raise RuntimeError('not ours')")
    (tmp_path / "demo.toml").write_text('models = ["als", "tfidf"]')
    env = without_a_cache(from_wheel, tmp_path)
    env |= {"PYTHONPATH": ".", "PYTHONPROFILEIMPORTTIME": "1", "PYTHONWARNDEFAULTENCODING": "1"}
    demo = "demo", "--direct", "--config", "demo.toml"
    done = call(tmp_path / "wheel/bin/recsys", *demo, cwd=tmp_path, env=env)
    assert "Serving 4,800 recommendations" in done.stdout
    assert " recsys_tasks.stages.gates" in done.stderr  # every import is listed there
    assert " prefect" not in done.stderr
    assert not list(tmp_path.rglob("*.nbi"))
    in_the_locale = re.findall(r"/recsys_\w+/(\S+):\d+: EncodingWarning", done.stderr)
    assert not in_the_locale

    source = call(tmp_path / "git/bin/recsys", "sql", "select source from runs", cwd=tmp_path)
    assert str(from_wheel) in source.stdout
