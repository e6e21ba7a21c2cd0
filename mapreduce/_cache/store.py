"""The directory behind `cache` and `resume`. docs/formats.md gives its format.

Nothing in it changes in place. A file appears whole, by a link or a rename, and a job links what it reuses into a
directory of its own. So jobs need no lock, and the worst that a kill or a removal can cause is a miss. Only
`imap`'s journals grow, and `item_journal` has the same outcome for them.
"""

import json
import os
import re
import zlib
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from .._fs import files, names
from .._fs.local import LOCAL, is_own_directory
from .._os import stdio
from .._os.cleanup.scratch import Scratch, sweep
from .._os.locks import try_lock
from ..errors import StorageError

FORMAT = 3
TASK, LOG, JOB, INPUTS = ".task", ".log", ".job", ".inputs"  # the kinds of records
ITEMS = ".items"  # a journal of `imap`'s results
_OURS = re.compile(r"[0-9a-f]{64}(-\d+)?\.(task|log|job|inputs|items|run|result|part|draft|stdout)")
_OF_FORMAT_1 = re.compile(r"(map|reduce)-\d+-\d+-[0-9a-f]{16}\.\w+|(manifest|bundle|probe|job)-[0-9a-f]{16}")
_FORMAT_FILE, _KEPT = "format", "kept"


class StoredFile(NamedTuple):
    """A record, or a file of a task, in the store."""

    name: str
    size: int
    written: float


class CacheStore:
    """Reads, writes and removes the files of a store."""

    def __init__(self, directory: str, option: str) -> None:
        """`option` is "cache" or "resume". Nothing is made until `open`."""
        self.directory, self.option = directory, option
        self._root = names.join(directory, names.RESUME_DIR if option == "resume" else names.CACHE_DIR)
        self._kept = names.join(self._root, _KEPT)
        self._lock: int | None = None
        self.workplace = ""  # the directory for this job's own files

    def exists(self) -> bool:
        """Return whether the store exists. Raise if it is another user's, or from a newer version."""
        try:
            status = os.lstat(self._root)
        except FileNotFoundError:
            return False
        if not is_own_directory(self._root):  # it holds pickles, which run code
            raise StorageError(
                f"{self._root} belongs to another user, or is a link; give `{self.option}` a directory of your own"
            )
        if status.st_mode & 0o077:
            with suppress(OSError):  # some file systems have no modes
                os.chmod(self._root, 0o700)
        if (self._format() or FORMAT) > FORMAT:
            raise StorageError(f"{self._root} is from a newer mapreduce; upgrade to use it")
        return True

    def _format(self) -> int | None:
        with suppress(FileNotFoundError, ValueError):
            return int(files.read_whole(names.join(self._root, _FORMAT_FILE)))
        return None

    def open(self) -> Scratch:
        """Make the store if need be, emptying one of an older format. Return a new directory for the job's files."""
        with files.writing_to(self.directory, self.option):
            os.makedirs(self._root, 0o700, exist_ok=True)
            self.exists()
            if self.option == "resume":  # which is emptied when a job succeeds
                self._lock = try_lock(names.join(self._root, names.LOCK), create=True)
                if self._lock is None:
                    raise StorageError(f"another job is using the resume directory {self.directory}")
                self._remove_format_1()
            os.makedirs(self._kept, exist_ok=True)
            earlier_format = self._format()
            if earlier_format != FORMAT:
                if earlier_format is not None:  # its tasks were kept on guesses about what they had read
                    self._say_starting_over()
                    self.clear()
                LOCAL.put(names.join(self._root, _FORMAT_FILE), b"%d\n" % FORMAT)
        scratch = Scratch(self._root, self.option)
        self.workplace = scratch.path
        return scratch

    def _say_starting_over(self) -> None:
        stdio.say(f"starting over, since the state in {self.directory} is from a version that recorded too little")

    def _remove_format_1(self) -> None:
        journal, directory = names.join(self._root, "journal"), names.join(self._root, "files")
        if os.path.exists(journal):
            self._say_starting_over()
            files.remove_many(
                [names.join(directory, name) for name in LOCAL.names_in(directory) if _OF_FORMAT_1.fullmatch(name)]
            )
            with suppress(OSError):
                os.rmdir(directory)
            files.remove_many([journal + ".new", journal])

    def path_of(self, name: str) -> str:
        """Return the path of a file in the store."""
        return names.join(self._kept, name)

    def get(self, name: str) -> Any:
        """Return a record's JSON value: None if it is missing, and False if it is damaged."""
        try:
            line = files.read_whole(self.path_of(name))
        except FileNotFoundError:
            return None
        except OSError:
            return False
        text = line[9:-1]
        if line != _with_checksum(name, text):
            return False
        return json.loads(text)

    def put(self, name: str, record: object) -> None:
        """Write a record as JSON, in place of any with that name."""
        is_synced = self.option == "resume"  # to a cache, a record that a power cut takes is only a miss
        staged = names.probe(self.workplace)
        with files.creating(staged, self.option, is_synced) as file:
            file.write(_with_checksum(name, json.dumps(record).encode()))
        with files.writing_to(self.directory, self.option):
            LOCAL.move(staged, self.path_of(name))
            if is_synced:
                LOCAL.sync_directory(self._kept)

    def remove(self, to_remove: Iterable[str]) -> None:
        """Remove files from the store. A name that cannot be one of ours is ignored."""
        files.remove_many([self.path_of(name) for name in to_remove if _OURS.fullmatch(name)])

    def names(self, kind: str = "") -> list[str]:
        """Return the names of the store's files, or of its records of one kind."""
        return [name for name in LOCAL.names_in(self._kept) if name.endswith(kind) and _OURS.fullmatch(name)]

    def stored_files(self) -> list[StoredFile]:
        """Return the name, size and time of each file."""
        stored = []
        for name in self.names():
            with suppress(OSError):
                status = os.lstat(self.path_of(name))
                stored.append(StoredFile(name, status.st_size, status.st_mtime))
        return stored

    def clear(self) -> None:
        """Remove all stored work. Jobs that are running go on, since they have links to what they use."""
        self.remove(self.names())
        sweep(self._root, reachable=self._root)

    def demolish(self) -> None:
        """Remove the store itself. Only the job that has the lock may call this, once its own directory has gone."""
        self.clear()
        files.remove_many([names.join(self._root, name) for name in (_FORMAT_FILE, names.LOCK)])
        with suppress(OSError):
            os.rmdir(self._kept)
            os.rmdir(self._root)

    def release(self) -> None:
        """Give up the lock of a resume directory."""
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None


def _with_checksum(name: str, text: bytes) -> bytes:
    """Return a record's line, which starts with a checksum.

    It covers the name and the format, and so catches a record of another place or version.
    """
    return b"%08x %s\n" % (zlib.crc32(text, zlib.crc32(name.encode(), FORMAT)), text)
