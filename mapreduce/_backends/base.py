"""What the rest of the package needs from a backend."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, NamedTuple

from .._os import machine
from .._os.cleanup.janitor import Janitor
from .._plan.job import Job, Workspace
from .._plan.messages import Assignment, Attempt, Event

if TYPE_CHECKING:
    from .._serialize.bundling import Bundle


class Launch(NamedTuple):
    """A planned job, ready to be sent to workers."""

    job: Job
    bundle: "Bundle"
    workspace: Workspace
    workers: int  # the most that will be busy at once
    inputs: list[str]  # the locations of files
    local_dir: str  # scratch space on this machine
    janitor: Janitor


class Backend(ABC):
    """One job's use of some workers."""

    in_caller = False  # so nothing travels
    is_lasting = False  # its workers have had other jobs, or may have
    janitor: Janitor | None = None  # if it has one that serves its jobs too

    def size(self) -> int:
        """The default number of mappers."""
        return machine.usable_cores()

    def most_workers(self, n_mappers: int) -> int:
        return max(n_mappers, self.size())

    def default_memory(self) -> int:
        """A quarter leaves room for user code, and for the page cache that holds the runs."""
        return machine.usable_memory() // 4

    def changes(self, reads: list[tuple[str, ...]]) -> list[str]:
        """For each, a phrase if workers would not find it as it was."""
        from .._cache.tracking import dependencies

        return dependencies.changes(reads)

    def expect(self, workers: int, most: int, janitor: Janitor) -> None:  # noqa: B027
        """A job that is still being planned will need so many, of its `most`."""

    def want(self, workers: int) -> None:  # noqa: B027
        """So many could be kept busy now, or by the reduces."""

    @abstractmethod
    def open(self, launch: Launch) -> None: ...

    @abstractmethod
    def start(self, assignment: Assignment) -> None: ...

    @abstractmethod
    def stop(self, attempt: Attempt) -> None: ...

    @abstractmethod
    def poll(self, timeout: float) -> list[Event]:
        """Nothing is started until this has given a Capacity."""

    @abstractmethod
    def close(self, failed: bool) -> None:
        """When this returns, no attempt is writing any more. It may come without `open`."""


def scheduling_cost(reader: int | None, assignment: Assignment) -> int:
    """Of an idle worker whose last assignment had this reader. One that is taken from a reader costs it its place."""
    return 0 if reader == assignment.reader else 1 if reader is None else 2
