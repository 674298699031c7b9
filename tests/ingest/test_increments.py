"""The lake over many nights."""

import errno
import gzip
import shutil
import subprocess
import sys
from datetime import UTC, datetime

import duckdb
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys_tasks.lake.reader import Lake
from recsys_tasks.lake.update import changed_files

HEADER = "user,item,rating\n"


def states(summary):
    return {file.name: file.state for file in summary.files}


def test_unchanged_files_are_not_opened(intake, monkeypatch):
    intake.write("1.csv", HEADER + "1,1,5\n")
    first = intake.run()
    monkeypatch.setattr(changed_files, "inspect_file", lambda *_: pytest.fail("opened again"))
    second = intake.run()
    assert (states(second), second.fingerprint) == ({"1.csv": "unchanged"}, first.fingerprint)


def test_a_renamed_compressed_or_copied_file_counts_once(intake):
    path = intake.write("1.csv", HEADER + "1,1,5\n")
    first = intake.run()
    intake.write("old/1.csv.gz", gzip.compress(path.read_bytes()))
    path.rename(path.with_name("2.csv"))
    second = intake.run()
    assert states(second) == {"2.csv": "unchanged", "old/1.csv.gz": "duplicate"}
    assert (intake.events(), second.fingerprint) == ([(1, 1)], first.fingerprint)


def test_a_vanished_file_stays_until_a_full_refresh(intake):
    path = intake.write("1.csv", HEADER + "1,1,5\n")
    intake.write("2.csv", HEADER + "2,2,5\n")
    intake.run()
    path.unlink()
    assert "Gone from the source" in " ".join(intake.run().format_lines())
    assert intake.events() == [(1, 1), (2, 2)]
    intake.run(full_refresh=True)
    assert intake.events() == [(2, 2)]
    assert len(list(intake.lake.directory.rglob("*.parquet"))) == 1


ROW = st.tuples(
    st.sampled_from(["1", "2", "3.0", ""]),
    st.integers(1, 3),
    st.sampled_from("12345x") | st.just("99"),
)
NIGHT = st.tuples(st.integers(1, 3), st.lists(ROW, max_size=4), st.booleans())


@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(st.lists(NIGHT, min_size=2, max_size=5))
def test_increments_equal_a_full_extract(new_intake, nights):
    nightly, full, names, contents = new_intake(), new_intake(), {}, {}
    for night, (file, rows, is_renamed) in enumerate(nights):
        path = names.setdefault(file, nightly.directory / f"{file}.csv")
        if is_renamed and path.exists():
            names[file] = path.rename(path.with_name(f"{file}-{night}.csv"))
        else:
            lines = contents.setdefault(file, [f"9,{file},3,1700000000"])
            lines += [",".join(map(str, [*row, 1_700_000_000 + 10 * night + file])) for row in rows]
            path.write_text("user,item,rating,timestamp\n" + "\n".join(lines))
        summary = nightly.run(max_rejected=1)
    expected = full.run(nightly.directory, max_rejected=1)
    assert summary.model_dump(exclude={"files"}) == expected.model_dump(exclude={"files"})
    columns = "user_id", "item_id", "rating"
    assert nightly.events(*columns) == full.events(*columns)
    assert nightly.lake.read_rejected_rows().equals(full.lake.read_rejected_rows())


def test_another_source_mixes_in_nothing_old(intake):
    intake.write("a/ratings.csv", HEADER + "1,1,5\n")
    intake.write("a/items.csv", "id,title\n1,Up\n")
    intake.write("b/events.csv", HEADER + "2,2,5\n3,3,5\n")
    intake.run(intake.directory / "a")
    intake.erase("3")
    assert "--new-source" in intake.refusal(intake.directory / "b")
    intake.run(intake.directory / "b", new_source=True)
    assert (intake.events(), intake.lake.read_items().height) == ([(2, 2)], 0)


def test_the_catalogue_as_it_was(intake):
    moments = []
    for title in ("First", "Second", "Third"):
        intake.write("items.csv", f"id,title\n1,{title}\n")
        moments.append(datetime.now(UTC))
        intake.run()
    titles = [intake.lake.read_items(before)["title"][0] for before in [*moments, None]]
    assert titles == ["First", "First", "Second", "Third"]


def test_erased_users_are_in_no_part_and_do_not_come_back(intake):
    rows = "ann77,1,5\nbob,1,4\nbob,2,4\nbob,3,4\nann77,2,x\n1,ann77,2,3\nann77,3,99\nbob,4,x\n"
    intake.write("ratings.csv", HEADER + rows)
    intake.write("users.csv", "user,age\nann77,30\nbob,40\n")
    intake.write("tags.csv", "user,item,tag\nann77,1,dull\nbob,1,fun\n")
    before = intake.run(max_rejected=1)
    assert intake.erase("ann77") > 0
    for step in (lambda: None, lambda: intake.run(full_refresh=True, max_rejected=1)):
        step()
        parts = [pl.read_parquet(path) for path in intake.lake.directory.rglob("*.parquet")]
        assert not any("ann77" in part.write_csv() for part in parts)
        assert intake.events() == [("bob", 1), ("bob", 2), ("bob", 3)]
        assert intake.rejected() == [(7, "too many fields"), (9, "the rating is not a number")]
        assert intake.lake.read_users().rows() == [("bob", 40)]
    assert intake.run(max_rejected=1).fingerprint != before.fingerprint


def test_a_moved_lake_is_read_by_the_product_and_by_sql(intake, tmp_path):
    intake.write("ratings.csv", HEADER + "1,1,5\n")
    intake.run()
    moved = shutil.move(intake.lake.directory, tmp_path / "a=1 [moved]")
    assert Lake(moved).scan_events().collect().rows() == [(1, 1, 5)]
    plain = shutil.move(moved, tmp_path / "plain")
    assert duckdb.sql(f"select rating from '{plain}/events/*.parquet'").fetchall() == [(5,)]


FAULTS = {
    "killed": "from recsys_tasks.lake.manifest import LakeManifest\n"
    "LakeManifest.commit = lambda *_: os.kill(os.getpid(), 9)",
    "no room": "resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))",
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_failed_extract_leaves_the_earlier_lake_whole(intake, fault):
    intake.write("ratings.csv", HEADER + "1,1,5\n")
    intake.run()
    intake.write("ratings.csv", HEADER + "".join(f"{n},2,4\n" for n in range(9000)))
    script = f"""import os, resource, sys, pathlib
from recsys_tasks.lake.extract import extract, SourceSettings
{FAULTS[fault]}
try: extract(SourceSettings(source=sys.argv[1]), pathlib.Path(sys.argv[2]))
except OSError as error: sys.exit(error.errno)"""
    ended = subprocess.run([sys.executable, "-c", script, intake.directory, intake.lake.directory])
    assert ended.returncode == (-9 if fault == "killed" else errno.EFBIG)
    assert intake.events() == [(1, 1)]
    assert intake.run().events == 9001
    assert len(list(intake.lake.directory.rglob("*.parquet"))) == 2


def test_a_day_with_only_events_that_have_no_item_adds_nothing(intake):
    header = "user_id,item_id,event_type\n"
    intake.write("events-1.csv", header + "1,7,view\n2,8,purchase\n")
    intake.run()
    intake.write("events-2.csv", header + "1,,session_start\n3,,session_start\n")
    summary = intake.run()
    assert (summary.events, summary.itemless) == (2, {"session_start": 2})
