"""Describes a few of the lake's events as sentences, so that a person can check their roles."""

from typing import Any

import polars as pl

from recsys_tasks.lake.reader import Lake


def describe_events(lake: Lake, is_anonymous: bool, event_count: int = 5) -> list[str]:
    """Return a sentence for each of `event_count` events, spread over the first rows."""
    events = lake.scan_events(with_anonymous=is_anonymous).head(10_000).collect()
    events = events.gather_every(max(events.height // event_count, 1)).head(event_count)
    titles: dict[Any, str] = {}
    descriptions = lake.read_descriptions().filter(attribute="title").rename({"value": "title"})
    for table in descriptions, lake.read_items():
        if "title" in table.columns:
            titles |= dict(
                table.select(pl.col("item_id").cast(pl.String), "title").drop_nulls().rows()
            )
    return [_describe_event(row, titles.get(str(row["item_id"]))) for row in events.to_dicts()]


def _describe_event(event: dict[str, Any], title: str | None) -> str:
    user = "Someone" if event.get("user_id") is None else f"User {event['user_id']}"
    item = f"item {event['item_id']}"
    if title and title != str(event["item_id"]):
        item += f' ("{title}")'
    if event.get("rating") is not None:
        sentence = f"{user} gave {item} a rating of {event['rating']:g}"
    elif event.get("event") is not None:
        sentence = f'{user} had the event "{event["event"]}" with {item}'
    elif event.get("order_id") is not None:
        sentence = f"{user} ordered {item}"
    else:
        sentence = f"{user} interacted with {item}"
    formats = {
        "at": " on {:%Y-%m-%d %H:%M} UTC",
        "order_id": ", in order {}",
        "weight": ", with weight {:g}",
        "amount": ", for {:,.2f}",
        "completion": ", played to {:.0%}",
        "status": ', with status "{}"',
    }
    details = [
        text.format(event[name]) for name, text in formats.items() if event.get(name) is not None
    ]
    return sentence + "".join(details) + "."
