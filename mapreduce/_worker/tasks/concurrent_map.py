"""Map many records at once, on threads or on an event loop, and take what they give in input order.

Each record holds its own pairs and counts. The task's thread alone passes those on, from the oldest record, so
the shuffle sees what it would from a plain map.

A crash shows only which record was the oldest. The next attempt maps one at a time from there, to find the bad one.
"""

import contextvars
import copy
import random
import threading
from collections import deque
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any

from ..._native import loops
from ..._native.routing import RECORD
from ..._os import activity, user_code
from ..._plan.job import Callback
from ...errors import CallbackError, MapReduceError, TaskError
from ...read._source import Batch, InputSplit, Source
from .base import AsyncResult, Task, emit_returned
from .context import MANY_FILES, count
from .pending_pairs import PendingPairs, holder_for
from .record_rng import RecordStreams
from .skipping import Skipper

ACTIVITY = activity.STAGE  # for the report

_BACKLOG = 16  # times `concurrency`: the records that may wait behind one that is slow
_AHEAD = 2  # times `concurrency`: the records started, so that a place that comes free is taken at once
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 30.0
_jitter = random.Random()  # its own, so that the job's numbers are left alone


class Record:
    def __init__(self, flight: "ConcurrentMap", piece: InputSplit, batch: Batch, index: int, number: int) -> None:
        self._flight, self.piece, self.batch, self.index = flight, piece, batch, index
        self.number = number  # in its task
        self.started: Any = None  # the awaitable that map has returned for it, if that call was not on the event loop
        self.path = MANY_FILES if batch.is_mixed else piece.path
        self.error: BaseException | None = None
        self.is_over = self.is_fatal = False
        self.begin()

    def begin(self) -> None:
        task = self._flight.task
        self.pairs, self.aside, self.counts = (
            PendingPairs(task.codec),
            PendingPairs(task.codec),
            list[tuple[str, float]](),
        )
        self.target = holder_for(task.target, task.codec, partial(self._hold, self.pairs))

    def _hold(self, held: PendingPairs, key: Any, value: Any) -> None:
        if self.is_over:
            error = TaskError("a pair was emitted after its record's map had returned; wait for what map starts")
            if (target := self._flight.task.target) is not None:
                target.broken = error  # since whatever raised it may be watched by nobody
            raise error
        held.add(key, value)

    def emit_aside(self, output: str, key: Any, value: Any) -> None:
        self._hold(self.aside, output, (self._flight.task.codec.checked_key(key), value))

    def given(self) -> Any:
        """Map may change its record, and a second try must not see that."""
        record = self.batch.records[self.index]
        if self._flight.task.job.retry_on:
            with suppress(TypeError):  # which only a source of the user's can cause
                return copy.deepcopy(record)
        return record

    def position(self) -> tuple[Any, ...]:
        return self.piece.input, self.piece.number, self._flight.marks_of(self.batch)[self.index]


class ConcurrentMap:
    def __init__(
        self, task: Task, skipper: Skipper, is_async: bool, note: Callable[[Record | None], object], source: Source
    ) -> None:
        """`note` is told of the record that is being waited for, and then of None."""
        self.task, self._skipper, self._note = task, skipper, note
        self._streams = RecordStreams(task.streams)
        # The user's code on the task's thread must not draw from the streams of a record whose step is under way.
        self._source_may_draw = source._runs_user_code
        shuffle_may_draw = task.job.combine not in (None, sum, min, max) or callable(task.job.partitioner)
        self._shuffling = self._streams.lock if shuffle_may_draw else nullcontext()
        self._most = task.job.concurrency or 32
        self._threads = None if is_async else ThreadPoolExecutor(self._most, "mapreduce-map")
        if is_async:
            import asyncio

            self._places = asyncio.Semaphore(self._most)
        self._queue: deque[tuple[Record, Future[Any]] | Callable[[], None]] = deque()  # records, and rejections
        self._changed, self._given_up = threading.Condition(), threading.Event()
        self._running = self._held_bytes = 0
        self._marks: dict[int, Sequence[Any]] = {}  # by the id of a batch in flight
        self._unmarked: dict[int, Batch] = {}
        self._fatal: Record | None = None  # whose error need not wait for earlier records
        self._marking = threading.Lock()
        self._numbers: deque[int] = deque()  # of the records in the queue that are being mapped

    def reject(self, *bad: Any) -> None:
        self._queue.append(partial(self._skipper.reject, *bad))

    def marks_of(self, batch: Batch) -> Sequence[Any]:
        """A source gives them only in the order of its batches."""
        with self._marking, user_code.suspended():
            while id(batch) not in self._marks:
                earliest = self._unmarked.pop(next(iter(self._unmarked)))
                self._marks[id(earliest)] = earliest.marks()
            return self._marks[id(batch)]

    def run(self, batches: Iterable[tuple[InputSplit, Batch, Callback]], before: int, first: int, started: Any) -> None:
        """Map the batches, from the index `first` of the first one, which follows `before` records of the task.

        If map has been called on that first record already, `started` is the awaitable that it returned.
        """
        if self._source_may_draw:
            batches = self._streams.between_steps(batches)
        suspects, fatal = self.task.assignment.suspects, self.task.assignment.fatal_records
        doubted = range(suspects[-1], suspects[-1] + _BACKLOG * self._most) if suspects else ()
        try:
            for piece, batch, call in batches:
                self._settle(self._has_room)
                if batch.records:
                    with self._marking:
                        self._unmarked[id(batch)] = batch
                for index in range(first, len(batch.records)):
                    number = before + index
                    record = Record(self, piece, batch, index, number)
                    record.started, started = started, None
                    if number in fatal:
                        record.is_over = record.is_fatal = True
                        self._queue.append((record, Future()))
                    elif number in doubted or number in suspects:
                        self._settle(self._is_empty)
                        self._start(record, call)
                        self._settle(self._is_empty)
                    else:
                        self._start(record, call)
                    self._settle(self._has_room)
                before, first = before + len(batch.records), 0
            self._settle(self._is_empty)
            if self._threads is None:
                from . import event_loop

                if names := event_loop.cancel_emitters():
                    raise TaskError(f"{names[0]} is still running after map has returned; wait for what map starts")
        finally:
            self._given_up.set()
            for entry in self._queue:
                if isinstance(entry, tuple):
                    entry[1].cancel()
            if self._threads is not None:
                self._threads.shutdown(wait=not self._queue)
            self._streams.close()

    def _is_empty(self) -> bool:
        return not self._queue

    def _mark_oldest(self) -> None:
        if (marker := self.task.record_marker) is not None:
            marker[0] = self._numbers[0] + 1 if self._numbers else 0

    def _has_room(self) -> bool:
        is_backed_up = len(self._queue) >= _BACKLOG * self._most or self._held_bytes > self.task.memory // 2
        return not self._queue or (self._running < _AHEAD * self._most and not is_backed_up)

    def _start(self, record: Record, call: Callback) -> None:
        self._numbers.append(record.number)
        self._mark_oldest()
        with self._changed:
            self._running += 1
        (own := contextvars.copy_context()).run(RECORD.set, record)
        if self._threads is not None:
            future = self._threads.submit(own.run, self._call, record, call)
        else:
            from . import event_loop

            future = own.run(event_loop.start, self._await_in_turn(record, call))
        self._queue.append((record, future))

    def _pauses(self, record: Record) -> Iterator[float]:
        """The seconds to wait before each try."""
        job = self.task.job
        yield 0
        for number in range(job.max_attempts - 1):
            if not isinstance(record.error, job.retry_on) or isinstance(record.error, MapReduceError | CallbackError):
                return
            record.begin()
            yield min(_LONGEST_PAUSE, _FIRST_PAUSE * 2 ** min(number, 10)) * _jitter.uniform(0.5, 1)

    def _call(self, record: Record, call: Callback) -> None:
        for pause in self._pauses(record):
            if self._given_up.wait(pause):
                break
            try:
                if (result := call(record.given())) is not None:
                    emit_returned(result)
                record.error = None
            except AsyncResult as signal:
                from . import event_loop

                record.started = signal.result
                event_loop.start(self._try(record, call)).result()
            except BaseException as error:
                record.error = error
        self._land(record)

    async def _await_in_turn(self, record: Record, call: Callback) -> None:
        async with self._places:
            await self._await(record, call)

    async def _await(self, record: Record, call: Callback) -> None:
        import asyncio

        for pause in self._pauses(record):
            if pause:
                await asyncio.sleep(pause)
            await self._try(record, call)
        self._land(record)

    async def _try(self, record: Record, call: Callback) -> None:
        """Make one try at a record on the event loop. Each try draws the same random numbers."""
        try:
            await self._streams.for_record(record.number, _map_record(record, call))
            record.error = None
        except BaseException as error:  # SystemExit too, which would end the loop
            record.error = error

    def _land(self, record: Record) -> None:
        with self._changed:
            self._running -= 1
            self._held_bytes += record.pairs.size + record.aside.size
            record.is_over = True
            if record.error is not None and not self.task.assignment.skips_left:
                self._fatal = self._fatal or record
            self._changed.notify()

    def _settle(self, is_enough: Callable[[], bool]) -> None:
        """Pass on what the oldest records gave, and wait for more of them until there is enough."""
        queue = self._queue
        while True:
            while queue and (not isinstance(queue[0], tuple) or queue[0][0].is_over):
                entry = queue.popleft()
                if isinstance(entry, tuple):
                    self._take(entry[0])
                else:
                    entry()
            if self._fatal is not None:
                self._take(self._fatal)
            with self._changed:
                if is_enough():
                    return
                if isinstance(oldest := queue[0], tuple) and not oldest[0].is_over and self._fatal is None:
                    self._note(oldest[0])
                    self._changed.wait()

    def _take(self, record: Record) -> None:
        with self._changed:
            self._held_bytes -= record.pairs.size + record.aside.size
        self._note(record)
        if not record.is_fatal:
            self._numbers.popleft()
            self._mark_oldest()
        if record.is_fatal:
            self._skipper.reject_fatal(record.batch, record.index)
        elif (error := record.error) is None:
            with self._shuffling:
                record.aside.release(self._skipper.to_sides)
                record.pairs.release(self.task.target)
            for name, amount in record.counts:
                count(name, amount)
        elif isinstance(error, KeyboardInterrupt) or not self._skipper.passes_over(record.batch, record.index, error):
            self.task.spent = error
            raise error
        self._note(None)
        if record.index == len(record.batch.records) - 1:
            with self._marking:
                self._marks.pop(id(record.batch), None)
                self._unmarked.pop(id(record.batch), None)


async def _map_record(record: Record, call: Callback) -> None:
    """Call map, await what it returns until that is pairs or nothing, and emit those."""
    result, record.started = record.started, None
    if result is None:
        result = call(record.given())
    while isinstance(result, Awaitable) and not isinstance(result, AsyncIterable):
        result = await result
    if isinstance(result, AsyncIterable):
        async for pair in result:
            loops.emit_pairs([pair])
    elif result is not None:
        emit_returned(result)
