"""Extend the scheduler to `imap`: make chunks of the calls that wait, and take back those that a chunk leaves.

Like its base class, it has no I/O or clock. A call is waiting, or in one chunk, or delivered.

- The first chunks have one call. Later ones grow until they take `chunk_seconds`.
- A concurrent chunk has several *rounds* of as many calls as run at once, since its threads idle while the slowest
  of its last calls ends. The more threads there are, the longer that takes, and so the more rounds the first has.
- A chunk that takes much longer gives back its unstarted calls, and chunks then start small again.
- When a chunk is lost, its worker's marker usually shows which call it was on. That call uses up an attempt, and the
  other unfinished ones wait again. After its last attempt it is delivered as an error, so the job itself goes on.
- Where several calls could be to blame, they are divided into smaller chunks, until one fails alone.
"""

import math
import pickle
import sys
from collections.abc import Sequence
from heapq import heappop, heappush
from typing import NamedTuple

from ..._plan.chunks import Calls, Raised
from ..._plan.job import PerItem, Policy
from ..._plan.messages import Attempt, Finished, Lost, Returned
from ..._plan.outcomes import ChunkReport
from ..._plan.stages import Stage
from ...errors import MapReduceError, WorkerLostError
from ..scheduler import Scheduler, times
from ..stage_state import NextWork, StageState, TaskState

NO_LIMIT = sys.maxsize

_GROWTH = 8  # the most by which a chunk is larger than the last one that was timed
_MOST_CALLS = 1 << 16
_MOST_BYTES = 4 << 20  # of a chunk's items
_CONCURRENT_ROUNDS = 32
_PIECES = 8  # into which a lost chunk is divided


class Delivery(NamedTuple):
    """Calls that have ended, with the report that has their results, and the extras that came with it."""

    calls: Calls
    report: ChunkReport
    extras: tuple[object, ...] = ()


class ChunkState(TaskState):
    """The history of one chunk."""

    __slots__ = ("calls", "delivered", "kept", "reported", "seconds", "was_divided")

    def __init__(self, calls: Calls, seconds: float) -> None:
        super().__init__()
        self.calls = calls
        self.seconds = seconds  # after which it gives back its unstarted calls
        self.kept = len(calls.indexes)  # the calls from this position on have been given back
        self.reported: list[Sequence[int]] = []  # the positions of those that have been delivered
        self.delivered = 0
        self.was_divided = False  # its calls were among several that failed together

    def unfinished(self) -> Calls:
        """Return the calls that it has neither delivered nor given back."""
        if self.delivered == self.kept:
            return Calls((), [])
        return self.calls.at(sorted(set(range(self.kept)).difference(*self.reported)))


class ChunkStage(StageState):
    """The calls that wait, and the chunks that have not ended. It makes a chunk when a worker is free."""

    def __init__(self, workers: int | None, calls_at_once: int, chunk_seconds: float, *, streams: bool) -> None:
        """`streams` says whether the results of a chunk arrive while it runs, so that a long one holds none back."""
        super().__init__(Stage("map", 0, workers), {})
        self.left = 1  # more calls may always come
        self.chunks: dict[int, ChunkState] = {}
        self.tasks = self.chunks  # type: ignore[assignment]
        self.limit = NO_LIMIT  # no chunk is made that would start at this index or later
        self.bytes_per_call = 0
        self.waiting = 0  # calls that are in no chunk
        self.calls_at_once = calls_at_once  # in one worker
        self._chunk_seconds = chunk_seconds
        self._least_rounds = _CONCURRENT_ROUNDS if streams and calls_at_once > 1 else 1
        self._new = Calls((), [])
        self._given_back: list[tuple[int, Calls]] = []  # a heap, by the first index
        self._rounds = min(self._least_rounds, calls_at_once)  # of the next chunk
        self._round_seconds = math.inf  # until a chunk has been timed
        self._chunks_made = 0

    @property
    def chunk_size(self) -> int:
        """The number of calls in the next chunk, if so many wait."""
        by_bytes = _MOST_BYTES // max(1, self.bytes_per_call)
        return max(self.calls_at_once, min(self._rounds * self.calls_at_once, by_bytes, _MOST_CALLS))

    @property
    def first_waiting(self) -> int:
        """The lowest index of a call that is in no chunk."""
        if self._given_back:
            return self._given_back[0][0]
        return self._new.indexes[0] if self._new.indexes else NO_LIMIT

    def add(self, calls: Calls) -> None:
        """Queue calls that come after all earlier ones."""
        self._new = self._new.followed_by(calls)
        self.waiting += len(calls.indexes)

    def give_back(self, calls: Calls) -> None:
        """Queue calls that were in a chunk."""
        if calls.indexes:
            heappush(self._given_back, (calls.indexes[0], calls))
            self.waiting += len(calls.indexes)

    def add_chunk(self, calls: Calls) -> int:
        """Make a task of these calls, and return its number."""
        rounds = -(-len(calls.indexes) // self.calls_at_once)
        seconds = self._chunk_seconds
        if self.calls_at_once > 1:
            seconds = max(seconds, rounds * self._round_seconds)
        self.chunks[self._chunks_made] = ChunkState(calls, 2 * seconds)
        self._chunks_made += 1
        return self._chunks_made - 1

    def note_pace(self, calls: int, seconds: float) -> None:
        """Choose the length of the next chunks, from one that has made so many calls in this time."""
        rounds = -(-calls // self.calls_at_once)
        self._round_seconds = max(seconds / rounds, 1e-9)
        fitting = max(self._least_rounds, int(self._chunk_seconds / self._round_seconds))
        self._rounds = min(fitting, max(self._rounds, _GROWTH * rounds))

    def start_small_again(self) -> None:
        self._rounds = 1

    def take(self, workers: int, running: int) -> NextWork | None:
        if self.has_idle:  # a chunk that is to be tried again
            return super().take(workers, running)
        if self.first_waiting >= self.limit:
            return None
        size = min(self.chunk_size, self._fair_share(workers, idle=workers - running))
        is_given_back = bool(self._given_back)
        calls = heappop(self._given_back)[1] if is_given_back else self._new
        taken, rest = calls.at(range(size)), calls.at(range(size, len(calls.indexes)))
        if is_given_back:
            self.waiting -= len(calls.indexes)
            self.give_back(rest)
        else:
            self.waiting -= len(taken.indexes)
            self._new = rest
        return NextWork(self.add_chunk(taken), None)

    def _fair_share(self, workers: int, idle: int) -> int:
        """Return the most of the waiting calls that one worker should take, so that the others get some too."""
        in_chunks = sum(chunk.kept - chunk.delivered for chunk in self.chunks.values())
        even_share = -(-(self.waiting + in_chunks) // workers)
        return max(even_share, min(self.calls_at_once, -(-self.waiting // idle)))


class ItemScheduler(Scheduler):
    """Schedules the chunks of `imap`. Calls come in through `queue`, and their results leave through `deliveries`."""

    def __init__(self, policy: Policy, per_item: PerItem, queue: ChunkStage) -> None:
        super().__init__(policy)
        self._per_item = per_item
        self.queue = self._stages[queue.name] = queue
        self._announced_sizes[queue.name] = 0
        self.deliveries: list[Delivery] = []  # for the coordinator to take

    @property
    def demand(self) -> int:
        queue = self.queue
        chunks = len(queue.chunks) + (queue.waiting if queue.first_waiting < queue.limit else 0)
        return min(chunks, queue.stage.at_once or chunks)

    def has_work_before(self, index: int) -> bool:
        """Return whether a call with a lower index has yet to be delivered. With NO_LIMIT, any chunk counts."""
        if self.queue.first_waiting < index:
            return True
        if index == NO_LIMIT:
            return bool(self.queue.chunks)
        earlier = (chunk for chunk in self.queue.chunks.values() if chunk.calls.indexes[0] < index)
        return any(min(chunk.unfinished().indexes, default=index) < index for chunk in earlier)

    def _name_of(self, attempt: Attempt) -> str:
        calls = self.queue.chunks[attempt.task].unfinished()
        return self._per_item.place_of(calls.indexes[0]) if calls.indexes else str(attempt)

    def _on_returned(self, event: Returned) -> None:
        chunk, report = self.queue.chunks[event.attempt.task], event.report
        if report.kept < chunk.kept:
            self.queue.start_small_again()
        self._deliver(chunk, report, event.extras)
        if report.results:  # `task_timeout` is for one call
            self._running[event.attempt].started = self._now - report.oldest_call_seconds

    def _on_finished(self, event: Finished) -> None:
        chunk, report = self.queue.chunks.pop(event.attempt.task), event.outcome.payload_as(ChunkReport)
        self._end(event.attempt, keeps_worker=True)
        self._deliver(chunk, report, event.extras)
        self.queue.give_back(chunk.unfinished())  # none, unless a cluster has dropped a report
        if report.kept:
            self.queue.note_pace(report.kept, report.seconds)

    def _deliver(self, chunk: ChunkState, report: ChunkReport, extras: tuple[object, ...]) -> None:
        self.queue.give_back(chunk.calls.at(range(report.kept, chunk.kept)))
        chunk.kept = report.kept
        chunk.reported.append(report.positions)
        chunk.delivered += len(report.positions)
        self.deliveries.append(Delivery(chunk.calls.at(report.positions), report, extras))

    def _on_lost(self, event: Lost) -> None:
        self._end(event.attempt)
        if event.record is not None:
            self._narrow_to(self.queue.chunks[event.attempt.task], event.record)
        tries = times(self._task(event.attempt).failures + 1)
        message = f"{self._name_of(event.attempt)} lost its worker ({event.reason}), and has now failed {tries}"
        self._retry(event.attempt, WorkerLostError(f"{message}. If memory ran out, lower `n_workers`"))

    def _narrow_to(self, chunk: ChunkState, position: int) -> None:
        """Give back a lost chunk's unfinished calls but the one at this position, if that is among them."""
        unfinished = chunk.unfinished()
        if position < chunk.kept and chunk.calls.indexes[position] in unfinished.indexes:
            blamed = unfinished.indexes.index(chunk.calls.indexes[position])
            self.queue.give_back(unfinished.at(range(blamed)))
            self.queue.give_back(unfinished.at(range(blamed + 1, len(unfinished.indexes))))
            chunk.calls = unfinished.at([blamed])
            chunk.kept, chunk.reported, chunk.delivered = 1, [], 0

    def _retry(self, attempt: Attempt, error: MapReduceError, excused: int = 0) -> None:
        """Divide a failed chunk's unfinished calls. If there is only one, count the failure, and retry or give up."""
        queue = self.queue
        chunk = queue.chunks.pop(attempt.task)
        calls = chunk.unfinished()
        count = len(calls.indexes)
        if count == 1 and chunk.failures + 1 >= self._policy.max_attempts:
            if chunk.was_divided:
                error.add_note("That count leaves out earlier failures, for which other items could be to blame.")
            report = ChunkReport([0], [Raised(pickle.dumps(error))], kept=1, has_errors=True)
            self.deliveries.append(Delivery(calls, report))
            return
        step = max(1, -(-count // _PIECES))
        for start in reversed(range(0, count, step)):
            number = queue.add_chunk(calls.at(range(start, start + step)))
            queue.chunks[number].attempts = chunk.attempts
            queue.chunks[number].failures = chunk.failures + 1 if count == 1 else 0
            queue.chunks[number].was_divided = chunk.was_divided or count > 1
            queue.put_back(number)
