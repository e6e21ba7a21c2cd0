"""What a place that holds files must do. A location is a local path or an fsspec URL."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any, BinaryIO, NamedTuple


class Stamp(NamedTuple):
    """Enough to tell that a file is no longer the one that was planned on."""

    size: int
    version: str
    tail: int | None = None  # a checksum of the last bytes, for local inputs


class Found(NamedTuple):
    path: str
    stamp: Stamp | None  # None for what can be read only once, such as a pipe


class Upload(ABC):
    """A file that is being written."""

    @abstractmethod
    def write(self, data: Any) -> int: ...

    @abstractmethod
    def sync(self) -> None:
        """If the file was made durable, put what it has so far beyond a power cut."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def discard(self) -> None: ...


Fetch = Callable[[int, int], bytes]  # so many bytes, from a position


class Store(ABC):
    """Every failure is an OSError."""

    is_local: bool  # its files can be locked, mapped and renamed
    window: int  # the most bytes of a run that are worth reading at a time
    requests_at_once: int
    quick_to_scan: int  # bytes

    @abstractmethod
    def absolute(self, location: str) -> str: ...

    @abstractmethod
    def canonical(self, location: str) -> str:
        """One spelling for each place."""

    @abstractmethod
    def find(self, pattern: str) -> Iterator[tuple[str, Found]]:
        """The files that a path, directory or glob means, each after a name that its other spellings share."""

    @abstractmethod
    def names_in(self, directory: str) -> list[str]:
        """Empty if there is no such directory."""

    @abstractmethod
    def stamp(self, location: str) -> Stamp: ...

    @abstractmethod
    def read_range(self, location: str, start: int, end: int, size: int | None = None) -> bytes:
        """Fewer bytes come back only at the end of the file, or if it is seen not to have this `size`."""

    @abstractmethod
    def open(self, location: str, end: int) -> AbstractContextManager[Fetch]:
        """For many small reads. Nothing is read ahead past `end`."""

    @abstractmethod
    def stream(self, location: str) -> AbstractContextManager[BinaryIO]:
        """For one read from the start to the true end."""

    @abstractmethod
    def create(self, location: str, durable: bool) -> Upload: ...

    @abstractmethod
    def put(self, location: str, data: bytes) -> None:
        """Write a small file, over any that is there."""

    @abstractmethod
    def link(self, source: str, target: str) -> bool:
        """Give a file a second name in this store, if that can be done without a copy."""

    @abstractmethod
    def move(self, source: str, target: str) -> None: ...

    @abstractmethod
    def delete(self, location: str) -> None:
        """A file that is not there is no failure."""

    @abstractmethod
    def make_directory(self, directory: str) -> None: ...

    @abstractmethod
    def sync_directory(self, directory: str) -> None: ...

    @abstractmethod
    def remove_tree(self, directory: str) -> bool:
        """Whether it is gone. Never raises."""
