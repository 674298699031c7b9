"""`FitStore`: keeps what has been learned, for other stages and for the next night."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from filelock import FileLock

from recsys_tasks.common import serialization


@dataclass
class FitStore:
    """Values by key. They are saved in `directory`, if there is one."""

    directory: Path | None = None
    previous: Path | None = None  # last night's folder
    values: dict[str, Any] = field(default_factory=dict)
    _inner: dict[str, FitStore] = field(default_factory=dict)

    def get[T](self, key: str, compute: Callable[[], T], reuse: bool = False) -> T:
        """Returns the value of `key`, which is computed and saved only once.

        With `reuse`, last night's value is taken instead of computing one, if it is usable.
        """
        if key not in self.values:
            self.values[key] = self._load_or_compute(key, compute, reuse)
        return cast(T, self.values[key])

    def save(self, key: str, value: Any) -> None:
        """Saves a value that only the next night reads."""
        self._load_or_compute(key, lambda: value, reuse=False)

    def last_nights(self, key: str) -> Any | None:
        return serialization.load_if_usable(self.previous / key) if self.previous else None

    def within(self, name: str) -> FitStore:
        """Returns a store with keys of its own."""
        directory, previous = (each and each / name for each in (self.directory, self.previous))
        return self._inner.setdefault(name, FitStore(directory, previous))

    def _load_or_compute[T](self, key: str, compute: Callable[[], T], reuse: bool) -> T:
        if self.directory is None:
            return compute()
        with FileLock(self.directory / f"{key}.lock"):  # another worker may be computing it
            if not (self.directory / key).is_dir():
                earlier = self.last_nights(key) if reuse else None
                serialization.save(compute() if earlier is None else earlier, self.directory / key)
        return cast(T, serialization.load(self.directory / key))
