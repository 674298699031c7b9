"""docs/switching.md, followed on a shop in which the treated users buy more."""

import json
import re
import shlex
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

GUIDE = (Path(__file__).parents[2] / "docs/switching.md").read_text(encoding="utf-8")
USERS = np.arange(4000)


def blocks(language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", GUIDE)


def orders(first, days, boost=1):
    """A user buys on their own shelf of twenty items, and some buy far more than others."""
    random = np.random.default_rng(days)
    users = np.repeat(USERS, random.poisson((1 + USERS % 7) * days / 80 * boost))
    at = [first + timedelta(days=day) for day in random.uniform(0, days, len(users))]
    items = users % 5 * 20 + random.integers(0, 20, len(users))
    table = {"user_id": users, "item_id": items, "event": "purchase", "amount": 5 + items % 20}
    return pl.DataFrame(table | {"timestamp": at}).write_csv()


def test_from_old_lists_to_an_offline_lift_an_ab_test_and_its_result(recsys):
    evaluate, run, experiment = (shlex.split(block)[1:] for block in blocks("sh"))
    recsys.write("shop/orders-1.csv", orders(datetime(2026, 1, 1), 90))
    old = [f"{user},{rank},{rank * 9}" for user in USERS for rank in range(1, 11)]
    recsys.write("old.csv", "\n".join([blocks("text")[0].splitlines()[0], *old]))
    recsys.write("recsys.toml", 'models = ["ease"]\n' + blocks("toml")[0])
    assert "ease is better than old: its lift in nDCG is +" in recsys(*evaluate).out

    recsys(*run)
    treated = pl.read_ndjson(recsys.directory / "out/treated.jsonl")["user_id"]
    assert 0.45 < len(treated) / len(USERS) < 0.52
    boost = np.where(np.isin(USERS, treated), 1.3, 1)
    recsys.write("shop/orders-2.csv", orders(datetime(2026, 4, 1), 28, boost))

    result = recsys(*experiment)
    assert "Revenue: clearly higher with the lists." in result.out and "Warning" not in result.err
    assert "cannot be told apart from a true effect" in result.out
    rows = {row["metric"]: row for row in json.loads(recsys(*experiment, "--format", "json").out)}
    assert all(
        0.15 < rows[name]["low"] < 0.3 < rows[name]["high"] for name in ("events", "revenue")
    )
    # The new file has passed no gate yet, so it is left for the next run to read.
    assert "orders-2" not in (recsys.workspace / "lake/manifest.json").read_text()
