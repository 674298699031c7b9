"""A refused delivery is kept until it is decided, and never holds up the good ones."""

import polars as pl
import pytest
from feeds import (
    CONFIG,
    DAYS,
    EVENTS_PER_DAY,
    EVERYTHING,
    HISTORY,
    NEXT_DAY,
    STOCK,
    count_events,
    deliver,
    list_quarantine,
    make_events,
    read_export,
)
from shop import checks, holding, served

pytestmark = pytest.mark.usefixtures("without_reports_or_comments")

UNKNOWN_USERS = NEXT_DAY.with_columns(pl.col("user_id") + 9000)
COPIES = pl.concat([NEXT_DAY] * 8)
SOLD_OUT = STOCK.with_columns(stock=pl.col("item_id") % 10)
BACKFILL = "backfill", "--direct", "--from", "2026-01-21", "--to", "2026-01-21"


def assert_nothing_sold_out_is_served(shop):
    assert (read_export(shop)["item_id"] % 10 > 0).all()
    assert not shop.sql("from recommendations where item_id % 10 = 0")


@pytest.mark.parametrize("decision", ["accept", "discard"])
def test_a_delivery_outlives_its_file_until_it_is_decided(shop, decision):
    deliver(shop, "today.csv", UNKNOWN_USERS)
    shop("run", "--direct", code=3)
    deliver(shop, "today.csv", make_events(DAYS + 1))
    (delivery,) = list_quarantine(shop)
    assert (delivery["rows"], delivery["gate"]) == (EVENTS_PER_DAY, "id_overlap")
    assert delivery["id"] in shop("run", "--direct").out

    shop("quarantine", f"--{decision}", delivery["id"])
    assert "quarantine" not in shop("run", "--direct").out
    assert count_events(shop) == HISTORY.height + EVENTS_PER_DAY * (
        2 if decision == "accept" else 1
    )
    assert "No delivery" in shop("quarantine", "--accept", delivery["id"], code=2).err
    assert not (shop.workspace / "lake" / "quarantine").exists()


@pytest.mark.parametrize("decision", ["accept", "discard"])
def test_a_decision_holds_while_the_file_stays_in_the_source(shop, decision):
    deliver(shop, "today.csv", UNKNOWN_USERS)
    shop("run", "--direct", code=3)
    shop("quarantine", f"--{decision}", list_quarantine(shop)[0]["id"])
    shop.write("recsys.toml", f"input.day_first = true\n{CONFIG}")
    for options in [], ["--full-refresh"]:
        shop("run", "--direct", *options)
        assert count_events(shop) == (EVERYTHING if decision == "accept" else HISTORY).height


def test_good_deliveries_of_a_refused_night_are_kept_and_served_lists_follow_them(shop):
    deliver(shop, "store-1.csv", COPIES)
    good_file = deliver(shop, "store-2.csv", make_events(DAYS, 140))
    deliver(shop, "stock.csv", SOLD_OUT)
    shop("run", "--direct", code=3)
    assert served(shop) == 1
    assert_nothing_sold_out_is_served(shop)
    good_file.unlink()
    shop("run", "--direct")
    assert (count_events(shop), checks(shop)["quarantine"]) == (HISTORY.height + 140, "warning")


def test_only_the_broken_one_of_two_catalogue_feeds_is_refused(shop):
    deliver(shop, "items.csv", "item_id,title,kind\n1,Thing 1,kind1\n")
    deliver(shop, "stock.csv", SOLD_OUT)
    shop("run", "--direct", code=3)
    assert [delivery["files"] for delivery in list_quarantine(shop)] == ["items.csv"]
    assert_nothing_sold_out_is_served(shop)


def test_a_bad_day_that_stays_in_a_cumulative_export_is_refused_once(shop):
    rows = pl.concat([HISTORY, COPIES])
    deliver(shop, "events.csv", rows)
    shop("run", "--direct", code=3)
    for day in 1, 2:
        rows = pl.concat([rows, make_events(DAYS + day)])
        deliver(shop, "events.csv", rows)
        shop("run", "--direct")
        assert count_events(shop) == HISTORY.height + day * EVENTS_PER_DAY
    assert len(list_quarantine(shop)) == 1
    shop("run", "--direct", "--full-refresh")
    assert count_events(shop) == HISTORY.height + 2 * EVENTS_PER_DAY

    deliver(shop, "events.csv", rows.unique())
    shop("run", "--direct")
    assert count_events(shop) == rows.n_unique()


@pytest.mark.parametrize(
    "cause", ["rule", "config", "unreadable file", "broken zip", "renamed column"]
)
def test_a_night_that_fails_keeps_good_deliveries_and_checks_the_others(shop, cause):
    shop("run", "--direct")  # This records where the copied project is.
    good_file = deliver(shop, "events.csv", EVERYTHING)
    deliver(shop, "events-copies.csv", pl.concat([make_events(DAYS + 1)] * 8))
    deliver(shop, "stock.csv", SOLD_OUT)
    name, text = {
        "rule": ("../recsys.toml", CONFIG.replace("stock >", "stok >")),
        "config": ("../recsys.toml", f"top_m = 3\n{CONFIG}"),
        "unreadable file": ("events-9.parquet", "truncated"),
        "broken zip": ("events-9.zip", "truncated"),
        "renamed column": ("events-9.csv", "who,item_id,timestamp\n1,1,1768953600\n"),
    }[cause]
    broken_file = deliver(shop, name, text)
    shop("run", "--direct", code=3 if cause == "rule" else 2)
    assert_nothing_sold_out_is_served(shop)
    assert len(list_quarantine(shop)) == 1

    broken_file.unlink()
    good_file.unlink()
    shop.write("recsys.toml", CONFIG)
    shop("run", "--direct")
    assert count_events(shop) == EVERYTHING.height


def test_an_invalid_rule_does_not_admit_a_broken_catalogue_or_hide_a_new_block(shop):
    shop.write("recsys.toml", "rules.block = [4]\n" + CONFIG.replace("stock >", "stok >"))
    deliver(shop, "stock.csv", STOCK.with_columns(stock=0))
    shop("run", "--direct", code=3)
    shop("run", "--direct", code=2)
    assert 4 not in read_export(shop)["item_id"] and read_export(shop).height > 3500


def test_a_backfill_checks_deliveries_and_leaves_the_served_lists(shop):
    exported = read_export(shop)
    deliver(shop, "today.csv", COPIES)
    trial = shop.write("trial.toml", CONFIG.replace("stock > 0", "item_id < 12"))
    assert "1 dates were run" in shop(*BACKFILL, "--force", "--config", trial, code=3).err
    assert (count_events(shop), served(shop)) == (HISTORY.height, 1)
    assert read_export(shop).equals(exported)


def test_a_failed_export_is_retried_by_the_next_command_that_writes(shop):
    output = shop.directory / "out"
    offline = output.rename(shop.directory / "offline")
    output.write_text("")
    shop.write("recsys.toml", f"rules.block = [4]\n{CONFIG}")
    shop("run", "--direct", code=5)
    output.unlink()
    offline.rename(output)
    shop(*BACKFILL)
    assert 4 not in read_export(shop)["item_id"]


def test_a_manual_export_obeys_the_current_rules(shop):
    shop.write("recsys.toml", f"rules.block = [4]\n{CONFIG}")
    shop("export", "recommendations", "manual.csv")
    assert 4 not in pl.read_csv(shop.directory / "manual.csv")["item_id"]


def test_an_erasure_reaches_the_quarantine(shop):
    deliver(shop, "today.csv", NEXT_DAY.with_columns(user_id=pl.format("new-{}-user", "user_id")))
    shop("run", "--direct", code=3)
    user_id = f"new-{NEXT_DAY['user_id'][0]}-user"
    assert holding(shop.workspace, user_id)
    shop("erase", user_id)
    assert not holding(shop.workspace, user_id)


def test_changed_settings_check_a_quarantined_file_again(shop):
    deliver(shop, "stock.csv", SOLD_OUT[:11])
    shop("run", "--direct", code=3)
    shop.write("recsys.toml", f'input.items.mode = "delta"\n{CONFIG}')
    assert "stock = delta" in shop("run", "--direct").out
    assert list_quarantine(shop) == []
    assert shop.sql("select item_id from items where not eligible order by 1") == [(0,), (10,)]


def test_a_first_delivery_that_is_refused_stays_refused(recsys):
    rows = HISTORY.with_columns(
        timestamp=pl.when(pl.col("user_id") > 40).then("timestamp").otherwise(pl.lit("?"))
    )
    deliver(recsys, "events.csv", rows)
    for gate in "rejected_rows", "quarantine":
        assert gate in recsys("run", "data", "--direct", "--models", "popular", code=3).err
    recsys.write("recsys.toml", "max_rejected = 0.2")
    recsys("run", "data", "--direct", "--models", "popular")


@pytest.mark.parametrize("model", ["als", "hybrid"])
def test_integer_ids_widen_to_text_in_every_table(shop, as_if_large, model):
    as_if_large()  # so that the next night reuses as much as it can
    shop("run", "--direct", "--models", model)
    extra = pl.DataFrame(
        {"user_id": ["guest"], "item_id": ["GIFT"], "timestamp": NEXT_DAY["timestamp"][:1]}
    )
    deliver(shop, "today.csv", pl.concat([NEXT_DAY, extra], how="vertical_relaxed"))
    shop.write("recsys.toml", f"rules.block = [4]\nrules.suppress_users = [7]\n{CONFIG}")
    shop("run", "--direct", "--models", model)
    assert shop.sql("select sum(events) from user_items") == [(EVERYTHING.height + 1,)]
    assert shop.sql(
        "select count(distinct as_of) from recommendation_history where user_id = '8'"
    ) == [(2,)]
    shop("erase", 8)
    shop("rollback")
    assert not shop.sql("from recommendations where item_id = 4 or user_id in (7, 8)")
    assert "recommendations" in shop("run", "--direct").out


def test_a_night_on_which_every_file_is_read_again_is_checked_too(shop):
    deliver(shop, "today.csv", COPIES)
    shop.write("recsys.toml", f"input.day_first = true\n{CONFIG}")
    shop("run", "--direct", code=3)
    assert count_events(shop) == HISTORY.height


def test_force_accepts_only_the_latest_refusal(shop):
    deliver(shop, "today-1.csv", COPIES)
    shop("run", "--direct", code=3)
    deliver(shop, "today-2.csv", make_events(DAYS + 1).with_columns(pl.col("user_id") + 9000))
    shop("run", "--direct", code=3)
    shop("run", "--direct", "--force")
    assert count_events(shop) == HISTORY.height + EVENTS_PER_DAY
    assert [delivery["files"] for delivery in list_quarantine(shop)] == ["today-1.csv"]


def test_a_night_with_a_renamed_column_outlives_its_file(shop):
    renaming = {"user_id": "customer_id"}
    deliver(shop, "events.csv", NEXT_DAY.rename(renaming))
    assert "was user_id" in shop("run", "--direct", code=2).err
    shop("run", "--direct", code=2)
    deliver(shop, "events.csv", make_events(DAYS + 1).rename(renaming))
    shop.write("recsys.toml", f'input.interactions.user = "customer_id"\n{CONFIG}')
    shop("run", "--direct")
    shop("quarantine", "--accept", list_quarantine(shop)[0]["id"])
    assert count_events(shop) == HISTORY.height + 2 * EVENTS_PER_DAY


@pytest.mark.parametrize(("end", "code"), [(2400, 0), (1500, 3)])
def test_an_untimed_table_replaces_itself_unless_it_is_truncated(recsys, end, code):
    pairs = HISTORY.select("user_id", "item_id").unique(maintain_order=True)
    deliver(recsys, "events.csv", pairs[:2000])
    recsys("run", "data", "--direct", "--models", "popular")
    deliver(recsys, "events.csv", pairs[400:end])
    recsys("run", "--direct", "--models", "popular", code=code)
    assert count_events(recsys) == 2000
    assert recsys.sql("select count(*) from user_items") == [(2000,)]
