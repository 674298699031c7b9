"""Turns the arrays of `Events` back into a table with the source's ids."""

import numpy as np
import polars as pl

from recsys_tasks.data import ids
from recsys_tasks.data.events import NO_SESSION, NO_TIME, Events


def event_table(
    events: Events,
    user_ids: pl.Series,
    item_ids: pl.Series,
    types: pl.Series | None,
    order_ids: pl.Series | None,
) -> pl.DataFrame:
    """See `Dataset.event_table`."""
    order, columns, orders = events.time_order(), {}, None
    if order_ids is not None and events.order is not None:
        hashes = order_ids.to_frame().select(ids.hashed(pl.first())).to_series()
        orders = ids.positions(hashes, pl.Series(events.order))
    for name, names, positions in (
        ("user_id", user_ids, events.user),
        ("item_id", item_ids, events.item),
        ("type", types, events.type),
        ("order_id", order_ids, orders),
    ):
        if names is not None and positions is not None:
            columns[name] = ids.at(names, positions[order])
    for name, values, missing in (
        ("rating", events.rating, np.nan),
        ("quantity", events.quantity, np.nan),
        ("amount", events.amount, np.nan),
        ("completion", events.completion, np.nan),
        ("session", events.session, NO_SESSION),
        ("at", events.at, NO_TIME),
    ):
        if values is not None:
            columns[name] = pl.Series(values[order]).replace(missing, None)
    if "at" in columns:
        columns["at"] = columns["at"].cast(pl.Datetime("us", "UTC"))
    return pl.DataFrame(columns)
