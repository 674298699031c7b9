"""An event counts once, and history is not lost."""

import random
import zipfile
from collections import Counter

import polars as pl
import pytest

from recsys_tasks.lake.update import deduplication

DAY, START = 86_400, 1_700_000_000
HEADER = "user,item,timestamp,order_id\n"
# Ten events a day for sixty days, two at each time.
ROWS = [(n % 41, n % 17, START + n // 2 * (DAY // 5), f"A{n}") for n in range(600)]


def text(rows, header=HEADER):
    return header + "".join(",".join(map(str, row)) + "\n" for row in rows)


def stored(intake):
    events = intake.lake.scan_events().select("user_id", "item_id", pl.col("at").dt.epoch("s"))
    return Counter(events.collect().rows())


def expected(rows):
    return Counter(row[:3] for row in rows)


@pytest.mark.parametrize("old_files", ["stay", "leave", "arrive together"])
def test_a_full_export_under_a_new_name_replaces_the_last(intake, old_files):
    corrected = [(99, *row[1:]) if n == 50 else row for n, row in enumerate(ROWS) if n != 70]
    for night, rows in enumerate([ROWS[:560], ROWS[:580], corrected], 1):
        path = intake.write(f"export-{night}.csv", text(rows))
        if old_files != "arrive together" or night == 3:
            summary = intake.run()
            assert (stored(intake), summary.events) == (expected(rows), len(rows))
        if old_files == "leave" and night < 3:
            path.unlink()
    assert intake.run().events == 599
    assert pl.read_parquet(intake.lake.directory / "events").height == 599


def test_an_export_with_no_times_replaces_only_one_that_it_nearly_repeats(intake):
    pairs = [(n, n % 7) for n in range(100)]
    intake.write("a.csv", text(pairs, "user,item\n"))
    intake.run()
    intake.write("b.csv", text([*pairs[3:], (200, 1)], "user,item\n"))
    assert intake.run().events == 98
    intake.write("c.csv", text(pairs[10:60], "user,item\n"))
    assert intake.run().events == 98
    intake.write("b.csv", text([(300, 1), (301, 1)], "user,item\n"))
    assert intake.run().events == 100


@pytest.mark.parametrize("seed", range(6))
def test_each_row_counts_as_often_as_the_file_with_most_copies_has_it(intake, monkeypatch, seed):
    chance, expected_counts = random.Random(seed), Counter()
    monkeypatch.setattr(deduplication, "MIN_BATCH_ROWS", 150)
    for number in range(6):
        start = chance.randrange(200)
        rows = chance.choices(ROWS[start : start + 120], k=70)
        intake.write(f"drop-{chance.random()}.csv", text(rows))
        expected_counts |= expected(rows)
        if chance.random() < 0.5 or number == 5:
            intake.run()
            assert stored(intake) == expected_counts


@pytest.mark.parametrize(
    ("first", "second", "order", "count"),
    [
        ("a.csv", "b.csv", "A1", 3),
        ("a.csv", "b.csv", "another", 4),
        ("store=1/a.csv", "store=2/a.csv", "A1", 3),
        ("dt=2024-01-01/a.csv", "dt=2024-01-02/a.csv", "A1", 3),
        ("views.csv", "purchases.csv", "A1", 4),
    ],
)
def test_the_order_and_the_type_are_part_of_an_event_and_the_path_is_not(
    intake, first, second, order, count
):
    intake.write(first, text(ROWS[:2]))
    intake.write(second, text([(*ROWS[1][:3], order), ROWS[2]]))
    assert intake.run().events == count


def test_another_format_row_numbers_and_the_time_of_export_make_no_other_event(intake):
    frame = pl.DataFrame(ROWS, schema=HEADER.strip().split(","), orient="row")
    frame[:400].with_columns(exported_at=1).write_csv(intake.directory / "events-1.csv")
    frame[200:].with_columns(exported_at=2).write_parquet(intake.directory / "events-2.parquet")
    assert intake.run().events == 600
    numbered = frame[100:300].with_row_index("").write_csv()
    intake.write("events-3.csv", numbered)
    assert intake.run().events == 600


def test_anonymous_events_and_tags_count_once_too(intake):
    rows = [("" if n % 3 == 0 else user, *rest) for n, (user, *rest) in enumerate(ROWS)]
    for number, part in enumerate([rows[:400], rows[200:]]):
        intake.write(f"events-{number}.csv", text(part))
        intake.write(f"tags-{number}.csv", text(part, "user,item,timestamp,tag\n"))
    summary = intake.run()
    assert (summary.events, summary.anonymous, summary.tags) == (400, 200, 600)


def test_rows_stay_when_the_file_that_took_them_over_loses_them(intake):
    intake.write("a.csv", text(ROWS[:400]))
    intake.write("b.csv", text(ROWS[200:]))
    intake.run()
    intake.write("b.csv", text(ROWS[200:300] + ROWS[400:]))
    intake.run()
    assert stored(intake) == expected(ROWS)


@pytest.mark.parametrize("source", ["folder", "file", "zip"])
@pytest.mark.parametrize(("window", "step"), [(301, 11), (10, 10)])
def test_a_rolling_export_keeps_what_rolls_off(intake, source, window, step):
    for end in range(window, window + 4 * step, step):
        path = intake.write("events.csv", text(ROWS[end - window : end]))
        if source == "zip":
            with zipfile.ZipFile(path := intake.directory / "export.zip", "w") as archive:
                archive.writestr(f"events-{end}.csv", text(ROWS[end - window : end]))
        summary = intake.run(None if source == "folder" else path)
        assert (stored(intake), summary.deletions) == (expected(ROWS[:end]), {})


def test_a_late_row_in_a_rolling_export_costs_no_history(intake):
    late = (7, 7, START + 1, "late")
    intake.write("events.csv", text(ROWS[:300]))
    intake.run()
    intake.write("events.csv", text([late, *ROWS[100:400]]))
    intake.run()
    assert stored(intake) == expected([late, *ROWS[:400]])


@pytest.mark.parametrize("lost", [1, 5, 12, 24])
def test_a_file_that_ends_in_mid_row_is_noticed(intake, lost):
    header, rows = "user,item,timestamp\n", [(n + 1000, "ABCDEF", START + n) for n in range(40)]
    intake.write("1.csv", text(rows[:20], header))
    intake.run()
    intake.write("2.csv", text(rows[20:], header)[:-lost])
    intake.run()
    # Without its last line end alone, a file is whole.
    assert intake.lake.manifest.files[1].ends_mid_row == (lost in (5, 12))


def test_a_purge_that_spares_some_rows_costs_no_history(intake):
    for end in range(300, 601, 50):
        spared = ROWS[: end - 300 : 4]
        intake.write("events.csv", text(spared + ROWS[end - 300 : end]))
        intake.run()
        assert stored(intake) == expected(ROWS[:end])
    intake.write("events.csv", text(ROWS[:1] + ROWS[400:]))  # and a night with nothing new
    intake.run()
    assert stored(intake) == expected(ROWS)


def test_late_rows_in_an_overwritten_daily_file_cost_no_history(intake):
    late = [(900 + n, 1, at + 1, "late") for n, (_, _, at, _) in enumerate(ROWS[100:200:4])]
    for rows in ROWS[:200], late + ROWS[200:400]:
        intake.write("events.csv", text(rows))
        intake.run()
    assert stored(intake) == expected(late + ROWS[:400])


@pytest.mark.parametrize("changed", [5, 1])
def test_a_joined_column_that_changes_does_not_multiply_a_full_export(intake, changed):
    for night, end in enumerate([560, 580, 600]):
        rows = [(*row[:3], night if row[1] % changed == 0 else 9) for row in ROWS[:end]]
        intake.write(f"events_2024030{night + 1}.csv", text(rows, "user,item,timestamp,price\n"))
        assert intake.run().events == end


def test_the_shards_of_a_full_export_replace_the_last_together(intake):
    for day, rows in (1, ROWS[:580]), (2, [row for row in ROWS if row[0] != 20]):
        shuffled = random.Random(day).sample(rows, len(rows))
        for shard in range(3):
            intake.write(f"taken=2024-03-0{day}/part-{shard}.csv", text(shuffled[shard::3]))
        intake.run()
    assert stored(intake) == expected(rows)
