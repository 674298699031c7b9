"""Derives the file name of an HTTP download, with a suffix that identifies its format."""

from email.message import Message
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, unquote_plus

import httpx

from recsys_tasks.errors import InputError
from recsys_tasks.ingest.source_entry import COMPRESSED, DATA, TAR, get_suffix
from recsys_tasks.ingest.sources.gzip_encoding import GZIP_MAGIC

DEFAULT_STEM = "download"
# The content types that identify a format. Text and CSV are absent, as servers label them freely.
CONTENT_TYPES = {
    "json": ".json",
    "jsonl": ".jsonl",
    "jsonlines": ".jsonl",
    "parquet": ".parquet",
    "spreadsheetml.sheet": ".xlsx",
    "opendocument.spreadsheet": ".ods",
    "/zip": ".zip",
}
# These identify the format of a response that has neither a known type nor a known suffix.
MAGIC_NUMBERS = {b"PK\x03\x04": ".zip", b"PAR1": ".parquet", b'{"': ".jsonl"}


def derive_file_name(redacted_url: str, response: httpx.Response, body_path: Path) -> str:
    """Return the last segment of the URL's path, extended so that its suffix shows the format."""
    with body_path.open("rb") as file:
        prefix = file.read(100)
    if prefix.lstrip().lower().startswith((b"<!doctype html", b"<html")):
        raise InputError(
            f"{redacted_url} gives a web page, not data. Use the link to the file itself."
        )
    headers = Message()
    for header in "Content-Type", "Content-Disposition":
        headers[header] = response.headers.get(header, "")
    name = PurePosixPath(httpx.URL(redacted_url).path).name or DEFAULT_STEM
    attachment_name = PurePosixPath((headers.get_filename() or "").replace("\\", "/")).name
    has_other_suffix = attachment_name.partition(".")[2] != name.partition(".")[2]
    if get_suffix(attachment_name) in DATA | TAR and has_other_suffix:
        name += f"/{_redact_attachment_name(attachment_name, response)}"
    content_type = headers.get_content_type()
    suffix = next((CONTENT_TYPES[key] for key in CONTENT_TYPES if content_type.endswith(key)), "")
    has_known_suffix = get_suffix(name) in DATA | TAR
    if not (suffix or has_known_suffix):
        suffix = next((MAGIC_NUMBERS[key] for key in MAGIC_NUMBERS if prefix.startswith(key)), "")
    # A workbook is a zip too. A `.gz` file arrives decompressed if gzip was its declared encoding.
    suffix_agrees = suffix == get_suffix(name) or (has_known_suffix and suffix == ".zip")
    name = name.removesuffix(".gz") + ("" if suffix_agrees else suffix)
    if prefix.startswith(GZIP_MAGIC) and get_suffix(name) != ".tgz":
        return name + (".gz" if get_suffix(name) in DATA | TAR else ".csv.gz")
    return name


def _redact_attachment_name(name: str, response: httpx.Response) -> str:
    """Replace the stem of `name` with DEFAULT_STEM if it repeats a query value of any request."""
    compression = COMPRESSED.search(name)
    suffixes = get_suffix(name) + (compression[0] if compression else "")
    stem = name.removesuffix(suffixes)
    for exchange in *response.history, response:
        for parameter in exchange.url.query.decode().split("&"):
            value = parameter.split("=", 1)[-1]
            encodings = {value, unquote(value), unquote_plus(value)}
            if value and any(text.removesuffix(suffixes) in stem for text in encodings):
                return DEFAULT_STEM + suffixes
    return name
