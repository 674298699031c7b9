"""For each id the newest row wins, and only a full snapshot delists."""

import os

import pytest


def items(rows, header="id,title,stock"):
    return header + "\n" + "".join(f"{id_},Item {id_},{stock}\n" for id_, stock in rows.items())


def stocks(intake):
    return dict(intake.lake.read_items().select("item_id", "stock").rows())


FULL = dict.fromkeys(range(1, 21), 5)


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        ("items_0301.csv", "items_0302.csv"),
        ("items_1231.csv", "items_0101.csv"),
        ("items-2023-12-31.csv", "items-2024-01-01.csv"),
        ("items_20240301_0900.csv", "items_20240301_1700.csv"),
        ("items_28.02.2024.csv", "items_01.03.2024.csv"),
        ("items_240301.csv", "items_240302.csv"),
        ("items_28Feb2024.csv", "items_01Mar2024.csv"),
        ("2024-03-09/items.csv", "2024-03-10/items.csv"),
    ],
)
def test_the_date_in_the_name_outranks_the_files_time(intake, older, newer):
    os.utime(intake.write(newer, items({1: 0, 2: 5})), (1e9, 1e9))
    intake.write(older, items({1: 5, 2: 5}))
    assert intake.run().rejected == 0
    assert stocks(intake) == {1: 0, 2: 5}


@pytest.mark.parametrize("names", [("items.csv", "products.csv"), ("products.csv", "items.csv")])
def test_without_dates_the_files_time_decides(intake, names):
    os.utime(intake.write(names[0], items({1: 5})), (1e9, 1e9))
    intake.write(names[1], items({1: 0}))
    intake.run()
    assert stocks(intake) == {1: 0}


def test_updated_at_outranks_both_and_is_read_as_a_time(intake):
    header = "id,title,stock,updated_at\n"
    intake.write("items_0301.csv", header + "1,A,0,02/03/2024\n2,B,5,27/02/2024\n")
    intake.write("items_0302.csv", header + "1,A,5,28/02/2024\n2,B,0,01/03/2024\n")
    intake.run()
    assert stocks(intake) == {1: 0, 2: 0}


def test_a_file_may_return_to_what_an_older_one_said(intake):
    for day, stock in enumerate([5, 0, 5, 0, 0, 5, 0], 1):
        intake.write(f"items_030{day}.csv", items({1: stock, 2: 1}))
        intake.run()
        assert stocks(intake) == {1: stock, 2: 1}
    assert len(list(intake.lake.directory.glob("items/*"))) <= 3


def test_dated_side_files_give_one_number_and_delist_nothing(intake):
    intake.write("items.csv", "id,title\n" + "".join(f"{n},Item\n" for n in FULL))
    intake.write("inventory_0301.csv", "item_id,stock\n" + "".join(f"{n},5\n" for n in FULL))
    intake.write(
        "inventory_0302.csv", "item_id,stock\n" + "".join(f"{n},0\n" for n in range(2, 21))
    )
    intake.run()
    assert stocks(intake) == dict.fromkeys(FULL, 0) | {1: None}


@pytest.mark.parametrize(
    ("first", "second", "is_removed"),
    [
        ("items_0301.csv", "items_0302.csv", False),
        ("items_0301.csv", "items_0302.csv", True),
        ("items.csv", "items.csv", False),
        ("items_monday.csv", "items_tuesday.csv", False),
        ("items.csv", "products.csv", True),
    ],
)
def test_a_newer_snapshot_delists_until_the_item_is_back(intake, first, second, is_removed):
    intake.write("overviews.csv", "item_id,overview\n20,Still described here\n99,Only here\n")
    path = intake.write(first, items(FULL))
    intake.run()
    if is_removed:
        path.unlink()
    intake.write(second, items(dict.fromkeys(range(1, 20), 4)))
    for options in {}, {"full_refresh": True}:
        assert intake.run(**options).items == 20
        assert intake.lake.read_delisted_items().select("item_id", "title").rows() == [
            (20, "Item 20")
        ]
    intake.write(second, items(FULL))
    assert intake.run().items == 21 and intake.lake.read_delisted_items().is_empty()


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("items_0302.csv", {3: 0, 21: 1}),
        ("items_0302.csv", dict.fromkeys(range(1, 13), 0)),
        ("items_0302.csv", dict.fromkeys(range(1, 8), 5)),
        ("items_delta_0302.csv", dict.fromkeys(range(1, 20), 0)),
        ("items_0301_part2.csv", dict.fromkeys(range(21, 60), 1)),
        ("items_uk.csv", dict.fromkeys(range(1, 19), 5)),
    ],
)
def test_deltas_shards_and_other_catalogues_delist_nothing(intake, name, rows):
    os.utime(intake.write("items_0301.csv", items(FULL)), (1e9, 1e9))
    path = intake.write(name, items(rows))
    intake.run()
    assert stocks(intake) == FULL | rows
    if "uk" not in name:
        path.unlink()
        intake.run()
        assert stocks(intake) == FULL | rows


def test_a_delta_that_is_overwritten_each_night_adds_up(intake):
    os.utime(intake.write("items.csv", items(FULL)), (1e9, 1e9))
    for item in 1, 2:
        intake.write("items_updates.csv", items({item: 0}))
        intake.run()
    assert stocks(intake) == FULL | {1: 0, 2: 0}


def test_the_shards_of_one_snapshot_delist_together(intake):
    for day, ids in ("01", list(FULL)), ("02", list(FULL)[1:]):
        for shard in range(3):
            intake.write(
                f"2024-03-{day}/items-{shard}.csv", items(dict.fromkeys(ids[shard::3], day))
            )
    intake.run()
    assert intake.lake.read_delisted_items()["item_id"].to_list() == [1]
    assert intake.lake.read_items().height == 19
    intake.write("2024-03-03/items-0.csv", items(dict.fromkeys(list(FULL)[1:15], "02")))
    assert intake.run().items == 19  # until its other shards have come


def test_a_repeated_row_or_a_new_column_does_not_bring_old_stock_back(intake):
    intake.write("items.csv", "id,title\n" + "".join(f"{n},Item\n" for n in FULL))
    intake.write("inventory_0301.csv", "item_id,stock\n" + "".join(f"{n},5\n" for n in FULL))
    rows = "1,,1\n2,0,1\n" + "".join(f"{n},0,1\n" for n in range(2, 21))
    intake.write("inventory_0302.csv", "item_id,stock,aisle\n" + rows)
    intake.run()
    assert stocks(intake) == dict.fromkeys(FULL, 0) | {1: None}


@pytest.mark.parametrize(
    ("second", "mode"), [(FULL, "snapshot"), ({3: 0}, "delta")], ids=["snapshot", "delta"]
)
def test_the_second_delivery_decides_the_mode_for_all_later_ones(intake, second, mode):
    third = dict.fromkeys(range(18, 30) if mode == "snapshot" else range(2, 21), 4)
    for day, rows in enumerate([FULL, second, third], 1):
        intake.write(f"items_030{day}.csv", items(rows))
        summary = intake.run()
    assert stocks(intake) == (third if mode == "snapshot" else FULL | third)
    assert f"items = {mode}" in " ".join(summary.format_lines())


@pytest.mark.parametrize("second_name", ["items_0301.csv", "items_0302.csv"])
@pytest.mark.parametrize(
    ("mode", "rows"), [("snapshot", {3: 0}), ("delta", dict.fromkeys(range(2, 21), 5))]
)
def test_the_configured_mode_overrides_the_evidence(intake, second_name, mode, rows):
    for name, content in ("items_0301.csv", FULL), (second_name, rows):
        intake.write(name, items(content))
        intake.run(input={"items": {"mode": mode}})
    assert stocks(intake) == (rows if mode == "snapshot" else FULL | rows)


def test_one_truncated_snapshot_does_not_make_a_feed_a_delta(intake):
    whole = dict.fromkeys(range(3, 21), 5)
    for day, rows in enumerate([FULL, {1: 4, 2: 4}, whole], 1):
        intake.write(f"items_030{day}.csv", items(rows))
        summary = intake.run()
    assert (stocks(intake), summary.feed_modes) == (whole, {"items": "snapshot"})
