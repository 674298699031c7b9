"""Recognises passwords, their hashes and tokens in the source, so that none is ever stored."""

import re

import polars as pl

from recsys_tasks.ingest.source_file import SourceFile
from recsys_tasks.ingest.vocabulary.spelling import to_snake_case

SECRET_NAME = re.compile(
    r"pass(word|wd|phrase|hash|code)|pwd|pwhash|(^|_)(pw|jwt|t?otp|credentials?)(_|$)"
    r"|(api|auth|access|refresh|session|reset|private|secret|client|bearer)_?(token|key|secret)"
)
# These count only in a table of users. For items they are ordinary words, like salt in a recipe.
USER_SECRET_NAME = re.compile(
    r"token|(?<!geo)hash(?!tag)|(^|_)(salt|secret|pin|cookie)(_|$)|(^|user_)pass$"
    r"|session_?id|security_(answer|question)|(mfa|2fa)_(seed|key|code)"
    r"|(reset|recovery|backup|activation|verification|confirmation)_(code|key)"
)
# Password hashes in the crypt and Django formats, and JSON web tokens, under any column name.
SECRET_VALUE = (
    r"^(?:\$(?:2[abxy]?|argon2\w*|scrypt|pbkdf2[\w-]*|[156yPH])\$|(?:pbkdf2|argon2|bcrypt)\w*\$"
    r"|eyJ[\w-]{8,}\.)\S{16,}$"
    # A cell of JSON with a key such as "password" matches too.
    r"""|^\s*[{\[].*["']\w*(?i:password|token|secret|api_?key)\w*["']\s*:"""
)


def is_credential(column: str, is_user_table: bool) -> bool:
    """Return whether a column's name suggests a secret. More names do in a table of users."""
    name = to_snake_case(column.partition(":")[0])  # in `age:token`, that is the column's type
    return bool(SECRET_NAME.search(name) or (is_user_table and USER_SECRET_NAME.search(name)))


def list_credential_columns(file: SourceFile) -> list[str]:
    """Return the columns with names of secrets, except those that are stored for their role."""
    stored_columns = {column for role, column in file.roles.items() if role != "session"}
    unstored_columns = (column for column in file.columns if column not in stored_columns)
    return [column for column in unstored_columns if is_credential(column, file.kind == "users")]


def mask_credential_values(text: pl.Expr) -> pl.Expr:
    """Replaces with null the values that look like a password hash or a token."""
    return pl.when(~text.str.contains(SECRET_VALUE)).then(text)


def remove_credentials(table: pl.DataFrame) -> pl.DataFrame:
    """Removes credentials from a table of users or items that an older version stored with them."""
    is_user_table = "item_id" not in table.columns
    table = table.drop(name for name in table.columns if is_credential(name, is_user_table))
    text_columns = [name for name, dtype in table.schema.items() if dtype == pl.String]
    attributes = [name for name in text_columns if name not in ("user_id", "item_id", "title")]
    return table.with_columns(mask_credential_values(pl.col(name)) for name in attributes)
