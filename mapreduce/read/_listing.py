"""Turn a path, directory, glob or URL into the files that it means, in input order."""

import errno
import fnmatch
import os
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator

from .._commit import replacement
from .._fs import files, hidden, names
from .._fs.base import UNNAMED_FOLDERS, DirectoryEntry, InputFile, Store
from .._fs.names import STDIN
from .._threads import overlapped
from ..errors import InputError, redact

SkipFile = Callable[[str, str], object]

_PATIENCE, _PAUSE = 2.0, 0.05  # seconds, for an output that is being published


def find(pattern: str, skip_file: SkipFile | None = None) -> list[InputFile]:
    """Return the files that a pattern means. `skip_file` takes each broken symbolic link, which else is an error."""
    if pattern == STDIN:
        return [InputFile(STDIN, STDIN, None)]
    try:
        for pauses_left in range(round(_PATIENCE / _PAUSE), -1, -1):
            listing = _Listing(files.store_of(pattern), can_wait=pauses_left > 0)
            try:
                found = listing.find(pattern)
                for path, error in sorted(listing.broken_links, key=lambda it: it[0]):
                    if skip_file is None:
                        raise error
                    skip_file(path, redact(f"cannot read {path}: {files.describe(error)}"))
                return found
            except (_Unsettled, FileNotFoundError) as error:
                if isinstance(error, FileNotFoundError) and not listing.has_changed():
                    raise
                time.sleep(_PAUSE)
    except OSError as error:
        advice = _advice_for_data(pattern) if error.errno in (errno.ENOENT, errno.ENAMETOOLONG) else ""
        raise InputError(f"cannot read {error.filename or pattern}: {files.describe(error)}{advice}") from None
    raise InputError(f"{pattern} keeps being replaced; run the job when it is at rest")


def _advice_for_data(pattern: str) -> str:
    """Return advice for a missing input that does not look like a path, and so may have been meant as a record."""
    looks_like_path = " " not in pattern and ("/" in pattern or "." in pattern)
    return "" if looks_like_path else "; if that is data and not a path, use inputs=read.items([...])"


class _Unsettled(Exception):
    """An output is being published."""


class _Listing:
    def __init__(self, store: Store, can_wait: bool) -> None:
        self._store, self._can_wait = store, can_wait
        self._children: dict[str, list[DirectoryEntry]] = {}
        self._markers: list[InputFile] = []  # the _SUCCESS of each output that it has looked into
        self._saw_output = False
        self._examined: dict[str, DirectoryEntry] = {}
        self.broken_links: list[tuple[str, OSError]] = []

    def find(self, pattern: str) -> list[InputFile]:
        store = self._store
        try:
            root, steps = store.look(pattern), list[str]()
        except (FileNotFoundError, NotADirectoryError):
            directory, steps = store.split(pattern)
            if not steps:
                raise
            root = DirectoryEntry(directory, "", store.canonical(directory), is_directory=True)
        if not root.is_directory:
            return self._named(root)
        entries = {entry.real: entry for entry in reversed(list(self._walk(root, steps)))}
        plans = overlapped(lambda entry: self._plan(entry, named=False), entries.values())
        planned = self._without_aliases({real: file for real, file in zip(entries, plans, strict=True) if file})
        start = len(store.join(root.path, "").partition("::")[0])
        below = (file._replace(below=store.spelled_out(file.path[start:].partition("::")[0])) for file in planned)
        found = sorted(below, key=lambda file: store.spelled_out(file.path))
        if self.has_changed():
            raise _Unsettled
        if not found and not self._saw_output and not self.broken_links:
            if steps:
                raise InputError(f"no file matches {pattern}{_advice_for_data(pattern)}")
            raise InputError(f"{pattern} holds no file to read; {hidden.RULE}")
        return found

    def _without_aliases(self, planned: dict[str, InputFile]) -> list[InputFile]:
        """Keep one path for each file that symbolic links lead to: its own if that is listed, or else the first.

        `planned` is keyed by `Entry.real`. Only paths that share an inode are resolved, since that is slow.
        """
        inodes = Counter(file.stamp.inode for file in planned.values() if file.stamp)
        kept, targets = [], set()
        suspects: dict[str, InputFile] = {}
        for real, file in planned.items():
            if file.stamp is None or file.stamp.inode is None or inodes[file.stamp.inode] == 1:
                kept.append(file)
            else:
                suspects[real] = file
        for real, file in sorted(suspects.items(), key=lambda item: item[1].path):
            target = self._store.canonical(file.location)
            if target == real or (target not in suspects and target not in targets):
                kept.append(file)
                targets.add(target)
        return kept

    def _named(self, entry: DirectoryEntry) -> list[InputFile]:
        """A shell's `out/*` also names the markers."""
        if entry.name == names.PUBLISHING:
            raise InputError(f"{os.path.dirname(entry.path)} is being published; name the directory, not its files")
        if (found := self._plan(entry, named=True)) is None:
            return []
        return [] if entry.name == names.SUCCESS and found.stamp is not None and not found.stamp.size else [found]

    def _plan(self, entry: DirectoryEntry, named: bool) -> InputFile | None:
        try:
            return self._store.plan(entry, named)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP) or not os.path.islink(entry.path):
                raise
            self.broken_links.append((entry.path, error))
            return None

    def has_changed(self) -> bool:
        try:
            return any(
                marker.stamp and self._store.stamp(marker.location)[:2] != marker.stamp[:2] for marker in self._markers
            )
        except FileNotFoundError:
            return True

    def _walk(self, root: DirectoryEntry, steps: list[str]) -> Iterator[DirectoryEntry]:
        """Links wait until last, so that a file which has several paths goes by the plain one."""
        waiting, seen = deque([(root, 0)]), set()
        while waiting:
            entry, at = waiting.popleft()
            if not entry.is_directory:
                if at == len(steps):
                    yield entry
            elif (entry.real, at) not in seen:
                seen.add((entry.real, at))
                for child, next_at in self._matches(entry, steps, at):
                    (waiting.append if child.is_link else waiting.appendleft)((child, next_at))

    def _matches(self, directory: DirectoryEntry, steps: list[str], at: int) -> Iterator[tuple[DirectoryEntry, int]]:
        """Past the last step, that is all that the directory shows."""
        step = steps[at] if at < len(steps) else None
        if step in ("", ".", "**"):
            yield directory._replace(is_link=False), at + 1
        if step == "..":
            yield self._store.look(self._store.join(directory.path, step)), at + 1
        elif step not in ("", "."):
            is_recursive = step in (None, "**")
            matched = []
            for child in self._list(directory, deep=is_recursive):
                if child.is_directory and child.name in UNNAMED_FOLDERS:
                    yield child._replace(is_link=True), at
                elif self._is_match(child.name, step):
                    matched.append(child)
            for child in self._examine(matched):
                if step != "**" or child.is_directory:
                    yield child, at if is_recursive else at + 1

    def _is_match(self, name: str, step: str | None) -> bool:
        """Match a name against one step of a glob. A hidden name must be spelled, or at least its leading . or _."""
        spelled = self._store.spelled_out(name)
        if step is None or step == "**":
            return not hidden.is_hidden(spelled)
        if step in (name, spelled):
            return True
        if not (fnmatch.fnmatchcase(name, step) or fnmatch.fnmatchcase(spelled, step)):
            return False
        return not hidden.is_hidden(spelled) or (step[0] in "._" and step[0] == spelled[0])

    def _examine(self, entries: list[DirectoryEntry]) -> list[DirectoryEntry]:
        """Ask the store, once, about each entry that it listed by name alone."""

        def examine(entry: DirectoryEntry) -> DirectoryEntry:
            try:
                return self._store.examine(entry)
            except OSError as error:
                raise InputError(f"cannot read {entry.path}: {files.describe(error)}") from None

        unknown = [entry for entry in entries if entry.needs_examining and entry.path not in self._examined]
        self._examined.update((entry.path, entry) for entry in overlapped(examine, unknown))
        return [self._examined[entry.path] if entry.needs_examining else entry for entry in entries]

    def _list(self, directory: DirectoryEntry, deep: bool) -> list[DirectoryEntry]:
        if directory.path not in self._children:
            children = directory.children or self._store.entries(directory, deep)
            by_name = {child.name: child for child in children}
            if names.PUBLISHING in by_name and (parts := self._committed(directory, by_name)) is not None:
                children = parts
            elif names.SUCCESS in by_name and (marker := self._store.plan(by_name[names.SUCCESS], named=False)):
                self._markers.append(marker)
            self._saw_output |= names.SUCCESS in by_name or names.PUBLISHING in by_name
            self._children[directory.path] = sorted(children, key=lambda child: child.name)
        return self._children[directory.path]

    def _committed(self, directory: DirectoryEntry, by_name: dict[str, DirectoryEntry]) -> list[DirectoryEntry] | None:
        """The parts of an output whose job was killed after its commit."""
        pending = replacement.pending(directory.path)
        if pending is None and names.SUCCESS in by_name:
            return None
        if self._can_wait:
            raise _Unsettled
        if pending is None:
            raise InputError(f"{directory.path} is the output of a job that did not finish; run that job again")
        return self._tree(directory.path, replacement.whereabouts(directory.path, pending))

    def _tree(self, directory: str, places: dict[str, str]) -> list[DirectoryEntry]:
        """`places` is by the path below the directory."""
        entries, folders = [], dict[str, dict[str, str]]()
        for relative, place in places.items():
            name, slash, rest = relative.partition("/")
            if slash:
                folders.setdefault(name, {})[rest] = place
            else:
                path = self._store.join(directory, name)
                entries.append(DirectoryEntry(path, name, path, False, kept_at=place, needs_examining=True))
        for name, inside in folders.items():
            path = self._store.join(directory, name)
            entries.append(DirectoryEntry(path, name, path, is_directory=True, children=self._tree(path, inside)))
        return entries
