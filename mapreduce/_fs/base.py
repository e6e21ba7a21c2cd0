"""What a place that holds files must do. A location is a local path or an fsspec URL."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, BinaryIO, NamedTuple, TypeVar

# An object's key may have these steps, as `d//b.txt` and `d/./e.txt` do. Their files count as the parent's.
UNNAMED_FOLDERS = ("", ".", "..")


class PassingError(OSError):
    """A store's failure that another try may not meet."""

    retry_after = 0.0  # the seconds that the store asked us to wait


def is_transient(error: BaseException | None) -> bool:
    """Whether it came of a store's failure that another attempt may not meet."""
    while error is not None and not isinstance(error, PassingError):
        error = error.__context__
    return error is not None


class FileVersion(NamedTuple):
    """Enough to tell that a file is no longer the one that was planned on."""

    size: int
    version: str
    # For local inputs, which may be appended to:
    ends: int | None = None  # a checksum of the first and last bytes
    inode: int | None = None


class DirectoryEntry(NamedTuple):
    """A file or directory, as a listing shows it."""

    path: str
    name: str
    real: str  # the same for every path that leads to it through links to directories
    is_directory: bool
    stamp: FileVersion | None = None
    is_link: bool = False
    children: Sequence[Any] = ()  # entries, where the listing that showed it gave them too
    kept_at: str | None = None  # where to read it, if not at `path`: a staged part, or the target of a web page's link
    needs_examining: bool = False  # the listing gave only its name, so `is_directory` and `stamp` are not known yet


class InputFile(NamedTuple):
    path: str
    location: str
    stamp: FileVersion | None  # None for what can be read only once, such as a pipe
    below: str = ""  # its path from the directory that was given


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


Answer = TypeVar("Answer")
Fetch = Callable[[int, int], bytes]  # so many bytes, from a position


class Store(ABC):
    """Every failure is an OSError."""

    is_local: bool  # its files can be locked, mapped and renamed
    window: int  # the most bytes of a run that are worth reading at a time
    requests_at_once: int
    quick_to_scan: int  # bytes

    def patiently(self, action: Callable[[], Answer]) -> Answer:
        """Do it, and again after a `PassingError`."""
        return action()

    def spelled_out(self, location: str) -> str:
        """With the names as they would be on disk, for putting files in order."""
        return location

    def examine(self, entry: DirectoryEntry) -> DirectoryEntry:
        """Complete an entry that `needs_examining`."""
        return entry

    def pinned_to(self, stamp: FileVersion) -> "Store":
        """Return a store whose reads fail if a reply shows another version of the file, where replies show one."""
        return self

    @abstractmethod
    def absolute(self, location: str) -> str: ...

    @abstractmethod
    def canonical(self, location: str) -> str:
        """One spelling for each place."""

    @abstractmethod
    def join(self, directory: str, name: str) -> str: ...

    @abstractmethod
    def split(self, pattern: str) -> tuple[str, list[str]]:
        """The directory before the first wildcard, and the steps from there on."""

    @abstractmethod
    def look(self, location: str) -> DirectoryEntry: ...

    @abstractmethod
    def entries(self, directory: DirectoryEntry, deep: bool) -> list[DirectoryEntry]:
        """`deep` says that all below it will be wanted too."""

    @abstractmethod
    def plan(self, entry: DirectoryEntry, named: bool) -> InputFile | None:
        """A file as an input. A pipe or the like is one only if it was named."""

    @abstractmethod
    def names_in(self, directory: str) -> list[str]:
        """Empty if there is no such directory."""

    @abstractmethod
    def stamp(self, location: str) -> FileVersion: ...

    @abstractmethod
    def read_range(self, location: str, start: int, end: int, size: int | None = None) -> bytes:
        """Fewer bytes come back only at the end of the file, or if it is seen not to have this `size`."""

    @abstractmethod
    def open(self, location: str, size: int, end: int) -> AbstractContextManager[Fetch]:
        """For many small reads of a file that should have this size. Nothing is read ahead past `end`."""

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
    def inherit_access(self, paths: Sequence[str], directory: str, earlier: Sequence[str]) -> None:
        """Give files the group that they would have in `directory`, and open them to nobody whom `earlier` keep out."""

    @abstractmethod
    def remove_tree(self, directory: str) -> bool:
        """Whether it is gone. Never raises."""
