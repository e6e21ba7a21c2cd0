"""What the scheduler knows of one stage's tasks, and which of them a free worker should take next."""

from collections import defaultdict, deque
from collections.abc import Mapping
from functools import cached_property
from heapq import heappush
from typing import NamedTuple

from .._plan.messages import Attempt
from .._plan.outcomes import Outcome
from .._plan.stages import Stage, is_sliced
from ..read._source import Slice

FileKey = tuple[int, str | None]  # an input's index, and a file's path

# Each loss of its worker has a reader start its file again. After so many, that worker runs no more maps.
_MOST_READER_LOSSES = 3


class TaskState:
    """The history of one task."""

    __slots__ = ("attempts", "damages", "done", "failures", "fatal_records", "skips", "slice", "suspects")

    def __init__(self) -> None:
        self.done = False
        self.attempts = 0
        self.failures = 0
        self.damages = 0  # how often a run that it wrote was found damaged
        self.skips = 0  # records that its accepted attempt skipped
        self.suspects: tuple[int, ...] = ()  # the oldest running record at each crash
        self.fatal_records: tuple[int, ...] = ()  # that are known to crash a worker
        self.slice: Slice | None = None


class SliceReader:
    """The reading of a file that comes in slices.

    One worker keeps the file open and writes its slices, and maps a slice itself when enough are waiting.
    """

    def __init__(self, number: int) -> None:
        self.number = number  # of the first slice's task
        self.wanted: list[int] = []  # a heap of the tasks that lack their slice
        self.attempt: Attempt | None = None  # that its worker is running
        self.is_open = False
        self.failures = 0  # of its own attempts, since one succeeded
        self.losses = 0  # of its worker, during a map


class NextWork(NamedTuple):
    """What a free worker should do."""

    task: int | None  # None for writing the reader's next slice
    reader: SliceReader | None  # whose worker is to do it


class StageState:
    """The tasks of one stage, and the queues of those that wait to run."""

    def __init__(self, stage: Stage, reused: Mapping[int, Outcome]) -> None:
        self.stage = stage
        self.name = stage.name
        self.seconds_taken = 0.0  # by the attempts that were accepted
        self.bytes_done = 0
        self.readers = {
            number: SliceReader(number) for number, shard in (stage.shards or {}).items() if is_sliced(shard)
        }
        numbers = {*stage.planned, *reused}
        for number, outcome in sorted(reused.items(), reverse=True):
            # A reused slice shows that the slices before it exist, and says whether another follows.
            origin = stage.origin_of(number)
            if origin in self.readers and number + 1 not in numbers:
                last = number + 1 if outcome.has_next_slice else number
                numbers.update(range(origin, last + 1))
        self.tasks = {number: TaskState() for number in sorted(numbers)}
        for number, outcome in reused.items():
            task = self.tasks[number]
            task.done = True
            task.skips = len(outcome.skipped)
            task.damages = -1  # damage to what was stored is no try of this job's
        self.rebuild_queues()

    @cached_property
    def tasks_by_file(self) -> dict[FileKey, set[int]]:
        """The planned tasks that have a split of each file."""
        tasks = defaultdict(set)
        for number, shard in (self.stage.shards or {}).items():
            for split in shard:
                tasks[split.input, split.path].add(number)
        return tasks

    def slice_tasks(self, origin: int) -> list[int]:
        """Return the tasks of all the slices of the file whose first is `origin`."""
        return [number for number in self.tasks if self.stage.origin_of(number) == origin]

    def _reader_of(self, number: int) -> SliceReader | None:
        return self.readers.get(self.stage.origin_of(number)) if self.readers else None

    def rebuild_queues(self) -> None:
        """Queue every task that is not done. None may be running."""
        self._idle = deque[int]()
        self._with_slices = deque[int]()  # idle tasks whose slice is waiting in scratch space
        self.left = 0  # tasks that are not done
        for reader in self.readers.values():
            reader.wanted.clear()
        for number in reversed(self.tasks):
            if not self.tasks[number].done:
                self.left += 1
                self.put_back(number)

    def put_back(self, number: int) -> None:
        """Make a task the next to run."""
        reader = self._reader_of(number)
        if reader is None:
            self._idle.appendleft(number)
        elif self.tasks[number].slice is None:
            heappush(reader.wanted, number)
        else:
            self._with_slices.appendleft(number)

    def add_slice(self, number: int, slice: Slice) -> None:
        """Queue a task whose slice has been written, and add a task for the next slice."""
        self.tasks[number].slice = slice
        self._with_slices.append(number)
        if not slice.is_last and number + 1 not in self.tasks:
            self.tasks[number + 1] = TaskState()
            self.left += 1
            self.put_back(number + 1)

    def drop(self, numbers: set[int]) -> None:
        """Take tasks out of the queues, and delete those that were not planned. None may be done or running."""
        self._idle = deque(number for number in self._idle if number not in numbers)
        self._with_slices = deque(number for number in self._with_slices if number not in numbers)
        for number in numbers:
            if self.stage.origin_of(number) != number:
                del self.tasks[number]
                self.left -= 1

    @property
    def has_idle(self) -> bool:
        """Whether a task is ready to run."""
        return bool(self._idle or self._with_slices)

    def take(self, workers: int, running: int) -> NextWork | None:
        """Remove and return the next piece of work, if there is one.

        A reader stops when a slice waits for each worker, which bounds the scratch space that they take. One more
        waits for a worker that ends its map just as the reader's does.
        """
        has_enough_slices = len(self._with_slices) > workers
        free = [reader for reader in self.readers.values() if reader.wanted and reader.attempt is None]
        resting = []  # readers whose workers stay idle, rather than risk their place in a map
        if has_enough_slices and running:
            resting = [reader for reader in free if reader.is_open and reader.losses >= _MOST_READER_LOSSES]
        if running + len(resting) >= workers:
            return None
        open_reader = next((reader for reader in free if reader.is_open and reader not in resting), None)
        if free and not has_enough_slices:
            return NextWork(None, open_reader or free[0])
        if self._with_slices:
            return NextWork(self._with_slices.popleft(), open_reader)
        if self._idle:
            return NextWork(self._idle.popleft(), None)
        return None
