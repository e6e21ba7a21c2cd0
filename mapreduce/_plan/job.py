"""A job whose arguments have been checked, and the limits that apply to every job."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from ..errors import TaskError
from .task_code import MapCode, ReduceCode

if TYPE_CHECKING:
    from .._shuffle.aggregates import Aggregates
    from ..read._source import Source
    from ..write._sink import Sink

MAIN = ""  # in place of a side output's name, for `output`
SKIPPED = "<skipped>"  # the name of the side output for `skipped_output`, which the caller writes
MAX_PARTITIONS = 100_000
MAX_SHARDS = 2_000_000
MAX_CONCURRENCY = 10_000
MAX_COUNTERS = 250_000
DEFAULT_CONCURRENCY = 32  # of an async map

Callback = Callable[..., Any]  # whose number of arguments has been checked


def too_many_counters() -> TaskError:
    """Return the error for a counter beyond MAX_COUNTERS."""
    return TaskError(f"a job may have at most {MAX_COUNTERS:,} counters; to count more things, emit them as keys")


class PerItem(NamedTuple):
    """The options of a job that gives one result for each item, as `imap` does."""

    batch: int | None = None
    seed: int | None = None
    return_exceptions: bool = False
    classes: tuple[type, ...] = ()  # that the first items are made of

    def place_of(self, index: int) -> str:
        """Return the words for the call whose first item has this index."""
        return f"item {index}" if self.batch is None else f"the batch from item {index}"


class Job(NamedTuple):
    """The functions, sources and sinks that decide a job's answer. Every worker gets a copy."""

    maps: tuple[Callback | MapCode, ...]  # for each source, as are the next three
    map_takes_two: tuple[bool, ...]
    map_is_async: tuple[bool, ...]
    input_names: tuple[str | int, ...]
    reduce: "Callback | Aggregates | ReduceCode | None"
    reduce_takes_three: bool
    join_inputs: tuple[str, ...]  # the names of the inputs whose values reduce gets apart
    combine: Callback | None
    partitioner: Callable[[Any, int], int] | Literal["range"] | None
    sort_values: Callable[[Any], object] | bool
    setup: Callable[[], object] | None
    # The Pool's is not called from here. It travels so that its state's methods see the caller's globals of now.
    pool_setup: Callable[[], object] | None
    n_reducers: int
    sources: "tuple[Source, ...]"
    sink: "Sink | None"
    side_outputs: "dict[str, Sink]"
    retry_on: tuple[type[BaseException], ...]
    concurrency: int | None
    max_attempts: int
    skip_bad_records: int
    skip_bad_files: int
    per_item: PerItem | None = None  # only for `imap`, which has no sources
    pair_limit: int | None = None  # a job of maps with no outputs may stop once its first so many pairs are known

    @property
    def sinks(self) -> "dict[str, Sink]":
        """All outputs by name, with the main one first."""
        if self.sink is None:
            return dict(self.side_outputs)
        return {MAIN: self.sink, **self.side_outputs}

    @property
    def aggregates(self) -> "Aggregates | None":
        """The reduce, if it is made of `agg` values."""
        if isinstance(self.reduce, ReduceCode):
            return self.reduce.aggregates
        return None if callable(self.reduce) else self.reduce

    @property
    def is_interleaved(self) -> bool:
        """Whether its partitions must be merged by key to give the order of its pairs."""
        return self.reduce is not None and self.n_reducers > 1 and self.partitioner != "range"

    @property
    def is_concurrent(self) -> bool:
        """Whether a map runs on many records at once."""
        return bool(self.concurrency) or any(self.map_is_async)

    @property
    def calls_at_once(self) -> int:
        """How many records a map runs on at once, in one worker."""
        return self.concurrency or (DEFAULT_CONCURRENCY if self.is_concurrent else 1)

    def skip_limit_note(self) -> str:
        """Return the words to add to the error of a record that could not be skipped."""
        allowed = self.skip_bad_records
        return f" (one bad record more than skip_bad_records={allowed} allows)" if allowed else ""


class Policy(NamedTuple):
    """When the scheduler retries, backs up and gives up."""

    max_attempts: int = 4
    task_timeout: float | None = None
    backup_after: float | None = None
    skip_bad_records: int = 0
    skip_bad_files: int = 0
    is_concurrent: bool = False  # it maps many records at once, so one more crash is needed to find a bad one


class Workspace(NamedTuple):
    """Where a worker writes, and how much it may buffer."""

    runs_dir: str
    staging: dict[str, str]  # by output
    memory: int
    flush_interval: float | None
    samples_per_run: int  # for range partitioning
    began: float  # by the file system's clock
    option: str  # that chose `runs_dir`
    is_sampled: bool = False
    declared: str | None = None  # a digest of the files in `depends_on`, if tasks are kept and that is given

    @property
    def durable(self) -> bool:
        """Whether finished tasks are kept for later jobs."""
        return self.option != "tmp_dir"
