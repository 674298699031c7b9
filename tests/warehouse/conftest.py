"""Two warehouses, each built once and then copied for every module that reads it."""

import csv
import shutil

import pytest
from builders import BOOKSHOP

FAST = "--direct", "--models", "als,tfidf"
AWKWARD = {
    "-8845298781299428018": "Toy Story (1995)",
    "0114709": "Toy Story 2 (1999)",
    "a-1": "Amélie",
    "it's": "Matrix, The",
    "html": "<script>document.title = 'run'</script><img src=x>",
    "markup": "[bold red]Loud[/] :smile: \x1b[2J\u202e\nsecond line",
    "=1+1": '=HYPERLINK("x","y")',
    "slash": 'back\\slash, "quote" {brace}',
}
ATTRIBUTES = ["rank", "score", "likes", "Events", "model", 'o\'clock "x"', "=sum"]


def write_csv(path, rows):
    path.parent.mkdir(exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)


def build_bookshop(recsys):
    """The bookshop on three dates."""
    for day in "2026-05-01", "2026-06-01", "2026-06-30":
        recsys("run", BOOKSHOP, *FAST, "--as-of", day, "--top-n", 10)


def build_awkward(recsys):
    """Text ids, awkward titles and attribute names; no ratings and no times."""
    data, items = recsys.directory / "data", list(AWKWARD)
    rows = [[item, title, *["-2+3"] * len(ATTRIBUTES)] for item, title in AWKWARD.items()]
    write_csv(data / "items.csv", [["item_id", "title", *ATTRIBUTES], *rows])
    events = [(-user, items[(user + step) % 8]) for user in range(1, 25) for step in range(3)]
    write_csv(data / "events.csv", [["user_id", "item_id"], *events])
    people = [[-user, "Dr", "x", 5] for user in range(1, 25)]
    write_csv(data / "users.csv", [["user_id", "title", "holdout", "items"], *people])
    recsys("run", data, *FAST, "--top-n", 5)


@pytest.fixture(scope="session")
def copy_of(tmp_path_factory):
    """The first folder is moved away, so that every test also shows that a workspace can be."""
    built = {}

    def copy(build, recsys):
        recsys = type(recsys)(tmp_path_factory.mktemp("copy"))
        if build not in built:
            first = type(recsys)(tmp_path_factory.mktemp("first"))
            build(first)
            built[build] = first.directory.rename(tmp_path_factory.mktemp("moved") / "here")
        shutil.copytree(built[build], recsys.directory, symlinks=True, dirs_exist_ok=True)
        return recsys

    return copy


@pytest.fixture(scope="module")
def bookshop(copy_of, module_recsys):
    return copy_of(build_bookshop, module_recsys)


@pytest.fixture(scope="module")
def awkward(copy_of, module_recsys):
    return copy_of(build_awkward, module_recsys)


@pytest.fixture
def titles():
    return AWKWARD
