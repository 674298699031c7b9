"""Keeps the decoding of ids consistent from one extract to the next."""

from pathlib import Path

import polars as pl

from recsys_tasks.errors import InputError
from recsys_tasks.ingest.readers.encodings import LEGACY_ENCODINGS
from recsys_tasks.lake.manifest import LakeFile
from recsys_tasks.lake.parts import read_part
from recsys_tasks.redaction import sensitive

# Releases that recorded no encoding decoded every file that was not Unicode with this one.
UNRECORDED_ENCODING = "cp1252"


def get_stored_encoding(files: list[LakeFile]) -> str | None:
    """Return the legacy encoding of the newest of `files` that has one."""
    legacy_files = [file for file in files if file.encoding in LEGACY_ENCODINGS]
    return max(legacy_files, key=lambda file: file.modified).encoding if legacy_files else None


def require_consistent_decoding(lake: Path, files: list[LakeFile]) -> None:
    """Raise InputError if a stored file has a new file's id, decoded with another encoding.

    Otherwise one user or item would have two ids, and a repeated event would be stored twice.
    """
    new_files = [file for file in files if file.is_new and file.encoding in LEGACY_ENCODINGS]
    for encoding in {str(file.encoding) for file in new_files}:
        decoded_files = [file for file in new_files if file.encoding == encoding]
        for stored_encoding in set(LEGACY_ENCODINGS) - {encoding}:
            stored_files = [
                file
                for file in files
                if not file.is_new and (file.encoding or UNRECORDED_ENCODING) == stored_encoding
            ]
            if not (stored_ids := _encode_ids(lake, stored_files, stored_encoding)):
                continue
            new_ids = _encode_ids(lake, decoded_files, encoding)
            if shared_id := min(stored_ids & new_ids, default=None):
                raise InputError(
                    f"{decoded_files[0].name} is {encoding} text, but earlier runs decoded the "
                    f"same ids as {stored_encoding}: {sensitive(shared_id.decode(encoding))} is "
                    f"stored as {sensitive(shared_id.decode(stored_encoding))}. Pass "
                    "--full-refresh to decode the source again, which deletes the events that it "
                    "no longer has. Or keep the stored ids:"
                    f'\n\n[input]\nencoding = "{stored_encoding}"'
                )


def _encode_ids(lake: Path, files: list[LakeFile], encoding: str) -> set[bytes]:
    """Return the distinct non-ASCII user and item ids of `files`, encoded with `encoding`."""
    id_columns = [
        read_part(lake, part, [name]).to_series().unique().alias("id")
        for file in files
        for part in file.parts
        for name in ("user_id", "item_id")
        if part.ids.get(name) == "text" and part.directory != "rejected"
    ]
    ids = pl.concat([pl.Series("id", dtype=pl.String), *id_columns]).unique()
    non_ascii_ids = ids.filter(ids.str.len_bytes() > ids.str.len_chars())
    return {text.encode(encoding, "replace") for text in non_ascii_ids}
