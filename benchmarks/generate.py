"""Write invented ratings and items of a given shape, for timing. Not for claims about accuracy.

    python benchmarks/generate.py film-25m FOLDER [--seed N]

The oldest 99% of the ratings go to FOLDER/ratings/, and the rest to FOLDER.next.csv beside it.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl

# Users, items, and about how many ratings.
SHAPES = {
    "film-1m": (6_000, 4_000, 1_000_000),
    "film-10m": (70_000, 11_000, 10_000_000),
    "film-25m": (160_000, 60_000, 25_000_000),
    "shop-300k": (30_000, 6_000, 300_000),
    "shop-3m": (300_000, 30_000, 3_000_000),
    "shop-10m": (1_000_000, 100_000, 10_000_000),
    "shop-50m": (5_000_000, 200_000, 50_000_000),
    "books-1m": (100_000, 1_000_000, 2_000_000),
    "film-100m": (500_000, 100_000, 100_000_000),
}
NICHES, VOCABULARY = 200, 30_000
FIRST_SECOND, SECONDS = 1_600_000_000, 5 * 365 * 86_400


def make_items(count, random):
    """Item k is in niche k % NICHES, which colours half of its words."""
    niche = np.arange(count) % NICHES
    ranks = (20 * (VOCABULARY / 20) ** random.random((count, 40))).astype(int)
    ranks[:, ::2] += 131 * (niche[:, None] + 1)
    words = (
        pl.DataFrame({"n": ranks.ravel() % VOCABULARY}).select(pl.format("w{}", "n")).to_series()
    )
    words = words.reshape((count, 40)).arr.to_list()
    return pl.DataFrame({"movieId": np.arange(count) + 1, "words": words, "niche": niche}).select(
        "movieId",
        title=pl.col("words").list.head(2).list.join(" ").str.to_titlecase()
        + pl.format(" ({})", 1950 + pl.col("movieId") * 7 % 75),
        genres=pl.format("Kind{}|Mood{}", pl.col("niche") % 10, pl.col("niche") // 20),
        overview=pl.col("words").list.join(" "),
    )


def make_ratings(users, items, total, random):
    """Skewed activity and popularity. Two picks in five come from one of a user's four niches."""
    pull = random.lognormal(0, 1.8, items).reshape(-1, NICHES).T  # niches by their items
    ladder = np.concatenate([[0], pull.cumsum()])
    floors = ladder[:: pull.shape[1]]
    merit, favourites = random.normal(0, 0.5, items), random.integers(NICHES, size=(users, 4))
    appetite = random.lognormal(0, 1.1, users)
    since = random.random(users)

    def picks(user):
        niche = favourites[user, random.integers(4, size=len(user))]
        loyal = random.random(len(user)) < 0.4
        low, high = floors[niche] * loyal, np.where(loyal, floors[niche + 1], floors[-1])
        rung = np.searchsorted(ladder[1:-1], random.uniform(low, high))
        item = rung % pull.shape[1] * NICHES + rung // pull.shape[1]
        stars = random.normal(3.3 + 0.6 * loyal + merit[item], 0.8)
        return pl.DataFrame(
            {
                "userId": user + 1,
                "movieId": item.astype(np.int32) + 1,
                "rating": (np.rint(2 * stars).clip(1, 10) / 2).astype(np.float32),
                "timestamp": (FIRST_SECOND + SECONDS * random.uniform(since[user], 1)).astype(int),
            }
        ).unique(["userId", "movieId"], keep="first", maintain_order=True)

    blocks = []
    for block in np.array_split(np.arange(users, dtype=np.int32), 1 + total // 1_000_000):
        wanted, odds = total * len(block) // users, appetite[block] / appetite[block].sum()
        rows = picks(block)
        while (lacking := wanted - rows.height) > wanted // 100:  # repeats were dropped
            rows = pl.concat([rows, picks(random.choice(block, lacking, p=odds))])
            rows = rows.unique(["userId", "movieId"], keep="first", maintain_order=True)
        blocks.append(rows)
    return pl.concat(blocks).sort("timestamp", maintain_order=True)


def generate(shape, directory, seed=0):
    users, items, total = SHAPES[shape]
    random = np.random.default_rng(seed)
    (directory / "ratings").mkdir(parents=True, exist_ok=True)
    make_items(items, random).write_csv(directory / "movies.csv")
    ratings = make_ratings(users, items, total, random)
    older = ratings.height * 99 // 100
    ratings[:older].write_csv(directory / "ratings" / "first.csv")
    ratings[older:].write_csv(directory.with_suffix(".next.csv"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    generate(**vars(parser.parse_args()))
