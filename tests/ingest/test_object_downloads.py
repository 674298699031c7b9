"""Cloud Storage and Azure downloads, with the real clients and fake servers on loopback."""

import gzip
import json
import os
import re
from contextlib import ExitStack
from dataclasses import dataclass
from hashlib import sha256
from urllib.parse import urlsplit
from zlib import crc32

import pytest
from loopback_server import Response, serve_responses

from recsys_tasks.errors import TransientError
from recsys_tasks.ingest.settings import SourceSettings
from recsys_tasks.ingest.source_entry import TemporaryFiles
from recsys_tasks.ingest.sources.dispatch import list_source

CSV = b"user,item\n" + b"1,10\n" * 1000
LARGE_CSV = CSV * 2000  # more than the 8 MiB that `Scratch.copy` reads at a time
OTHER_LARGE_CSV = LARGE_CSV.replace(b"1", b"2")


@dataclass
class FakeObject:
    """An object that moves to the next of its `versions` after each download request."""

    name: str
    versions: list[bytes]
    is_gzip_encoded: bool = False
    download_count: int = 0

    def get_content(self):
        return self.versions[min(self.download_count, len(self.versions) - 1)]

    def get_etag(self):
        return f'"{crc32(self.get_content())}"'

    def respond_with_content(self, request, range_header):
        content = self.get_content()
        headers = [("ETag", self.get_etag()), ("x-ms-blob-type", "BlockBlob")]
        self.download_count += request.command == "GET"
        status = 200
        if self.is_gzip_encoded:
            headers.append(("Content-Encoding", "gzip"))
        if range_header:
            start, end = map(int, re.findall(r"\d+", range_header))
            end = min(end, len(content) - 1)
            headers.append(("Content-Range", f"bytes {start}-{end}/{len(content)}"))
            content = content[start : end + 1]
            status = 206
        return Response(content, [*headers, ("Content-Length", str(len(content)))], status)

    def respond_as_gcs(self, request):
        path = urlsplit(request.path).path
        if path.startswith("/download/"):
            return self.respond_with_content(request, request.headers["Range"])
        metadata = {"name": self.name, "size": len(self.get_content()), "etag": "etag"}
        if self.is_gzip_encoded:
            metadata["contentEncoding"] = "gzip"
        return Response(json.dumps(metadata if path.endswith(self.name) else {}).encode())

    def respond_as_azure(self, request):
        if request.headers["If-Match"] not in (None, self.get_etag()):
            return Response(headers=[("x-ms-error-code", "ConditionNotMet")], status=412)
        return self.respond_with_content(request, request.headers["x-ms-range"])


@pytest.fixture
def serve_object(monkeypatch):
    """Starts a fake store with one object, and returns the object's URL."""
    for name in [name for name in os.environ if name.startswith("AZURE_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    # These keep gcsfs from contacting the metadata server and Google's gRPC endpoint.
    monkeypatch.setenv("RECSYS_GCS_ANONYMOUS", "1")
    monkeypatch.setenv("GCSFS_NO_TELEMETRY", "1")
    monkeypatch.setenv("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")

    def serve(scheme, fake_object):
        if scheme == "gs":
            gcsfs = pytest.importorskip("gcsfs")
            assert gcsfs.GCSFileSystem is gcsfs.core.GCSFileSystem
            endpoint = stack.enter_context(serve_responses(fake_object.respond_as_gcs))
            monkeypatch.setenv("STORAGE_EMULATOR_HOST", endpoint)
        else:
            pytest.importorskip("adlfs")
            endpoint = stack.enter_context(serve_responses(fake_object.respond_as_azure))
            connection_string = f"AccountName=test;AccountKey=ZHVtbXk=;BlobEndpoint={endpoint}/test"
            monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", connection_string)
        return f"{scheme}://shop/{fake_object.name}"

    with ExitStack() as stack:
        yield serve


def read_object(url, directory):
    (entry,) = list_source(url, SourceSettings(), TemporaryFiles(directory, 1))
    return entry.fetch().read_bytes()


def test_gcs_object_is_downloaded_in_one_request(serve_object, tmp_path):
    fake_object = FakeObject("events.csv", [LARGE_CSV, OTHER_LARGE_CSV])
    content = read_object(serve_object("gs", fake_object), tmp_path)
    assert sha256(content).digest() == sha256(LARGE_CSV).digest()
    assert fake_object.download_count == 1


def test_azure_blob_replaced_during_download_is_not_spliced(serve_object, tmp_path):
    # The SDK requests 4 MiB at a time, so the blob is replaced between two reads of 8 MiB.
    fake_object = FakeObject("events.csv", [LARGE_CSV, LARGE_CSV, OTHER_LARGE_CSV])
    with pytest.raises(TransientError, match="ResourceModifiedError"):
        read_object(serve_object("az", fake_object), tmp_path)


@pytest.mark.parametrize("scheme", ["gs", "az"])
@pytest.mark.parametrize("name", ["events.csv", "events.csv.gz"])
def test_gzip_encoded_object_is_complete(serve_object, tmp_path, scheme, name):
    stored_content = gzip.compress(LARGE_CSV, compresslevel=0)
    url = serve_object(scheme, FakeObject(name, [stored_content], is_gzip_encoded=True))
    assert sha256(read_object(url, tmp_path)).digest() == sha256(LARGE_CSV).digest()


@pytest.mark.parametrize("scheme", ["gs", "az"])
def test_size_limit_applies_to_decoded_object(serve_object, intake, scheme):
    url = serve_object(scheme, FakeObject("events.csv", [gzip.compress(CSV)], is_gzip_encoded=True))
    assert "max_unpacked_gb" in intake.refusal(url, input={"max_unpacked_gb": 1e-6})
