"""What passes between coordinator, backend and workers: paths and offsets, never records."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from .._encoding.runfile import Run
from .._shuffle.ranges import EVERYTHING, KeyRange
from ..errors import MapReduceError
from ..read._source import InputSplit, Slice
from .job import MAX_COUNTERS, too_many_counters
from .packed_rows import PackedRows

NO_ROWS = PackedRows()
TaskKey = tuple[str, int]  # a stage's name, and a number in it
Shard = tuple[InputSplit, ...]
READ = "read"  # in place of a stage, for an attempt that makes the slice of the task with its number


class Attempt(NamedTuple):
    stage: str
    task: int
    number: int

    @property
    def key(self) -> TaskKey:
        return self.stage, self.task

    def __str__(self) -> str:
        return f"{self.stage} task {self.task}"


class WriteSpec(NamedTuple):
    """The staged rows that one task makes into parts."""

    output: str
    columns: str = "[]"  # as JSON
    groups: tuple[tuple[Run, ...], ...] = ()  # runs to merge, and groups to read in turn
    keys: KeyRange = EVERYTHING
    even_if_empty: bool = False
    copy: tuple[str, int] | None = None  # or else the path and size of a finished part to copy to the output's store


class Assignment(NamedTuple):
    attempt: Attempt
    shard: Shard = ()
    manifest: str = ""
    fatal_records: frozenset[int] = frozenset()  # by their position in the shard
    skips_left: int = 0
    last_chance: bool = False  # a failure will not be retried
    suspects: tuple[int, ...] = ()  # the oldest record in hand at each crash so far
    is_partial: bool = False  # its shard lacks a bad file
    portion: WriteSpec | None = None
    reader: int | None = None  # it should run in the worker that had the last attempt with this number


class Skipped(NamedTuple):
    """A record that `skip_bad_records` passed over, or a file that `skip_bad_files` did."""

    path: str | None
    line: int | None
    place: str
    reason: str
    record: str | None = None  # its text


class BadFile(NamedTuple):
    input: int
    path: str
    reason: str


class TaskOutput(NamedTuple):
    """A task's share of one output."""

    output: str
    parts: tuple[tuple[str, int, str], ...] = ()  # the path, size and folder of each
    staged_runs: tuple[Run, ...] = ()
    columns: str = "[]"  # of the staged rows, summed up
    pairs: int = 0

    def with_files(self, rename: Callable[[str], str]) -> "TaskOutput":
        """It also takes one that has been through JSON."""
        return self._replace(
            parts=tuple((rename(path), size, folder) for path, size, folder in self.parts),
            staged_runs=tuple(Run(rename(path), *rest) for path, *rest in self.staged_runs),  # type: ignore[arg-type]
        )


class HeavyKey(NamedTuple):
    values: int
    size: int
    label: str


class TimeSample(NamedTuple):
    """Time that a task's samples put in one place."""

    activity: str
    name: str  # of the user's function, or for "encoding" of the type that was pickled
    file: str
    line: int
    seconds: float


class Outcome(NamedTuple):
    """All that an attempt made. None of it counts until the coordinator accepts it."""

    runs: tuple[Run, ...] = ()  # a map's spills, or else the task's share of a Result
    written: tuple[TaskOutput, ...] = ()
    types: tuple[tuple[int, str], ...] = ()  # that a survey found, by input
    effects: tuple[tuple[int, int, int, tuple[int, ...]], ...] = ()  # of pieces, by input, number and start
    slice: Slice | None = None  # that a reader made
    goes_on: bool = False  # its slice was not its file's last
    pairs: int = 0  # in the Result, or the main output
    is_partial: bool = False  # it left out a bad file, which a later job must try again
    unterminated: tuple[tuple[str, int], ...] = ()  # the location and size of each file that ended in mid-line
    prints: tuple[str, int] | None = None
    counters: PackedRows = NO_ROWS  # names and amounts
    skipped: PackedRows = NO_ROWS
    samples: tuple[tuple[bytes, int], ...] = ()  # keys, and the bytes that each stands for
    heavy_keys: tuple[HeavyKey, ...] = ()
    records: int = 0  # read by a map; values read by a reduce
    keys: int = 0  # given to reduce
    size: int = 0  # bytes read
    merge_passes: int = 0
    spent: tuple[TimeSample, ...] = ()  # where there is to be a report
    # Where tasks are kept: a name for all that its worker has imported or read, which is these and an earlier log.
    log: str = ""
    reads: tuple[tuple[str, str, str], ...] = ()
    earlier_log: str = ""
    knows_number: bool = False  # it depends on its task's number
    knows_place: bool = False  # or on the numbers of its inputs and files
    classes_cited: int = 0  # or on the first so many classes of the job's table
    checksums: tuple[tuple[str, int], ...] = ()  # of its files, by name, where they are kept for later
    compiled: bool = True
    drawn: tuple[int, ...] = ()  # the seeds of the caller's random generators that it drew from
    cited: tuple[str, ...] = ()  # modules that its pickled values name

    def files(self) -> list[tuple[str, int]]:
        """The path and size of each."""
        runs = [*self.runs, *(run for written in self.written for run in written.staged_runs)]
        parts = [part[:2] for written in self.written for part in written.parts]
        return [*((run.path, run.size) for run in runs), *parts, *filter(None, [self.prints])]

    def with_files(self, rename: Callable[[str], str]) -> "Outcome":
        return self._replace(
            runs=tuple(run._replace(path=rename(run.path)) for run in self.runs),
            written=tuple(written.with_files(rename) for written in self.written),
            prints=self.prints and (rename(self.prints[0]), self.prints[1]),
        )


Accepted = dict[TaskKey, Outcome]


def total_counters(outcomes: Iterable[Outcome]) -> dict[str, float]:
    totals: dict[str, float] = {}
    for name, amount in (counter for outcome in outcomes for counter in outcome.counters):
        totals[name] = totals.get(name, 0) + amount
        if len(totals) > MAX_COUNTERS:
            raise too_many_counters()
    return totals


# Events, from a backend to the coordinator.


class Capacity(NamedTuple):
    """How many attempts may run at once."""

    workers: int


class Started(NamedTuple):
    attempt: Attempt
    worker: str


class Progress(NamedTuple):
    attempt: Attempt
    done: int
    total: int
    records: int
    place: str


class Finished(NamedTuple):
    attempt: Attempt
    outcome: Outcome


class Failed(NamedTuple):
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
    record: int | None = None  # the record that map had, known under skip_bad_records


class Logged(NamedTuple):
    """The fields of a worker's `logging.LogRecord`."""

    fields: dict[str, Any]
    shown: bool  # by a handler below the root, which the same module has set up in the caller too


class Unobserved(NamedTuple):
    """A worker has run something whose reads cannot be seen, such as compiled code."""

    reason: str


class Tick(NamedTuple):
    now: float


Event = Capacity | Started | Progress | Finished | Failed | Lost | Unobserved | Tick


# Commands, from the scheduler.


class StartAttempt(NamedTuple):
    attempt: Attempt
    fatal_records: frozenset[int] = frozenset()
    skips_left: int = 0
    last_chance: bool = False
    suspects: tuple[int, ...] = ()
    reader: int | None = None
    slice: Slice | None = None


class StopAttempt(NamedTuple):
    attempt: Attempt
    reason: str


class Accept(NamedTuple):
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
