"""Decodes downloads that have `Content-Encoding: gzip`."""

import gzip
import zlib
from pathlib import Path

from recsys_tasks.errors import TransientError
from recsys_tasks.ingest.source_entry import TemporaryFiles

GZIP_MAGIC = b"\x1f\x8b"


def is_gzip_file(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(GZIP_MAGIC)) == GZIP_MAGIC


def decode_gzip(name: str, path: Path, temporary_files: TemporaryFiles) -> Path:
    """Replace the file at `path` with a decompressed one, and return the new path.

    Raises TransientError, which quotes `name`, if the gzip stream is truncated or corrupt.
    """
    try:
        with gzip.open(path) as stream:
            return temporary_files.copy(name, stream)  # type: ignore[arg-type]
    except EOFError, gzip.BadGzipFile, zlib.error:
        raise TransientError(f"The gzip stream of {name} is truncated or corrupt.") from None
    finally:
        path.unlink()
