"""Computes the report's section on the data: its rows, charts, and best and worst items."""

from dataclasses import dataclass

from duckdb import DuckDBPyConnection

from recsys_tasks.workspace.run_manifest import RunManifest
from recsys_warehouse.report import charts
from recsys_warehouse.report.charts import Chart

MAX_RATING_BARS = 12
# For each period of a bar: the most days of data that it is used for, and the format of its label.
# The first period that fits is used, which keeps the bars few.
PERIODS = {
    "day": (62, "%d %b"),
    "week": (400, "%d %b"),
    "month": (1900, "%b %Y"),
    "year": (float("inf"), "%Y"),
}


@dataclass
class Data:
    """The report's section on the data. `density` is the share of user-item pairs with an event."""

    density: float | None
    unseen_items: int
    charts: list[Chart]
    best: list[tuple]
    worst: list[tuple]


def row_counts(manifest: RunManifest) -> dict[str, int]:
    """Returns what became of the rows of events. The first count is the sum of the rest."""
    totals = manifest.input
    if not totals:
        return {}
    used = manifest.counts.events if manifest.counts else totals.events
    rejected = totals.rejected if totals.rejected_events is None else totals.rejected_events
    rare = {
        "repeated": totals.repeated,
        "itemless": sum(totals.itemless.values()),
        "left_out": totals.events - used,
    }
    parts = {"used": used, "anonymous": totals.anonymous, "rejected": rejected}
    parts |= {name: count for name, count in rare.items() if count}
    return {"read": sum(parts.values())} | parts


def describe(db: DuckDBPyConnection) -> Data:
    """Computes the section from the views of `run_tables.connect_to_run`."""
    # This is the only pass over all the pairs.
    db.execute(
        """create table tally as
        select rating, last_at::date as day, count(*) as pairs from user_items group by all"""
    )
    ((density, unseen),) = db.execute(
        """select sum(users) / nullif(count(*) * (select count(*) from users), 0),
            count(*) filter (users = 0)
        from items"""
    ).fetchall()
    all_charts = [_ratings(db), _activity(db), _long_tail(db), _histories(db)]
    return Data(
        density, unseen, list(filter(None, all_charts)), _rated(db, "desc"), _rated(db, "asc")
    )


def _ratings(db: DuckDBPyConnection) -> Chart | None:
    """Charts how often each rating was given.

    If there are many different ratings, each bar is one of ten equal ranges, labelled by its
    middle.
    """
    rows = db.execute(
        f"""with scale as (
            select min(rating) as low, count(distinct rating) <= {MAX_RATING_BARS} as few,
                (max(rating) - min(rating)) / 10 as step
            from tally
        )
        select if(few, rating, low + step * (least((rating - low) / step, 9.5).floor() + 0.5)),
            sum(pairs)
        from tally, scale where rating is not null group by 1 order by 1"""
    ).fetchall()
    return charts.bars("Ratings", "How often each was given.", [(f"{r:.3g}", n) for r, n in rows])


def _activity(db: DuckDBPyConnection) -> Chart | None:
    """Charts the user-item pairs by the period of their latest event."""
    ((days,),) = db.execute("select max(day) - min(day) from tally").fetchall()
    if days is None:
        return None
    period = next(name for name, (max_days, _) in PERIODS.items() if days <= max_days)
    rows = db.execute(
        f"""with counted as (
            select date_trunc('{period}', day)::timestamp as began, sum(pairs) as pairs
            from tally where day is not null group by all
        ),
        periods as (
            select unnest(generate_series(min(began), max(began), interval 1 {period})) as began
            from counted
        )
        select strftime(began, '{PERIODS[period][1]}'), coalesce(pairs, 0)
        from periods left join counted using (began) order by began"""
    ).fetchall()
    return charts.bars("Activity", f"User-item pairs, by the {period} of the latest event.", rows)


def _long_tail(db: DuckDBPyConnection) -> Chart | None:
    """Charts the share of all pairs that the most popular items hold."""
    rows = db.execute(
        """with ranked as (
            select row_number() over by_users / count(*) over () as item_share,
                sum(users) over by_users / sum(users) over () as pair_share
            from items where users > 0
            window by_users as (order by users desc rows unbounded preceding)
        )
        select max(item_share), max(pair_share) from ranked
        group by ceil(item_share * 100) order by 1"""
    ).fetchall()
    if not rows:
        return None
    items, pairs = next(row for row in rows if row[0] >= 0.095)
    caption = (
        f"The most popular {items:.0%} of the items with events hold {pairs:.0%} of the pairs."
    )
    return charts.shares("The long tail", caption, [(0, 0), *rows])


def _histories(db: DuckDBPyConnection) -> Chart | None:
    """Charts the users by how many items they have seen, in powers of two."""
    counts = dict(
        db.execute(
            "select floor(log2(items))::int, count(*) from users where items > 0 group by all"
        ).fetchall()
    )
    powers = range(min(counts), max(counts) + 1) if counts else []
    rows = [(f"{2**power}+" if power else "1", counts.get(power, 0)) for power in powers]
    return charts.bars("Histories", "Users, by how many items they have seen.", rows)


def _rated(db: DuckDBPyConnection, direction: str) -> list[tuple]:
    """Returns the five best ("desc") or worst ("asc") items by Bayesian rating."""
    return db.execute(
        f"""select title, ratings, mean_rating, bayesian_rating from items where ratings > 0
        order by bayesian_rating {direction}, item_id limit 5"""
    ).fetchall()
