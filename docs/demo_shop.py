"""Writes the demo's invented shop: `python docs/demo_shop.py`."""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

FOLDER = Path(__file__).parents[1] / "pipelines/recsys_pipelines/demo_shop"
CUSTOMERS, VISITORS, DAYS, START = 240, 250, 180, datetime(2026, 1, 1)
SIZES = {"clothes": ["S", "M", "L", "XL"], "shoes": ["38", "40", "42", "44"]}
# Each product has a title and a price, then its sizes, or else the days for which one lasts.
RANGE = {
    "Cycling": [
        ("Road bike", 890), ("Gravel bike", 1150), ("Bike helmet", 55), ("Bike lock", 35),
        ("Bike lights", 28), ("Floor pump", 30), ("Cycling jersey", 49, "clothes"),
        ("Cycling shorts", 59, "clothes"), ("Cycling gloves", 22, "clothes"),
        ("Chain oil", 8, 45), ("Inner tube", 6, 35), ("Energy gels", 14, 21),
    ],
    "Running": [
        ("Road running shoes", 110, "shoes"), ("Trail running shoes", 125, "shoes"),
        ("Running socks", 12), ("Running shirt", 29, "clothes"), ("Running tights", 45, "clothes"),
        ("Running jacket", 79, "clothes"), ("Sports watch", 199), ("Heart rate strap", 59),
        ("Foam roller", 24), ("Running belt", 19), ("Protein bars", 18, 21),
        ("Electrolyte tablets", 7, 30),
    ],
    "Camping": [
        ("Two-person tent", 240), ("Family tent", 420), ("Tent pegs", 9), ("Sleeping bag", 95),
        ("Sleeping mat", 65), ("Camping stove", 42), ("Cooking pot", 26), ("Camping lantern", 25),
        ("Folding chair", 38), ("Gas cartridge", 6, 28), ("Dried meals", 24, 35),
        ("Ground coffee", 9, 21),
    ],
    "Hiking": [
        ("Hiking boots", 150, "shoes"), ("Hiking socks", 16), ("Rain jacket", 130, "clothes"),
        ("Fleece jumper", 60, "clothes"), ("Hiking trousers", 70, "clothes"), ("Day pack", 68),
        ("Walking poles", 54), ("Compass", 21), ("Map case", 11), ("Water bottle", 15),
        ("Trail mix", 5, 21), ("Blister plasters", 6, 45),
    ],
}  # fmt: skip
GOES_WITH = {
    "Road bike": ["Bike helmet", "Bike lock"],
    "Gravel bike": ["Bike helmet", "Bike lights"],
    "Inner tube": ["Floor pump"],
    "Cycling jersey": ["Cycling shorts"],
    "Road running shoes": ["Running socks"],
    "Trail running shoes": ["Running socks"],
    "Sports watch": ["Heart rate strap"],
    "Two-person tent": ["Tent pegs"],
    "Family tent": ["Tent pegs", "Folding chair"],
    "Sleeping bag": ["Sleeping mat"],
    "Camping stove": ["Gas cartridge", "Cooking pot"],
    "Hiking boots": ["Hiking socks"],
    "Compass": ["Map case"],
}
PRODUCTS = {title: (category, *rest) for category in RANGE for title, *rest in RANGE[category]}
random = np.random.default_rng(0)


def catalogue():
    rows = []
    for number, (title, (category, price, *more)) in enumerate(PRODUCTS.items(), 1):
        sizes = SIZES.get(more[0] if more else None)
        for size in sizes or [None]:
            rows.append(
                {
                    "item_id": len(rows) + 1,
                    "parent_id": f"P{number}" if sizes else None,
                    "title": title,
                    "size": size,
                    "category": category,
                    "price": price,
                    "is_consumable": bool(more) and not sizes,
                    "stock": 0 if len(rows) % 11 == 7 else int(random.integers(1, 60)),
                }
            )
    return pl.DataFrame(rows)


def visits(customer, item_ids):
    """Yields a person's events. They follow one sport, have one size, and run out of supplies."""
    sport, size, owned, due = random.choice(list(RANGE)), random.integers(4), set(), {}
    day = random.uniform(0, 100 if customer else DAYS)
    while day < DAYS:
        category = sport if random.random() < 0.85 else random.choice(list(RANGE))
        titles = [title for title, *_ in RANGE[category]]
        first = random.integers(len(titles))
        viewed = [titles[(first + step) % len(titles)] for step in range(random.integers(1, 4))]
        order = [title for title, when in due.items() if when <= day]
        if viewed[-1] not in owned and random.random() < 0.45:
            extras = [each for each in GOES_WITH.get(viewed[-1], []) if random.random() < 0.7]
            order += [each for each in (viewed[-1], *extras) if each not in owned]
        at = START + timedelta(days=int(day), minutes=int(random.integers(8 * 60, 22 * 60)))
        visit = int(random.integers(10**7, 10**8))
        steps = [(each, "view") for each in viewed]
        steps += [(viewed[-1], "cart")] * (
            viewed[-1] not in owned | set(order) and random.random() < 0.3
        )
        for minute, (title, event) in enumerate([*steps, *((each, "purchase") for each in order)]):
            variants = item_ids[title]
            time = at + timedelta(minutes=2 * min(minute, len(steps)))
            yield customer, variants[size % len(variants)], event, visit, time, PRODUCTS[title][1]
        for title in order:
            owned.add(title)
            if isinstance(lasts := PRODUCTS[title][-1], int) and len(PRODUCTS[title]) == 3:
                due[title] = day + lasts * random.uniform(0.7, 1.1)
        day += random.uniform(7, 35) if customer else DAYS


def main():
    items = catalogue()
    item_ids = dict(items.group_by("title").agg("item_id").rows())
    people = [*range(1, CUSTOMERS + 1), *[None] * VISITORS]
    events = pl.DataFrame(
        [event for person in people for event in visits(person, item_ids)],
        schema=["user_id", "item_id", "event", "session_id", "timestamp", "price"],
        orient="row",
    ).sort("timestamp", maintain_order=True)
    of_purchases = pl.when(pl.col("event") == "purchase").then
    events = events.with_columns(
        of_purchases("price"), order_id=of_purchases(1000 + pl.col("session_id").rank("dense"))
    )
    items.write_csv(FOLDER / "products.csv")
    events.write_csv(FOLDER / "events.csv", datetime_format="%F %T")


if __name__ == "__main__":
    main()
