"""What an attempt reports when it finishes: a part that all tasks have, and a payload for its kind of task."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from .._encoding.runfile import Run
from ..read._source import Slice
from .job import MAX_COUNTERS, too_many_counters
from .packed_rows import PackedRows

NO_ROWS = PackedRows()
TaskKey = tuple[str, int]  # a stage's name, and a task's number in it
Part = tuple[str, int, str]  # a finished file's path and size, and its folder in the output


class Skipped(NamedTuple):
    """A record that `skip_bad_records` skipped, or a file that `skip_bad_files` did: an item of `Result.skipped`.

    Attributes:
        path: The file, or None if the record does not come from a file.
        line: The number of the record's line, or None if it has none.
        place: Where the record is, as text for people.
        reason: Why it was skipped.
        record: The record's text, up to 100,000 characters. It is None for a file.
    """

    path: str | None
    line: int | None
    place: str
    reason: str
    record: str | None = None


class HeavyKey(NamedTuple):
    """One of the keys with the most values in a partition."""

    values: int
    size: int
    label: str


class TaskOutput(NamedTuple):
    """One task's share of one output: finished parts, or staged rows that the write stage makes into parts."""

    output: str
    parts: tuple[Part, ...] = ()
    staged_runs: tuple[Run, ...] = ()
    columns: str = "[]"  # a summary of the staged rows' columns, as JSON
    pairs: int = 0
    folders: str = ""  # under `overwrite="partitions"`, a summary of the staged rows' folders, as JSON


class TaskFiles(NamedTuple):
    """The files that a map or reduce has written."""

    runs: tuple[Run, ...] = ()  # a map's spills, or else the task's share of a Result
    outputs: tuple[TaskOutput, ...] = ()
    prints: tuple[str, int] | None = None  # the path and size of what it wrote to stdout

    def sizes(self) -> list[tuple[str, int]]:
        """Return the path and size of each file."""
        sizes = [(run.path, run.size) for run in self.runs]
        for output in self.outputs:
            sizes += [(run.path, run.size) for run in output.staged_runs]
            sizes += [(path, size) for path, size, _ in output.parts]
        if self.prints is not None:
            sizes.append(self.prints)
        return sizes

    def renamed(self, new_path: Callable[[str], str]) -> "TaskFiles":
        """Return the same files under other paths."""

        def renamed_runs(runs: Iterable[Run]) -> tuple[Run, ...]:
            return tuple(run._replace(path=new_path(run.path)) for run in runs)

        outputs = tuple(
            output._replace(
                parts=tuple((new_path(path), size, folder) for path, size, folder in output.parts),
                staged_runs=renamed_runs(output.staged_runs),
            )
            for output in self.outputs
        )
        prints = None if self.prints is None else (new_path(self.prints[0]), self.prints[1])
        return TaskFiles(renamed_runs(self.runs), outputs, prints)


class BundleUsage(NamedTuple):
    """What a task used of its job's bundle, and how it ran."""

    seeds_drawn: tuple[int, ...] = ()  # of the caller's random generators that it drew from
    classes_cited: int = 0  # its values cite none but the first so many classes of the job's table
    modules_cited: tuple[str, ...] = ()  # that its pickled values name
    compiled: bool = True  # its worker has the compiled loops


class SlicePayload(NamedTuple):
    """The result of reading the next slice of a file."""

    slice: Slice


class BoundariesPayload(NamedTuple):
    """The result of scanning splits for row boundaries."""

    # For each split: its input, its file's number, its start, and its state at its end for each state at its start.
    transitions: tuple[tuple[int, int, int, tuple[int, ...]], ...] = ()


class SchemaPayload(NamedTuple):
    """The result of inferring the types of a shard's columns."""

    types: tuple[tuple[int, str], ...] = ()  # by input
    has_next_slice: bool = False


class MapPayload(NamedTuple):
    """The result of a map task, beyond its files."""

    skipped: PackedRows = NO_ROWS  # each row is a Skipped
    key_samples: tuple[tuple[bytes, int], ...] = ()  # for range partitioning: keys, and the bytes each stands for
    has_next_slice: bool = False  # its slice was not its file's last
    lacks_bad_file: bool = False  # it left one out, which a later job must try again
    unterminated: tuple[tuple[str, int], ...] = ()  # the location and size of each file that ended in mid-line
    has_transient_skip: bool = False  # it skipped a record for one of `retry_on`


class ReducePayload(NamedTuple):
    """The result of a reduce task, beyond its files."""

    keys: int = 0
    heavy_keys: tuple[HeavyKey, ...] = ()
    merge_passes: int = 0


class WritePayload(NamedTuple):
    """The result of a write task."""

    parts: tuple[Part, ...] = ()


class ChunkReport(NamedTuple):
    """What a worker has to tell of one of `imap`'s chunks, since it last reported on it."""

    positions: Sequence[int]  # in the chunk, of the calls that have ended
    results: list[Any]  # for each of those: a packed value, a list of them for a batch, or a Raised
    kept: int  # the calls from this position on are given back
    seconds: float = 0.0  # since the chunk began
    oldest_call_seconds: float = 0.0  # since the oldest running call began
    size: int = 0  # of the results, as `Packer.size` counts it
    is_encoded: bool = True  # some of them may need unpacking
    has_errors: bool = False
    retries: int = 0  # of calls that raised one of `retry_on`
    expects_large: bool = False
    printed: bytes = b""
    classes_cited: int = 0  # as in BundleUsage
    seeds_drawn: tuple[int, ...] = ()  # of the random generators that the calls have drawn from
    setup_seeds: tuple[int, ...] = ()  # of those that a `setup` drew from


Payload = SlicePayload | BoundariesPayload | SchemaPayload | MapPayload | ReducePayload | WritePayload | ChunkReport
OnePayload = TypeVar("OnePayload", bound=Payload)


class Outcome(NamedTuple):
    """All that an attempt made. None of it counts until the coordinator accepts it."""

    payload: Payload = MapPayload()
    files: TaskFiles = TaskFiles()
    records: int = 0  # read by a map; values read by a reduce
    size: int = 0  # bytes read
    pairs: int = 0  # in the Result, or in the main output
    counters: PackedRows = NO_ROWS  # names and amounts
    usage: BundleUsage = BundleUsage()
    # After the index of each input: what its `OpenCode` had to tell, and whether all of its records were skipped.
    notes: Sequence[tuple[int, Any]] = ()

    def payload_as(self, kind: type[OnePayload]) -> OnePayload:
        """Return the payload, whose kind the caller knows from the task's stage."""
        assert isinstance(self.payload, kind)
        return self.payload

    @property
    def skipped(self) -> PackedRows:
        """The records that it skipped. Only a map has any."""
        return self.payload.skipped if isinstance(self.payload, MapPayload) else NO_ROWS

    @property
    def has_next_slice(self) -> bool:
        """Whether it read a slice that was not its file's last."""
        return isinstance(self.payload, MapPayload | SchemaPayload) and self.payload.has_next_slice


Accepted = dict[TaskKey, Outcome]


def total_counters(outcomes: Iterable[Outcome]) -> dict[str, float]:
    """Add up the counters of tasks. Raises if they have too many names."""
    totals: dict[str, float] = {}
    for outcome in outcomes:
        for name, amount in outcome.counters:
            totals[name] = totals.get(name, 0) + amount
            if len(totals) > MAX_COUNTERS:
                raise too_many_counters()
    return totals
