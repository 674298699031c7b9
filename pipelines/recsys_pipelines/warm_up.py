"""Compiles the kernels while Prefect's temporary server starts, which takes as long."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Thread

import recsys_tasks

DEMO_SHOP = Path(__file__).with_name("demo_shop")


@contextmanager
def compiling_kernels(models: Sequence[str]) -> Iterator[None]:
    """Fits a model to the demo's shop during the block, and then waits for it."""

    def fit() -> None:
        with suppress(Exception):  # the run itself reports what is wrong
            model = "hybrid" if "hybrid" in models else "als"
            recsys_tasks.fit(recsys_tasks.load(DEMO_SHOP), model).recommend()

    thread = Thread(target=fit, daemon=True)
    thread.start()
    yield
    thread.join()
