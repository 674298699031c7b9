"""Time each kind of list, its fit included, on invented events of a shop that has variants.

python benchmarks/lists.py shop-300k shop-3m [--seed N]
"""

import argparse

import numpy as np
import polars as pl
from generate import SHAPES, make_items, make_ratings
from timing import timed

import recsys_tasks

LISTS = {
    "for_you": {},
    "by_category": {"column": "genres", "top_n": 10},
    **{kind: {} for kind in ("buy_again", "still_interested", "bought_together", "related")},
}
MONTH = 30 * 86_400


def shop(shape, seed):
    """High ratings become purchases, a month's in one order. A third are made again later."""
    (users, items, total), random = SHAPES[shape], np.random.default_rng(seed)
    events = make_ratings(users, items, total, random).rename(
        {"userId": "user_id", "movieId": "item_id"}
    )
    is_bought, last = pl.col("rating") >= 3.5, events["timestamp"].max()
    again = events.filter(is_bought).sample(fraction=1 / 3, seed=seed)
    again = again.with_columns((pl.col("timestamp") + last) // 2)
    events = pl.concat([events, again]).select(
        pl.exclude("rating"),
        event=pl.when(is_bought).then(pl.lit("purchase")).otherwise(pl.lit("view")),
        order_id=pl.when(is_bought).then(pl.col("user_id") * 1000 + pl.col("timestamp") // MONTH),
    )
    catalogue = make_items(items, random).rename({"movieId": "item_id"})
    catalogue = catalogue.with_columns(parent_id=pl.format("P{}", pl.col("item_id") // 2))
    config = {"input": {"items": {"parent": "parent_id"}}}
    return recsys_tasks.from_frames(events, catalogue, config=config)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("shapes", nargs="+", choices=SHAPES)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for shape in options.shapes:
        fitted, seconds = timed(recsys_tasks.fit, shop(shape, options.seed))
        print(f"{shape}: the hybrid's fit {seconds:.1f} s", flush=True)
        for kind, settings in LISTS.items():
            rows, seconds = timed(lambda: fitted.list(kind, **settings))  # noqa: B023
            print(f"  {kind:20} {seconds:6.1f} s {rows.height:12,} rows", flush=True)
