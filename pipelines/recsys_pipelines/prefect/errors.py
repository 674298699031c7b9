"""Keeps data out of the errors that Prefect sees, because it stores every error permanently."""

from collections.abc import Iterator
from contextlib import contextmanager

from recsys_tasks import errors
from recsys_tasks.errors import RecsysError, causing_signal
from recsys_tasks.workspace.lifecycle import format_redacted_error


@contextmanager
def redacting() -> Iterator[None]:
    """Replaces an error with a redacted copy that holds the original. Use inside a task or flow."""
    try:
        yield
    except Exception as error:
        if causing_signal(error):
            raise
        # A subclass from another module may have other arguments, and attributes that hold data.
        base_types = (cls for cls in type(error).__mro__ if cls.__module__ == errors.__name__)
        redacted = next(base_types, RecsysError)(format_redacted_error(error))
        redacted.original = error
        raise redacted from None


@contextmanager
def restoring() -> Iterator[None]:
    """Raises the original of an error that `redacting` replaced. Use around a task or flow."""
    try:
        yield
    except RecsysError as error:
        original = error.original or error
        raise original from original.__cause__
