"""What the rest of the package needs from a backend."""

import os
from collections.abc import Callable
from typing import NamedTuple

from .. import _machine
from .._job import Job, Workspace
from .._messages import Assignment, Attempt, Capacity, Event, Piece
from .._shuffle.classes import ClassTable
from .._storage import files, names


class Launch(NamedTuple):
    """A planned job, ready to be sent to workers."""

    job: Job
    classes: ClassTable
    workspace: Workspace
    payload: bytes  # two pickles: the job, and then what `Shipment.seal` adds
    imported_names: Callable[[], set[str]]
    inputs: list[Piece]
    local_dir: str  # scratch space on this machine
    token: str  # marks the job's processes


class Backend:
    pickles = True

    def __init__(self, n_mappers: int | None) -> None:
        self.n_mappers = n_mappers or self.default_size()
        self.capacity = Capacity(self.n_mappers, max(self.n_mappers, self.default_size()))

    def default_size(self) -> int:
        return _machine.usable_cores()

    def default_memory(self) -> int:
        """A quarter leaves room for user code, and for the page cache that holds the runs."""
        return _machine.usable_memory() // 4

    def open(self, launch: Launch) -> None:
        raise NotImplementedError

    def start(self, assignment: Assignment) -> None:
        raise NotImplementedError

    def stop(self, attempt: Attempt) -> None:
        raise NotImplementedError

    def poll(self, timeout: float) -> list[Event]:
        raise NotImplementedError

    def close(self) -> None:
        """When this returns, no attempt is writing any more."""


def nameless_file(directory: str) -> int:
    """A descriptor, opened to append, of a file that goes when it is closed."""
    path = names.probe(directory)
    with files.writing_to(directory, "tmp_dir"):
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL | os.O_APPEND, 0o600)
        os.unlink(path)
    return descriptor
