"""Small datasets for the tests."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

import recsys_tasks.api
from recsys_tasks.config.schema import Config
from recsys_tasks.experiments.in_memory import recommender_for
from recsys_tasks.models.registry import MODELS

BOOKSHOP = Path(__file__).with_name("fixtures") / "bookshop"  # invented ratings and books
START = datetime(2024, 1, 1, tzinfo=UTC)
TOPICS = {
    "comedy": "funny wedding prank laugh",
    "horror": "ghost haunted scream night",
    "space": "rocket orbit alien planet",
}
EVERY_MODEL = list(MODELS)


def events(rows, *more):
    """Rows of user, item and the named columns. `at` is given in days."""
    frame = pl.DataFrame(rows, schema=["user_id", "item_id", *more], orient="row", strict=False)
    if "at" in more:
        frame = frame.with_columns(at=pl.Series([START + timedelta(days=d) for d in frame["at"]]))
    return frame


def films(count=36):
    random, names = np.random.default_rng(0), list(TOPICS)
    genres = [names[item % 3] for item in range(count)]
    return pl.DataFrame(
        {
            "item_id": range(count),
            "title": [f"Film {item} ({1990 + item % 20})" for item in range(count)],
            "genre": genres,
            "overview": [" ".join(random.choice(TOPICS[each].split(), 3)) for each in genres],
            "stock": [item % 4 for item in range(count)],
        }
    )


def ratings(users=90, items=36, each=9, seed=0):
    """User u likes the films of genre u % 3, and dislikes the others that they try."""
    random, rows = np.random.default_rng(seed), []
    for user in range(users):
        own = np.arange(items) % 3 == user % 3
        odds = np.where(own, 6.0, 1.0) / (3 + np.arange(items) // 3)
        for item in random.choice(items, each, replace=False, p=odds / odds.sum()):
            stars = random.integers(4, 6) if own[item] else random.integers(1, 3)
            rows.append((user, int(item), float(stars), float(random.uniform(0, 100))))
    return events(rows, "rating", "at")


def cinema(**sizes):
    return recsys_tasks.from_frames(ratings(**sizes), films(sizes.get("items", 36)))


def fitted(dataset, name, n=20, **config):
    """The model under a config, as a run would have it."""
    settings = Config(**config)
    return recsys_tasks.api.Fitted(
        settings.configured[name], recommender_for(dataset, settings, n), settings
    )


def lists(table, owner="user_id", item="item_id"):
    return {key: rows[item].to_list() for (key,), rows in table.group_by(owner)}
