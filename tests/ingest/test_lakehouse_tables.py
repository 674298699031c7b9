"""Delta and Iceberg tables as sources."""

import gzip
import json
import shutil
from datetime import date
from functools import partial
from uuid import UUID

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from builders import BOOKSHOP
from deltalake import DeltaTable
from ingest.table_builders import DeltaBuilder, IcebergBuilder, build_ratings
from ingest.test_remote import bucket  # noqa: F401

from recsys_tasks.common import extras
from recsys_tasks.lake.reader import Lake

# Each of users 1 to 4 rates items 10 and 20. User 1 has the oldest event.
ROWS = [(user, item, 4, user + item) for item in (10, 20) for user in (1, 2, 3, 4)]
PAIRS = sorted(row[:2] for row in ROWS)
WITHOUT_USER_1 = PAIRS[2:]
DELETION_CAUSE = "deleted or updated in their Delta or Iceberg table"


@pytest.fixture(params=[DeltaBuilder, IcebergBuilder])
def builder(request, intake):
    return request.param(intake.directory / "events")


@pytest.fixture
def table(builder):
    builder.append(build_ratings(ROWS))
    return builder


@pytest.fixture
def delta(intake):
    return DeltaBuilder(intake.directory / "events")


@pytest.fixture
def iceberg(intake):
    return IcebergBuilder(intake.directory / "events")


def remove_data_files(paths):
    for path in paths:
        path.unlink()


def list_data_files(table):
    return list(table.path.rglob("*.parquet"))


def test_current_snapshot_is_read_from_any_local_source(intake, table, tmp_path):
    table.delete("user_id = 1")
    archive = shutil.make_archive(tmp_path / "shop", "zip", intake.directory)
    root_archive = shutil.make_archive(tmp_path / "ratings", "gztar", table.path)
    globs = [f"{intake.directory}/ev*", f"{intake.directory}/**/*.parquet"]
    for source in intake.directory, table.path, archive, root_archive, *globs:
        summary = intake.run(source, new_source=True)
        assert intake.events() == WITHOUT_USER_1
        assert len(summary.files) == 1 and not summary.unused_files


def test_copied_table_is_read_without_its_original(intake, table, tmp_path):
    table.delete("user_id = 1")
    intake.run(table.path.rename(tmp_path / "copy %20 é"))
    assert intake.events() == WITHOUT_USER_1


def test_table_in_s3(intake, table, bucket):  # noqa: F811
    upload = partial(bucket.put, f"{intake.directory}/", "shop/lake/", recursive=True)
    upload()
    intake.run("s3://shop/lake/")
    table.delete("user_id = 1")
    upload()
    assert intake.run("s3://shop/lake/").deletions == {DELETION_CAUSE: 2}
    for source in "s3://shop/lake/events", "s3://shop/lake/*.parquet":
        intake.run(source, new_source=True)
        assert intake.events() == WITHOUT_USER_1
    name = list_data_files(table)[0].relative_to(intake.directory).as_posix()
    assert "individual data files" in intake.refusal(f"s3://shop/lake/{name}", new_source=True)


@pytest.mark.parametrize(
    "relation",
    ["events", "'events/**/*.parquet'", "read_parquet('events')", "delta_scan('events')"],
)
def test_query_reads_current_snapshot(intake, delta, relation):
    config = {"interactions": {"query": f"select user_id, item_id, timestamp from {relation}"}}
    delta.append(build_ratings(ROWS))
    intake.run(input=config)
    delta.delete("user_id = 1")
    intake.run(input=config)
    assert intake.events() == WITHOUT_USER_1


def test_selecting_individual_data_files_is_refused(intake, table):
    table.append(build_ratings([(5, 10, 4, 30)]))
    path = list_data_files(table)[0]
    messages = [
        intake.refusal(path),
        intake.refusal(f"{intake.directory}/**/{path.name}"),
        intake.refusal(input={"ignore": path.name}),
        intake.refusal(input={"interactions": {"query": f"from '{path.name}'"}}),
        intake.refusal(input={"interactions": {"query": f"from read_parquet('{path}')"}}),
    ]
    assert all("individual data files" in message for message in messages)


def test_unchanged_table_and_append_open_no_earlier_data_file(intake, table):
    run = partial(intake.run, max_rejected=0.5)
    run()
    remove_data_files(list_data_files(table))
    assert [file.state for file in run().files] == ["unchanged"]
    for append_count in 1, 2:  # Equal rows of one table are separate events.
        table.append(build_ratings([ROWS[0], (5, None, 4, 30), (5, 10, 4, 30)]))
        assert not run().deletions
        assert intake.events() == sorted(PAIRS + [(1, 10), (5, 10)] * append_count)
        remove_data_files(list_data_files(table))
    assert [line for line, _ in intake.rejected()] == [10, 13]


def test_compaction_and_vacuum_change_nothing(intake, table):
    intake.run()
    table.append(build_ratings(ROWS[:1]))
    intake.run()
    table.compact()
    assert not intake.run().deletions
    assert intake.events() == sorted([*PAIRS, (1, 10)])


def test_later_row_with_same_event_id_wins(intake, builder):
    for rating in 1, 2, 5:
        rows = build_ratings([(1, 10, rating, 0), (2, 10, rating, 0)])
        builder.append(rows.append_column("event_id", [[7, 8]]))
        intake.run(input={"interactions": {"event_id": "event_id"}})
    assert intake.events("rating") == [(5,), (5,)]
    intake.run(full_refresh=True, input={"interactions": {"event_id": "event_id"}})
    assert intake.events("rating") == [(5,), (5,)]


@pytest.mark.parametrize(
    "new_rows",
    [
        [(user, item, 1 if item == 10 else 4, day) for user, item, _, day in ROWS],
        [(1, 10, 1, 40), *ROWS[1:]],
        ROWS[1:],
        ROWS[:-1],
        [row for row in ROWS if row[0] > 2],
    ],
    ids=["ratings", "oldest_time", "oldest_row", "newest_row", "two_users"],
)
def test_updates_and_deletions_are_applied(intake, delta, new_rows):
    delta.append(build_ratings(ROWS))
    intake.run()
    delta.overwrite(build_ratings(new_rows))
    intake.run()
    assert intake.events("user_id", "item_id", "rating") == sorted(row[:3] for row in new_rows)


def test_purged_events_stay_until_their_user_is_deleted(intake, table):
    intake.run()
    table.delete("item_id = 10")
    table.append(build_ratings([(5, 30, 4, 0)]))  # A late row does not hide the purge.
    assert not intake.run().deletions
    table.append(build_ratings([(5, 20, 4, 30)]))
    intake.run()
    assert intake.events() == [*PAIRS, (5, 20), (5, 30)]
    table.delete("user_id = 1")
    assert intake.run().deletions == {DELETION_CAUSE: 2}
    assert intake.events() == [*WITHOUT_USER_1, (5, 20), (5, 30)]


@pytest.mark.usefixtures("without_reports_or_comments")
def test_refused_snapshot_deletes_nothing_until_it_is_accepted(recsys):
    def count_events():
        return Lake(recsys.workspace / "lake").scan_events().collect().height

    ratings = pl.read_csv(BOOKSHOP / "ratings.csv").sort("timestamp")
    table = DeltaBuilder(recsys.directory / "ratings")
    recsys.write("recsys.toml", 'source = "ratings"\nmodels = ["popular"]')
    table.append(ratings.to_arrow())
    recsys("run", "--direct")
    table.delete("user_id > 180")
    assert "input_size" in recsys("run", "--direct", code=3).err
    assert count_events() == ratings.height
    (delivery,) = Lake(recsys.workspace / "lake").manifest.quarantine
    recsys("quarantine", "--accept", delivery.id)
    assert count_events() == ratings.filter(pl.col("user_id") <= 180).height


def test_table_without_times(intake, delta):
    delta.append(build_ratings(ROWS).select(["user_id", "item_id"]))
    intake.run()
    delta.delete("user_id < 3")
    intake.run()
    assert intake.events() == PAIRS[4:]
    delta.overwrite(pa.table({"user_id": [5, 6], "item_id": [10, 10]}))
    intake.run()
    assert intake.events() == [*PAIRS[4:], (5, 10), (6, 10)]


def test_lake_of_plain_data_files_is_corrected(intake, delta, tmp_path):
    delta.append(build_ratings(ROWS))
    delta.delete("user_id = 1")
    DeltaTable(delta.path).update({"rating": "1"}, predicate="user_id = 2")
    log = (delta.path / "_delta_log").rename(tmp_path / "log")
    intake.run()
    assert (1, 10) in intake.events()
    log.rename(delta.path / "_delta_log")
    intake.run()
    assert intake.events() == WITHOUT_USER_1


def test_added_column(intake, table):
    intake.run()
    table.append(build_ratings([(5, 10, 4, 30)]).append_column("quantity", [[3]]))
    intake.run()
    assert intake.events() == [*PAIRS, (5, 10)]
    assert intake.events("user_id", "weight")[-1] == (5, 3)


def test_catalogue_table_is_a_snapshot_whatever_its_name(intake, delta):
    delta.append(build_ratings(ROWS))
    products = DeltaBuilder(intake.directory / "delta" / "products")
    products.append(pa.table({"item_id": [10, 20], "title": ["Tin Top", "Wood Train"]}))
    intake.write("events/users.csv", "user_id,country\n1,DE\n")
    assert intake.run().users == 1
    products.delete("item_id = 10")
    intake.run()
    assert intake.lake.read_items()["item_id"].to_list() == [20]


@pytest.mark.parametrize("mapping_mode", ["none", "name", "id"])
def test_delta_partitions_and_column_mapping(intake, delta, mapping_mode):
    rows = {"user_id": [1, 2], "item_id": ["a b%/é", "c"], "date": [date(2024, 1, 2), None]}
    configuration = {"delta.columnMapping.mode": mapping_mode}
    delta.append(pa.table(rows), partition_by=["item_id", "date"], configuration=configuration)
    intake.run()
    events = intake.events("user_id", "item_id", "at")
    assert [(user, item, time and time.day) for user, item, time in events] == [
        (1, "a b%/é", 2),
        (2, "c", None),
    ]
    assert [intake.run().files[0].state for _ in range(3)] == ["unchanged"] * 3


@pytest.mark.parametrize("is_inline", [False, True])
def test_delta_deletion_vector(intake, delta, is_inline):
    delta.append(build_ratings(ROWS), configuration={"delta.enableDeletionVectors": "true"})
    intake.run()
    delta.add_deletion_vector([0, 4], is_inline)
    intake.run()
    assert intake.events() == WITHOUT_USER_1


def test_delta_log_before_checkpoint_is_not_needed(intake, delta):
    delta.append(build_ratings(ROWS))
    delta.delete("user_id = 1")
    delta.compact()
    (delta.path / "_delta_log" / f"{0:020}.json").unlink()
    pq.write_table(build_ratings([(9, 10, 4, 0)]), delta.path / "uncommitted.parquet")
    intake.run()
    assert intake.events() == WITHOUT_USER_1


def test_delta_file_outside_table_is_refused(intake, delta):
    delta.append(build_ratings(ROWS))
    commit = delta.path / "_delta_log" / f"{0:020}.json"
    commit.write_text(commit.read_text().replace('"path":"', '"path":"../../'))
    assert "outside its directory" in intake.refusal()


def test_iceberg_position_deletes(intake, iceberg, tmp_path):
    iceberg.append(build_ratings(ROWS))
    iceberg.add_delete_file([0, 4])
    intake.run(iceberg.path.rename(tmp_path / "copy"))
    assert intake.events() == WITHOUT_USER_1


def test_iceberg_equality_deletes_are_refused(intake, iceberg):
    iceberg.append(build_ratings(ROWS))
    iceberg.add_delete_file([0], is_equality=True)
    assert "equality delete files" in intake.refusal()


def test_iceberg_renamed_column_partitions_and_uuids(intake, iceberg):
    user = UUID(int=0xABC << 100)
    rows = pa.table({"old": pa.array([user.bytes], pa.uuid()), "item_id": ["a b%"]})
    iceberg.create(rows.schema)
    iceberg.table.update_spec().add_identity("item_id").commit()
    iceberg.append(rows)
    iceberg.table.update_schema().rename_column("old", "user_id").commit()
    intake.run()
    assert intake.events() == [(str(user), "a b%")]


def test_iceberg_uncommitted_metadata_file(intake, iceberg):
    iceberg.append(build_ratings(ROWS))
    iceberg.delete("user_id = 1")
    *_, previous, current = sorted(iceberg.path.glob("metadata/*.json"))
    uncommitted = shutil.copy(previous, current.with_name(f"{current.name[:5]}-x.metadata.json"))
    message = intake.refusal()
    assert current.name in message and "6 rows" in message and uncommitted.name in message
    intake.run(input={"ignore": uncommitted.name})
    assert intake.events() == WITHOUT_USER_1
    intake.run(previous, new_source=True)
    assert intake.events() == PAIRS

    hint = intake.write("events/metadata/version-hint.text", current.name + "\n")
    intake.run(new_source=True)
    assert intake.events() == WITHOUT_USER_1
    iceberg.delete("user_id = 2")
    assert "version-hint.text" in intake.refusal()
    hint.unlink()
    intake.run()
    assert intake.events() == PAIRS[4:]


def test_iceberg_table_created_again_is_uncertain(intake, iceberg):
    iceberg.append(build_ratings(ROWS))
    iceberg.delete("user_id = 1")
    IcebergBuilder(iceberg.path).append(build_ratings(ROWS[:1]))
    assert "uncertain" in intake.refusal()


def test_iceberg_version_1_with_hadoop_names(intake, iceberg):
    iceberg.create(build_ratings(ROWS).schema, **{"format-version": "1"})
    iceberg.append(build_ratings(ROWS))
    iceberg.delete("user_id = 1")
    for version, path in enumerate(sorted(iceberg.path.glob("metadata/*.json")), 8):
        assert json.loads(path.read_bytes())["format-version"] == 1
        path.with_name(f"v{version}.gz.metadata.json").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    intake.write("events/metadata/version-hint.text", "10")
    intake.run()
    assert intake.events() == WITHOUT_USER_1


def test_missing_or_corrupt_file_is_an_input_error(intake, table):
    (path,) = list_data_files(table)
    path.write_bytes(b"not Parquet")
    assert "The table events cannot be read" in intake.refusal()
    path.unlink()
    assert f"{path.name} is missing" in intake.refusal()


def test_missing_extra_is_named(intake, table, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda module: None)
    extra = "delta" if isinstance(table, DeltaBuilder) else "iceberg"
    assert f"--extra {extra}" in intake.refusal()


def test_hudi_table_is_refused_unless_ignored(intake):
    intake.write("ratings.csv", "user_id,item_id\n1,10\n")
    intake.write("events/.hoodie/hoodie.properties", "hoodie.table.name=events\n")
    pq.write_table(build_ratings(ROWS), intake.directory / "events" / "part.parquet")
    assert "events is a Hudi table" in intake.refusal()
    assert intake.run(input={"ignore": "events"}).unused_files == ["events"]
    assert intake.events() == [(1, 10)]
