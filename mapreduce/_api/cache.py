"""A directory of finished tasks."""

import os
from typing import TYPE_CHECKING

from .. import _checks
from .._fs import files
from ..errors import StorageError
from . import checks

if TYPE_CHECKING:
    from .._cache.job_records import Usage
    from .._cache.store import CacheStore


class Cache:
    """A directory of finished tasks, as `run(cache=directory)` makes, with more options.

    Past `size`, work is removed: first what no job uses any more.

    A `version` stands in for the job's code and data. While it stays the same, an edit to those redoes nothing.
    Inputs and files still count. Give each job a `name`, so that one is not taken for another.
    """

    def __init__(
        self, directory: str | os.PathLike[str], size: int | str = "20GB", *, version: str | int | None = None
    ) -> None:
        if isinstance(version, bool) or not isinstance(version, str | int | None):
            raise TypeError(f"version must be a str or an int, not {type(version).__name__}")
        self.version = version
        self.directory, self.size = checks.location("cache", directory) or "", _checks.size("size", size) or 0
        if not self.directory or not self.size:
            raise TypeError("a Cache needs a directory and a size")
        if not files.store_of(self.directory).is_local:
            raise ValueError("cache must be a directory, since a URL cannot be kept private to its user")

    def _store(self) -> "CacheStore":
        from .._cache.store import CacheStore

        store = CacheStore(self.directory, "cache")
        with files.writing_to(self.directory, "cache"):
            if not store.exists():
                raise StorageError(f"there is no cache in {self.directory}")
        return store

    def usage(self) -> "list[Usage]":
        """For each job, the latest first: `job`, `last_run`, `tasks` and `bytes`."""
        from .._cache.job_records import usage

        return list(usage(self._store()))

    def clear(self) -> None:
        """Remove all that jobs have kept there, and nothing else."""
        self._store().clear()

    def __repr__(self) -> str:
        version = "" if self.version is None else f", version={self.version!r}"
        return f"Cache({self.directory!r}, size={self.size}{version})"
