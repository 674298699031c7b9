"""Connects to any SQLAlchemy URL and describes its errors, for sources and exports alike."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import sqlalchemy
from sqlalchemy.exc import DBAPIError, NoSuchModuleError, OperationalError, SQLAlchemyError

from recsys_tasks.common import extras
from recsys_tasks.common.urls import mask_url, strip_mask
from recsys_tasks.errors import InputError, TransientError
from recsys_tasks.redaction import sensitive

MYSQL_DIALECTS = ("mysql", "mariadb")
DIALECT_PACKAGES = {
    "snowflake": "snowflake-sqlalchemy",
    "bigquery": "sqlalchemy-bigquery",
    "redshift": "sqlalchemy-redshift psycopg2-binary",
}
# By import name, where the package has another.
DRIVER_PACKAGES = {
    "MySQLdb": "mysqlclient",
    "mysql": "mysql-connector-python",
    "psycopg2": "psycopg2-binary",
}
# PyMySQL raises OperationalError for permanent errors too, such as an unknown column.
MYSQL_TRANSIENT_CODES = {
    1040,  # too many connections
    1053,  # server shutdown in progress
    1203,  # max_user_connections exceeded
    1205,  # lock wait timeout
    1213,  # deadlock
    1317,  # query interrupted
    1412,  # table definition changed since the snapshot
    1927,  # connection killed
    2002,  # cannot connect to the socket
    2003,  # cannot connect to the host
    2006,  # server has gone away
    2013,  # connection lost
}
AUTHENTICATION_PATTERN = re.compile(r"password|access denied for user|login failed|logon", re.I)


@contextmanager
def connect_sqlalchemy(
    url: str, variable_prefix: str, action: str
) -> Iterator[sqlalchemy.Connection]:
    """Yield a connection to the unmasked `url`. An uncommitted transaction is rolled back.

    The environment variables `{variable_prefix}_PASSWORD` and `{variable_prefix}_CONNECT_ARGS`
    (a JSON object) give the credentials. Errors become TransientError or InputError, with a
    message that starts "Cannot {action} {url}".
    """
    try:
        connection = _create_engine(url, variable_prefix).connect()
    except InputError:
        raise
    except Exception as error:  # A driver raises any type for a bad parameter or credential.
        raise _convert_error(error, url, variable_prefix, action) from None
    try:
        with connection:
            if connection.dialect.name in MYSQL_DIALECTS:
                connection.exec_driver_sql("set time_zone = '+00:00'")
            yield connection
    except SQLAlchemyError as error:
        raise _convert_error(error, url, variable_prefix, action) from None


def _create_engine(url_text: str, variable_prefix: str) -> sqlalchemy.Engine:
    url = sqlalchemy.make_url(url_text)
    url = url.set(drivername=url.drivername.lower())
    options: dict[str, Any] = {}
    connect_args = _load_connect_args(f"{variable_prefix}_CONNECT_ARGS")
    password = os.environ.get(f"{variable_prefix}_PASSWORD")
    if password and (url.username or url.host):
        url = url.set(password=password)
    if url.drivername in MYSQL_DIALECTS:  # SQLAlchemy's default driver needs a C compiler.
        url = url.set(drivername=f"{url.drivername}+pymysql")
    if url.get_backend_name() in MYSQL_DIALECTS:
        if not url.database:
            raise InputError(f"The URL names no database: {url.drivername}://USER@HOST/DATABASE")
        url = url.update_query_dict({"charset": "utf8mb4"})
        options["isolation_level"] = "REPEATABLE READ"
    if url.drivername.endswith("+pymysql"):
        extras.require("mysql", "MySQL or MariaDB")
        if password:  # PyMySQL would encode a str as Latin-1.
            connect_args.setdefault("password", os.fsencode(password))
    try:
        return sqlalchemy.create_engine(
            url, poolclass=sqlalchemy.NullPool, connect_args=connect_args, **options
        )
    except NoSuchModuleError:
        hint = "Check the URL's scheme, or install the package of that SQLAlchemy dialect."
        if package := DIALECT_PACKAGES.get(url.get_backend_name()):
            hint = f"Run `pip install {package}`."
        raise InputError(
            f"{url.drivername}:// is no supported scheme or installed database dialect. {hint}"
        ) from None
    except ModuleNotFoundError as error:
        module_name = str(error.name).partition(".")[0]
        package = DRIVER_PACKAGES.get(module_name, module_name)
        raise InputError(
            f"{url.drivername}:// needs a driver that is missing. Run `pip install {package}`."
        ) from None


def _load_connect_args(variable: str) -> dict[str, Any]:
    try:
        return {**json.loads(os.environ.get(variable) or "{}")}
    except ValueError, TypeError:
        raise InputError(f"The environment variable {variable} must be a JSON object.") from None


def _convert_error(error: Exception, url: str, variable_prefix: str, action: str) -> Exception:
    """Return a TransientError or an InputError with the first line of the driver's message."""
    cause = getattr(error, "orig", None) or error  # SQLAlchemy's own text lists the parameters.
    is_mysql = url.lower().startswith(MYSQL_DIALECTS)
    code = cause.args[0] if is_mysql and cause.args and isinstance(cause.args[0], int) else None
    reason = str(cause) if code is None else f"{cause.args[-1]} (error {code})"
    reason = reason.strip().partition("\n")[0].rstrip(".") or type(cause).__name__
    is_connect_error = isinstance(error, DBAPIError) and error.statement is None
    is_authentication_error = is_connect_error and AUTHENTICATION_PATTERN.search(reason)
    if is_mysql:
        is_transient = code in MYSQL_TRANSIENT_CODES
    else:
        is_unreachable = is_connect_error and isinstance(error, OperationalError)
        is_transient = is_unreachable and not is_authentication_error
    is_transient |= isinstance(error, DBAPIError) and error.connection_invalidated
    masked_url = mask_url(url)
    # A statement's error may quote a row, and any error may quote a hidden parameter.
    has_hidden_parameters = strip_mask(masked_url) != masked_url or (
        f"{variable_prefix}_CONNECT_ARGS" in os.environ
    )
    if has_hidden_parameters or not (is_transient or is_authentication_error):
        reason = sensitive(reason)
    message = f"Cannot {action} {masked_url}: {reason}."
    if is_authentication_error:
        message += f" The password is taken from {variable_prefix}_PASSWORD."
    return TransientError(message) if is_transient else InputError(message)
