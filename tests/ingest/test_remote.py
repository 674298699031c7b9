"""HTTP and S3 servers on loopback."""

import bz2
import gzip
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from recsys_tasks.errors import InputError, TransientError
from recsys_tasks.ingest.settings import SourceSettings
from recsys_tasks.ingest.source_entry import TemporaryFiles

CSV = b"user,item\n1,10\n"
ROW = {"user": 1, "item": 10}
JSON = {"Content-Type": "application/json; charset=utf-8"}
PAGES = {
    "/ratings.csv": (CSV, {"Content-Type": "application/vnd.ms-excel"}),
    "/export": (gzip.compress(CSV), {}),
    "/report.php": (bz2.compress(CSV), {"Content-Disposition": 'attachment; filename="a.csv.bz2"'}),
    "/api": ([ROW], JSON | {"X-Total-Count": "1"}),
    "/wrapped": ({"data": [ROW], "meta": {"total": 1, "next": None}}, JSON),
    "/linked": (CSV, {"Link": '</second.csv>; rel="next"'}),
    "/second.csv": (b"user,item\n2,20\n", {}),
    "/paged": ({"count": 2, "next": "/paged?page=2", "results": [ROW]}, JSON),
    "/paged?page=2": ({"count": 2, "next": None, "results": [{"user": 2, "item": 20}]}, JSON),
    "/cursor": ({"data": [ROW], "has_more": True}, JSON),
    "/token": ({"records": [ROW], "offset": "itr42"}, JSON),
    "/counted": (CSV, {"X-Total-Count": "50"}),
    "/endless": (CSV, {"Link": "</endless>; rel=next"}),
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        is_known = self.headers["Authorization"] == "Bearer s3cret"
        self.send_response(200 if is_known else 401)
        path, _, rest = self.path.partition("key=s3cret")
        body, headers = PAGES.get(path[:-1] + rest, (b"<!DOCTYPE html>", {}))
        body = body if isinstance(body, bytes) else json.dumps(body, indent=1).encode()
        for name, value in headers.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def site(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("RECSYS_HTTP_AUTHORIZATION", "Bearer s3cret")
    monkeypatch.setenv("RECSYS_HTTP_QUERY", "key=s3cret")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("page", ["ratings.csv", "export", "report.php", "api", "wrapped"])
def test_a_download_keeps_no_secret(intake, site, page, caplog):
    caplog.set_level("INFO")
    intake.run(f"{site}/{page}")
    assert intake.run(f"{site}/{page}").files[0].state == "unchanged"
    assert intake.events() == [(1, 10)]
    kept = [path.read_bytes() for path in intake.lake.directory.rglob("*") if path.is_file()]
    assert b"s3cret" not in b"".join(kept) + caplog.text.encode()


@pytest.mark.parametrize("page", ["linked", "paged"])
def test_links_to_the_next_page_are_followed(intake, site, page):
    intake.run(f"{site}/{page}")
    assert intake.events() == [(1, 10), (2, 20)]


@pytest.mark.parametrize("page", ["cursor", "token", "counted", "endless"])
def test_a_first_page_is_never_taken_for_the_whole(intake, site, page):
    assert "pages" in intake.refusal(f"{site}/{page}")


def test_failures_that_will_not(intake, site, monkeypatch):
    assert "a web page" in intake.refusal(f"{site}/login")
    monkeypatch.delenv("RECSYS_HTTP_AUTHORIZATION")
    assert intake.refusal(f"{site}/a.csv") == f"{site}/a.csv answered 401 Unauthorized."


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:s3cret@127.0.0.1/shop",
        "postgresql://me:1/s3cret@127.0.0.1/shop",
        "postgresql://127.0.0.1/shop?password=s3cret",
        "https://s3cret@127.0.0.1/ratings.csv",
        "https://127.0.0.1/ratings.csv?X-Amz-Signature=s3cret",
    ],
)
def test_a_secret_in_the_source_is_refused_without_an_echo(url):
    with pytest.raises(InputError) as caught:
        SourceSettings(source=url)
    assert "s3cret" not in str(caught.value)


@pytest.fixture
def bucket(monkeypatch):
    s3fs = pytest.importorskip("s3fs")
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }.items():
        monkeypatch.setenv(name, value)
    store = s3fs.S3FileSystem(skip_instance_cache=True)
    store.mkdir("shop")
    yield store
    store.rm("shop", recursive=True)
    server.stop()


def test_daily_drops_in_s3(intake, bucket):
    bucket.pipe("shop/drops/1.csv.gz", gzip.compress(CSV))
    bucket.pipe("shop/drops-old/1.csv", b"user,item\n9,9\n")
    assert "does not exist" in intake.refusal("s3://shop/absent")
    intake.run("s3://shop/drops/")
    bucket.pipe("shop/drops/2.csv", b"user,item\n2,20\n")
    assert [file.state for file in intake.run("s3://shop/drops/").files] == ["unchanged", "read"]
    assert intake.events() == [(1, 10), (2, 20)]
    for source in ("s3://shop/drops/*.csv", "s3://shop/drops/2.csv"):
        intake.run(source, new_source=True)
        assert intake.events() == [(2, 20)]


def test_one_object_needs_no_permission_to_list(intake, bucket, monkeypatch):
    from moto.s3.exceptions import AccessForbidden
    from moto.s3.responses import S3Response

    def deny(*_):
        raise AccessForbidden("Access Denied")

    bucket.pipe("shop/drops/1.csv", CSV)
    with monkeypatch.context() as patch:
        patch.setattr(S3Response, "list_objects_v2", deny)
        assert "permission to list" in intake.refusal("s3://shop/drops/")
        assert intake.run("s3://shop/drops/1.csv").events == 1


def test_gzip_encoded_s3_objects_are_decoded(intake, bucket):
    bucket.pipe("shop/drops/1.csv", gzip.compress(CSV), ContentEncoding="gzip")
    bucket.pipe("shop/drops/2.csv.gz", gzip.compress(b"user,item\n2,20\n"), ContentEncoding="gzip")
    intake.run("s3://shop/drops/")
    assert intake.events() == [(1, 10), (2, 20)]


def test_s3_object_replaced_during_download_is_not_spliced(intake, bucket, monkeypatch):
    def copy_with_replacement(scratch, name, stream):
        header = stream.read(10)
        bucket.pipe("shop/1.csv", b"user,item\n2,20\n")
        return scratch.save(name, [header, stream.read()])

    bucket.pipe("shop/1.csv", CSV)
    monkeypatch.setattr(TemporaryFiles, "copy", copy_with_replacement)
    with pytest.raises(TransientError, match="FileExpired"):
        intake.run("s3://shop/1.csv")


def test_s3_error_omits_query_string(intake, bucket):
    message = intake.refusal("s3://shop/absent.csv?auth=s3cret")
    assert message == "The source s3://shop/absent.csv does not exist."
