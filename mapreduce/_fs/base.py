"""The interface of a store, which is a place that holds files. A location is a local path or an fsspec URL."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, BinaryIO, NamedTuple, TypeVar

# Folder names that an object's key may hold, as in `d//b.txt` and `d/./e.txt`. Their files count as the parent's.
UNNAMED_FOLDERS = ("", ".", "..")


class TransientError(OSError):
    """A store failed in a way that may not happen again, so the request is worth repeating."""

    retry_after = 0.0  # the seconds that the store asked us to wait


def is_transient(error: BaseException | None) -> bool:
    """Return whether an error is a TransientError, or was raised while one was being handled."""
    while error is not None and not isinstance(error, TransientError):
        error = error.__context__
    return error is not None


class FileVersion(NamedTuple):
    """Holds enough to tell that a file is no longer the one that the job was planned on."""

    size: int
    version: str  # an ETag, or the time of the last change
    # Only local inputs have these two, which tell a file that was appended to from one that was replaced.
    ends: int | None = None  # a checksum of the first and last bytes
    inode: int | None = None


class DirectoryEntry(NamedTuple):
    """Describes a file or directory, as a listing shows it."""

    path: str
    name: str
    identity: str  # the same for every path that leads to it through links to directories
    is_directory: bool
    stamp: FileVersion | None = None
    is_link: bool = False
    children: Sequence[Any] = ()  # a directory's own entries, if the listing that showed it gave them too
    stored_at: str | None = None  # where to read it, if not at `path`: a staged part, or the target of a web link
    needs_examining: bool = False  # the listing gave only its name, so `is_directory` and `stamp` are not known yet


class InputFile(NamedTuple):
    """Describes a file that a job is to read, as it was when the job was planned."""

    path: str  # the name that the user sees
    location: str  # where its bytes are
    stamp: FileVersion | None  # None for what can be read only once, such as a pipe
    below: str = ""  # its path relative to the directory that the user gave


class FileWriter(ABC):
    """Writes one new file in a store."""

    @abstractmethod
    def write(self, data: Any) -> int:
        """Append a bytes-like object, and return its length in bytes."""

    @abstractmethod
    def sync(self) -> None:
        """If the file was created as durable, make what has been written so far survive a power cut."""

    @abstractmethod
    def close(self) -> None:
        """Finish the file."""

    @abstractmethod
    def discard(self) -> None:
        """Stop writing without finishing the file. The caller removes whatever is left of it."""


Answer = TypeVar("Answer")
Fetch = Callable[[int, int], bytes]  # fetch(count, position) returns that many bytes of a file, or fewer at its end


class Store(ABC):
    """Lists, reads and writes the files of one kind of location. Every failure of the store is an OSError."""

    is_local: bool  # its files can be locked, mapped and renamed
    window: int  # the most bytes of a run that are worth reading at a time
    requests_at_once: int  # how many reads are worth having in progress together
    quick_to_scan: int  # how many bytes can be read without a long wait

    def with_retries(self, action: Callable[[], Answer]) -> Answer:
        """Return the result of `action`. A remote store repeats it a few times if it raises a TransientError."""
        return action()

    def unescaped(self, location: str) -> str:
        """Return a location with its names as they would be on disk, for matching and sorting files."""
        return location

    def examine(self, entry: DirectoryEntry) -> DirectoryEntry:
        """Complete an entry that `needs_examining`."""
        return entry

    def pinned_to(self, version: FileVersion) -> "Store":
        """Return a store whose reads fail if a reply shows another version of the file, where replies show one."""
        return self

    @abstractmethod
    def absolute(self, location: str) -> str:
        """Return a form of the location that does not depend on the working directory."""

    @abstractmethod
    def canonical(self, location: str) -> str:
        """Return the one spelling that all locations of this place share, with any symbolic links resolved."""

    @abstractmethod
    def join(self, directory: str, name: str) -> str:
        """Return the location of a name in a directory."""

    @abstractmethod
    def split(self, pattern: str) -> tuple[str, list[str]]:
        """Split a glob into the directory before its first wildcard, and the path components from there on."""

    @abstractmethod
    def look(self, location: str) -> DirectoryEntry:
        """Return the entry of one file or directory. Raise FileNotFoundError if there is none."""

    @abstractmethod
    def entries(self, directory: DirectoryEntry, deep: bool) -> list[DirectoryEntry]:
        """List a directory. `deep` says that all below it is wanted too, which a store may then list at once."""

    @abstractmethod
    def input_file(self, entry: DirectoryEntry, named: bool) -> InputFile | None:
        """Return a file's entry as an input of a job, or None if it is to be left out.

        A pipe or a device is an input only if the user `named` it, and not if a directory or a glob led to it.
        """

    @abstractmethod
    def names_in(self, directory: str) -> list[str]:
        """Return the names in a directory, or an empty list if there is no such directory."""

    @abstractmethod
    def version_of(self, location: str) -> FileVersion:
        """Return a file's current version. Raise FileNotFoundError if there is no such file."""

    @abstractmethod
    def read_range(self, location: str, start: int, end: int, size: int | None = None) -> bytes:
        """Return the bytes from `start` up to `end`.

        Fewer come back only at the end of the file, or if the file is seen not to have the expected `size`.
        """

    @abstractmethod
    def open(self, location: str, size: int, end: int) -> AbstractContextManager[Fetch]:
        """Open a file that should have this size, for many small reads. Nothing is read ahead past `end`."""

    @abstractmethod
    def stream(self, location: str) -> AbstractContextManager[BinaryIO]:
        """Open a file for one read from its start to its true end, whatever size the store gives for it."""

    @abstractmethod
    def create(self, location: str, durable: bool) -> FileWriter:
        """Start a new file. Only a `durable` one is written through to the disk by `FileWriter.sync`."""

    @abstractmethod
    def put(self, location: str, data: bytes) -> None:
        """Write a small file, over any that is there."""

    @abstractmethod
    def link(self, source: str, target: str) -> bool:
        """Give a file a second name in this store, if that needs no copy. Return whether it was done."""

    @abstractmethod
    def move(self, source: str, target: str) -> None:
        """Move a file within this store, over any that is at the target."""

    @abstractmethod
    def delete(self, location: str) -> None:
        """Delete a file, if it exists."""

    @abstractmethod
    def make_directory(self, directory: str) -> None:
        """Make a directory and its parents, unless it exists or the store has no directories."""

    @abstractmethod
    def sync_directory(self, directory: str) -> None:
        """Make the changes to a directory's names survive a power cut."""

    @abstractmethod
    def inherit_access(self, paths: Sequence[str], directory: str, earlier: Sequence[str]) -> None:
        """Give files the group that they would have in `directory`, and no wider access than the `earlier` files."""

    @abstractmethod
    def remove_tree(self, directory: str) -> bool:
        """Remove a directory with all that is in it, and return whether it is gone. This never raises."""
