"""Events keep their type, order, session and amount, and can be read in time order."""

from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from builders import cinema, events

import recsys_tasks
from recsys_tasks.data import attributes
from recsys_tasks.data.dataset import micros

SHOP = """\
user_id,item_id,event_type,quantity,unit_price,order_id,session_id,timestamp
2,7,purchase,3,$1.50,A2,s-secret,2026-01-03 10:00:00
1,9,view,,,,s1,2026-01-02 09:00:00
1,7,purchase,2,"$1,200.00",A1,s1,2026-01-02 09:05:00
1,7,view,,free,,,2026-01-01 08:00:00
1,7,view,,,,s1,2026-01-02 09:01:00
"""


def table_of(tmp_path, text):
    (tmp_path / "events.csv").write_text(text)
    return recsys_tasks.load(tmp_path / "events.csv").event_table()


def test_each_event_keeps_its_details_and_repeats_stay_apart(tmp_path):
    table = table_of(tmp_path, SHOP)
    assert table.select("user_id", "item_id", "type", "quantity", "order_id", "amount").rows() == [
        (1, 7, "view", 1, None, None),
        (1, 9, "view", 1, None, None),
        (1, 7, "view", 1, None, None),
        (1, 7, "purchase", 2, "A1", 2400),
        (2, 7, "purchase", 3, "A2", 4.5),
    ]
    assert table["at"][0] == datetime(2026, 1, 1, 8, tzinfo=UTC)
    none, *same, other = table["session"]
    assert none is None and len(set(same)) == 1 and other not in (None, *same)


def test_a_selection_keeps_the_details_of_its_events(tmp_path):
    whole = table_of(tmp_path, SHOP)
    cut = datetime(2026, 1, 2, 12, tzinfo=UTC)
    earlier = recsys_tasks.load(tmp_path / "events.csv").before(micros(cut)).event_table()
    assert earlier.equals(whole.filter(pl.col("at") < cut))


def test_a_session_id_is_stored_only_as_a_hash(recsys):
    recsys.write("events.csv", SHOP)
    recsys("run", "events.csv", "--direct", "--models", "popular")
    stored = [
        pl.read_parquet(path).write_csv() for path in recsys.workspace.glob("lake/*/*.parquet")
    ]
    assert "A2" in "".join(stored) and "s-secret" not in "".join(stored)


@pytest.mark.parametrize(
    ("columns", "cells", "amount"),
    [
        ("quantity,sales_value", "2,7.5", 7.5),
        ("Quantity,UnitPrice", "-2,1.25", -2.5),
        ("qty,price,line_total", "2,4,7", 7),  # after a discount
        ("quantity,price,Total", "2,4,99", 8),  # the order's total
        ("watch_seconds,price", "600,3", 3),
        ("amount,note", "12.5,x", 12.5),
        ("quantity,Lineitem price", '2,"4,50 €"', 9),
        ("tax_amount,list_price,order_total", "1,2,3", None),
    ],
)
def test_the_amount_is_the_money_of_the_line(tmp_path, columns, cells, amount):
    table = table_of(tmp_path, f"user_id,item_id,{columns}\n1,2,{cells}\n2,3,{cells}\n")
    assert table.get_column("amount", default=[None])[0] == amount


def test_a_total_that_every_line_of_an_order_repeats_is_no_amount(tmp_path):
    lines = [f"{n // 6},{n % 7},{n // 3},{10 + n // 3}\n" for n in range(90)]
    assert "amount" not in table_of(tmp_path, "user_id,item_id,order_id,revenue\n" + "".join(lines))


@pytest.mark.parametrize("seed", range(3))
def test_time_order_equals_a_plain_sort(seed):
    random = np.random.default_rng(seed)
    rows = events(random.integers(0, [700, 30, 20], (4000, 3)).tolist(), "at")
    table = recsys_tasks.from_frames(rows).event_table()
    assert table.equals(rows.sort("user_id", "at", "item_id"))


def test_attributes_are_typed_once_for_a_dataset_and_its_training_folds(monkeypatch):
    typed, calls = attributes.type_attributes, []

    def counting(table, *more, **named):
        calls.append(table.columns[0])
        return typed(table, *more, **named)

    monkeypatch.setattr(attributes, "type_attributes", counting)
    recsys_tasks.fit(cinema(), "hybrid").recommend()
    assert sorted(calls) == ["item_id", "user_id"]
