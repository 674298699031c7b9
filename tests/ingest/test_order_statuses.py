"""The `status` role: void events are no purchases, and a change of status is no second event."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest

from recsys_tasks.data import purchases
from recsys_tasks.data.load import DataSettings, from_lake

HEADER = "user_id,item_id,order_id,timestamp,quantity,price,state\n"
STATUS_CONFIG = {"interactions": {"status": "state"}}


def list_likes(intake, before=None):
    dataset = from_lake(intake.lake, DataSettings(), before)
    users, items = dataset.liked.nonzero()
    return list(zip(dataset.user_ids.gather(users), dataset.item_ids.gather(items), strict=True))


def write_statuses(intake, header, statuses):
    rows = "".join(f"1,{item},2024-03-01,{status}\n" for item, status in enumerate(statuses, 1))
    intake.write("events.csv", f"user_id,item_id,timestamp,{header}\n{rows}")


def test_void_orders_have_no_likes_purchases_or_revenue(intake):
    intake.write(
        "events.csv",
        HEADER + "1,10,1,2024-03-01,2,5,Shipped\n1,20,2,2024-03-02,1,7,Cancelled\n"
        "1,10,3,2024-03-03,9,5,payment failed\n2,30,4,2024-03-04,1,3,Backlog\n",
    )
    summary = intake.run(input=STATUS_CONFIG)
    dataset = from_lake(intake.lake, DataSettings())
    assert list_likes(intake) == [(1, 10), (2, 30)]
    assert purchases.is_purchase(dataset).sum() == 2
    assert purchases.revenue(dataset).sum() == 13
    assert dataset.counts.sales[0].tolist() == [10, 0, 3]
    assert summary.unknown_statuses == ["Backlog"]
    expected = "Void events, which are no purchases: 2, by Cancelled (1), payment failed (1)."
    assert expected in summary.format_lines()


def test_void_status_overrides_rating_and_event_type_but_not_a_return(intake):
    intake.write(
        "events.csv",
        "user_id,item_id,event_type,rating,timestamp,state\n1,10,purchase,5,2024-03-01,cancelled\n"
        "1,20,purchase,,2024-03-01,paid\n1,20,refund,,2024-03-02,refunded\n"
        "1,30,purchase,5,2024-03-01,paid\n",
    )
    intake.run(input=STATUS_CONFIG)
    assert list_likes(intake) == [(1, 30)]
    assert from_lake(intake.lake, DataSettings()).counts.choice_events.tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    ("header", "statuses"),
    [
        ("chargeback", ["否", "是", ""]),
        ("iscancelled", ["0.0", "1.0", "NULL"]),
        ("Refunded", ["false", "TRUE", "f"]),
        ("cancelled_at", ["", "2024-03-05 10:00:00", "0000-00-00 00:00:00"]),
        ("cancelled_at", ["0", "1709632800", "9999-12-31"]),
    ],
)
def test_flag_or_time_under_void_header_is_void(intake, header, statuses):
    write_statuses(intake, header, statuses)
    summary = intake.run(input={"interactions": {"status": header}})
    assert summary.void_counts == {header: 1}
    assert list_likes(intake) == [(1, 1), (1, 3)]


@pytest.mark.parametrize(
    ("header", "statuses", "shown"),
    [("is_paid", ["true", "False"], "False, true"), ("code", ["3", "C"], "3, C")],
)
def test_unknown_values_require_void_statuses(intake, header, statuses, shown):
    write_statuses(intake, header, statuses)
    message = intake.refusal(input={"interactions": {"status": header}})
    assert all(f"\n  {value} " in message for value in shown.split(", "))
    assert "void_statuses" in message
    intake.run(input={"interactions": {"status": header, "void_statuses": statuses[1].lower()}})
    assert list_likes(intake) == [(1, 1)]


def test_void_statuses_replace_the_default_words_in_vanished_files_too(intake):
    write_statuses(intake, "state", ["returned", "lost"])
    intake.run(input=STATUS_CONFIG)
    (intake.directory / "events.csv").unlink()
    intake.write("events_2.csv", "user_id,item_id,timestamp,state\n2,1,2024-03-02,returned\n")
    intake.run(input={"interactions": {"status": "state", "void_statuses": ["lost"]}})
    assert list_likes(intake) == [(1, 1), (2, 1)]


@pytest.mark.parametrize("second_file", ["events_1.csv", "events_2.csv"])
@pytest.mark.parametrize(
    "void_row",
    [
        "1,20,2,2024-03-02,1,7,cancelled\n",
        "1,20,2,2024-03-02,0,7,cancelled\n",
        "1,20,2,2024-03-04,1,7,cancelled\n",
    ],
    ids=["same_values", "zero_quantity", "later_time"],
)
def test_pending_order_that_is_cancelled_is_one_void_event(intake, second_file, void_row):
    first_rows = "1,10,1,2024-03-01,1,5,paid\n1,20,2,2024-03-02,1,7,pending\n"
    intake.write("events_1.csv", HEADER + first_rows)
    intake.run(input=STATUS_CONFIG)
    intake.write(second_file, HEADER + void_row + "2,20,3,2024-03-03,1,7,paid\n")
    for _ in range(2):
        intake.run(input=STATUS_CONFIG)
        assert intake.events() == [(1, 10), (1, 20), (2, 20)]
        assert list_likes(intake) == [(1, 10), (2, 20)]


def test_void_row_replaces_one_line_of_its_own_order_only(intake):
    paid_rows = "1,20,1,2024-03-01,1,7,paid\n" + 2 * "1,20,2,2024-03-02,1,7,paid\n"
    intake.write("events_1.csv", HEADER + paid_rows)
    intake.run(input=STATUS_CONFIG)
    intake.write("events_2.csv", HEADER + "1,20,2,2024-03-04,1,7,returned\n")
    intake.run(input=STATUS_CONFIG)
    assert intake.events("order_id", "weight") == [(1, 1), (2, 0), (2, 1)]


def test_status_change_in_old_database_slice_is_read(intake):
    path = intake.directory / "shop.db"
    with closing(sqlite3.connect(path, autocommit=True)) as database:
        database.execute("create table events (user_id, item_id, timestamp, state)")
        rows = [(1, 10, "2024-01-05", "pending"), (1, 20, "2024-03-05", "paid")]
        database.executemany("insert into events values (?, ?, ?, ?)", rows)
        intake.run(path, input=STATUS_CONFIG)
        database.execute("update events set state = 'cancelled' where item_id = 10")
    intake.run(path, input=STATUS_CONFIG)
    assert intake.events("item_id", "weight") == [(10, 0), (20, 1)]


def test_new_status_role_doubles_no_stored_event(intake):
    config = {"interactions": {"status": "", "event": ""}}
    old_rows = "1,10,1,2024-03-01,1,5,paid\n"
    repeated_rows = "1,20,2,2024-03-02,1,7,cancelled\n"
    intake.write("events.csv", HEADER + old_rows + repeated_rows)
    intake.run(input=config)
    intake.write("events.csv", HEADER + repeated_rows + "2,20,3,2024-03-03,1,7,paid\n")
    intake.run(input=STATUS_CONFIG)
    assert intake.events("order_id", "weight") == [(1, 1), (2, 0), (3, 1)]


def test_order_is_valid_before_its_void_time(intake):
    write_statuses(intake, "cancelled_at", ["", "2024-03-05 10:00:00"])
    intake.run(input={"interactions": {"status": "cancelled_at"}})
    assert list_likes(intake, datetime(2024, 3, 5, tzinfo=UTC)) == [(1, 1), (1, 2)]
    assert list_likes(intake, datetime(2024, 3, 6, tzinfo=UTC)) == [(1, 1)]
