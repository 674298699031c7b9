"""Retries one HTTP request with exponential backoff, and honours `Retry-After` (RFC 9110)."""

import logging
from collections.abc import Callable
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from time import sleep

import httpx

from recsys_tasks.errors import InputError, RecsysError, TransientError

log = logging.getLogger(__name__)

BACKOFF_SECONDS = (1, 2, 4, 8, 16)
MAX_RETRY_AFTER_SECONDS = 900


class RetryAfterError(RecsysError):
    """A temporary failure for which the server has set a delay.

    It is no TransientError, because Prefect would retry that before the delay has elapsed.
    """

    def __init__(self, message: str, delay_seconds: float = 0) -> None:
        super().__init__(message)
        self.delay_seconds = delay_seconds


def check_status(response: httpx.Response, redacted_url: str) -> None:
    """Raise unless the status is 2xx. The error's type determines whether it is retried."""
    if response.is_success:
        return
    # The server's own reason phrase could quote the request URL.
    status = f"{response.status_code} {httpx.codes.get_reason_phrase(response.status_code)}"
    message = f"{redacted_url} answered {status.strip()}"
    if not (response.is_server_error or response.status_code in (408, 429)):
        raise InputError(f"{message}.")
    if delay_seconds := _parse_retry_after(response.headers):
        raise RetryAfterError(f"{message} with Retry-After {delay_seconds:,.0f} s.", delay_seconds)
    raise TransientError(f"{message}.")


def call_with_retries[T](send_request: Callable[[], T]) -> T:
    """Return the result of `send_request`, retried once for each of BACKOFF_SECONDS."""
    for backoff_seconds in BACKOFF_SECONDS:
        try:
            return send_request()
        except (RetryAfterError, TransientError) as error:
            delay_seconds = max(backoff_seconds, getattr(error, "delay_seconds", 0))
            if delay_seconds > MAX_RETRY_AFTER_SECONDS:
                raise RetryAfterError(
                    f"{error} The maximum is {MAX_RETRY_AFTER_SECONDS} s. Run again later.",
                    delay_seconds,
                ) from None
            log.warning("%s Retrying in %.0f s.", error, delay_seconds)
            sleep(delay_seconds)
    return send_request()


def _parse_retry_after(headers: httpx.Headers) -> float:
    """Return the delay in seconds, or 0 if `Retry-After` is absent, invalid or in the past."""
    value = next(iter(headers.get_list("Retry-After")), "").strip()
    if value.replace(".", "", 1).isdecimal():
        return float(value)
    if not (retry_time := _parse_http_date(value)):
        return 0
    # The `Date` header makes the delay independent of clock skew.
    server_time = _parse_http_date(headers.get("Date", "")) or datetime.now(UTC)
    return max((retry_time - server_time).total_seconds(), 0)


def _parse_http_date(value: str) -> datetime | None:
    try:
        timestamp = parsedate_to_datetime(value)
    except ValueError, OverflowError:
        return None
    return timestamp.replace(tzinfo=timestamp.tzinfo or UTC)  # The asctime format has no zone.
