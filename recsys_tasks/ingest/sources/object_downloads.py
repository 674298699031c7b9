"""Downloads one version of an object, even if the object is replaced during the download.

Each store's client needs another call for that. `filesystem` is the store's fsspec file system.
"""

import gzip
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from recsys_tasks.ingest.source_entry import TemporaryFiles
from recsys_tasks.ingest.sources.gzip_encoding import decode_gzip, is_gzip_file

# The parameters are the file system, the object's key, its name in errors, and `temporary_files`.
type Downloader = Callable[[Any, str, str, TemporaryFiles], Path]


def download_from_s3(filesystem: Any, key: str, name: str, temporary_files: TemporaryFiles) -> Path:
    """Read ranges, which s3fs pins with `If-Match`. Its `get_file` resumes without that header."""
    with filesystem.open(key, cache_type="none") as stream:
        return temporary_files.copy(name, stream)


def download_from_gcs(
    filesystem: Any, key: str, name: str, temporary_files: TemporaryFiles
) -> Path:
    """Send one request, which gcsfs restarts on failure. Its `open` pins no generation."""
    from fsspec.callbacks import Callback

    class SizeLimit(Callback):
        """Checks the decoded size, which the listing does not give for a gzip-encoded object."""

        def set_size(self, size: int | None) -> None:
            self.value = 0  # gcsfs calls this at the start of each attempt.

        def call(self, *args: Any, **kwargs: Any) -> None:
            temporary_files.check_size(name, self.value)

    path = temporary_files.path()
    filesystem.get_file(key, str(path), callback=SizeLimit(), concurrency=1)
    return path


def download_from_azure(
    filesystem: Any, key: str, name: str, temporary_files: TemporaryFiles
) -> Path:
    """Use one download of the Azure SDK, which pins its ranges with `If-Match`.

    adlfs's `open` pins nothing, and its `get_file` decodes each range of a gzip stream separately.
    """
    from fsspec.asyn import sync

    container, blob, _ = filesystem.split_path(key)
    path = temporary_files.path()

    async def download_blob() -> None:
        client = filesystem.service_client.get_blob_client(container, blob)
        download = await client.download_blob(
            decompress=False, max_concurrency=filesystem.max_concurrency
        )
        temporary_files.check_size(name, download.size)
        with path.open("wb") as file:
            await download.readinto(file)

    sync(filesystem.loop, download_blob)
    return path


def match_compression_to_name(
    name: str, path: Path, content_encoding: str | None, temporary_files: TemporaryFiles
) -> Path:
    """Return the path of the download's content, gzip-compressed only if `name` says so.

    S3 and Azure return a gzip-encoded object as it is stored, and Cloud Storage decodes it.
    `content_encoding` is the value in Cloud Storage's listing.
    """
    if not name.lower().endswith((".gz", ".tgz")):
        return decode_gzip(name, path, temporary_files) if is_gzip_file(path) else path
    if content_encoding != "gzip" or is_gzip_file(path):
        return path
    compressed_path = temporary_files.path()
    with path.open("rb") as source, gzip.open(compressed_path, "wb", compresslevel=1) as target:
        shutil.copyfileobj(source, target)
    path.unlink()
    return compressed_path
