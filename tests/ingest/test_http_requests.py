"""`Link` headers, retries and URL redaction, against HTTP servers on loopback."""

import gzip
import traceback
from contextlib import ExitStack
from types import SimpleNamespace

import httpx
import pytest
from loopback_server import Response, serve_responses

from recsys_tasks.errors import InputError, RecsysError, TransientError
from recsys_tasks.ingest.settings import InputSettings
from recsys_tasks.ingest.source_entry import TemporaryFiles
from recsys_tasks.ingest.sources import http_retries
from recsys_tasks.ingest.sources.http_downloads import download_source
from recsys_tasks.ingest.sources.http_link_headers import find_next_target

FIRST_PAGE = b"user,item\n1,10\n"
SECOND_PAGE = b"user,item\n2,20\n"
GZIP_ENCODING = [("Content-Encoding", "gzip")]
SERVER_DATE = ("Date", "Sun, 06 Nov 1994 08:49:00 GMT")


@pytest.fixture(autouse=True)
def delays(monkeypatch):
    """The durations of the sleeps between attempts, which are recorded and skipped."""
    durations = []
    monkeypatch.setattr(http_retries, "sleep", durations.append)
    return durations


@pytest.fixture
def start_server(monkeypatch):
    """Starts a server that sends the given responses in order, and then repeats the last."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("RECSYS_HTTP_QUERY", raising=False)

    def start(*responses):
        server = SimpleNamespace(paths=[], authorizations=[])

        def get_response(request):
            server.paths.append(request.path)
            server.authorizations.append(request.headers["Authorization"])
            return responses[min(len(server.paths), len(responses)) - 1]

        server.url = stack.enter_context(serve_responses(get_response))
        return server

    with ExitStack() as stack:
        yield start


@pytest.fixture
def download_pages(tmp_path):
    return lambda url: [
        page.fetch().read_bytes()
        for page in download_source(url, InputSettings(), TemporaryFiles(tmp_path, 1))
    ]


def make_linked_page(target):
    return Response(FIRST_PAGE, [("Link", f"<{target}>; rel=next")])


def make_redirect(location):
    return Response(headers=[("Location", location)], status=302)


@pytest.mark.parametrize(
    ("headers", "expected_target"),
    [
        (['<b>; rel="Next"'], "b"),
        (['<b>; rel="next last"'], "b"),
        (["<b> ; REL = next ; title=x"], "b"),
        (["/b; rel='next'"], "/b"),
        (["<a>; rel=prev", "<b>; rel=next"], "b"),
        (["<a>;rel=prev,,<b?ids=1,2;x=3>;rel=next"], "b?ids=1,2;x=3"),
        ([r'<a>; title="\", <c>; rel=next;"; rel=prev, <b>; title="x=1;y"; rel=next'], "b"),
        (["<b>; crossorigin; rel=next"], "b"),
        (['<a>; rel=next; anchor="/other", <b>; rel=next; anchor="/events?page=1"'], "b"),
        (['<a>; rel=next; anchor="#section"'], None),
        (['<a>; rel=next; anchor="?page=7"'], None),
        (["<a>; rel=prev; rel=next"], None),
        (['<a>; rel="next-archive"'], None),
    ],
)
def test_link_header_syntax(headers, expected_target):
    request = httpx.Request("GET", "http://127.0.0.1/events?page=1&auth=x")
    response = httpx.Response(200, headers=[("Link", value) for value in headers], request=request)
    assert find_next_target(response) == expected_target


@pytest.mark.parametrize(
    ("target", "expected_path"),
    [("2.csv", "/v2/2.csv"), ("../2.csv#top", "/2.csv"), ("?page=2", "/v2/events.csv?page=2")],
)
def test_relative_target_resolves_against_redirected_url(
    intake, start_server, target, expected_path
):
    server = start_server(
        make_redirect("/v2/events.csv"), make_linked_page(target), Response(SECOND_PAGE)
    )
    intake.run(f"{server.url}/v1/events.csv")
    assert server.paths[-1] == expected_path
    assert intake.events() == [(1, 10), (2, 20)]


def test_relative_url_in_json_is_followed(start_server, download_pages):
    first_page = b'{"next": "events?page=2", "data": [{"user": 1}]}'
    server = start_server(Response(first_page), Response(b'{"data": [{"user": 2}]}'))
    download_pages(f"{server.url}/api/events")
    assert server.paths == ["/api/events", "/api/events?page=2"]


def test_credentials_are_sent_only_to_source_origin(start_server, download_pages, monkeypatch):
    monkeypatch.setenv("RECSYS_HTTP_AUTHORIZATION", "Bearer s3cret")
    monkeypatch.setenv("RECSYS_HTTP_QUERY", "key=s3cret")
    other_server = start_server(make_linked_page("2.csv"))
    source_server = start_server(
        make_linked_page("?page=2&key=s3cret"), make_redirect(f"{other_server.url}/1.csv")
    )
    with pytest.raises(InputError, match="another server"):
        download_pages(f"{source_server.url}/events.csv#fragment")
    assert source_server.paths == ["/events.csv?key=s3cret", "/events.csv?page=2&key=s3cret"]
    assert source_server.authorizations == ["Bearer s3cret"] * 2
    assert other_server.paths == ["/1.csv"]
    assert other_server.authorizations == [None]


@pytest.mark.parametrize(
    ("failure", "expected_delay"),
    [
        (Response(headers=[("Retry-After", "120")], status=429), 120),
        (Response(b"", [SERVER_DATE, ("Retry-After", "Sun, 06 Nov 1994 08:49:37 GMT")], 503), 37),
        (Response(b"", [SERVER_DATE, ("Retry-After", "Sun Nov  6 08:49:37 1994")], 429), 37),
        (Response(headers=[("Retry-After", SERVER_DATE[1])], status=503), 1),
        (Response(headers=[("Retry-After", "soon")], status=429), 1),
        (Response(status=502), 1),
        (Response(SECOND_PAGE[:-2], [("Content-Length", str(len(SECOND_PAGE)))]), 1),
        (Response(b"a\r\nuser,item\n\r\n", [("Transfer-Encoding", "chunked")]), 1),
        (Response(gzip.compress(SECOND_PAGE)[:-12], GZIP_ENCODING), 1),
    ],
)
def test_only_failed_page_is_retried(
    start_server, download_pages, delays, tmp_path, failure, expected_delay
):
    server = start_server(make_linked_page("2.csv"), failure, Response(SECOND_PAGE))
    assert download_pages(f"{server.url}/1.csv") == [FIRST_PAGE, SECOND_PAGE]
    assert server.paths == ["/1.csv", "/2.csv", "/2.csv"]
    assert delays == [expected_delay]
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("failure", "expected_delays", "is_transient"),
    [
        (Response(status=503), [1, 2, 4, 8, 16], True),
        (Response(headers=[("Retry-After", "5")], status=429), [5, 5, 5, 8, 16], False),
        (Response(headers=[("Retry-After", "901")], status=503), [], False),
        (Response(headers=[("Retry-After", "9" * 400)], status=429), [], False),
        (Response(status=404), [], False),
    ],
)
def test_retries_are_bounded(
    start_server, download_pages, delays, failure, expected_delays, is_transient
):
    server = start_server(failure)
    with pytest.raises(RecsysError, match=f"answered {failure.status}") as error_info:
        download_pages(server.url)
    assert delays == expected_delays
    assert len(server.paths) == len(expected_delays) + 1
    assert isinstance(error_info.value, TransientError) == is_transient


def test_all_gzip_members_are_decoded(start_server, download_pages):
    body = gzip.compress(FIRST_PAGE) + gzip.compress(b"2,20\n")
    server = start_server(Response(body, GZIP_ENCODING))
    assert download_pages(server.url) == [FIRST_PAGE + b"2,20\n"]


@pytest.mark.parametrize(
    "response",
    [
        Response(status=401),
        Response(status=503),
        Response(b"user", [("Content-Length", "9")]),
        Response(b"<html>"),
        Response(FIRST_PAGE, [("X-Total-Count", "50")]),
        make_linked_page("?cursor=s3cret"),
        make_redirect("/?auth=s3cret"),
    ],
)
def test_errors_and_logs_omit_query_and_fragment(start_server, download_pages, caplog, response):
    for logger_name in None, "httpx", "httpcore":
        caplog.set_level("DEBUG", logger_name)
    url = f"{start_server(response).url}/events.csv?auth=s3cret#s3cret"
    with pytest.raises(RecsysError, match=r"/events\.csv ") as error_info:
        download_pages(url)
    assert "s3cret" not in "".join(traceback.format_exception(error_info.value)) + caplog.text


@pytest.mark.parametrize(
    ("attachment_name", "expected_name"),
    [("ratings.csv", "export/ratings.csv"), ("ratings-s3cret.csv", "export/download.csv")],
)
def test_file_name_omits_query_values(start_server, tmp_path, attachment_name, expected_name):
    disposition = ("Content-Disposition", f'attachment; filename="{attachment_name}"')
    server = start_server(Response(FIRST_PAGE, [disposition]))
    (page,) = download_source(
        f"{server.url}/export?auth=s3cret&format=csv", InputSettings(), TemporaryFiles(tmp_path, 1)
    )
    assert page.name == expected_name
