"""Downloads a source over HTTP(S).

Credentials come from the environment, and are sent only to the source's origin. The source is
fetched each time and never cached, so that there is no copy to erase users from.
"""

import logging
import os
import re
from functools import partial
from pathlib import Path

import httpx

from recsys_tasks.common.urls import strip_query
from recsys_tasks.errors import InputError, TransientError
from recsys_tasks.ingest.settings import InputSettings
from recsys_tasks.ingest.source_entry import Entry, TemporaryFiles
from recsys_tasks.ingest.sources.gzip_encoding import decode_gzip
from recsys_tasks.ingest.sources.http_file_names import derive_file_name
from recsys_tasks.ingest.sources.http_pagination import find_next_page
from recsys_tasks.ingest.sources.http_retries import call_with_retries, check_status

TIMEOUT_SECONDS = 60
MAX_PAGES = 10_000
PERMANENT_ERRORS = (
    httpx.InvalidURL,
    httpx.LocalProtocolError,
    httpx.TooManyRedirects,
    httpx.UnsupportedProtocol,
)


def download_source(
    url: str, settings: InputSettings, temporary_files: TemporaryFiles
) -> list[Entry]:
    """Download `url` and any further pages, and return an entry for each page."""
    # httpx logs each URL, and httpcore the `Link` and `Location` headers, with their query strings.
    for logger_name in "httpx", "httpcore":
        logging.getLogger(logger_name).setLevel(logging.WARNING)
    token = os.environ.get("RECSYS_HTTP_AUTHORIZATION")
    headers = {"Authorization": token.strip()} if token else {}
    try:
        with httpx.Client(
            headers=headers, follow_redirects=True, timeout=TIMEOUT_SECONDS
        ) as client:
            return _download_pages(client, url, temporary_files)
    except PERMANENT_ERRORS as error:
        raise InputError(f"{strip_query(url)} cannot be fetched: {type(error).__name__}.") from None


def _download_pages(client: httpx.Client, url: str, temporary_files: TemporaryFiles) -> list[Entry]:
    """Download each page in turn, following links to the next page within the source's origin."""
    redacted_url = strip_query(url)
    source_url = httpx.URL(url).copy_with(fragment=None)
    pages: dict[httpx.URL, Entry] = {}
    page_url: httpx.URL | None = source_url
    total_bytes = 0
    while page_url:
        if page_url in pages or len(pages) >= MAX_PAGES:
            raise InputError(
                f"The pages of {redacted_url} repeat, or there are more than {MAX_PAGES:,}."
            )
        if (page_url.scheme, page_url.netloc) != (source_url.scheme, source_url.netloc):
            raise InputError(
                f"The next page of {redacted_url} is on another server, so it is not fetched. "
                "If the source redirects there, use the redirect's target as the source."
            )
        response, path = call_with_retries(
            partial(_download_page, client, page_url, redacted_url, temporary_files)
        )
        total_bytes += path.stat().st_size
        temporary_files.check_size(redacted_url, total_bytes)
        name = derive_file_name(redacted_url, response, path)
        if pages:
            page_suffix = f"-{len(pages) + 1:05}"
            name = re.sub(r"(?=\.[^/]*$)|$", page_suffix, pages[source_url].name, count=1)
        pages[page_url] = Entry(name, None, partial(Path, path))
        page_url = find_next_page(redacted_url, response, pages[page_url], len(pages))
    return list(pages.values())


def _download_page(
    client: httpx.Client, page_url: httpx.URL, redacted_url: str, temporary_files: TemporaryFiles
) -> tuple[httpx.Response, Path]:
    """Send one request. Return the closed response and the path of its decoded body."""
    try:
        with client.stream("GET", _add_secret_query(page_url)) as response:
            check_status(response, redacted_url)
            return response, _save_body(response, redacted_url, temporary_files)
    except PERMANENT_ERRORS:
        raise
    except httpx.HTTPError as error:
        raise TransientError(
            f"{redacted_url} could not be fetched: {type(error).__name__}."
        ) from None


def _save_body(
    response: httpx.Response, redacted_url: str, temporary_files: TemporaryFiles
) -> Path:
    """Write the decoded body to a file, and return its path."""
    if response.headers.get("Content-Encoding", "").lower() != "gzip":
        return temporary_files.save(redacted_url, response.iter_bytes())
    # httpx's decoder accepts a truncated gzip stream, and drops all members after the first.
    return decode_gzip(
        redacted_url, temporary_files.save(redacted_url, response.iter_raw()), temporary_files
    )


def _add_secret_query(url: httpx.URL) -> httpx.URL:
    """Append RECSYS_HTTP_QUERY to the query string, unless `url` already has its parameters."""
    secret_query = os.environ.get("RECSYS_HTTP_QUERY", "")
    if set(httpx.QueryParams(secret_query).multi_items()) <= set(url.params.multi_items()):
        return url
    return httpx.URL(f"{url}{'&' if url.query else '?'}{secret_query}")
