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
    """A directory that keeps finished tasks, so that a later job does only the work that has changed.

    Pass it as the `cache` of `run`, `submit`, `imap` or `Dataset`. A plain path works there too. Use this class to set
    a size or a version, or to inspect or clear the cache.

    By default, a change to a task's input, to the code and data that it reaches, or to a file that it reads invalidates
    the task.

    Args:
        directory: A directory on a local or shared disk. The first job creates it.
        size: The most space to use, in bytes or as text such as "20GB". After a job, work is removed until the cache
            fits, starting with what no job uses any more. The work of that job itself stays.
        version: A str or an int that stands in for your code and its data. While it stays the same, editing them
            invalidates nothing. Changes to inputs and other files still do. Give each job under a version its own
            `name`, so that one job is not mistaken for another.

    Example:
        >>> from mapreduce import Cache, read, run
        >>> def label(function, version):
        ...     cache = Cache("cache", size="1GB", version=version)
        ...     return dict(run(function, inputs=read.items(["a"]), cache=cache, name="labels"))
        >>> label(lambda text: [(text, "old")], version=1)
        {'a': 'old'}
        >>> label(lambda text: [(text, "new")], version=1)
        {'a': 'old'}
        >>> label(lambda text: [(text, "new")], version=2)
        {'a': 'new'}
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
        """Return how much of the cache each job uses.

        Returns:
            A list of named tuples with the fields `job`, `last_run`, `tasks` and `bytes`, the latest job first. A last
            row whose `job` is None holds the work that no job uses any more.

        Raises:
            StorageError: No job has made a cache in the directory.

        Example:
            >>> from mapreduce import Cache, read, run
            >>> cache = Cache("cache")
            >>> result = run(lambda n: [(n, n * n)], inputs=read.items([3]), cache=cache, name="squares")
            >>> [(row.job, row.tasks) for row in cache.usage()]
            [('squares', 1)]
        """
        from .._cache.job_records import usage

        return list(usage(self._open_store()))

    def clear(self) -> None:
        """Remove everything that jobs have cached in the directory. Other files in it stay.

        Raises:
            StorageError: No job has made a cache in the directory.

        Example:
            >>> from mapreduce import Cache, read, run
            >>> cache = Cache("cache")
            >>> result = run(lambda n: [(n, n * n)], inputs=read.items([3]), cache=cache)
            >>> cache.clear()
            >>> cache.usage()
            []
        """
        self._open_store().clear()

    def __repr__(self) -> str:
        version = "" if self.version is None else f", version={self.version!r}"
        return f"Cache({self.directory!r}, size={self.size}{version})"
