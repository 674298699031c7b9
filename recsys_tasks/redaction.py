"""Marks the user's data in messages, so that it is shown on the terminal but never stored.

A user cannot be erased from a log or from Prefect's database, so their data must not get there.
"""

import re

START, END = "\x02", "\x03"


def sensitive(value: object) -> str:
    """Marks a part of a message as the user's data."""
    return START + revealed(str(value)) + END


def revealed(message: str) -> str:
    """Returns the message for the terminal: the markers are removed and the data stays."""
    return message.replace(START, "").replace(END, "")


def redacted(message: str) -> str:
    """Returns the message for storage: each marked part is replaced with a placeholder."""
    return re.sub(f"{START}[^{END}]*{END}", "[not stored]", message)
