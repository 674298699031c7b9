"""Broken feeds are refused, and unusual business passes with a warning."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from feeds import (
    BLANK,
    CATALOGUE,
    CONFIG,
    DAYS,
    EVENTS_PER_DAY,
    EVERYTHING,
    HISTORY,
    ITEMS,
    NEXT_DAY,
    STOCK,
    SWAP,
    USERS,
    count_events,
    deliver,
    list_quarantine,
    make_events,
    read_export,
)
from shop import checks, served, tables

from recsys_tasks.config.gates import DELIVERY_GATES, LIST_GATES
from recsys_tasks.lake.reader import Lake
from recsys_tasks.models.hybrid import folds
from recsys_tasks.stages.gates import day_statistics
from recsys_tasks.workspace.workspace import Workspace

pytestmark = pytest.mark.usefixtures("without_reports_or_comments")

BAD = {
    "no stock": ("stock.csv", STOCK.with_columns(stock=0), "any_rows"),
    "half a stock feed": ("stock.csv", STOCK[: ITEMS // 2], "eligible_items"),
    "half a dated stock feed": ("stock_2026-01-22.csv", STOCK[: ITEMS // 2], "eligible_items"),
    "best sellers gone": (
        "stock.csv",
        STOCK.with_columns(stock=pl.col("item_id") // 36),
        "eligible_items",
    ),
    "a catalogue of ten": ("items.csv", CATALOGUE[:10], "catalogue"),
    "a catalogue of no bytes": ("items.csv", "", "catalogue"),
    "an export of no bytes": ("events.csv", "", "whole_files"),
    "no titles": ("items.csv", CATALOGUE.with_columns(title=None), "catalogue"),
    "swapped columns": ("events.csv", EVERYTHING.rename(SWAP), "id_overlap"),
    "swapped for a night": ("events-2.csv", NEXT_DAY.rename(SWAP), "id_overlap"),
    "other user ids": (
        "events-2.csv",
        NEXT_DAY.with_columns(pl.col("user_id") + 9000),
        "id_overlap",
    ),
    "shuffled items": (
        "events.csv",
        EVERYTHING.with_columns(pl.col("item_id").shuffle(1)),
        "id_overlap",
    ),
    "blank users": ("events.csv", EVERYTHING.with_columns(BLANK), "input_size"),
    "blank for a night": ("events-2.csv", NEXT_DAY.with_columns(BLANK), "blank_rows"),
    "one user id": (
        "events-2.csv",
        NEXT_DAY.with_columns(user_id=BLANK.fill_null(0)),
        "id_overlap",
    ),
    "no times": ("events-2.csv", NEXT_DAY.with_columns(timestamp=None), "blank_rows"),
    "cut off at a user": ("events.csv", EVERYTHING.filter(pl.col("user_id") < 320), "input_size"),
    "a half-written export": ("events.csv", EVERYTHING[:2500], "input_size"),
    "a half-written night": ("events-2.csv", NEXT_DAY.write_csv()[:1500], "whole_files"),
    "an emptied export": ("events.csv", EVERYTHING[:0], "whole_files"),
    "ten times the history": ("events.csv", pl.concat([EVERYTHING] * 10), "volume"),
    "a join on a third of the items": (
        "events-2.csv",
        pl.concat([NEXT_DAY] + [NEXT_DAY.filter(pl.col("item_id") % 3 == 0)] * 19),
        "volume",
    ),
    "a flood from one user": (
        "events-2.csv",
        pl.concat([NEXT_DAY, make_events(DAYS, 900, users=1)]),
        "id_overlap",
    ),
    "history sent again a second later": (
        "events-2.csv",
        EVERYTHING.with_columns(pl.col("timestamp") + 1),
        "volume",
    ),
    "each row twice": ("events-2.csv", pl.concat([NEXT_DAY] * 2), "volume"),
    "times shifted by an hour": (
        "events.csv",
        EVERYTHING.with_columns(pl.col("timestamp") + 3600),
        "id_overlap",
    ),
    "other item ids": (
        "events-2.csv",
        NEXT_DAY.with_columns(pl.col("item_id") + 9000),
        "id_overlap",
    ),
    "a catalogue with other ids": (
        "items.csv",
        CATALOGUE.with_columns(pl.col("item_id") + 9000),
        "eligible_items",
    ),
    "unreadable times": (
        "events-2.csv",
        NEXT_DAY.with_columns(
            timestamp=pl.when(BLANK.is_null()).then(pl.lit("?")).otherwise("timestamp")
        ),
        "blank_rows",
    ),
    "each row five times": ("events-2.csv", pl.concat([NEXT_DAY[:50]] * 5), "volume"),
}


@pytest.mark.parametrize("case", BAD)
def test_a_broken_feed_is_quarantined_and_changes_nothing(shop, case):
    name, rows, gate = BAD[case]
    served_tables = tables(shop.workspace)
    exported = read_export(shop)
    deliver(shop, name, rows)
    shop("run", "--direct", code=3)
    assert checks(shop)[gate] == "failed"
    assert tables(shop.workspace) == served_tables and read_export(shop).equals(exported)
    assert (
        pl.read_parquet(shop.workspace / "lake" / "events").height
        == count_events(shop)
        == HISTORY.height
    )
    assert (
        Lake(shop.workspace / "lake")
        .read_items()
        .equals(CATALOGUE.join(STOCK, "item_id").with_columns(pl.col("stock").cast(pl.Int64)))
    )
    assert [delivery["files"] for delivery in list_quarantine(shop)] == [name]


@pytest.mark.parametrize("user_id", [0, 1, 2])
def test_a_sample_of_users_shows_one_id_in_place_of_all_others(shop, monkeypatch, user_id):
    monkeypatch.setattr(day_statistics, "MAX_SAMPLE_ROWS", 800)
    deliver(shop, "events-2.csv", NEXT_DAY.with_columns(user_id=user_id))
    shop("run", "--direct", code=3)


def offset_items(rows, offset):
    return rows.with_columns(pl.col("item_id") + offset)


def make_catalogue(first, end):
    item_ids = pl.DataFrame({"item_id": range(first, end)})
    catalogue = item_ids.with_columns(title=pl.format("Thing {}", "item_id"), kind=pl.lit("a"))
    return {"items.csv": catalogue, "stock.csv": item_ids.with_columns(stock=5)}


GUESTS = make_events(DAYS, 100).with_columns(user_id=None)
LAUNCH = make_events(DAYS, 300).with_columns(item_id=ITEMS)
UNUSUAL = {
    "a peak": ({"events-2.csv": make_events(DAYS, 10 * EVENTS_PER_DAY)}, "volume"),
    "a closed day": ({"events-2.csv": NEXT_DAY[:0]}, "volume"),
    "guest checkout": ({"events-2.csv": pl.concat([NEXT_DAY, GUESTS])}, "blank_rows"),
    "a launch": (
        {
            "events-2.csv": pl.concat([NEXT_DAY, LAUNCH], how="vertical_relaxed"),
            **make_catalogue(0, ITEMS + 1),
        },
        "id_overlap",
    ),
    "a new season": (
        {"events-2.csv": offset_items(NEXT_DAY, 50), **make_catalogue(50, ITEMS + 50)},
        "eligible_items",
    ),
    "a weekend with fewer articles": (make_catalogue(65, ITEMS + 15), "catalogue"),
}


@pytest.mark.parametrize("case", UNUSUAL)
def test_unusual_business_passes_with_a_warning(shop, case):
    files, gate = UNUSUAL[case]
    for name, rows in files.items():
        deliver(shop, name, rows)
    assert f"Warning ({gate})" in shop("run", "--direct").out
    assert served(shop) == 2


def test_a_peak_does_not_affect_the_next_night(shop):
    deliver(shop, "events-2.csv", make_events(DAYS, 10 * EVENTS_PER_DAY))
    shop("run", "--direct")
    deliver(shop, "events-3.csv", make_events(DAYS + 1))
    assert "Warning" not in shop("run", "--direct").out


@pytest.mark.parametrize(
    ("rows", "severity", "status"),
    [
        (make_events(DAYS, 10 * EVENTS_PER_DAY), "refuse", "failed"),
        (pl.concat([NEXT_DAY] * 2), "warn", "warning"),
        (pl.concat([NEXT_DAY] * 2), "off", "skipped"),
    ],
    ids=["refuse", "warn", "off"],
)
def test_severity_decides_what_a_finding_does(shop, rows, severity, status):
    shop.write("recsys.toml", f'{CONFIG}[gates.severity]\nvolume = "{severity}"')
    deliver(shop, "events-2.csv", rows)
    shop("run", "--direct", code=3 if severity == "refuse" else 0)
    assert checks(shop)["volume"] == status
    assert count_events(shop) == HISTORY.height + (0 if severity == "refuse" else rows.height)


@pytest.mark.parametrize(
    ("gate", "message"), [("integrity_seen", "always refuse"), ("volum", "no gate")]
)
def test_severity_names_only_gates_that_can_be_set(recsys, gate, message):
    recsys.write("recsys.toml", f'{CONFIG}[gates.severity]\n{gate} = "off"')
    assert message in recsys("check", code=2).err


def test_severity_knows_every_gate(shop):
    names = {name for name in checks(shop) if not name.startswith("integrity")}
    assert names | {"holdout"} == {*DELIVERY_GATES, *LIST_GATES}


def test_a_large_file_in_a_feed_of_deltas_warns(shop):
    for day, rows in *((n, STOCK[:9].with_columns(stock=n)) for n in (21, 22)), (23, STOCK):
        deliver(shop, f"stock_2026-01-{day}.csv", rows)
        output = shop("run", "--direct").out
        assert ('set mode = "snapshot"' in output) == (day == 23)


GOOD = {
    "a rerun": {},
    "a delta that resends the last hour": {"events.csv": EVERYTHING[-EVENTS_PER_DAY - 6 :]},
    "a quiet day": {"events-2.csv": NEXT_DAY[:2]},
    "no events at all": {"events-2.csv": NEXT_DAY[:0]},
    "a campaign": {"events-2.csv": make_events(DAYS, 4 * EVENTS_PER_DAY, 5 * USERS)},
    "steady growth": {
        "events-2.csv": pl.concat(
            make_events(DAYS + n, int(EVENTS_PER_DAY * 1.3**n)) for n in range(12)
        )
    },
    "some items sell out": {"stock.csv": STOCK.with_columns(stock=pl.col("item_id") % 6)},
    "narrower rules": {"../recsys.toml": CONFIG.replace("stock > 0", "item_id < 12")},
    "shorter lists": {"../recsys.toml": CONFIG.replace("top_n = 10", "top_n = 2")},
}


@pytest.mark.parametrize("case", GOOD)
def test_an_ordinary_change_passes(shop, case):
    for name, rows in GOOD[case].items():
        deliver(shop, name, rows)
    shop("run", "--direct")


def test_a_half_written_rolling_export_is_refused_however_long_the_history(shop):
    deliver(shop, "events.csv", EVERYTHING[-1000:])
    shop("run", "--direct")
    window = pl.concat([EVERYTHING[-850:], make_events(DAYS + 1)])
    deliver(shop, "events.csv", window.sort("user_id")[:500])
    assert "input_size" in shop("run", "--direct", code=3).err
    deliver(shop, "events.csv", window)
    assert f"Read {EVERYTHING.height + EVENTS_PER_DAY:,} events" in shop("run", "--direct").out


def test_an_erasure_is_no_loss_of_events_or_users(shop):
    shop("erase", *range(0, USERS, 2))
    shop("run", "--direct")


def test_a_refusal_of_the_catalogue_keeps_that_nights_events(shop):
    night = deliver(shop, "events-2.csv", NEXT_DAY)
    deliver(shop, "stock.csv", STOCK.with_columns(stock=0))
    shop("run", "--direct", code=3)
    night.unlink()
    deliver(shop, "stock.csv", STOCK)
    assert f"Read {EVERYTHING.height:,} events" in shop("run", "--direct").out


@pytest.mark.parametrize(
    ("option", "rule", "code"),
    [
        ("--full-refresh", "stock", 3),
        ("--full-refresh --force", "absent", 2),
        ("--new-source", "absent", 2),
    ],
)
def test_a_rebuild_that_does_not_pass_keeps_rotated_history(shop, option, rule, code):
    (shop.directory / "data" / "events.csv").unlink()
    deliver(shop, "events-2.csv", NEXT_DAY)
    shop.write("recsys.toml", CONFIG.replace("stock", rule))
    shop("run", "--direct", *option.split(), code=code)
    shop.write("recsys.toml", CONFIG)
    assert f"Read {EVERYTHING.height:,} events" in shop("run", "--direct").out
    assert checks(shop)["input_size"] == "passed"


def test_a_feed_that_stands_still_is_refused_once_it_has_been_seen_to_move(shop):
    def wait(days):
        for run in Workspace(shop.workspace).list_runs():
            run.update(started_at=run.manifest.started_at - timedelta(days))

    wait(1)
    shop("run", "--direct")
    assert checks(shop)["freshness"] == "skipped"
    deliver(shop, "events-2.csv", NEXT_DAY)
    shop("run", "--direct")
    wait(2)
    shop("run", "--direct")
    wait(90)
    assert "last moved 92.0 days ago" in shop("run", "--direct", code=3).err
    deliver(shop, "events-3.csv", make_events(DAYS + 1))
    shop("run", "--direct")
    assert served(shop) == 6


def test_on_large_data_changed_likes_are_measured_anew(shop, as_if_large, monkeypatch):
    monkeypatch.setattr(folds, "WINDOW_SHARE", 0.2)  # so that enough users return within it
    as_if_large()
    shop("run", "--direct", "--models", "hybrid")
    shop("run", "--direct", "--models", "hybrid")
    assert checks(shop)["accuracy"] == "skipped"  # last night's figure says nothing of tonight
    random = np.random.default_rng(0)
    noise = HISTORY.with_columns(item_id=pl.Series(random.integers(ITEMS, size=HISTORY.height)))
    deliver(shop, "events.csv", noise[:2600])
    shop("run", "--direct", "--models", "hybrid", "--full-refresh", "--force")
    assert shop.sql(
        "select last(value order by run_id) from metrics where metric = 'ranker_nights'"
    ) == [(0,)]
    assert checks(shop)["accuracy"] != "skipped"
