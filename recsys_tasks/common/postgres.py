"""Connects to PostgreSQL and describes its errors, for sources and exports alike."""

from typing import TYPE_CHECKING

from recsys_tasks.redaction import sensitive

if TYPE_CHECKING:
    import psycopg


def connect_postgres(url: str) -> psycopg.Connection:
    """Connect to `url`, whose scheme may name an SQLAlchemy driver, as `postgresql+pg8000` does."""
    import psycopg

    url = "postgresql://" + url.partition("://")[2]
    return psycopg.connect(url, client_encoding="utf8", connect_timeout=30)


def describe_postgres_error(error: psycopg.Error, has_hidden_parameters: bool) -> tuple[str, str]:
    """Returns the error's first line, and a hint that may be empty.

    The line is marked as sensitive if it may quote a row, or a hidden parameter of the URL.
    """
    import psycopg

    reason = str(error).splitlines()[0]
    hint = " The password is taken from PGPASSWORD." if "password" in reason else ""
    if isinstance(error, psycopg.DataError) or has_hidden_parameters:
        reason = sensitive(reason)
    return reason, hint
