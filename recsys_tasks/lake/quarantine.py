"""Holds refused deliveries outside the lake's tables, until they are accepted or discarded."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

import polars as pl

from recsys_tasks.common import files
from recsys_tasks.common.serialization import digest
from recsys_tasks.errors import InputError
from recsys_tasks.ingest.file_versions import get_series
from recsys_tasks.lake.manifest import (
    QUARANTINE,
    LakeFile,
    LakeManifest,
    Part,
    QuarantinedDelivery,
)
from recsys_tasks.lake.parts import filter_part, get_day_number, read_part
from recsys_tasks.lake.update.retention import to_earlier_version


@dataclass(frozen=True)
class Refusal:
    """A gate's refusal of one file. `days` are the days that show the fault, if it has any."""

    gate: str
    detail: str
    file_name: str
    days: frozenset[int] = frozenset()


def apply_refusals(
    lake: Path, manifest: LakeManifest, refusals: Sequence[Refusal], timezone: str
) -> list[str]:
    """Moves the refused files of `manifest` to its quarantine. Returns the ids of new refusals.

    A cumulative export repeats a bad day every night. If an earlier delivery of its series was
    refused for that day, only the day is withheld, and that is no new refusal.
    """
    by_name = {file.name: file for file in manifest.files}
    refused_days: dict[str, set[int]] = {}
    day_digests: set[tuple[int, int]] = set()
    for delivery in manifest.quarantine:
        refused_days.setdefault(get_series(delivery.files[0]), set()).update(delivery.day_digests)
        day_digests.update(delivery.day_digests.items())
    rechecked = _remove_rechecked_files(manifest)

    groups: dict[tuple[str | None, str, str], list[Refusal]] = {}
    for refusal in refusals:
        file = by_name[refusal.file_name]
        is_known_fault = refusal.days and refusal.days <= refused_days.get(get_series(file), set())
        if is_known_fault and file.digest not in rechecked:
            file.withheld_days = sorted({*file.withheld_days, *refusal.days})
            if digests := dict(
                _hash_days(lake, [file], refusal.days, timezone).items() - day_digests
            ):
                copy = file.model_copy(
                    update={"parts": _select_days(lake, file, digests, timezone)}
                )
                _add_delivery(
                    lake, manifest, refusal, [to_earlier_version(copy, file.path)], digests
                )
        else:
            key = rechecked.get(file.digest), refusal.gate, get_series(file)
            groups.setdefault(key, []).append(refusal)
    new_ids = []
    for (previous_id, *_), group in groups.items():
        members = [by_name[refusal.file_name] for refusal in group]
        days = frozenset().union(*(refusal.days for refusal in group))
        delivery_id = _add_delivery(
            lake, manifest, group[0], members, _hash_days(lake, members, days, timezone)
        )
        new_ids += [] if previous_id else [delivery_id]
        for file in members:
            file.state = "quarantined"
            file.parts = []
    for file in (file for file in manifest.files if file.is_new and file.withheld_days):
        keep = ~_is_on_days(file.withheld_days, timezone)
        file.parts = [
            new
            for part in file.parts
            for new in (filter_part(lake, part, keep) if "at" in part.columns else [part])
        ]
    return new_ids


def _remove_rechecked_files(manifest: LakeManifest) -> dict[str, str]:
    """Takes the files that were read again out of the quarantine. Returns their deliveries' ids."""
    read_digests = {file.digest for file in manifest.files if file.is_new}
    ids_by_digest: dict[str, str] = {}
    for delivery in manifest.pending_deliveries:
        ids_by_digest |= {f.digest: delivery.id for f in delivery.files if f.digest in read_digests}
        delivery.files = [file for file in delivery.files if file.digest not in read_digests]
    manifest.quarantine = [delivery for delivery in manifest.quarantine if delivery.files]
    return ids_by_digest


def find_delivery(manifest: LakeManifest, delivery_id: str) -> QuarantinedDelivery:
    """Returns the pending delivery with this id, or raises InputError."""
    for delivery in manifest.pending_deliveries:
        if delivery.id == delivery_id:
            return delivery
    raise InputError(
        f"No delivery {delivery_id!r} is in quarantine. `recsys quarantine` lists them."
    )


def release_delivery(lake: Path, manifest: LakeManifest, delivery_id: str) -> None:
    """Moves a delivery from the quarantine to the files of `manifest`, as new and unmerged."""
    delivery = find_delivery(manifest, delivery_id)
    manifest.quarantine.remove(delivery)
    for file in manifest.files:
        file.withheld_days = [day for day in file.withheld_days if day not in delivery.day_digests]
    for file in delivery.files:
        file.parts = [_link_part(lake, part, part.directory) for part in file.parts]
        file.is_new = True
        if record := _find_source_record(manifest, file):
            manifest.files.remove(record)
            manifest.files.append(file.model_copy(update={"name": record.name, "state": "read"}))
        else:
            manifest.files.append(to_earlier_version(file, file.path))


def discard_delivery(manifest: LakeManifest, delivery_id: str) -> None:
    """Drops a delivery's rows. While the source has its files unchanged, they are not read."""
    delivery = find_delivery(manifest, delivery_id)
    delivery.is_discarded = True
    for file in delivery.files:
        file.parts = []
        if record := _find_source_record(manifest, file):
            record.state = "discarded"
    if not delivery.day_digests:
        manifest.quarantine.remove(delivery)


def _find_source_record(manifest: LakeManifest, file: LakeFile) -> LakeFile | None:
    """Returns the record that shows that the source still has a quarantined file."""
    records = (f for f in manifest.files if f.state == "quarantined" and f.digest == file.digest)
    return next(records, None)


def _add_delivery(
    lake: Path,
    manifest: LakeManifest,
    refusal: Refusal,
    members: list[LakeFile],
    day_digests: dict[int, int],
) -> str:
    """Adds a delivery with copies of the files `members` to the quarantine, and returns its id."""
    copies = [file.model_copy(update={"is_new": False}) for file in members]
    for file in copies:
        file.parts = [
            _link_part(lake, part, f"{QUARANTINE}/{part.directory}") for part in file.parts
        ]
    delivery = QuarantinedDelivery(
        id=digest(*sorted(file.digest for file in members))[:8],
        refused_at=datetime.now(UTC),
        gate=refusal.gate,
        detail=refusal.detail,
        files=copies,
        day_digests=day_digests,
    )
    manifest.quarantine = [other for other in manifest.quarantine if other.id != delivery.id]
    manifest.quarantine.append(delivery)
    return delivery.id


def _link_part(lake: Path, part: Part, directory: str) -> Part:
    path = f"{directory}/{uuid4().hex}.parquet"
    (lake / directory).mkdir(parents=True, exist_ok=True)
    files.link(str(lake / part.path), str(lake / path))
    return part.model_copy(update={"path": path})


def _is_on_days(days: Sequence[int] | dict[int, int], timezone: str) -> pl.Expr:
    return get_day_number(timezone).is_in(list(days))


def _select_days(lake: Path, file: LakeFile, days: dict[int, int], timezone: str) -> list[Part]:
    keep = _is_on_days(days, timezone)
    return [new for part in file.event_parts for new in filter_part(lake, part, keep)]


def _hash_days(
    lake: Path, members: list[LakeFile], days: frozenset[int], timezone: str
) -> dict[int, int]:
    """Returns, for each of `days`, an order-independent hash of the files' events."""
    digests = dict.fromkeys(days, 0)
    row_hash = pl.struct(pl.col("^(user_id|item_id|at)$").cast(pl.String)).hash() % 2**31
    for part in (part for file in members for part in file.event_parts if days):
        rows = read_part(lake, part).filter(_is_on_days(list(days), timezone))
        for day, total in rows.group_by(get_day_number(timezone)).agg(row_hash.sum()).iter_rows():
            digests[day] += total
    return digests
