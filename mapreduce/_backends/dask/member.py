"""What the caller knows of one Dask worker during a job."""

from distributed import Future

from ..._plan.messages import Assignment, Attempt


class ClusterMember:
    """Holds the state of a Dask worker that has been invited to a job. Each of its threads can run one attempt."""

    def __init__(self, join_future: Future, machine: str, numbers: list[int]) -> None:
        self.join_future = join_future  # of `host.join`; the worker leaves the job when this is released
        self.machine = machine
        self.numbers = numbers  # of its worker processes, which are unique on its machine
        self.threads = len(numbers)
        self.has_joined = False
        self.has_refused = False  # it failed the checks of `host.join`
        self.is_responsive = True
        self.is_paused = False  # by Dask, for lack of memory: what it has begun goes on, and nothing else starts
        self.last_heartbeat: float | None = None  # by the Dask scheduler's clock
        self.last_heard = 0.0  # when that last changed, by the job's clock
        self.attempts: dict[Attempt, int | None] = {}  # the reader of each attempt that it has been given
        self.idle_readers: list[int | None] = [None] * self.threads  # the reader that each idle thread last had

    def is_usable(self) -> bool:
        """Return whether it can start attempts, or may be able to once it has joined."""
        return self.is_responsive and not self.is_paused and not self.has_refused

    def is_ready(self) -> bool:
        """Return whether it can start attempts now."""
        return self.has_joined and self.is_responsive and not self.is_paused

    def is_joining(self) -> bool:
        """Return whether its answer to the invitation is still awaited."""
        return self.is_usable() and not self.has_joined

    def occupy_thread(self, last_reader: int | None, assignment: Assignment) -> None:
        """Record that an assignment has gone to the idle thread that last had this reader."""
        self.idle_readers.remove(last_reader)
        self.attempts[assignment.attempt] = assignment.reader

    def free_thread(self, attempt: Attempt) -> None:
        """Record that an attempt has ended."""
        self.idle_readers.append(self.attempts.pop(attempt))
