"""Commit all of a job's outputs, or none.

One move commits one output: the move of a file, of a new directory, or of a directory's `_PUBLISHING` (see
`replacement.py`), from its staging directory to its target. The job holds the locks of all targets meanwhile.

Each move is atomic. Several need a journal, which lists them. A copy of it goes into each staging directory, and the
copy in the first move's directory, the *decision*, goes last.

- If a move fails, the job undoes those that it has made, and removes the decision. Its failure then changes nothing.
- If the job is killed after the decision, its moves are still due, and `recovery.py` makes them.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from .._fs import files, names
from ..errors import StorageError
from . import journal
from .journal import Move

_FAILURES = (OSError, StorageError)


class _Step:
    """Makes one move of the running job, and keeps what it takes to undo it."""

    def __init__(self, source: str, target: str) -> None:
        self.move = Move(source, target, journal.output_version(target))
        self._store = files.store_of(target)
        self._is_begun = False
        self._replaced = journal.file_version(target)
        self._backup = names.probe(self.move.staging)
        self._can_be_undone = self._replaced is None or self._store.link(target, self._backup)

    def rank(self) -> tuple[bool, bool]:
        """Return the key that orders the steps: a new directory first, and what cannot be undone last.

        A directory cannot be renamed over another job's, which stops the second of two jobs even without locks.
        """
        return not self._can_be_undone, not os.path.isdir(self.move.source)

    def _is_made(self) -> bool:
        return self._is_begun and files.size_of(self.move.source) is None

    def make(self) -> None:
        """Make the move. If an earlier call made it and then failed, only make it durable."""
        if self._is_made():
            self._store.sync_directory(os.path.dirname(self.move.target))
        else:
            self._is_begun = True
            self.move.make()

    def undo(self) -> None:
        """Put the source and the target back, whether the move was made, half made or not begun."""
        source, target, _ = self.move
        if self._is_made():
            if self._replaced is None:
                files.move_atomically(target, source)
            elif self._can_be_undone and self._store.link(target, source):
                self._store.move(self._backup, target)
            else:
                raise OSError(f"the earlier {target} is gone")
            with suppress(OSError):  # this may be what failed
                self._store.sync_directory(os.path.dirname(target))
        elif self._is_begun and not self._store.is_local:  # there, a move is a copy and then a deletion
            if self._replaced is None:
                self._store.delete(target)
            elif journal.file_version(target) != self._replaced:
                raise OSError(f"the earlier {target} is gone")


def commit(sources_and_targets: Iterable[tuple[str, str]], complete: Callable[[], object]) -> None:
    """Make the moves, and then call `complete`, which must be safe to repeat. The caller holds the targets' locks."""
    steps = sorted((_Step(source, target) for source, target in sources_and_targets), key=_Step.rank)
    # The decision goes to a URL if there is one, since other machines can see it there.
    moves = sorted((step.move for step in steps), key=lambda move: move.is_local)
    decision = journal.decision_of(moves) if len(moves) > 1 else None
    for move in moves[1:]:
        journal.write(move.staging, moves)

    def make_moves() -> None:
        if decision is not None:
            journal.write(moves[0].staging, moves)
        for step in steps:
            step.make()

    try:
        make_moves()
    except _FAILURES:
        if _roll_back(steps, decision):
            raise
        _try_again(make_moves, moves)
    if decision is not None:
        files.remove(decision)  # if it stays, it asks for nothing: its sources are gone
    try:
        complete()
    except _FAILURES:
        _try_again(complete, moves)


def _roll_back(steps: Sequence[_Step], decision: str | None) -> bool:
    """Undo the steps, and return whether that worked. The decision goes last, so a kill here is like any other."""
    try:
        for step in reversed(steps):
            step.undo()
        if decision is not None:
            store = files.store_of(decision)
            store.delete(decision)
            with suppress(OSError):
                store.sync_directory(os.path.dirname(decision))
    except _FAILURES:
        return False
    return True


def _try_again(action: Callable[[], object], moves: Sequence[Move]) -> None:
    """Repeat a part of a commit that cannot be undone. If it fails again, raise a StorageError that says so."""
    try:
        action()
    except _FAILURES as error:
        outputs = " and ".join(journal.output_of(move.target) for move in moves)
        raise StorageError(
            f"the commit of {outputs} was interrupted, and could be neither finished nor undone: "
            f"{files.describe(error).rstrip('.')}. As after a kill, jobs read either the old output or the new one. "
            "When the store works again, repeat the job. If it has no `overwrite`, it needs that"
        ) from None
