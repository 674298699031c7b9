"""Decides which users are in the hold-out group of an A/B test."""

import polars as pl

from recsys_tasks.common.duckdb_connections import connect_in_memory
from recsys_tasks.data import ids


def is_in_holdout(user_ids: pl.Series, share: float, salt: str) -> pl.Series:
    """Returns whether each user is in the hold-out group.

    It uses MD5, which is the same in every version and can be reproduced in any other system.
    """
    if not share:
        return pl.repeat(False, len(user_ids), eager=True)
    query = "select ('0x' || md5($salt || user_id)[:8])::bigint < $share * 2 ** 32 from everyone"
    with connect_in_memory() as db:
        db.register("everyone", user_ids.cast(pl.String).to_frame())
        chosen = db.sql(query, params={"salt": salt, "share": share})
        return chosen.pl().to_series()


def with_holdout(rows: pl.DataFrame, user_ids: pl.Series, is_held_out: pl.Series) -> pl.DataFrame:
    """Sets the column `holdout` of rows that have a `user_id`, from that of each of `user_ids`."""
    return rows.with_columns(holdout=is_held_out.gather(ids.positions(user_ids, rows["user_id"])))
