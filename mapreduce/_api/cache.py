"""The public `Cache` class, which configures, inspects and clears a directory of finished tasks."""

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
    """A directory of finished tasks, like the one that `run(cache=directory)` makes, but with more options.

    When the cache grows past `size`, work is removed from it, starting with what no job uses any more.

    A `version` takes the place of the job's code and data in deciding what can be reused. While it stays the same,
    editing those causes no work to be redone. Changes to inputs and other files still do. With a `version`, give each
    job a `name`, so that one job is not mistaken for another.
    """

    def __init__(
        self, directory: str | os.PathLike[str], size: int | str = "20GB", *, version: str | int | None = None
    ) -> None:
        if isinstance(version, bool) or not isinstance(version, str | int | None):
            raise TypeError(f"version must be a str or an int, not {type(version).__name__}")
        self.version = version
        self.directory = checks.check_location("cache", directory) or ""
        self.size = _checks.size("size", size) or 0
        if not self.directory or not self.size:
            raise TypeError("a Cache needs a directory and a size")
        if not files.store_of(self.directory).is_local:
            raise ValueError("cache must be a directory, since a URL cannot be kept private to its user")

    def _open_store(self) -> "CacheStore":
        """Return the store in the directory. Raises StorageError if no job has made one there."""
        from .._cache.store import CacheStore

        store = CacheStore(self.directory, "cache")
        with files.writing_to(self.directory, "cache"):
            if not store.exists():
                raise StorageError(f"there is no cache in {self.directory}")
        return store

    def usage(self) -> "list[Usage]":
        """Return each job's share of the cache, the latest first, as its `job`, `last_run`, `tasks` and `bytes`."""
        from .._cache.job_records import usage

        return list(usage(self._open_store()))

    def clear(self) -> None:
        """Remove everything that jobs have cached in the directory, and nothing else."""
        self._open_store().clear()

    def __repr__(self) -> str:
        version = "" if self.version is None else f", version={self.version!r}"
        return f"Cache({self.directory!r}, size={self.size}{version})"
