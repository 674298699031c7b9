"""An invented shop with 20 days of events, and helpers that deliver files to it."""

import json
from datetime import UTC, datetime

import numpy as np
import polars as pl

from recsys_tasks.lake.reader import Lake

USERS, ITEMS, DAYS, EVENTS_PER_DAY = 400, 120, 20, 150
START = datetime(2026, 1, 1, tzinfo=UTC)
CONFIG = """source = "data"
models = ["als"]
top_n = 10
rules.eligible = "stock > 0"
[[exports]]
to = "out/lists.csv"
"""
CATALOGUE = pl.DataFrame({"item_id": range(ITEMS)}).with_columns(
    title=pl.format("Thing {}", "item_id"), kind=pl.format("kind{}", pl.col("item_id") % 4)
)
STOCK = CATALOGUE.select("item_id", stock=5)


def make_events(day, count=EVENTS_PER_DAY, users=USERS):
    random = np.random.default_rng([day, count])
    user, rank = random.integers(users, size=count), random.geometric(0.08, count) % (ITEMS // 4)
    seconds = int(START.timestamp()) + 86_400 * day + np.sort(random.integers(86_400, size=count))
    return pl.DataFrame({"user_id": user, "item_id": rank * 4 + user % 4, "timestamp": seconds})


HISTORY = pl.concat(map(make_events, range(DAYS)))
NEXT_DAY = make_events(DAYS)
EVERYTHING = pl.concat([HISTORY, NEXT_DAY])
SWAP = {"user_id": "item_id", "item_id": "user_id"}
BLANK = pl.when(pl.int_range(pl.len()) % 20 >= 9).then("user_id")


def deliver(shop, name, rows):
    return shop.write(f"data/{name}", rows if isinstance(rows, str) else rows.write_csv())


def count_events(shop):
    events = Lake(shop.workspace / "lake").scan_events(with_anonymous=True)
    return events.select(pl.len()).collect().item()


def list_quarantine(shop):
    return json.loads(shop("quarantine", "--format", "json").out)


def read_export(shop):
    return pl.read_csv(shop.directory / "out" / "lists.csv")
