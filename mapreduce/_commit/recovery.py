"""Finish the commits of jobs that were killed.

A job that locks an output first makes any move to it that is still due, so it sees the killed job as having succeeded.
Whoever removes a staging directory first makes all the moves of its journal.

A later job may be unable to read the journal, as when it is another user's. So a move is dropped if its output has
been written since the journal was.
"""

import errno
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from .._fs import files, local, names
from .._fs.masked_urls import unmask
from ..errors import StorageError
from . import journal, output_locks, replacement
from .journal import Move


@contextmanager
def exclusive_access(targets: Collection[str]) -> Iterator[None]:
    """Keep other jobs from committing to these targets, once the moves that are due to them have been made.

    Make and remove no staging directory inside the block, since that may need the same locks.
    """
    with output_locks.locking(targets):
        for target in targets:
            for move in _due_to(target):
                _redo(move)
        yield


def settle(staging: str) -> bool:
    """Finish any commit that needs this directory, whose job has ended. Return whether it may be removed."""
    if not names.is_staging(os.path.basename(staging)):
        return True
    stagings = {staging}
    try:
        masked = journal.read(staging)
        if journal.is_decided(masked):
            moves = [Move(unmask(source), unmask(target), version) for source, target, version in masked]
            for move in moves:
                with output_locks.locking([move.target]):
                    _redo(move)
                stagings.add(move.staging)
            files.remove(journal.decision_of(moves))
        for directory in stagings:
            _finish_replacement(*os.path.split(directory))
    except (OSError, StorageError):
        return False
    return True


def _due_to(target: str) -> Iterator[Move]:
    """Yield the decided moves to the output of `target`. Its lock is held, so their jobs have ended."""
    output = journal.output_of(target)
    is_local = files.store_of(target).is_local
    parents = {}  # where such a move's staging directory may be, and the name of its target there
    if output != target:
        parents[output] = names.PUBLISHING
    if is_local:  # what lies beside a URL may be too much to list
        parents[os.path.dirname(output)] = os.path.basename(output)
    for parent, name in parents.items():
        for staging in _stagings_in(parent):
            try:
                move = _decided_move(staging, name)
            except (OSError, StorageError):
                if not is_local:
                    raise
                continue  # the output's new version will make that move void
            if move is not None:
                yield move


def _stagings_in(directory: str) -> list[str]:
    """List the staging directories whose journals can be trusted, which locally means this user's."""
    store = files.store_of(directory)
    with suppress(NotADirectoryError, PermissionError):
        paths = [names.join(directory, name) for name in store.names_in(directory) if names.is_staging(name)]
        return [path for path in paths if not store.is_local or local.is_own_directory(path)]
    return []


def _decided_move(staging: str, target_name: str) -> Move | None:
    """Return the move out of `staging`, if it is due and its target has this name."""
    moves = journal.read(staging)
    parent, staging_name = os.path.split(staging)
    for move in moves:
        is_ours = os.path.basename(move.staging) == staging_name and os.path.basename(move.target) == target_name
        may_be_redacted = move.replaced_version is None and not move.is_local  # 0.2.0 wrote `***` for any login
        if is_ours and not may_be_redacted and journal.is_decided(moves):
            source = names.join(staging, os.path.basename(move.source))
            return move._replace(source=source, target=names.join(parent, target_name))
    return None


def _redo(move: Move) -> None:
    """Make a move, unless it has been made, or another job has written its output since."""
    if files.size_of(move.source) is None:
        return
    if move.replaced_version is not None and journal.output_version(move.target) not in ("", move.replaced_version):
        return
    if _has_later_commit(move):
        return
    try:
        move.make()
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):  # something else has filled the directory since
            raise


def _has_later_commit(move: Move) -> bool:
    """Return whether the move's target is the `_PUBLISHING` of another job, which has yet to move its parts."""
    directory, name = os.path.split(move.target)
    pending = replacement.pending(directory) if name == names.PUBLISHING else None
    return pending is not None and pending.staging != os.path.basename(move.staging)


def _finish_replacement(directory: str, staging_name: str) -> None:
    """Move a directory's new parts into place, if its `_PUBLISHING` says that they wait in this staging directory."""
    if replacement.pending(directory):
        with output_locks.locking([names.join(directory, names.PUBLISHING)]):
            pending = replacement.pending(directory)
            if pending is not None and pending.staging == staging_name:
                replacement.complete(directory, pending)
