"""Checks for optional dependencies, and for OpenMP, which pip cannot install."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from recsys_tasks.errors import InputError

MODULES = {
    "semantic": ["huggingface_hub", "nltk", "onnxruntime", "tokenizers"],
    "neural": ["jax", "optax"],
    "dask": ["prefect_dask"],
    "postgres": ["psycopg"],
    "redis": ["redis"],
    "mysql": ["pymysql"],
    "delta": ["deltalake"],
    "iceberg": ["pyiceberg"],
    "s3": ["s3fs"],
    "gcs": ["gcsfs"],
    "azure": ["adlfs"],
}


def require(extra: str, purpose: str) -> None:
    """Raises InputError, with the command to install it, if the extra is not installed."""
    if not all(find_spec(module) for module in MODULES[extra]):
        raise InputError(
            f"{purpose} needs the `{extra}` extra. In the project's folder, run "
            f'`uv sync --extra {extra}` or `pip install ".[{extra}]"`.'
        )


@contextmanager
def explain_missing_openmp() -> Iterator[None]:
    """Turns an import error about OpenMP into an InputError that says how to install it.

    Use it around an import of LightGBM or implicit, whose wheels use the system's OpenMP.
    """
    try:
        yield
    except (ImportError, OSError) as error:
        if not re.search(r"\blibg?omp\b", str(error)):
            raise
        raise InputError(
            "The OpenMP library is missing. Install it with `brew install libomp` on macOS, "
            "`apt install libgomp1` on Debian or Ubuntu, or `dnf install libgomp` on Red Hat."
        ) from None
