"""A numba disk cache that is keyed by everything that a kernel references.

numba compiles callees and global constants into a kernel, but checks only the kernel's own file.
"""

import hashlib
import sys
from collections.abc import Iterator
from functools import cached_property
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba.core.caching import FunctionCache, IndexDataCacheFile

# Objects of these packages are identified by name. numba checks its own version.
LIBRARY_PACKAGES = sys.stdlib_module_names | {"llvmlite", "numba", "numpy", "scipy"}
SCALAR_TYPES = int, float, complex, str, bytes, slice, np.generic, np.dtype


class KernelCache(FunctionCache):
    """Adds the kernel's fingerprint to the names of its cache files, wherever numba puts them.

    So processes that run different versions of the source never share a file. The constructor
    raises RuntimeError if no cache directory is writable.
    """

    def __init__(self, dispatcher: Any) -> None:
        super().__init__(dispatcher.py_func)
        self._dispatcher = dispatcher
        self._source_stamp = self._impl.locator.get_source_stamp()
        del self._cache_file

    @cached_property
    def _cache_file(self) -> IndexDataCacheFile:
        """Evaluated at the first call, since a callee may be defined after its caller."""
        name = f"{self._impl.filename_base}.{compute_fingerprint(self._dispatcher)}"
        return IndexDataCacheFile(self.cache_path, name, self._source_stamp)


def compute_fingerprint(dispatcher: Any) -> str:
    """Returns a hash of the bytecode, options and constants of a kernel and its transitive callees.

    It reads the loaded objects, because the files may have changed since they were imported.
    It does not find implementations that are registered with `numba.extending.overload`.
    """
    description = "\n".join(_describe_value(dispatcher, set()))
    return hashlib.blake2b(description.encode(), digest_size=8).hexdigest()


def _describe_value(value: Any, visited: set[FunctionType]) -> Iterator[str]:
    """Yields strings that identify `value` and are equal in every process."""
    yield type(value).__name__
    if isinstance(value, SCALAR_TYPES):
        yield repr(value)
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype} {value.shape} {value.tobytes().hex()}"
    elif isinstance(value, set | frozenset):
        yield from sorted(map(repr, value))
    elif isinstance(value, dict):
        yield from _describe_value(list(value.items()), visited)
    elif isinstance(value, tuple | list):
        yield f"{len(value)} {getattr(value, '_fields', '')}"
        for element in value:
            yield from _describe_value(element, visited)
    elif isinstance(value, CodeType):
        bytecode = value.co_code, value.co_exceptiontable, value.co_consts
        names = value.co_names, value.co_varnames, value.co_argcount
        yield from _describe_value((bytecode, names), visited)
    elif isinstance(value, ModuleType):
        yield value.__name__
    elif _is_library(getattr(value, "__module__", None) or "builtins"):
        yield str(getattr(value, "__name__", None) or getattr(value, "name", ""))
    elif isinstance(value, FunctionType):
        yield from _describe_function(value, visited)
    elif isinstance(value, type):  # a named tuple or an enumeration
        members = [getattr(value, name, None) for name in ("_fields", "_field_defaults")]
        members.append(repr(getattr(value, "__members__", None)))
        yield from _describe_value(members, visited)
    elif hasattr(value, "__wrapped__"):  # a kernel or an intrinsic
        yield from _describe_value(getattr(value, "targetoptions", None), visited)
        yield from _describe_value(value.__wrapped__, visited)


def _describe_function(function: FunctionType, visited: set[FunctionType]) -> Iterator[str]:
    yield function.__qualname__
    if function in visited:
        return
    visited.add(function)
    closure = [cell.cell_contents for cell in function.__closure__ or ()]
    references = _resolve_names(_list_names(function.__code__), function.__globals__)
    defaults = function.__defaults__, function.__kwdefaults__
    yield from _describe_value((function.__code__, defaults, closure, references), visited)


def _list_names(code: CodeType) -> list[str]:
    """Returns the global and attribute names in `code` and in its nested functions."""
    names = list(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names += _list_names(constant)
    return names


def _resolve_names(names: list[str], global_namespace: dict[str, Any]) -> list[Any]:
    """Returns the values of `names` among the globals and in the modules that those refer to."""
    values = []
    namespaces = [global_namespace]
    for namespace in namespaces:
        for value in [namespace[name] for name in names if name in namespace]:
            values.append(value)
            is_module = isinstance(value, ModuleType) and not _is_library(value.__name__)
            if is_module and not any(vars(value) is known for known in namespaces):
                namespaces.append(vars(value))
    return values


def _is_library(module_name: str) -> bool:
    return module_name.partition(".")[0] in LIBRARY_PACKAGES
