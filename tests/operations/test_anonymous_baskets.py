"""Orders with no user column give the lists of items."""

import pytest

CONFIG = 'source = "data"\n[input.interactions]\nuser = ""\n'
BASKETS = [("tea", "scone"), ("soup", "bread"), ("tea", "scone", "jam")]


def write_orders(recsys, name, days):
    rows = "".join(
        f"{day}-{index},{item},2024-03-{day:02} 12:0{index}:00,paid\n"
        for day in days
        for index, basket in enumerate(BASKETS)
        for item in basket
    )
    void_rows = "".join(f"void,{item},2024-03-01 13:00:00,voided\n" for item in ("tea", "soup"))
    recsys.write(f"data/{name}", "order_id,item_id,timestamp,state\n" + rows + void_rows)


@pytest.fixture(scope="module")
def first_run(module_recsys):
    module_recsys.write("recsys.toml", CONFIG + 'status = "state"\n')
    write_orders(module_recsys, "events_1.csv", range(1, 5))
    return module_recsys("run", "--direct")


def test_run_publishes_lists_of_items(module_recsys, first_run):
    assert "13 anonymous orders, 5 items" in first_run.out
    query = "select related_item_id from lists.bought_together where item_id = 'tea' order by rank"
    assert module_recsys.sql(query) == [("scone",), ("jam",)]
    assert module_recsys.sql("select likes from items where item_id = 'tea'") == [(8,)]
    assert "lists.bought_together" in module_recsys("show", "item", "tea").out


@pytest.mark.usefixtures("first_run")
def test_commands_that_need_users_say_so(module_recsys):
    assert "no users" in module_recsys("show", "user", "1", code=2).err
    assert "no user column" in module_recsys("evaluate", code=2).err
    assert "no user column" in module_recsys("experiment", "--from", "2024-03-02", code=2).err


@pytest.mark.usefixtures("first_run", "without_reports_or_comments")
def test_second_run_and_backfill_are_dated_by_anonymous_events(module_recsys):
    write_orders(module_recsys, "events_2.csv", [5])
    assert "as of 2024-03-06" in module_recsys("run", "--direct").out
    result = module_recsys("backfill", "--direct", "--from", "2024-03-01", "--to", "2024-03-02")
    assert "Dates run: 1." in result.out


def test_events_without_user_order_or_session_are_refused(recsys):
    recsys.write("recsys.toml", CONFIG)
    recsys.write("data/events.csv", "item_id,timestamp\ntea,2024-03-01\ntea,2024-03-02\n")
    assert "Which column is the order?" in recsys("check", code=2).err
