"""What passes between coordinator, backend and workers: paths and offsets, and records only for `imap`."""

from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from .._encoding.runfile import Run
from .._shuffle.ranges import EVERYTHING, KeyRange
from ..errors import MapReduceError
from ..read._source import InputSplit, Slice
from .outcomes import ChunkReport, Outcome, TaskKey

if TYPE_CHECKING:
    from .chunks import Chunk

Extra = TypeVar("Extra")
Shard = tuple[InputSplit, ...]
READ = "read"  # in place of a stage, for an attempt that makes the slice of the task with its number
LOST_THE_RACE = "another attempt finished first"  # a reason for StopAttempt
TIMED_OUT = "timed out"  # another


class Attempt(NamedTuple):
    """One try at a task. Both numbers count from 0."""

    stage: str
    task: int
    number: int

    @property
    def key(self) -> TaskKey:
        return self.stage, self.task

    def __str__(self) -> str:
        return f"{self.stage} task {self.task}"


class WriteSpec(NamedTuple):
    """The work of one write task: staged rows to make into parts, or else finished files to join into one part."""

    output: str
    columns: str = "[]"  # as JSON
    groups: tuple[tuple[Run, ...], ...] = ()  # runs to merge, and groups to read in turn
    interleaved: tuple[Run, ...] = ()  # runs to read after those, whose rows are merged by their own keys
    keys: KeyRange = EVERYTHING
    even_if_empty: bool = False
    fragment: int | None = None  # the number of the fragment, if its part is a piece of one file
    files: tuple[tuple[str, int], ...] = ()  # the paths and sizes of a file's fragments, or of one part to copy


class Assignment(NamedTuple):
    """All that a worker needs to know of an attempt."""

    attempt: Attempt
    shard: Shard = ()
    manifest: str = ""  # for a reduce: the file that lists the maps' runs
    fatal_records: frozenset[int] = frozenset()  # by their position in the shard
    skips_left: int = 0
    last_chance: bool = False  # a failure will not be retried
    suspects: tuple[int, ...] = ()  # the oldest running record at each crash so far
    is_partial: bool = False  # its shard lacks a bad file
    write_spec: WriteSpec | None = None
    reader: int | None = None  # it should run in the worker that had the last attempt with this number
    chunk: "Chunk | None" = None  # in place of a shard, for a task of `imap`


class BadFile(NamedTuple):
    """A file that `skip_bad_files` leaves out."""

    input: int
    path: str
    reason: str


# Events, from a backend to the coordinator.


class Capacity(NamedTuple):
    """How many attempts may run at once."""

    workers: int


class Started(NamedTuple):
    """A worker has taken up an attempt."""

    attempt: Attempt
    worker: str


class Progress(NamedTuple):
    """A heartbeat: the bytes that an attempt has done of its total, its records so far, and where it is."""

    attempt: Attempt
    done: int
    total: int
    records: int
    place: str


class Returned(NamedTuple):
    """A chunk of `imap` that is still running has results, prints or unstarted calls for the caller."""

    attempt: Attempt
    report: ChunkReport
    extras: tuple[object, ...] = ()


class Finished(NamedTuple):
    """An attempt has succeeded. Optional features, such as the cache and the report, send their findings as extras."""

    attempt: Attempt
    outcome: Outcome
    extras: tuple[object, ...] = ()

    def extra(self, kind: type[Extra]) -> Extra | None:
        """Return the extra of this class, if the attempt has one."""
        return next((extra for extra in self.extras if isinstance(extra, kind)), None)


class Failed(NamedTuple):
    """An attempt has raised an error."""

    attempt: Attempt
    error: MapReduceError
    retry: bool = False
    damaged_tasks: tuple[int, ...] = ()  # of the stage before, whose runs cannot be read
    cause: bytes = b""  # the user's exception, where it pickles
    bad_files: tuple[BadFile, ...] = ()  # in its shard, under skip_bad_files
    lost_slice: bool = False


class Lost(NamedTuple):
    """The attempt's worker died or froze."""

    attempt: Attempt
    reason: str
    record: int | None = None  # the record that map had, known under skip_bad_records; for imap, the call's position


class Logged(NamedTuple):
    """The fields of a worker's `logging.LogRecord`."""

    fields: dict[str, Any]
    shown: bool  # by a handler below the root, which the same module has set up in the caller too


class Unobserved(NamedTuple):
    """A worker has run something whose reads cannot be seen, such as compiled code."""

    reason: str


class Tick(NamedTuple):
    """Time has passed. The scheduler has no other clock."""

    now: float


Event = Capacity | Started | Progress | Returned | Finished | Failed | Lost | Unobserved | Tick


# Commands, from the scheduler.


class StartAttempt(NamedTuple):
    """Run an attempt. The fields are those of `Assignment` that the scheduler decides."""

    attempt: Attempt
    fatal_records: frozenset[int] = frozenset()
    skips_left: int = 0
    last_chance: bool = False
    suspects: tuple[int, ...] = ()
    reader: int | None = None
    slice: Slice | None = None


class StopAttempt(NamedTuple):
    """End an attempt, whose result is not wanted."""

    attempt: Attempt
    reason: str


class Accept(NamedTuple):
    """An attempt's outcome counts as its task's."""

    attempt: Attempt
    outcome: Outcome


class Revoke(NamedTuple):
    """An accepted task no longer counts."""

    stage: str
    task: int


class Reuse(NamedTuple):
    """A task that an earlier job did counts."""

    stage: str
    task: int
    outcome: Outcome


class Resize(NamedTuple):
    """A stage now has so many tasks."""

    stage: str
    tasks: int


Command = StartAttempt | StopAttempt | Accept | Revoke | Reuse | Resize
