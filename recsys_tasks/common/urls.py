"""Masks the query of a URL, since any value in it may be a secret.

Settings hold only the masked URL, so that is all that a record, a log or Prefect can get. The full
one stays in this process's environment, where the processes that it starts find it too.
"""

import hashlib
import os
import re
from collections.abc import Collection
from typing import Annotated

from pydantic import AfterValidator

from recsys_tasks.errors import InputError

MASK = re.compile(r"\[hidden-([0-9a-f]{8})\]$")
SCHEME = r"[A-Za-z][\w+]+"
VARIABLE_PREFIX = "RECSYS_URL_"
# The parameters that stay visible, by the first pattern that matches the URL.
PUBLIC_PARAMETERS = {
    "postgres[^:]*://": "host hostaddr port dbname user service passfile connect_timeout sslmode "
    "sslcert sslkey sslrootcert sslcrl channel_binding target_session_attrs sslsni "
    "sslnegotiation gssencmode keepalives keepalives_idle keepalives_interval keepalives_count",
    "(redis|valkey)s?://": "db protocol username socket_timeout socket_connect_timeout "
    "ssl_ca_certs ssl_certfile ssl_keyfile ssl_cert_reqs ssl_check_hostname ssl_ca_path "
    "socket_keepalive health_check_interval retry_on_timeout",
    r"(mysql|mariadb)(\+\w+)?://": "unix_socket charset connect_timeout read_timeout write_timeout "
    "read_default_file read_default_group ssl_ca ssl_cert ssl_key ssl_check_hostname "
    "ssl_verify_cert ssl_verify_identity",
    r"(mssql|oracle|snowflake|bigquery|redshift)(\+\w+)?://": "driver Encrypt "
    "TrustServerCertificate service_name warehouse role location credentials_path sslmode",
    # In the name of an object, a `?` with no `=` after it starts no query.
    rf"https?://|{SCHEME}://.*\?.*=": "",
}


def mask_url(url: str, public_names: Collection[str] = ()) -> str:
    """Returns `url` with a short hash in place of its fragment and its private parameters.

    `public_names` are parameters to show beside those of PUBLIC_PARAMETERS.
    """
    names = [
        {*names.split(), *public_names}
        for pattern, names in PUBLIC_PARAMETERS.items()
        if re.match(pattern, url, re.IGNORECASE)
    ]
    if not names or MASK.search(url):
        return url
    address = strip_query(url)
    parameters = list(filter(None, url[len(address) + 1 :].split("&")))
    public_parameters = [text for text in parameters if text.partition("=")[0] in names[0]]
    if public_parameters == parameters:
        return url
    # A slow hash, so that a short value is costly to guess.
    content = url.encode(errors="surrogateescape")
    digest = hashlib.scrypt(content, salt=b"", n=2**14, r=8, p=1, dklen=4).hex()
    os.environ[VARIABLE_PREFIX + digest] = url
    return f"{address}?{'&'.join([*public_parameters, f'[hidden-{digest}]'])}"


def unmask_url(url: str) -> str:
    """Returns the URL that `mask_url` was given. Raises InputError if this process lacks it."""
    if not (mask := MASK.search(url)):
        return url
    if full_url := os.environ.get(VARIABLE_PREFIX + mask[1]):
        return full_url
    raise InputError(
        f"The query of {strip_query(url)} is not stored, as it may hold a secret. Give the whole "
        "URL again, or put it in the config."
    )


def strip_mask(url: str) -> str:
    """Returns a masked URL without the hash of its hidden part."""
    return MASK.sub("", url).rstrip("?&")


def strip_query(url: str) -> str:
    """Returns `url` without its query and fragment."""
    return re.split(r"[?#]", url, maxsplit=1)[0]


def strip_queries_in_text(text: str) -> str:
    """Applies `strip_query` to each URL in `text`."""
    return re.sub(rf"{SCHEME}://\S+", lambda match: strip_query(match[0]), text)


MaskedUrl = Annotated[str, AfterValidator(mask_url)]
