"""Loads data and splits it into train and test, for the commands that publish nothing."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Literal

import polars as pl

from recsys_tasks.config.schema import Config
from recsys_tasks.data import ids
from recsys_tasks.data.dataset import Dataset, micros
from recsys_tasks.data.load import from_lake
from recsys_tasks.data.partitions import to_events
from recsys_tasks.errors import InputError
from recsys_tasks.evaluation import splits
from recsys_tasks.evaluation.splits import Split
from recsys_tasks.ingest.id_files import read_pairs
from recsys_tasks.ingest.vocabulary.event_types import get_event_type_weights, with_weights
from recsys_tasks.lake.corruption import require_valid_parts
from recsys_tasks.lake.extract import extract
from recsys_tasks.lake.reader import Lake, replace_unrated_with_null
from recsys_tasks.stages.extract import preview_lake
from recsys_tasks.workspace import erasure
from recsys_tasks.workspace.recovery import open_for_writing
from recsys_tasks.workspace.workspace import Workspace

SplitKind = Literal["time", "latest", "random"]
NO_USERS = (
    "This command needs users, and the events have no user column. "
    "`recsys run` makes the lists of items without them."
)


def load_dataset_with_users(lake: Lake, config: Config) -> Dataset:
    """Returns the lake's Dataset, or raises InputError if its events have no user column."""
    if lake.manifest.is_anonymous:
        raise InputError(NO_USERS)
    return from_lake(lake, config)


@contextmanager
def lake_for(config: Config, workspace: Workspace | None = None) -> Iterator[Lake]:
    """Yields a lake with the config's source.

    It is the workspace's lake if the source is the workspace's or is not given. Otherwise it is a
    temporary one.
    """
    own_source = workspace and Lake(workspace.lake).source
    if workspace and own_source and config.source in (None, own_source):
        with open_for_writing(workspace):
            erasure.finish_pending_erasure(workspace)
            if config.source:
                with preview_lake(workspace, config) as lake:
                    yield lake
            else:
                require_valid_parts(workspace.lake)
                yield Lake(workspace.lake)
        return
    with tempfile.TemporaryDirectory() as directory:
        extract(config, Path(directory) / "lake")
        yield Lake(Path(directory) / "lake")


def split(
    dataset: Dataset,
    how: SplitKind | None = None,
    share: float = 0.1,
    start: datetime | None = None,
) -> Split:
    """Holds out `share` of the data as the test set, or else all from the time `start` on.

    By default it splits at one point in time if the events have times, and otherwise at random
    within each user.
    """
    if not len(dataset.events):
        raise InputError(NO_USERS if dataset.anonymous else "The source has no events to hold out.")
    if (start or how in ("time", "latest")) and not dataset.has_times:
        raise InputError("The events have no times, so they can only be split at random.")
    if start:
        if not dataset.oldest_time < micros(start) <= dataset.newest_time:
            raise InputError(
                f"There must be events both before and after {start:%Y-%m-%d}. "
                f"The newest is of {dataset.newest_event:%Y-%m-%d}."
            )
        return splits.at_time(dataset, micros(start))
    if how == "time" or (how is None and dataset.has_times):
        return splits.at_time(dataset, splits.holdout_start(dataset, share))
    return (splits.last_visits if how == "latest" else splits.at_random)(dataset, share)


def split_by_test_file(
    lake: Lake, config: Config, test_file: Path, with_details: bool = False
) -> Split:
    """Returns a split that trains on the whole source and tests on `test_file`.

    Items that only the test file has count as misses. `with_details` reads its orders and sessions.
    """
    if lake.manifest.is_anonymous:
        raise InputError(NO_USERS)
    test = read_pairs(test_file, config, with_details).drop_nulls("user_id")
    types = test["event"].drop_nulls().unique().to_list() if "event" in test.columns else []
    rated = replace_unrated_with_null(test.lazy(), lake.manifest.unrated)
    test = with_weights(rated, types, get_event_type_weights(types, config.event_weights)).collect()
    for name, dtype in lake.scan_events().select("user_id", "item_id").collect_schema().items():
        # A test id that does not fit the source's id type, such as text among integers, cannot be
        # in the source. It is replaced with a placeholder that is not in the source either.
        placeholder = ids.PLACEHOLDER + pl.col(name).rank("dense").cast(pl.Int64)
        fits_type = pl.col(name).cast(dtype, strict=False).cast(pl.String) == pl.col(name).cast(
            pl.String
        )
        test = test.with_columns(
            pl.when(fits_type).then(name).otherwise(placeholder.cast(pl.String)).cast(dtype)
        )
    train = from_lake(lake, config, also=test)
    event_types, orders = (
        ids.index(name, test[name]).drop_nulls() if name in test.columns else None
        for name in ("event", "order_id")
    )
    held_out = to_events(test, train.user_ids, train.item_ids, event_types)
    pairs = pl.DataFrame({"user": held_out.user, "item": held_out.item})
    tags = train.tags.join(pairs, on=["user", "item"], how="anti", maintain_order="left")
    result = splits.from_held_out(replace(train, tags=tags), held_out)
    return Split(result.train, replace(result.test, event_types=event_types, order_ids=orders))
