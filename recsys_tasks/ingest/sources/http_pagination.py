"""Finds whether an HTTP response is one page of several, and where the next page is."""

import json
import re
from contextlib import suppress

import httpx

from recsys_tasks.errors import InputError
from recsys_tasks.ingest.readers.json_files import find_wrapped_rows
from recsys_tasks.ingest.source_entry import JSON, TEXT, Entry
from recsys_tasks.ingest.sources.archives import open_decompressed
from recsys_tasks.ingest.sources.http_link_headers import find_next_target
from recsys_tasks.ingest.vocabulary.spelling import to_name_key

MAX_PAGE_BYTES = 200 << 20  # A larger body is assumed to be a complete export.
# Names of headers, and of the fields around a JSON response's rows, without case or punctuation.
NEXT_URL_FIELD = re.compile(r"(x|odata)?(next(page)?(url|uri|link|href)?)")
HAS_MORE_FIELD = re.compile(
    r".*(next.*|hasmore.*|more(records|results|items)|truncated|continu(e|ation).*|scrollid"
    r"|lastevaluatedkey|exceeded\w+limit|locator)|after|cursor"
)
IS_LAST_FIELD = re.compile(r"(is)?last(page)?|endofstream|done")
PAGE_COUNT_FIELD = re.compile(r"(x\w*)?(totalpages|pagecount|numpages|nbpages|pages|lastpage)")
ROW_COUNT_FIELD = re.compile(
    r"(x|xwp|xpagination|odata)?(total(count|rows|results|records|items|elements|size)?|count)"
    r"|numfound|nbhits"
)
# Distinguishes a URL in a field such as `next` from a cursor.
URL_REFERENCE = re.compile(r"https?://|\.{0,2}/|[\w./-]*\?", re.IGNORECASE)


def find_next_page(
    redacted_url: str, response: httpx.Response, body: Entry, page_number: int
) -> httpx.URL | None:
    """Return the URL of the next page, without a fragment, or None for the last page.

    Raises InputError if the first page shows that there are more, but has no link to them.
    """
    if target := find_next_target(response):
        return _resolve_target(target, response)
    max_row_count, metadata = _read_page_metadata(body)
    with suppress(ValueError, TypeError):
        metadata |= json.loads(response.headers.get("X-Pagination", ""))
    fields = {
        to_name_key(name): value for name, value in (dict(response.headers) | metadata).items()
    }
    for name, value in fields.items():
        if NEXT_URL_FIELD.fullmatch(name) and isinstance(value, str) and URL_REFERENCE.match(value):
            return _resolve_target(value, response)

    def has_count_above(pattern: re.Pattern, threshold: int) -> bool:
        counts = (str(value) for name, value in fields.items() if pattern.fullmatch(name))
        return any(count.isdecimal() and int(count) > threshold for count in counts)

    has_more = any(
        value and str(value).lower() not in ("false", "0", "null")
        for name, value in fields.items()
        if HAS_MORE_FIELD.fullmatch(name) and "nextjs" not in name
    )
    content_range = re.fullmatch(
        r"(?:\w+ )?\d+-(\d+)/(\d+)", response.headers.get("Content-Range", "")
    )
    is_first_of_several = page_number == 1 and (
        has_more
        or has_count_above(PAGE_COUNT_FIELD, 1)
        or any(value is False for name, value in fields.items() if IS_LAST_FIELD.fullmatch(name))
        or re.search(r"[^\W\d]", str(fields.get("offset") or ""))  # It is a token, not a number.
        or (content_range and int(content_range[1]) + 1 < int(content_range[2]))
        or (max_row_count is not None and has_count_above(ROW_COUNT_FIELD, max_row_count))
    )
    if is_first_of_several:
        raise InputError(
            f"{redacted_url} gives only the first of several pages, with no link to the next. Use "
            "a URL that gives all the rows, or save every page in a directory and read that."
        )
    return None


def _resolve_target(target: str, response: httpx.Response) -> httpx.URL:
    """Resolve `target` against the response's URL, which is the one after any redirects."""
    return response.url.join(target).copy_with(fragment=None)


def _read_page_metadata(body: Entry) -> tuple[int | None, dict[str, object]]:
    """Return an upper bound on the row count of `body`, and its other JSON fields at any depth.

    The bound is None if it is unknown.
    """
    if body.suffix not in {"", *TEXT, *JSON}:
        return None, {}
    with open_decompressed(body) as stream:
        content = stream.read(MAX_PAGE_BYTES)
    if len(content) == MAX_PAGE_BYTES:
        return None, {}
    try:
        document = json.loads(content)
    except ValueError, RecursionError:
        return content.count(b"\n") + 1, {}
    if isinstance(document, list):
        return len(document), {}
    if (rows := find_wrapped_rows(document)) is None:
        return None, {}
    metadata = {}
    stack = [document]
    while stack:
        for name, value in stack.pop().items():
            if isinstance(value, dict) and "href" not in value:
                stack.append(value)
            elif value is not rows:
                metadata[name] = value["href"] if isinstance(value, dict) else value
    return len(rows), metadata
