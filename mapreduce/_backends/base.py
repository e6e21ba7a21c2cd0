"""The interface that every backend implements."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, NamedTuple

from .._os import machine
from .._os.cleanup.janitor import Janitor
from .._plan.job import Job, Workspace
from .._plan.messages import Assignment, Attempt, Event

if TYPE_CHECKING:
    from .._serialize.bundling import Bundle


class Launch(NamedTuple):
    """Holds a planned job, ready to be sent to workers."""

    job: Job
    bundle: "Bundle"
    workspace: Workspace
    workers: int  # the most that will be busy at once
    inputs: list[str]  # the locations of the input files
    local_dir: str  # scratch space on this machine
    janitor: Janitor


class Backend(ABC):
    """Runs the attempts of one job on some workers, and reports what happens to them as events.

    The driver asks for the backend's size while it plans the job, and then calls `open`. The coordinator calls `want`,
    `poll`, `start` and `stop` in a loop. `close` comes last. A backend never retries an attempt that has started:
    that is the scheduler's decision.
    """

    in_caller = False  # whether attempts run in the caller's process, so that the job need not be pickled
    is_persistent = False  # whether its workers outlive a job, and so may have run others before this one
    janitor: Janitor | None = None  # the janitor of such workers, which also cleans up after their jobs
    start_cost = 0.001  # about how many seconds a worker is idle between two attempts

    def size(self) -> int:
        """Return the default number of mappers."""
        return machine.usable_cores()

    def max_workers(self, n_mappers: int) -> int:
        """Return the most workers that a job with this many mappers can have."""
        return max(n_mappers, self.size())

    def default_memory(self) -> int:
        """Return the default memory budget of all workers together, in bytes.

        A quarter of the machine's memory leaves room for user code, and for the page cache that holds the runs.
        """
        return machine.usable_memory() // 4

    def changes(self, reads: list[tuple[str, ...]]) -> list[str]:
        """Check the dependencies of cached tasks, as workers would see them now.

        The result has a phrase that names each dependency that has changed, and an empty string for each other one.
        """
        from .._cache.tracking import dependencies

        return dependencies.changes(reads)

    def expect(self, workers: int, most: int, janitor: Janitor) -> None:  # noqa: B027
        """Take a hint that a job which is still being planned will need `workers` workers, and at most `most`."""

    def want(self, workers: int) -> None:  # noqa: B027
        """Take a hint that the job could keep this many workers busy, now or in its reduce stage."""

    def wake(self) -> None:  # noqa: B027
        """Make the current or next call of `poll` return at once. Any thread may call this, at any time."""

    @abstractmethod
    def open(self, launch: Launch) -> None:
        """Get ready to run the attempts of this job."""

    @abstractmethod
    def start(self, assignment: Assignment) -> None:
        """Give an attempt to an idle worker, without waiting for it to run."""

    @abstractmethod
    def stop(self, attempt: Attempt) -> None:
        """Abandon an attempt, if it is still waiting or running."""

    @abstractmethod
    def poll(self, timeout: float) -> list[Event]:
        """Return the events since the last call, waiting up to `timeout` seconds for one.

        The coordinator starts no attempt until this has returned a `Capacity`.
        """

    @abstractmethod
    def close(self, failed: bool) -> None:
        """End the job's use of the workers, and return once no attempt is writing any more.

        This may be called even if `open` was not.
        """


def scheduling_cost(reader: int | None, assignment: Assignment) -> int:
    """Return the cost of giving an assignment to an idle worker whose last assignment had `reader`.

    A reader is an open stream on a file that can be read only from its start. The worker that already has the
    assignment's reader is the cheapest. One that has another reader costs the most, since that reader would lose its
    position in its file.
    """
    if reader == assignment.reader:
        return 0
    if reader is None:
        return 1
    return 2
