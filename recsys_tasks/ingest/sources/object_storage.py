"""Lists objects in S3, Google Cloud Storage or Azure as entries, through fsspec.

Credentials come from the environment, and no error message includes them.
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from recsys_tasks.common import extras
from recsys_tasks.common.export_marks import marker_key
from recsys_tasks.common.files import is_disk_full
from recsys_tasks.common.urls import strip_query
from recsys_tasks.errors import InputError, RecsysError, TransientError
from recsys_tasks.ingest.settings import InputSettings
from recsys_tasks.ingest.source_entry import Entry, TemporaryFiles
from recsys_tasks.ingest.sources.lakehouse.detection import (
    create_partial_table_error,
    is_metadata_file,
    is_plain_parquet,
    is_table_directory,
    replace_table_files,
)
from recsys_tasks.ingest.sources.lakehouse.file_tree import FileTree
from recsys_tasks.ingest.sources.object_downloads import (
    Downloader,
    download_from_azure,
    download_from_gcs,
    download_from_s3,
    match_compression_to_name,
)
from recsys_tasks.ingest.vocabulary.file_names import is_data_file

ACCESS_DENIED = re.compile(r"Forbidden|Authorization|, 40[13]$")


class Store(NamedTuple):
    """The properties that differ between object stores."""

    extra: str
    credential_variables: str
    """The standard environment variables for its credentials."""
    anonymous_options: dict[str, Any]
    """The fsspec options for access without credentials."""
    modified_field: str
    """The field of a listing that holds an object's modification time."""
    download: Downloader


S3 = Store(
    "s3",
    "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
    {"anon": True},
    "LastModified",
    download_from_s3,
)
GCS = Store("gcs", "GOOGLE_APPLICATION_CREDENTIALS", {"token": "anon"}, "mtime", download_from_gcs)
AZURE = Store(
    "azure", "AZURE_STORAGE_CONNECTION_STRING", {"anon": True}, "last_modified", download_from_azure
)
STORES = {"s3": S3, "gs": GCS, "gcs": GCS, "az": AZURE, "abfs": AZURE, "abfss": AZURE}


def list_objects(url: str, settings: InputSettings, temporary_files: TemporaryFiles) -> list[Entry]:
    """Return an entry for the object at `url`, or for each one under that prefix or glob.

    An object is downloaded only when its entry is fetched, so an unchanged one never is.
    """
    scheme = url.partition("://")[0].lower()
    store = STORES[scheme]
    extras.require(store.extra, f"A source in {scheme}://")
    is_anonymous = os.environ.get(_get_anonymous_variable(store), "").lower() in ("1", "true")
    with explain_store_errors(url, store):
        filesystem, path = open_store(url, **(store.anonymous_options if is_anonymous else {}))
        path = path.rstrip("/")
        root = get_glob_root(path)
        if root == path and is_metadata_file(path):
            root = path.rsplit("/", 2)[0]
        # A single object is requested by its key, which needs no permission to list.
        is_single_object = root == path and not url.endswith("/") and filesystem.isfile(path)
        objects = (
            {path: filesystem.info(path)}
            if is_single_object
            else filesystem.find(root, detail=True)
        )
    if not objects:
        raise InputError(f"The source {strip_query(url)} does not exist.")

    def fetch_object(key: str, name: str) -> Path:
        object_url = url if key == path else f"{scheme}://{key}"
        with explain_store_errors(object_url, store):
            download_path = store.download(filesystem, key, name, temporary_files)
        content_encoding = objects.get(key, {}).get("contentEncoding")
        return match_compression_to_name(name, download_path, content_encoding, temporary_files)

    entries = []
    for key, info in objects.items():
        name = key.removeprefix(f"{root}/")
        if key == root:  # `split_path` removes a query string such as `?versionId=`.
            name = PurePosixPath(filesystem.split_path(key)[1]).name
        matches_glob = root == path or fnmatchcase(key, path) or fnmatchcase(key, f"{path}/*")
        is_data = is_data_file(name, settings) and marker_key(key) not in objects  # not an export
        if (key == path and info["size"]) or (matches_glob and is_data):
            temporary_files.check_size(name, info["size"])
            modified_time = info.get(store.modified_field)
            timestamp = modified_time.timestamp() if isinstance(modified_time, datetime) else None
            etag = info.get("ETag") or info.get("etag")
            entries.append(Entry(name, etag, partial(fetch_object, key, name), modified=timestamp))
        elif matches_glob and key != path and not key.endswith("/"):
            entries.append(Entry(name, None, Path, is_unused=True))
    file_names = [key.removeprefix(f"{root}/") for key in objects if not key.endswith("/")]
    tree = FileTree(
        PurePosixPath(root).name, file_names, lambda name: fetch_object(f"{root}/{name}", name)
    )
    entries = replace_table_files(entries, tree, settings, temporary_files)
    if any(map(is_plain_parquet, entries)):
        _require_outside_tables(filesystem, root, scheme)
    return entries


def _require_outside_tables(filesystem: Any, key: str, scheme: str) -> None:
    """Raise InputError if a parent of `key` is a table's directory, as far as it may be listed."""
    for parent in PurePosixPath(key).parents[:-1]:
        url = f"{scheme}://{parent}"
        try:
            with explain_store_errors(url, STORES[scheme]):
                is_table = is_table_directory(filesystem, str(parent))
        except InputError:
            return
        if is_table:
            raise create_partial_table_error(url, "The source")


def get_glob_root(path: str) -> str:
    """Return the directory that entry names are relative to: `path`, up to any glob in it."""
    return path.split("*")[0].rpartition("/")[0] if "*" in path else path


def open_store(url: str, **options: Any) -> tuple[Any, str]:
    """Return the file system of `url`, with caching disabled, and the path within it."""
    import fsspec

    # By default gcsfs reports its caller and the machine's environment to Google.
    os.environ.setdefault("GCSFS_NO_TELEMETRY", "1")
    return fsspec.url_to_fs(url, skip_instance_cache=True, use_listings_cache=False, **options)


def _get_anonymous_variable(store: Store) -> str:
    """Return the name of the environment variable that enables anonymous access."""
    return f"RECSYS_{store.extra.upper()}_ANONYMOUS"


@contextmanager
def explain_store_errors(url: str, store: Store, is_write: bool = False) -> Iterator[None]:
    """Convert the errors of `store` to an InputError or a TransientError that names `url`.

    Each store's library defines its own error classes, so they are matched by class name.
    """
    url = strip_query(url)
    try:
        yield
    except RecsysError:
        raise
    except Exception as error:
        class_names = " ".join(base.__name__ for base in type(error).__mro__)
        if is_disk_full(error):
            raise
        if "NotFound" in class_names:
            raise InputError(
                f"The {'bucket of' if is_write else 'source'} {url} does not exist."
            ) from None
        is_denied = re.search("Permission|Credentials|Authentication", class_names)
        if is_denied or ACCESS_DENIED.search(str(error)):
            read_hint = (
                f", or set {_get_anonymous_variable(store)}=1 for a public bucket. "
                "A prefix or a glob needs permission to list"
            )
            hint = f"Check {store.credential_variables}{'' if is_write else read_hint}."
            raise InputError(f"Access to {url} is denied. {hint}") from None
        if is_write:
            raise InputError(f"{url} cannot be written: {type(error).__name__}.") from None
        if re.search("OSError|Connection|Timeout|Http|HTTP|Payload|ServiceRe", class_names):
            raise TransientError(f"{url} could not be fetched: {type(error).__name__}.") from None
        raise InputError(f"{url} cannot be read: {type(error).__name__}.") from None
