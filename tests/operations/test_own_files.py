"""It touches only its own files, and recovers when those are damaged."""

import shutil

import polars as pl
import pytest
from shop import HEADER, ROWS, before, checks, served, stock, tables

from recsys_tasks.lake.reader import Lake
from recsys_tasks.workspace.workspace import Workspace

pytestmark = pytest.mark.usefixtures("without_reports_or_comments")

EXPORT = '[[exports]]\nto = "out/lists.csv"\n'
THEIRS = [
    "releases/v1.0/notes.txt",
    "releases/draft/notes.txt",
    "lake/events/2025.parquet",
    "lake/scratch/notes.txt",
    "history/2019.csv",
    "history/2019-01-01_sales.parquet",
    "runs/2024/manifest.json",
    "kept/old/recsys.duckdb",
]


def test_a_teams_own_files_in_the_workspace_are_left_alone(recsys):
    stock(recsys)
    paths = [recsys.write(f"workspace/{name}", "theirs") for name in THEIRS]
    for command in "run --direct", "run --direct --full-refresh", "rollback", "erase 1":
        recsys(*command.split())
    assert [path.read_text() for path in paths] == ["theirs"] * len(THEIRS)


@pytest.mark.parametrize("name", ["recsys.duckdb", "workspace.json", "lake/manifest.json", "lock"])
def test_a_folder_that_has_one_of_its_names_already_is_refused(recsys, name):
    stock(recsys)
    path = recsys.write(f"workspace/{name}", '{"theirs": 1}')
    assert name in recsys("run", "--direct", code=2).err
    assert path.read_text() == '{"theirs": 1}'


def test_what_it_writes_inside_the_source_is_never_read_back(recsys):
    stock(recsys, before("2026-06-20"), '[[exports]]\nto = "data/events/lists.csv"')
    run = "run", "--direct", "--workspace", "data"
    recsys(*run)
    for table in "user_items", "users", "similar_items":
        recsys("export", table, f"data/saved_{table}.csv", "--workspace", "data")
    assert (
        "file of the source"
        in recsys("export", "items", "data/items.csv", "--workspace", "data", code=2).err
    )
    stock(recsys, config='[[exports]]\nto = "data/events/lists.csv"')
    assert "Read 1,955 events, 60 catalogue items (" in recsys(*run).out


def test_a_trial_does_not_overwrite_productions_export(recsys):
    def length():
        return pl.read_csv(recsys.directory / "out" / "lists.csv")["rank"].max()

    stock(recsys, config=EXPORT)
    recsys("run", "--direct")
    shutil.copytree(recsys.workspace, recsys.directory / "copy", symlinks=True)
    for trial in "scratch", "copy":
        assert "Not exported" in recsys("run", "--direct", "--workspace", trial, "--top-n", 3).err
    recsys("export", "--workspace", "scratch", code=5)
    recsys("export", "recommendations", "out/lists.csv", "--workspace", "scratch", code=2)
    assert length() == 20

    recsys("export", "--workspace", "scratch", "--take-over")
    assert length() == 3
    shutil.rmtree(recsys.directory / "scratch")
    recsys("export")
    assert length() == 20


@pytest.fixture(scope="module")
def two_nights(module_recsys):
    """January's file has left the source."""
    shop, january = module_recsys, before("2026-02-01")
    stock(shop, [row for row in before("2026-06-20") if row not in january])
    old = shop.write(
        "data/ratings-01.csv", "".join(",".join(row) + "\n" for row in [HEADER, *january])
    )
    shop("run", "--direct")
    old.unlink()
    stock(shop, ROWS[len(january) :])
    shop("run", "--direct")
    return shop.directory


@pytest.fixture
def shop(two_nights, recsys):
    shutil.copytree(two_nights, recsys.directory, symlinks=True, dirs_exist_ok=True)
    return recsys


def spoil(path, how):
    content = path.read_bytes()
    path.unlink()
    if how == "cut":
        path.write_bytes(content[: len(content) // 2])
    elif how == "overwritten":
        path.write_bytes(
            content[:4] + b"\xff" * (len(content) // 2) + content[4 + len(content) // 2 :]
        )


def parts(shop, is_present):
    files = Lake(shop.workspace / "lake").manifest.files
    return [
        shop.workspace / "lake" / p.path
        for f in files
        if f.is_present == is_present
        for p in f.parts
    ]


@pytest.mark.parametrize(
    ("pattern", "how"),
    [
        ("workspace.json", "cut"),
        ("lake/manifest.json", "cut"),
        ("lake/manifest.json", "gone"),
        ("lake/snapshots/*", "overwritten"),
        ("the parts of present files", "overwritten"),
        ("the parts of present files", "gone"),
        ("runs/*/manifest.json", "cut"),
        ("runs/00002*/manifest.json*", "cut"),
        ("runs/*/stages/*", "cut"),
        ("runs/*/tables/*/*", "cut"),
        ("runs/*/tables/user_items/*", "gone"),
        ("runs/*/models/**/*.*", "cut"),
        ("releases/*/*", "cut"),
    ],
)
def test_the_next_run_recovers_from_damage(shop, pattern, how):
    paths = parts(shop, True) if " " in pattern else list(shop.workspace.glob(pattern))
    assert paths
    for path in paths:
        spoil(path, how)
    shop("runs")
    assert "Read 1,955 events, 60 catalogue items" in shop("run", "--direct").out
    assert (served(shop), checks(shop)["input_size"]) == (3, "passed")
    shop("erase", 1)


def test_damage_that_shows_only_when_a_table_is_read_is_set_aside(shop):
    for path in shop.workspace.glob("runs/*/tables/recommendations/*"):
        spoil(path, "overwritten")
    assert "no longer used" in shop("run", "--direct", code=2).err
    shop("run", "--direct")


def test_a_damaged_served_run_stays_in_the_warehouse_through_a_refusal(shop):
    good = tables(shop.workspace)
    shutil.rmtree(Workspace(shop.workspace).get_served_run().directory)
    stock(shop, ROWS[400:500])
    shop("run", "--direct", code=3)
    assert tables(shop.workspace) == good
    shop("rollback")
    assert served(shop) == 1


def test_rows_that_only_a_damaged_part_held_are_never_dropped_unasked(shop):
    (path,) = parts(shop, False)
    content = path.read_bytes()
    spoil(path, "cut")
    assert (
        "rows of ratings-01.csv that the source no longer has"
        in shop("run", "--direct", code=2).err
    )
    path.write_bytes(content)
    assert "Read 1,955 events" in shop("run", "--direct").out
    spoil(path, "cut")
    assert "Read 1,955" not in shop("run", "--direct", "--force").out


def test_a_lake_with_no_readable_manifest_keeps_its_parts(shop):
    held = sorted(shop.workspace.glob("lake/*/*"))
    for how in "cut", "gone":
        for path in shop.workspace.glob("lake/manifest.json*"):
            spoil(path, how)
        assert "move its directory aside" in shop("run", "--direct", code=2).err
        assert sorted(shop.workspace.glob("lake/*/*")) == held
