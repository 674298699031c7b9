"""What identifies an event, and what may delete one."""

import gzip
import random
from collections import Counter

import polars as pl
import pytest

DAY = 86_400
START = 1_699_920_000  # a midnight
# Twenty events a day for thirty days.
EVENTS = pl.DataFrame({"number": range(600)}).select(
    line_id="number",
    user_id=pl.col("number") % 41,
    item_id=pl.col("number") % 17,
    timestamp=START + pl.col("number") * (DAY // 20),
    quantity=1 + pl.col("number") % 3,
)
UNKEYED = EVENTS.drop("line_id")
INDEX = pl.int_range(pl.len())


def write(intake, name, rows):
    return intake.write(name, rows.write_csv())


def assert_stored(intake, rows):
    columns = "user_id", "item_id", pl.col("at").dt.epoch("s"), "weight"
    actual = intake.lake.scan_events().select(columns).collect().rows()
    assert Counter(actual) == Counter(rows["user_id", "item_id", "timestamp", "quantity"].rows())


def test_a_key_identifies_an_event_whose_values_change(intake):
    write(intake, "events-1.csv", EVENTS)
    intake.run()
    changed = EVENTS[:5].with_columns(quantity=9, timestamp=START + 31 * DAY)
    twin = EVENTS[-1:].with_columns(line_id=1000)
    changes = pl.concat([changed, twin], how="vertical_relaxed")
    write(intake, "events-2.csv", changes)
    assert intake.run().roles["event_id"] == "line_id"
    assert_stored(intake, pl.concat([EVENTS[5:], changes], how="vertical_relaxed"))


def test_an_integer_key_identifies_its_event_among_text_keys(intake):
    write(intake, "events-1.csv", EVENTS)
    intake.run()
    changes = EVENTS[:4].with_columns(
        line_id=pl.Series(["0", "1", "02", "A3"]), quantity=9, timestamp=START + 31 * DAY
    )
    write(intake, "events-2.csv", changes)
    intake.run()
    assert_stored(intake, pl.concat([EVENTS[2:], changes], how="vertical_relaxed"))


@pytest.mark.parametrize("second_start", [200, 300])
def test_row_numbers_that_restart_in_each_file_are_no_key(intake, second_start):
    write(intake, "events-1.csv", UNKEYED[:300].with_row_index("id"))
    intake.run()
    write(intake, "events-2.csv", UNKEYED[second_start:].with_row_index("id"))
    assert "id is not unique" in " ".join(intake.run().format_lines())
    assert_stored(intake, EVENTS)


def test_an_id_that_two_lines_of_one_file_share_is_no_key(intake):
    write(intake, "events.csv", EVENTS.with_columns(line_id=pl.col("line_id").clip(1)))
    intake.run()
    assert_stored(intake, EVENTS)


def test_ids_that_each_export_draws_anew_do_not_double_events(intake):
    for number, rows in enumerate([EVENTS[:400], EVENTS[200:]]):
        write(intake, f"events-{number}.csv", rows.with_columns(pl.col("line_id") + 1000 * number))
        intake.run()
    assert_stored(intake, EVENTS)


@pytest.mark.parametrize("column", ["line_id", "quantity"])
def test_a_new_column_does_not_double_the_events_that_lacked_it(intake, column):
    write(intake, "events.csv", EVENTS[:400].drop(column))
    intake.run()
    write(intake, "events.csv", EVENTS[395:])
    assert intake.run().events == 600


def test_number_formats_prices_and_other_columns_are_no_part_of_an_event(intake):
    write(intake, "a.csv", UNKEYED[:400].with_columns(price=5, store=pl.lit("north")))
    reformatted = UNKEYED[390:].with_columns(
        pl.col("user_id", "quantity").cast(float),
        timestamp=pl.from_epoch("timestamp").dt.strftime("%d %b %Y %H:%M:%S"),
        price=6,
        store=pl.lit("south"),
    )
    write(intake, "b.csv", reformatted)
    intake.run()
    assert_stored(intake, EVENTS)


def test_a_restatement_deletes_and_corrects_and_the_summary_counts_both(intake):
    write(intake, "events.csv", UNKEYED)
    intake.run()
    corrected = UNKEYED.with_columns(quantity=pl.when(INDEX % 2 == 0).then(7).otherwise("quantity"))
    corrected = corrected.filter(INDEX % 100 != 51)
    write(intake, "events.csv", corrected)
    summary = intake.run()
    assert_stored(intake, corrected)
    assert list(summary.deletions.values()) == [6, 300]
    assert "Deleted 6 events" in " ".join(summary.format_lines())


@pytest.mark.parametrize(
    "is_delivered",
    [INDEX % 5 > 0, INDEX // 20 != 15, INDEX < 590, (INDEX % 4 == 0) | (INDEX > 100)],
    ids=["a fifth is missing", "a day is missing", "the end is missing", "a purge spares some"],
)
def test_a_delivery_deletes_nothing_from_a_period_that_it_does_not_restate(intake, is_delivered):
    write(intake, "events.csv", UNKEYED)
    intake.run()
    write(intake, "events.csv", UNKEYED.filter(is_delivered))
    assert intake.run().deletions == {}
    assert_stored(intake, EVENTS)


def test_one_stores_export_deletes_nothing_of_a_smaller_store(intake):
    write(intake, "events-1.csv", UNKEYED[:500].filter(INDEX % 20 > 0))
    write(intake, "events-2.csv", UNKEYED.filter(INDEX % 20 == 0))
    intake.run()
    write(intake, "events-1.csv", UNKEYED.filter(INDEX % 20 > 0))
    intake.run()
    assert_stored(intake, EVENTS)


def test_a_stale_export_that_is_delivered_again_deletes_no_late_row(intake):
    write(intake, "events.csv", UNKEYED)
    intake.run()
    write(intake, "events.csv", UNKEYED[:500].filter(INDEX != 250))
    intake.run()
    assert_stored(intake, EVENTS)


@pytest.mark.parametrize("is_nightly", [True, False])
def test_an_untimed_table_replaces_itself_under_any_names(intake, is_nightly):
    chance = random.Random(0)
    for night in range(3):
        table = UNKEYED[5 * night :].drop("timestamp").with_columns(pl.col("quantity") + night)
        table = table.sample(fraction=1, shuffle=True, seed=night)
        for path in list(intake.directory.iterdir()) if is_nightly else []:
            path.unlink()
        for shard in range(3):
            prefix = f"{chance.getrandbits(32):x}" if is_nightly else f"plays-2024-03-0{night + 1}"
            write(intake, f"{prefix}-{shard}.csv", table[shard::3])
        if is_nightly or night == 2:
            intake.run()
            assert intake.events("user_id", "item_id", "weight") == sorted(table.rows())


def test_ignore_drops_only_what_that_file_alone_delivered_and_counts_it(intake):
    path = write(intake, "events-1.csv", UNKEYED[:400])
    intake.run()
    path.unlink()
    write(intake, "events-2.csv", UNKEYED[200:])
    intake.run()
    summary = intake.run(input={"ignore": "events-2.csv"})
    assert_stored(intake, EVENTS[:400])
    assert (list(summary.deletions.values()), summary.unused_files) == ([200], ["events-2.csv"])


def test_a_full_refresh_counts_what_it_drops(intake):
    for rows in UNKEYED[:400], UNKEYED[200:]:
        write(intake, "events.csv", rows)
        intake.run()
    assert intake.run(full_refresh=True).deletions == {"by --full-refresh": 200}


def test_every_file_is_read_or_listed_as_unused(intake):
    write(intake, "events.csv", UNKEYED[:100])
    write(intake, "events.csv.1", UNKEYED[100:200])
    write(intake, "events.csv-20240131", UNKEYED[200:300])
    intake.write("events.csv.2.gz", gzip.compress(UNKEYED[300:].write_csv().encode()))
    unused = ["README.md", "_SUCCESS", "events.csv.bak", "notes.pdf"]
    for name in unused:
        intake.write(name, "text")
    assert f"Not used: {', '.join(unused)}." in intake.run().format_lines()
    assert_stored(intake, EVENTS)


def test_integer_ids_widen_to_text_and_stay_text(intake):
    for number, item in enumerate(["7", "A7", "8"]):
        intake.write(
            "events.csv", f"user,item,timestamp\n1,7,{START}\n1,{item},{START + number + 1}\n"
        )
        intake.run()
    assert intake.events() == [(1, "7"), (1, "7"), (1, "8"), (1, "A7")]


@pytest.mark.parametrize("second_name", ["events-1.csv", "events-2.csv"])
def test_a_renamed_column_is_mapped_in_the_config(intake, second_name):
    write(intake, "events-1.csv", UNKEYED[:400])
    intake.run()
    write(intake, second_name, UNKEYED[200:].rename({"user_id": "who", "quantity": "n"}))
    intake.run(input={"interactions": {"user": "who", "weight": "n"}})
    assert_stored(intake, EVENTS)


def test_the_error_for_a_renamed_column_gives_the_mapping(intake):
    write(intake, "events.csv", UNKEYED[:400])
    intake.run()
    write(intake, "events.csv", UNKEYED[200:].rename({"user_id": "customer_id"}))
    intake.run_as_told()
    assert_stored(intake, EVENTS)


def test_another_id_column_beside_the_old_one_needs_a_new_source(intake):
    write(intake, "events.csv", UNKEYED.with_columns(sku=pl.col("item_id") + 100))
    intake.run()
    assert "--new-source" in intake.refusal(input={"interactions": {"item": "sku"}})


@pytest.mark.parametrize(("suffix", "shift"), [("", -9 * 3600), ("Z", 0), (None, 0)])
def test_a_new_timezone_moves_stored_local_times_and_no_others(intake, suffix, shift):
    rows = UNKEYED
    if suffix is not None:
        rows = rows.with_columns(pl.from_epoch("timestamp").dt.strftime(f"%FT%T{suffix}"))
    for window in rows[:300], rows[200:500]:
        write(intake, "events.csv", window)
        intake.run(timezone="America/Los_Angeles")
    write(intake, "events.csv", rows[400:])
    assert intake.run(timezone="Asia/Tokyo").deletions == {}
    assert_stored(intake, EVENTS.with_columns(pl.col("timestamp") + shift))


@pytest.mark.parametrize(
    "names", [("a_ratings.csv", "b_history.csv"), ("b_ratings.csv", "a_history.csv")]
)
def test_a_history_does_not_replace_the_ratings_of_the_same_pairs(intake, names):
    pairs = UNKEYED["user_id", "item_id"]
    write(intake, names[0], pairs.with_columns(rating=1 + INDEX % 5))
    write(intake, names[1], pairs.with_columns(rating=1))
    intake.run()
    assert intake.lake.scan_events().collect()["rating"].count() == 600


def test_files_of_two_types_may_use_the_same_ids(intake):
    for name in "views.csv", "purchases.csv":
        write(intake, name, EVENTS)
    assert intake.run().events == 1200


def test_an_extract_from_a_file_that_is_still_delivered_deletes_nothing(intake):
    write(intake, "all_channels.csv", UNKEYED)
    intake.run()
    write(intake, "web_only.csv", UNKEYED.filter(INDEX % 20 != 7))
    intake.run()
    assert_stored(intake, EVENTS)


def test_two_versions_of_an_event_in_one_file_are_an_update(intake):
    update = EVENTS[:1].with_columns(pl.col("timestamp") + 5)
    write(intake, "events.csv", pl.concat([EVENTS, update]))
    intake.run()
    assert_stored(intake, pl.concat([EVENTS[1:], update]))


def test_the_case_of_an_event_type_is_no_part_of_an_event(intake):
    write(intake, "events-1.csv", UNKEYED[:400].with_columns(event_type=pl.lit("view")))
    write(intake, "events-2.csv", UNKEYED[200:].with_columns(event_type=pl.lit("View")))
    assert intake.run().events == 600


def test_updates_that_move_events_in_time_are_no_evidence_of_a_restatement(intake):
    write(intake, "events.csv", EVENTS)
    intake.run()
    moved = pl.concat([EVENTS[560:596], EVENTS[597:]]).with_columns(pl.col("timestamp") + 3 * DAY)
    late = EVENTS[595:596].with_columns(pl.col("timestamp") + 1, line_id=pl.lit(999, pl.Int64))
    write(intake, "events.csv", pl.concat([moved, late]))
    summary = intake.run()
    assert (summary.events, summary.deletions) == (601, {})


def test_sessions_distinguish_events_without_a_user_column(intake):
    config = {"interactions": {"user": "", "session": "visit"}}
    intake.write("events_1.csv", "visit,item_id\na,1\na,2\nb,1\nb,2\n")
    intake.run(input=config)
    intake.write("events_2.csv", "visit,item_id\nb,1\nb,2\nc,1\nc,2\n")
    summary = intake.run(input=config)
    assert (summary.anonymous, summary.anonymous_groups["anonymous sessions"]) == (6, 3)
