"""What the scheduler knows of one stage's tasks, and which of them a free worker should take next."""

from collections import defaultdict, deque
from collections.abc import Mapping
from functools import cached_property
from heapq import heappush

from .._plan.messages import Attempt
from .._plan.outcomes import Outcome
from .._plan.stages import Stage, is_sliced
from ..read._source import Slice

_LOSSES_BORNE = 3  # each has a reader start its file again; after so many, its worker maps no more


class TaskState:
    __slots__ = (
        "attempts",
        "damages",
        "done",
        "failures",
        "fatal_records",
        "skips",
        "slice",
        "suspects",
    )

    def __init__(self) -> None:
        self.done = False
        self.attempts = self.failures = self.damages = self.skips = 0
        self.suspects: tuple[int, ...] = ()  # the oldest record in hand at each crash
        self.fatal_records: tuple[int, ...] = ()
        self.slice: Slice | None = None


class SliceReader:
    """Of a file that comes in slices. One worker keeps it open, and maps a slice itself when enough are waiting."""

    def __init__(self, number: int) -> None:
        self.number = number  # of the first slice's task
        self.wanted: list[int] = []  # a heap of the tasks that lack their slice
        self.attempt: Attempt | None = None  # that its worker is running
        self.is_open = False
        self.failures = self.losses = 0  # of its own attempts since one succeeded; of its worker, in a map


class StageState:
    def __init__(self, stage: Stage, reused: Mapping[int, Outcome]) -> None:
        self.stage, self.name = stage, stage.name
        self.seconds_taken, self.bytes_done = 0.0, 0  # by the attempts that were accepted
        self.readers = {
            number: SliceReader(number) for number, shard in (stage.shards or {}).items() if is_sliced(shard)
        }
        numbers = {*stage.planned, *reused}
        for number, outcome in sorted(reused.items(), reverse=True):
            if (origin := stage.origin_of(number)) in self.readers and number + 1 not in numbers:
                numbers.update(range(origin, number + 1 + outcome.has_next_slice))
        self.all = {number: TaskState() for number in sorted(numbers)}
        for number, outcome in reused.items():
            task = self.all[number]
            task.done, task.skips, task.damages = True, len(outcome.skipped), -1  # damage to it is no try of this job's
        self.recount()

    @cached_property
    def with_file(self) -> dict[tuple[int, str | None], set[int]]:
        """The planned tasks that have a piece of each input's file."""
        found = defaultdict(set)
        for number, shard in (self.stage.shards or {}).items():
            for piece in shard:
                found[piece.input, piece.path].add(number)
        return found

    def family_of(self, origin: int) -> list[int]:
        return [number for number in self.all if self.stage.origin_of(number) == origin]

    def reader_of(self, number: int) -> SliceReader | None:
        return self.readers.get(self.stage.origin_of(number)) if self.readers else None

    def recount(self) -> None:
        """For when none of its tasks is running."""
        self._idle, self._sliced, self.left = deque[int](), deque[int](), 0
        for reader in self.readers.values():
            reader.wanted.clear()
        for number in reversed(self.all):
            if not self.all[number].done:
                self.left += 1
                self.put_back(number)

    def put_back(self, number: int) -> None:
        """Make it the next to run."""
        if (reader := self.reader_of(number)) is None:
            self._idle.appendleft(number)
        elif self.all[number].slice is None:
            heappush(reader.wanted, number)
        else:
            self._sliced.appendleft(number)

    def add_slice(self, number: int, slice: Slice) -> None:
        self.all[number].slice = slice
        self._sliced.append(number)
        if not slice.is_last and number + 1 not in self.all:
            self.all[number + 1] = TaskState()
            self.left += 1
            self.put_back(number + 1)

    def drop(self, numbers: set[int]) -> None:
        """Out of the queues, and for good unless they are planned. None of them is done or running."""
        self._idle, self._sliced = (deque(n for n in queue if n not in numbers) for queue in (self._idle, self._sliced))
        for number in numbers:
            if self.stage.origin_of(number) != number:
                del self.all[number]
                self.left -= 1

    @property
    def has_idle(self) -> bool:
        return bool(self._idle or self._sliced)

    def take(self, workers: int, running: int) -> tuple[int | None, SliceReader | None] | None:
        """A task, or None for a reader's next slice; and the reader whose worker is to do it.

        A reader stops when a slice waits for each worker, which bounds the scratch space that they take. One more
        waits for a worker that ends its map just as the reader's does.
        """
        is_full = len(self._sliced) > workers
        free = [reader for reader in self.readers.values() if reader.wanted and reader.attempt is None]
        resting = [it for it in free if it.is_open and it.losses >= _LOSSES_BORNE] if is_full and running else []
        if running + len(resting) >= workers:
            return None
        reader = next((it for it in free if it.is_open and it not in resting), None)
        if free and not is_full:
            return None, reader or free[0]
        if self._sliced:
            return self._sliced.popleft(), reader
        return (self._idle.popleft(), None) if self._idle else None
