"""Interleaves deliveries and commands, and compares the product with the true events.

It is seeded. For a long run, set RECSYS_TEST_EXAMPLES to the number of examples of each style.
"""

import json
import os
import random
import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from recsys_tasks.lake.parts import read_part
from recsys_tasks.lake.reader import Lake

pytestmark = pytest.mark.usefixtures("without_reports_or_comments")

# The first example of each style is the simplest that Hypothesis can draw.
EXAMPLE_COUNT = int(os.environ.get("RECSYS_TEST_EXAMPLES", 2))
STYLES = "daily", "overwritten", "rolling", "full", "sharded", "changed rows", "database"
START = datetime(2026, 1, 1, tzinfo=UTC)
ITEMS = range(1, 61)
USER_COUNT = 60
EVENTS_PER_DAY = 60
HISTORY_DAYS = 6
FAULTS = "copies", "unknown users", "short catalogue", "rule", "unreadable file", "export"


class Feed:
    """The true events, and a source that delivers them in one style."""

    def __init__(self, recsys, style, generator):
        self.data = recsys.directory / "data"
        self.style = style
        self.generator = generator
        self.events = []  # Each has the `night` on which it reached the source.
        self.night = 0
        self.layout = set()

    def add_events(self, day, count, user_offset=0):
        # Each call draws other microseconds, so that no two true events are equal.
        for second in self.generator.sample(range(86_400), count):
            timestamp = START + timedelta(day, second, len(self.events))
            event = {
                "user_id": str(self.generator.randrange(USER_COUNT) + user_offset),
                "item_id": self.generator.choice(ITEMS),
                "timestamp": f"{timestamp:%F %T.%f}",
                "quantity": self.generator.randint(1, 3),
            }
            self.events.append(event | {"line_id": len(self.events), "night": self.night})

    def deliver(self, with_copies=False):
        """Writes tonight's files. `with_copies` repeats tonight's events, as a faulty join does."""
        window = {"rolling": 4, "database": 4, "full": 999, "sharded": 999}.get(self.style, 1)
        rows = [event for event in self.events if event["night"] > self.night - window]
        if self.style == "changed rows":
            earlier = [event for event in self.events if event["night"] < self.night]
            for event in self.generator.sample(earlier, min(len(earlier), 5) * (not with_copies)):
                event["quantity"] += 1
                rows.append(event)
        if with_copies:
            rows += [event for event in rows if event["night"] == self.night] * 7
        table = pl.DataFrame(rows).drop("night").sample(fraction=1, shuffle=True, seed=self.night)
        table = table if self.style == "changed rows" else table.drop("line_id")
        if "price" in self.layout:
            table = table.with_columns(price=pl.col("item_id") + self.night, note=pl.lit("n"))
        if "floats" in self.layout:
            table = table.with_columns(pl.col("item_id", "quantity").cast(float))
        if "reversed" in self.layout:
            table = table.select(reversed(table.columns))
        self._write(table)

    def _write(self, table):
        directory = self.data / "events"
        if self.style == "sharded" or self.generator.random() < 0.5:
            shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir(parents=True, exist_ok=True)
        if self.style == "database":
            self.write_table("events", table)
        elif self.style == "sharded":
            job_id = f"{self.generator.getrandbits(64):016x}"
            table = table.with_columns(shard=pl.col("timestamp").hash(self.night) % 2)
            for (shard,), rows in table.partition_by(
                "shard", as_dict=True, include_key=False
            ).items():
                rows.write_parquet(directory / f"part-{shard}-{job_id}.parquet")
        else:
            is_dated = self.style in ("daily", "full")
            suffix = f"_{START + timedelta(self.night):%F}" if is_dated else ""
            table.write_csv(directory / f"log{suffix}.csv")

    def write_table(self, name, table):
        self.data.mkdir(exist_ok=True)
        if self.style != "database":
            return table.write_csv(self.data / f"{name}.csv")
        with closing(sqlite3.connect(self.data / "shop.db")) as connection, connection:
            connection.execute("pragma synchronous = off")
            connection.execute(f"drop table if exists {name}")
            connection.execute(f"create table {name} ({', '.join(table.columns)})")
            placeholders = ", ".join("?" * table.width)
            connection.executemany(f"insert into {name} values ({placeholders})", table.rows())


class Pipeline(RuleBasedStateMachine):
    def __init__(self, recsys, style):
        super().__init__()
        self.recsys = recsys
        self.style = style
        self.sold_out = set()
        self.blocked = set()
        self.erased = set()
        self.refused_nights = set()  # of unknown users
        self.accepted_nights = set()
        self.is_export_stale = False

    @initialize(random_seed=st.integers(0, 2**16))
    def run_first_night(self, random_seed):
        self.feed = Feed(self.recsys, self.style, random.Random(random_seed))
        for day in range(HISTORY_DAYS):
            self.feed.night = day if self.style in ("full", "sharded") else HISTORY_DAYS - 1
            self.feed.add_events(day, EVENTS_PER_DAY)
        self.feed.deliver()
        self.write_catalogue(ITEMS)
        self.write_config()
        self.recsys("run", "--direct")

    def write_catalogue(self, items):
        rows = [(item, f"Item {item}", int(item not in self.sold_out)) for item in items]
        table = pl.DataFrame(rows, ["item_id", "title", "stock"], orient="row")
        self.feed.write_table("products", table)

    def write_config(self, stock_column="stock"):
        source = "data/shop.db" if self.style == "database" else "data"
        self.recsys.write(
            "recsys.toml",
            f'source = "{source}"\nmodels = ["popular"]\ntop_n = 5\n'
            f'rules = {{ eligible = "{stock_column} > 0", block = {sorted(self.blocked)} }}\n'
            '[[exports]]\nto = "out/lists.csv"',
        )

    def list_quarantine(self):
        return json.loads(self.recsys("quarantine", "--format", "json").out)

    @rule(
        late_count=st.sampled_from([0, 3, 25]),
        column_change=st.sampled_from([None, "price", "floats", "reversed", "text id"]),
        fault=st.sampled_from([None, None, None, *FAULTS]),
        is_backfill=st.sampled_from([False, False, False, True]),
    )
    def deliver_night(self, late_count, column_change, fault, is_backfill):
        feed = self.feed
        feed.night += 1
        user_offset = 1000 * feed.night if fault == "unknown users" else 0
        feed.add_events(feed.night, EVENTS_PER_DAY, user_offset)
        feed.add_events(feed.night - feed.generator.randint(1, 3), late_count)
        if column_change == "text id":
            feed.events[-1]["user_id"] = "guest"
        feed.layout ^= {column_change}
        feed.deliver(with_copies=fault == "copies")
        if fault != "short catalogue":
            self.sold_out = set(feed.generator.sample(ITEMS, 6))
        self.write_catalogue(ITEMS[:5] if fault == "short catalogue" else ITEMS)
        self.blocked = set(feed.generator.sample(ITEMS, 2))
        self.write_config("stok" if fault == "rule" else "stock")
        unreadable = self.recsys.directory / "data" / "events-0.parquet"
        if fault == "unreadable file":
            unreadable.write_text("truncated")
        output = self.recsys.directory / "out"
        if fault == "export":
            output.rename(output.with_name("offline"))
            output.write_text("")

        codes = {"rule": 2, "unreadable file": 2 * (self.style != "database"), "export": 5, None: 0}
        day = f"{START + timedelta(feed.night):%F}"
        command = ["backfill", "--from", day, "--to", day] if is_backfill else ["run"]
        result = self.recsys(*command, "--direct", code=None)
        # The same short catalogue may be in quarantine already, and unknown users only warn on the
        # weekday on which they were accepted a week earlier.
        may_pass = fault == "short catalogue"
        if fault == "unknown users":
            may_pass = feed.night - 7 in self.accepted_nights
            nights = self.refused_nights if result.code else self.accepted_nights
            nights.add(feed.night)
        assert result.code == codes.get(fault, 3) or (may_pass and not result.code), result.err

        unreadable.unlink(missing_ok=True)
        self.write_config()
        self.is_export_stale = fault == "export"
        if fault == "export":
            output.unlink()
            output.with_name("offline").rename(output)
        if fault == "copies":  # The producer fixes the join and delivers again.
            feed.deliver()
            self.recsys("run", "--direct")

    @precondition(lambda self: Lake(self.recsys.workspace / "lake").manifest.pending_deliveries)
    @rule()
    def decide_quarantine(self):
        for delivery in self.list_quarantine():
            decision = "--accept" if delivery["gate"] == "id_overlap" else "--discard"
            self.recsys("quarantine", decision, delivery["id"])
        self.accepted_nights |= self.refused_nights
        self.is_export_stale = False

    @rule(command=st.sampled_from(["rollback", "erase", "export"]), user=st.integers(0, USER_COUNT))
    def run_command(self, command, user):
        if command == "erase":
            self.erased.add(str(user))
        result = self.recsys(command, *([user] if command == "erase" else []), code=None)
        assert result.code == 0 or "No earlier run" in result.err
        self.is_export_stale &= result.code != 0

    @invariant()
    def check_no_event_is_lost_or_doubled(self):
        lake = Lake(self.recsys.workspace / "lake")
        time = pl.col("at").dt.strftime("%F %T%.6f")
        columns = pl.col("user_id").cast(str), "item_id", time
        stored = Counter(lake.scan_events().select(*columns, "weight").collect().rows())
        expected = Counter(
            (event["user_id"], event["item_id"], event["timestamp"], event["quantity"])
            for event in self.feed.events
            if event["user_id"] not in self.erased
        )
        quarantined = {
            row
            for delivery in lake.manifest.pending_deliveries
            if delivery.gate == "id_overlap"
            for file in delivery.files
            for part in file.event_parts
            for row in read_part(lake.directory, part).select(columns).rows()
        }
        assert [row for row in expected - stored if row[:3] not in quarantined] == []
        # Only an update that is in quarantine may leave an older quantity.
        assert [row for row in stored - expected if row[:3] not in quarantined] == []
        assert len({row[:3] for row in stored}) == stored.total()

    @invariant()
    def check_served_rows_obey_the_rules(self):
        rows = self.recsys.sql("select user_id::varchar, item_id from recommendations")
        assert len(rows) > 2 * USER_COUNT
        assert not {item for _, item in rows} & (self.sold_out | self.blocked)
        assert not {user for user, _ in rows} & self.erased
        if not self.is_export_stale:
            exported = pl.read_csv(
                self.recsys.directory / "out" / "lists.csv", schema_overrides={"user_id": pl.String}
            )
            assert sorted(exported["user_id", "item_id"].rows()) == sorted(rows)


@pytest.mark.parametrize("style", STYLES)
def test_no_event_is_lost_or_doubled_and_no_rule_is_broken(new_recsys, style):
    options = settings(
        max_examples=EXAMPLE_COUNT,
        stateful_step_count=8 if EXAMPLE_COUNT == 2 else 20,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    factory = seed(STYLES.index(style))(lambda: Pipeline(new_recsys(), style))
    run_state_machine_as_test(factory, settings=options)
