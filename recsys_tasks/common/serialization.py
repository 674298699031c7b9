"""Saves datasets and scorers as arrays, Parquet and JSON. Loading never runs stored code.

What is saved here is a cache. Only the version of the code that wrote it reads it, so field and
class names may change freely.
"""

import dataclasses
import io
import json
import shutil
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, ClassVar
from weakref import WeakValueDictionary

import numpy as np
import polars as pl
import scipy.sparse as sp
import xxhash

PACKAGE = Path(__file__).parents[1]
INDEX = "index.json"
# What polars raises for a Parquet file that is missing or damaged.
UNREADABLE = OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException
# The memory-mapped arrays in use, by file name, which is a hash of the content. With this, a
# matrix that many fits share takes memory and disk only once.
_mapped: WeakValueDictionary[str, np.memmap] = WeakValueDictionary()


class Serializable:
    """Base of the dataclasses that can be saved. No other class is ever loaded."""

    classes: ClassVar[dict[str, type]] = {}

    def __init_subclass__(cls) -> None:
        Serializable.classes[cls.__name__] = cls


def digest(*parts: str | bytes) -> str:
    """Returns a short, non-cryptographic hash of the parts, in hex."""
    hasher = xxhash.xxh3_64()
    for part in parts:
        hasher.update(part.encode() if isinstance(part, str) else part)
        hasher.update(b"\0")
    return hasher.hexdigest()


@cache
def code_version() -> str:
    """Returns a hash of the source code, so nobody has to remember to raise a version number."""
    return digest(*(path.read_bytes() for path in sorted(PACKAGE.rglob("*.py"))))


def save(value: Any, directory: Path) -> None:
    """Writes `value` into `directory`. The folder appears only when it is complete."""
    draft = directory.with_name(directory.name + ".draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    written: dict[int, tuple[Any, Any]] = {}

    def encode(part: Any) -> Any:
        if part is None or isinstance(part, str | int | float):
            return part
        if id(part) not in written:  # a matrix that several scorers share is written once
            node = to_node(part)
            written[id(part)] = part, node
        return written[id(part)][1]

    def to_node(part: Any) -> Any:
        if isinstance(part, np.ndarray):
            return {"array": _save_array(part, draft)}
        if isinstance(part, pl.DataFrame | pl.Series):
            pl.DataFrame(part).write_parquet(content := io.BytesIO(), compression="lz4")
            (draft / (name := f"{digest(content.getvalue())}.parquet")).write_bytes(
                content.getvalue()
            )
            return {type(part).__name__: name}
        if isinstance(part, sp.csr_array):
            arrays = [part.data, part.indices, part.indptr]
            return {"csr": [encode(array) for array in arrays], "shape": list(map(int, part.shape))}
        if isinstance(part, dict):
            return {"dict": {key: encode(child) for key, child in part.items()}}
        if isinstance(part, list | tuple):
            return {type(part).__name__: [encode(child) for child in part]}
        fields = {
            field.name: encode(getattr(part, field.name)) for field in dataclasses.fields(part)
        }
        return {"class": type(part).__name__, "fields": fields}

    index = {"version": code_version(), "value": encode(value)}
    written.clear()  # the two functions above refer to each other, and would keep it alive
    (draft / INDEX).write_text(json.dumps(index), encoding="utf-8")
    shutil.rmtree(directory, ignore_errors=True)
    draft.rename(directory)


def _save_array(array: np.ndarray, directory: Path) -> str:
    """Saves an array under the hash of its content, and returns the file name.

    If the same array is already mapped from another file, it hard-links that file instead.
    """
    path = directory / _array_name(array)
    if (existing := _in_use(path.name)) is not None:
        with suppress(OSError):  # the file system has no hard links
            path.hardlink_to(str(existing.filename))
    if not path.exists():
        np.save(path, array, allow_pickle=False)
    return path.name


def _in_use(name: str) -> np.memmap | None:
    """Returns the mapped array of this name, unless its file has since been deleted or cut."""
    with suppress(KeyError, OSError):
        array = _mapped[name]
        if Path(str(array.filename)).stat().st_size == array.offset + array.nbytes:
            return array
    return None


def _array_name(array: np.ndarray) -> str:
    is_by_column = array.flags.f_contiguous and not array.flags.c_contiguous
    hasher = xxhash.xxh3_128(f"{array.dtype} {array.shape} {is_by_column}".encode())
    hasher.update(array.ravel("F" if is_by_column else "C").data)
    return f"{hasher.hexdigest()}.npy"


def load(directory: Path) -> Any:
    """Reads what `save` wrote. Arrays are memory-mapped, so only the parts in use take memory."""

    def decode(node: Any) -> Any:
        match node:
            case {"array": name}:
                if (array := _in_use(name)) is None:
                    array = _mapped[name] = np.load(directory / name, mmap_mode="c")
                return np.asarray(array)
            case {"DataFrame": name}:
                return pl.read_parquet(directory / name, glob=False)
            case {"Series": name}:
                return pl.read_parquet(directory / name, glob=False).to_series()
            case {"csr": arrays, "shape": shape}:
                return sp.csr_array(tuple(map(decode, arrays)), shape=tuple(shape))
            case {"dict": parts}:
                return {key: decode(child) for key, child in parts.items()}
            case {"list": parts}:
                return [decode(child) for child in parts]
            case {"tuple": parts}:
                return tuple(decode(child) for child in parts)
            case {"class": name, "fields": parts}:
                return Serializable.classes[name](
                    **{key: decode(child) for key, child in parts.items()}
                )
        return node

    index = json.loads((directory / INDEX).read_bytes())
    if index["version"] != code_version():
        raise ValueError(f"{directory} was saved by another version of nightly-recs")
    return decode(index["value"])


def load_if_usable(directory: Path) -> Any | None:
    """Loads a folder, or returns None if it is missing, damaged or from another code version.

    Each file is checked against the hash in its name. So nothing here needs to be flushed to disk.
    """
    try:
        arrays, tables = (directory.glob(pattern) for pattern in ("*.npy", "*.parquet"))
        is_whole = all(_array_name(np.load(path, "r")) == path.name for path in arrays) and all(
            digest(path.read_bytes()) == path.stem for path in tables
        )
        return load(directory) if is_whole else None
    except (*UNREADABLE, EOFError, ValueError, KeyError, TypeError):
        return None
