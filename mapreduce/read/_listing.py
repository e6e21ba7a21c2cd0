"""Turn a path, directory, glob or URL into the files that it means, in input order."""

import errno
import fnmatch
import os
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator

from .._fs import files, hidden, names
from .._fs.base import UNNAMED_FOLDERS, DirectoryEntry, InputFile, Store
from .._fs.names import STDIN
from .._threads import overlapped
from ..errors import InputError, redact
from ._output_watch import OutputWatch, Unsettled

SkipFile = Callable[[str, str], object]  # takes a file's path, and the reason why it cannot be read

_PATIENCE = 2.0  # seconds to wait for an output that is being published
_PAUSE = 0.05  # seconds between listings of it


def find(pattern: str, skip_file: SkipFile | None = None) -> list[InputFile]:
    """Return the files that a pattern means, and raise InputError if it cannot be listed.

    A broken symbolic link is passed to `skip_file`, and is an error if that is None. If another job is publishing an
    output that the pattern covers, this waits and lists again, so that it never mixes old parts with new ones.
    """
    if pattern == STDIN:
        return [InputFile(STDIN, STDIN, None)]
    try:
        for pauses_left in range(round(_PATIENCE / _PAUSE), -1, -1):
            listing = _Listing(files.store_of(pattern), can_wait=pauses_left > 0)
            try:
                inputs = listing.find(pattern)
                for path, error in sorted(listing.broken_links, key=lambda link: link[0]):
                    if skip_file is None:
                        raise error
                    skip_file(path, redact(f"cannot read {path}: {files.describe(error)}"))
                return inputs
            except (Unsettled, FileNotFoundError) as error:
                if isinstance(error, FileNotFoundError) and not listing.outputs.has_changed():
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


class _Listing:
    """Makes one attempt to list a pattern. With `can_wait`, it gives up at an output that is being published."""

    def __init__(self, store: Store, can_wait: bool) -> None:
        self._store = store
        self.outputs = OutputWatch(store, can_wait)
        self._children: dict[str, list[DirectoryEntry]] = {}  # of each directory listed so far, by its path
        self._examined: dict[str, DirectoryEntry] = {}
        self.broken_links: list[tuple[str, OSError]] = []

    def find(self, pattern: str) -> list[InputFile]:
        """Return the pattern's files in order. It is taken as a glob only if nothing has that very name."""
        store = self._store
        steps: list[str] = []
        try:
            root = store.look(pattern)
        except (FileNotFoundError, NotADirectoryError):
            directory, steps = store.split(pattern)
            if not self.outputs.look_above(directory) and not steps:  # a commit may have yet to make the folder
                raise
            root = DirectoryEntry(directory, "", store.canonical(directory), is_directory=True)
        else:
            if not root.is_directory:
                return self._named_file(root)
            self.outputs.look_above(root.path)
        inputs = self._files_below(root, steps)
        if self.outputs.has_changed():
            raise Unsettled
        if not inputs and not self.outputs.saw_output and not self.broken_links:
            if steps:
                raise InputError(f"no file matches {pattern}{_advice_for_data(pattern)}")
            raise InputError(f"{pattern} holds no file to read; {hidden.RULE}")
        return inputs

    def _files_below(self, root: DirectoryEntry, steps: list[str]) -> list[InputFile]:
        """Return the files that a glob's steps match below a directory, each once, sorted by path."""
        store = self._store
        # Reversed, so that of several paths to a file, the first that the walk gave is kept.
        entries = {entry.identity: entry for entry in reversed(list(self._walk(root, steps)))}
        inputs = overlapped(lambda entry: self._input_file(entry, named=False), entries.values())
        by_identity = {identity: file for identity, file in zip(entries, inputs, strict=True) if file}
        # In an archive, a path is followed by "::" and the archive's URL.
        start = len(store.join(root.path, "").partition("::")[0])
        with_relative_paths = (
            file._replace(below=store.unescaped(file.path[start:].partition("::")[0]))
            for file in self._without_aliases(by_identity)
        )
        return sorted(with_relative_paths, key=lambda file: store.unescaped(file.path))

    def _without_aliases(self, by_identity: dict[str, InputFile]) -> list[InputFile]:
        """Keep one path for each file that symbolic links lead to: its own if that is listed, or else the first.

        Only paths that share an inode are resolved, since that is slow.
        """
        inodes = Counter(file.stamp.inode for file in by_identity.values() if file.stamp)
        kept = []
        suspects: dict[str, InputFile] = {}
        for identity, file in by_identity.items():
            if file.stamp is None or file.stamp.inode is None or inodes[file.stamp.inode] == 1:
                kept.append(file)
            else:
                suspects[identity] = file
        targets = set()
        for identity, file in sorted(suspects.items(), key=lambda item: item[1].path):
            target = self._store.canonical(file.location)
            if target == identity or (target not in suspects and target not in targets):
                kept.append(file)
                targets.add(target)
        return kept

    def _named_file(self, entry: DirectoryEntry) -> list[InputFile]:
        """Return a file that the user named, unless it is an output's marker, which a shell's `out/*` also names."""
        if entry.name == names.PUBLISHING:
            raise InputError(f"{os.path.dirname(entry.path)} is being published; name the directory, not its files")
        file = self._input_file(entry, named=True)
        if file is None:
            return []
        if entry.name == names.SUCCESS and file.stamp is not None and not file.stamp.size:
            return []
        return [file]

    def _input_file(self, entry: DirectoryEntry, named: bool) -> InputFile | None:
        """Return an entry as an input, or None if it is left out. A broken link is noted in `broken_links`."""
        try:
            return self._store.input_file(entry, named)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP) or not os.path.islink(entry.path):
                raise
            self.broken_links.append((entry.path, error))
            return None

    def _walk(self, root: DirectoryEntry, steps: list[str]) -> Iterator[DirectoryEntry]:
        """Yield the files below `root` that a glob's steps match, with all files in the directories that they match.

        Links are followed last, so that a file which has several paths comes first by the one without links.
        """
        waiting = deque([(root, 0)])  # each entry, with the index of the step to match below it
        seen = set()
        while waiting:
            entry, index = waiting.popleft()
            if not entry.is_directory:
                if index == len(steps):
                    yield entry
            elif (entry.identity, index) not in seen:
                seen.add((entry.identity, index))
                for child, next_index in self._matches(entry, steps, index):
                    if child.is_link:
                        waiting.append((child, next_index))
                    else:
                        waiting.appendleft((child, next_index))

    def _matches(self, directory: DirectoryEntry, steps: list[str], index: int) -> Iterator[tuple[DirectoryEntry, int]]:
        """Yield what one step matches in a directory, each with the index of the step to match next.

        Past the last step, everything matches that is not hidden.
        """
        step = steps[index] if index < len(steps) else None
        if step in ("", ".", "**"):
            yield directory._replace(is_link=False), index + 1
        if step == "..":
            yield self._store.look(self._store.join(directory.path, step)), index + 1
        elif step not in ("", "."):
            is_recursive = step in (None, "**")
            next_index = index if is_recursive else index + 1
            matched = []
            for child in self._list(directory, deep=is_recursive):
                if child.is_directory and child.name in UNNAMED_FOLDERS:
                    yield child._replace(is_link=True), index
                elif self._is_match(child.name, step):
                    matched.append(child)
            for child in self._examine(matched):
                if step != "**" or child.is_directory:
                    yield child, next_index

    def _is_match(self, name: str, step: str | None) -> bool:
        """Match a name against one step of a glob. A hidden name must be spelled, or at least its leading . or _."""
        spelled = self._store.unescaped(name)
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
        """Return a directory's entries by name. An output that is half published shows as it will be."""
        if directory.path not in self._children:
            listed = directory.children or self._store.entries(directory, deep)
            children = self.outputs.committed_entries(directory, listed)
            self._children[directory.path] = sorted(children, key=lambda child: child.name)
        return self._children[directory.path]
