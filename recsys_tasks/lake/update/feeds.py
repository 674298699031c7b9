"""Groups the files of items or users into feeds, each of full snapshots or of deltas."""

from dataclasses import dataclass

import polars as pl

from recsys_tasks.ingest.file_versions import get_series, is_named_delta, parse_days_in_names
from recsys_tasks.ingest.settings import FeedMode
from recsys_tasks.ingest.vocabulary.spelling import to_snake_case
from recsys_tasks.lake.manifest import LakeFile, LakeManifest
from recsys_tasks.lake.update.restatement import NEARLY_ALL

Tables = list[tuple[LakeFile, pl.DataFrame]]


@dataclass
class Delivery:
    """One file, or the shards of one export. `rows` has their ids and a `hash` of each row."""

    files: list[LakeFile]
    rows: pl.DataFrame
    day: int | None


def drop_overwritten_snapshots(manifest: LakeManifest, kind: str, mode: FeedMode | None) -> None:
    """Removes the earlier versions of overwritten files, unless their feed is one of deltas."""
    accepted = [
        file
        for file in manifest.files
        if file.kind == kind and file.state not in ("quarantined", "discarded")
    ]
    latest = {file.path: file for file in sorted(accepted, key=lambda file: file.modified)}
    for file in accepted:
        if file.state == "earlier" and latest[file.path] is not file:
            feed = get_feed_name(file)
            known_mode = _get_mode(file, manifest, mode)
            known_mode = known_mode or (
                "delta" if manifest.feed_modes.get(feed) == "delta so far" else None
            )
            manifest.feed_modes[feed] = known_mode or "snapshot"
            file.parts = file.parts if known_mode == "delta" else []


def find_withdrawn_ids(
    tables: Tables, key: str, manifest: LakeManifest, configured_mode: FeedMode | None
) -> tuple[dict[str, pl.Series], list[LakeFile]]:
    """Returns each file's ids that a later snapshot dropped, and the files that are obsolete.

    `tables` must be ordered oldest first. The feeds' modes are recorded in `manifest`.
    """
    withdrawn: dict[str, pl.Series] = {}
    obsolete: list[LakeFile] = []
    for series in _group_by_series(tables):
        deliveries = _group_into_deliveries(series, key)
        current = deliveries[0].rows
        snapshots = [0]
        follows_delta = False
        for index, delivery in enumerate(deliveries):
            mode = _get_mode(delivery.files[0], manifest, configured_mode)
            shared = delivery.rows.join(current, on=key)
            feed = get_feed_name(delivery.files[0])
            if mode is None and index:
                mode = _infer_mode(delivery, current, shared, follows_delta)
                # One small delivery may be a truncated snapshot, so it takes two to show a delta.
                if mode == "delta" and not follows_delta:
                    mode = None
                    follows_delta = True
            manifest.feed_modes[feed] = mode or (
                "delta so far" if follows_delta else "snapshot so far"
            )
            # Until all its shards have arrived, a snapshot only updates.
            is_whole = len(delivery.files) >= len(deliveries[snapshots[-1]].files)
            if mode == "snapshot" and (is_whole or shared.height >= NEARLY_ALL * current.height):
                snapshots.append(index)
                current = delivery.rows
            else:
                current = pl.concat([current, delivery.rows]).unique(key, keep="last")
        for delivery in deliveries[: snapshots[-1]]:
            missing = delivery.rows.join(current, on=key, how="anti")[key]
            withdrawn |= {file.name: missing for file in delivery.files}
        # The snapshot before the last stays, because a row's `updated_at` outranks its file's age.
        obsolete += [
            file for delivery in deliveries[: snapshots[-2:][0]] for file in delivery.files
        ]
    return withdrawn, obsolete


def get_feed_name(file: LakeFile) -> str:
    name = get_series(file) or str(file.kind)
    return f"{name}_delta" if is_named_delta(file) else name


def _get_mode(
    file: LakeFile, manifest: LakeManifest, configured: FeedMode | None
) -> FeedMode | None:
    """Returns the mode of a file's feed from the config, its name or an earlier decision."""
    if file.table_prefix is not None:  # In `delta/products`, the word names the table's format.
        return configured or "snapshot"
    if not is_named_delta(file):
        stored = manifest.feed_modes.get(get_feed_name(file))
        return configured or (stored if stored in ("snapshot", "delta") else None)
    has_base = any(f.kind == file.kind and not is_named_delta(f) for f in manifest.files)
    return "delta" if has_base else configured or "delta"


def _infer_mode(
    delivery: Delivery, current: pl.DataFrame, shared: pl.DataFrame, follows_delta: bool
) -> FeedMode | None:
    """Returns the mode that a delivery shows, or None if it is inconclusive.

    A delta holds only changed rows. A snapshot holds the others too, or is as large as the table.
    """
    repeats_rows = 2 * (shared["hash"] == shared["hash_right"]).sum() > shared.height
    is_large = delivery.rows.height >= 0.8 * current.height and not follows_delta
    if shared.height >= 0.4 * current.height and (repeats_rows or is_large):
        return "snapshot"
    return None if repeats_rows else "delta"


def _group_by_series(tables: Tables) -> list[Tables]:
    """Groups files by series. One that has left the source joins the newest with its columns."""
    present = {(get_series(f), "title" in rows): rows.columns for f, rows in tables if f.is_present}
    groups: dict[tuple[str, bool], Tables] = {}
    for file, rows in tables:
        name = get_series(file), "title" in rows
        if name not in present and file.state == "vanished":
            name = next(
                (other for other in reversed(present) if present[other] == rows.columns), name
            )
        groups.setdefault(name, []).append((file, rows))
    return list(groups.values())


def _group_into_deliveries(series: Tables, key: str) -> list[Delivery]:
    """Groups a series into deliveries. Consecutive files of one date with no shared id are one."""
    days = parse_days_in_names([file for file, _ in series])
    deliveries: list[Delivery] = []
    for file, table in series:
        changed_at = to_snake_case(file.roles.get("changed", ""))
        content = sorted(name for name in table.columns if name[0] != "#" and name != changed_at)
        rows = table.select(key, hash=pl.struct(content).hash()).unique(key)
        last = deliveries[-1] if deliveries else None
        is_shard = last and (last.day, is_named_delta(last.files[0])) == (
            days.get(file.name),
            is_named_delta(file),
        )
        if last and is_shard and not last.rows[key].is_in(rows[key].implode()).any():
            last.files.append(file)
            last.rows = pl.concat([last.rows, rows])
        else:
            deliveries.append(Delivery([file], rows, days.get(file.name)))
    return deliveries
