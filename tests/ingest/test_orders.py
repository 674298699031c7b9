"""Orders joined to their lines, and queries on files."""

import sqlite3
import zipfile
from contextlib import closing

import polars as pl
import pytest

ORDERS = "order_id,customer_id,order_date,status\n100,1,2024-01-01,paid\n101,2,2024-01-02,paid\n"
LINES = "order_id,product_id,quantity\n100,10,2\n100,20,1\n101,20,3\n"


def read(intake):
    rows = intake.events("user_id", "item_id", "weight", "at")
    return [(*row[:3], row[3].day) for row in rows]


RIGHT = [(1, 10, 2, 1), (1, 20, 1, 1), (2, 20, 3, 2)]


@pytest.mark.parametrize("key", ["order_id", "id"])
def test_lines_take_the_user_and_time_of_their_order(intake, key):
    intake.write("orders.csv", ORDERS.replace("order_id", key))
    intake.write("order_items.csv", LINES)
    intake.write("customers.csv", "id,city\n1,Lyon\n")
    summary = intake.run()
    assert read(intake) == RIGHT
    assert (summary.users, summary.items, summary.roles["order"]) == (1, 0, "order_id")


def test_orders_and_lines_in_a_database(intake):
    with closing(sqlite3.connect(source := intake.directory / "shop.db")) as database:
        for name, text in {"orders": ORDERS, "order_lines": LINES, "audit": "a,b\n1,2\n"}.items():
            rows = pl.read_csv(text.encode())
            database.execute(f"create table {name} ({', '.join(rows.columns)})")
            database.executemany(
                f"insert into {name} values ({','.join('?' * rows.width)})", rows.rows()
            )
        database.commit()
    states = {file.name: file.state for file in intake.run(source).files}
    assert states == {"audit": "skipped", "order_lines": "read", "orders": "joined"}
    assert read(intake) == RIGHT


def test_from_night_to_night(intake):
    def states():
        return {file.name: file.state for file in intake.run(max_rejected=0.5).files}

    intake.write("orders_1.csv", ORDERS)
    intake.write("lines_1.csv", LINES)
    states()
    intake.write("orders_2.csv", "order_id,customer_id,order_date,status\n102,3,2024-01-03,paid\n")
    intake.write("lines_2.csv", "order_id,product_id,quantity\n102,10,1\n103,30,1\n")
    assert states()["lines_1.csv"] == "unchanged"
    assert intake.rejected() == [(3, "no order has this order id")]

    intake.write("orders_3.csv", "order_id,customer_id,order_date,status\n103,4,2024-01-04,paid\n")
    intake.write("orders_1.csv", ORDERS.replace("101,2", "101,5"))
    states()
    later = [*RIGHT[:2], (3, 10, 1, 3), (4, 30, 1, 4), (5, 20, 3, 2)]
    assert (read(intake), intake.rejected()) == (later, [])

    intake.erase("3")
    for name in "orders_1.csv", "lines_1.csv":
        (intake.directory / name).unlink()
    intake.write("lines_2.csv", "order_id,product_id,quantity\n103,30,1\n102,10,1\n")
    states()
    assert read(intake) == [row for row in later if row[0] != 3]


@pytest.mark.parametrize(
    "table", ["sales", "'sales_*.csv'", "read_csv('sales_*.csv', all_varchar = 1)"]
)
def test_a_query_on_the_files_of_an_archive(intake, table):
    with zipfile.ZipFile(source := intake.directory / "export.zip", "w") as archive:
        archive.writestr("sales_1.csv", "who;what;n\n007;a;2\n8;b;0\n")
        archive.writestr("sales_2.csv", "who;what;n\n9;b;1\n")
        archive.writestr("products.csv", "sku,name,code\n1,Mug,a\n2,Jug,b\n")
    query = f"""select who as user_id, sku from {table} join 'products.csv' on what = code
        where n::int > 0;"""
    summary = intake.run(source, input={"interactions": {"query": query}})
    assert intake.events() == [("007", 1), ("9", 2)]
    assert summary.items == 2
    assert not any(line.startswith("Not used") for line in summary.format_lines())


def test_a_query_takes_the_place_of_the_file_that_it_filters(intake):
    intake.write("ratings.csv", "user,item,rating\n1,1,5\n1,2,1\n")
    intake.run()
    intake.run(input={"interactions": {"query": "from ratings where rating > 3"}})
    assert intake.events() == [(1, 1)]
    message = intake.refusal(input={"interactions": {"query": "from absent"}})
    assert "absent" in message and "The source has: ratings.csv" in message


def test_a_query_counts_once_what_several_exports_hold(intake):
    rows = ["who,what,day", "1,1,2024-01-01", "1,1,2024-01-01", "2,2,2024-01-02"]
    intake.write("sales_1.csv", "\n".join(rows[:3]))
    intake.write("sales_2.csv", "\n".join(rows))
    intake.run(input={"interactions": {"query": "select who as user_id, what as sku from sales"}})
    assert intake.events() == [(1, 1), (1, 1), (2, 2)]


@pytest.mark.parametrize("suffix", ["json", "parquet"])
def test_nested_lines_are_offered_a_query(intake, suffix):
    lines = [
        [{"sku": "A", "quantity": 2}, {"sku": "B", "quantity": 1}],
        [{"sku": "A", "quantity": 3}],
    ]
    orders = pl.DataFrame({"customer_id": [1, 2], "line_items": lines})
    getattr(orders, f"write_{suffix}")(intake.directory / f"orders.{suffix}")
    intake.run_as_told()
    assert intake.events("user_id", "item_id", "weight") == [(1, "A", 2), (1, "B", 1), (2, "A", 3)]
