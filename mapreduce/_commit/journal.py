"""Write and read the journal, which lists the moves that commit a job's outputs. `protocol.py` explains its use."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from .._fs import files, masked_urls, names
from .._fs.base import FileVersion
from . import replacement


class Move(NamedTuple):
    """Describes the rename that commits one output, from its staging directory to its target."""

    source: str
    target: str
    replaced_version: str | None = None  # the `output_version` before the commit; None in the journals of 0.2.0

    @property
    def staging(self) -> str:
        return os.path.dirname(self.source)

    @property
    def is_local(self) -> bool:
        return files.store_of(self.target).is_local

    def make(self) -> None:
        """Make the move, durably."""
        files.move_atomically(self.source, self.target)
        files.store_of(self.target).sync_directory(os.path.dirname(self.target))


def output_of(target: str) -> str:
    """Return the file or directory that a move to `target` commits."""
    return target.removesuffix(f"/{names.PUBLISHING}")


def file_version(location: str) -> FileVersion | None:
    """Return a file's version, or None if there is no such file."""
    try:
        return files.version_of(location)
    except (FileNotFoundError, NotADirectoryError):
        return None


def output_version(target: str) -> str:
    """Return text that changes when a job writes this output. It is empty while there is no whole output."""
    output = output_of(target)
    is_directory = output != target or (files.store_of(target).is_local and os.path.isdir(output))
    current = file_version(names.join(output, names.SUCCESS) if is_directory else output)
    if current is None:
        return ""
    return f"{current.size} {current.version}"


def decision_of(moves: Sequence[Move]) -> str:
    """Return the location of the decision: the copy of the journal whose presence makes the moves due."""
    return names.join(moves[0].staging, names.JOURNAL)


def write(staging: str, moves: Sequence[Move]) -> None:
    """Put a copy of the journal in a staging directory, atomically and durably, with no login in its URLs."""
    rows = [(masked_urls.mask(source), masked_urls.mask(target), version) for source, target, version in moves]
    Move(replacement.write_json(staging, rows), names.join(staging, names.JOURNAL)).make()
    files.store_of(staging).sync_directory(os.path.dirname(staging))


def read(staging: str) -> list[Move]:
    """Return the moves in a staging directory's journal, with their URLs still masked. Empty if there is none."""
    try:
        text = files.read_whole(names.join(staging, names.JOURNAL))
    except (FileNotFoundError, NotADirectoryError):
        return []
    import json

    try:
        moves = [Move(*row) for row in json.loads(text)]
        return moves if all(map(_leaves_staging, moves)) else []
    except (ValueError, TypeError):
        return []


def is_decided(moves: Sequence[Move]) -> bool:
    """Return whether the moves that `read` gave are due."""
    return bool(moves) and files.size_of(masked_urls.unmask(decision_of(moves))) is not None


def _leaves_staging(move: Move) -> bool:
    """Return whether a move is one that a job could make: out of a staging directory, to a place beside that."""
    parent, name = os.path.split(move.staging)
    return names.is_staging(name) and parent == os.path.dirname(move.target)
