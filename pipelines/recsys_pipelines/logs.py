"""Routes the product's log records: to the terminal, or to Prefect."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

PACKAGES = "recsys_tasks", "recsys_warehouse", "recsys_pipelines"


class _Handler(logging.Handler):
    def __init__(self, receive: Callable[[logging.LogRecord], None], level: int) -> None:
        super().__init__(level)
        self.receive = receive

    def emit(self, record: logging.LogRecord) -> None:
        self.receive(record)


@contextmanager
def sending_logs_to(receive: Callable[[logging.LogRecord], None], level: int) -> Iterator[None]:
    """Passes each record of `level` or above to `receive`. Uses of this can be nested."""
    handler, loggers = _Handler(receive, level), [logging.getLogger(name) for name in PACKAGES]
    for logger in loggers:
        logger.setLevel(min(logger.level or level, level))
        logger.addHandler(handler)
        logger.propagate = False  # a root handler would print data that must be redacted first
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeHandler(handler)
