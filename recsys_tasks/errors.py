"""The errors that the user can fix. Each class defines the exit code of the command."""

import signal
import traceback
from pathlib import Path

from recsys_tasks.redaction import revealed, sensitive


class RecsysError(Exception):
    """The base class of errors that are shown without a traceback.

    The message says what went wrong and what to do about it.
    """

    exit_code = 1
    original: Exception | None = None  # the error that this replaces, because it quotes data

    def __init__(self, message: str) -> None:
        super().__init__(revealed(message))
        self.marked = message  # the message with its `sensitive()` markers still in it


class InputError(RecsysError):
    """Bad usage, config or input. Trying again cannot help."""

    exit_code = 2


class CorruptionError(InputError):
    """A file of the workspace cannot be read."""


class RefusedError(RecsysError):
    """A gate refused the run."""

    exit_code = 3


class BusyError(RecsysError):
    """Another process is writing to the workspace."""

    exit_code = 4


class TransientError(RecsysError):
    """A temporary I/O failure, such as a dropped connection. Only this kind is retried."""


def error_text(error: BaseException) -> str:
    """Returns a message that describes the error.

    A library's own message may quote the user's data, so it is marked as sensitive.
    """
    if causing_signal(error) or not isinstance(error, Exception):
        return "Interrupted."
    if isinstance(error, RecsysError):
        return error.marked
    if isinstance(error, OSError | MemoryError):
        return f"{type(error).__name__}: {error}"
    frames = traceback.extract_tb(error.__traceback__)
    ours = [frame for frame in frames if "recsys_" in frame.filename]
    place = f" in {Path(ours[-1].filename).name}, line {ours[-1].lineno}" if ours else ""
    return f"{type(error).__name__}{place}: {sensitive(error)}"


def causing_signal(error: BaseException | None) -> int | None:
    """Returns the number of the signal that caused the error, or None.

    It searches the chain of exceptions, because a signal that arrives during a library's clean-up
    can turn into any other error.
    """
    while error:
        if isinstance(error, KeyboardInterrupt):
            return signal.SIGINT
        if isinstance(number := getattr(error, "signal", None), int):  # as Prefect raises it
            return number
        error = error.__context__
    return None
