"""Map many records at once, on threads or on an event loop, and take what they give in input order.

Each record holds back its own pairs and counts. The task's thread alone passes those on, from the oldest record, so
the shuffle sees what it would from a plain map.

A crash shows only which record was the oldest. The next attempt maps one at a time from there, to find the bad one.
"""

import contextvars
import copy
import random
import threading
from collections import deque
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from functools import partial
from types import CoroutineType
from typing import TYPE_CHECKING, Any

from ..._native import loops
from ..._native.effect_rules import MANY_FILES
from ..._native.routing import RECORD
from ..._os import activity, user_code
from ..._plan.job import DEFAULT_CONCURRENCY, Callback
from ...errors import CallbackError, MapReduceError, TaskError
from ...read._batches import RowGroup
from ...read._source import Batch, InputSplit, Source
from .base import AsyncResult, Task, emit_returned
from .record_rng import RecordRngs
from .skipping import Skipper

if TYPE_CHECKING:
    from .coroutine_pool import CoroutinePool

ACTIVITY = activity.STAGE  # for the report

_BACKLOG = 16  # times `concurrency`: the records that may wait behind one that is slow
_AHEAD = 2  # times `concurrency`: the records started, so that a place that comes free is taken at once
# The task's thread is woken to start more records once so few are left, since waking it for each would be slow.
_LOW_WATER = 1.5  # times `concurrency`
_LONGEST_SLEEP = 0.05  # seconds, after which it looks at what is done in any case
_HELD_BYTES = 2 << 20  # of one record's effects, beyond which they wait on disk
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 30.0  # seconds before a retry
_jitter = random.Random()  # a generator of its own, so that the job's numbers are left alone


def pause_before_retry(failures: int) -> float:
    """Return the seconds to wait after so many failed tries. They double each time, and vary at random."""
    return min(_LONGEST_PAUSE, _FIRST_PAUSE * 2.0 ** min(failures - 1, 10)) * _jitter.uniform(0.5, 1)


class _BatchPositions:
    """Works out the positions of records on demand, for any thread. A source gives them only in batch order."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._known: dict[int, Sequence[Any]] = {}  # by the id of the batch
        self._unknown: dict[int, Batch] = {}

    def add(self, batch: Batch) -> None:
        with self._lock:
            self._unknown[id(batch)] = batch

    def of(self, batch: Batch) -> Sequence[Any]:
        with self._lock, user_code.suspended():
            while id(batch) not in self._known:
                earliest = self._unknown.pop(next(iter(self._unknown)))
                self._known[id(earliest)] = earliest.marks()
            return self._known[id(batch)]

    def forget(self, batch: Batch) -> None:
        with self._lock:
            self._known.pop(id(batch), None)
            self._unknown.pop(id(batch), None)


class ConcurrentRecord:
    """A record that is being mapped. `routing.RECORD` holds it while its map runs."""

    call: Callback  # that maps it

    def __init__(
        self, task: Task, positions: _BatchPositions, split: InputSplit, batch: Batch, *, index: int, number: int
    ) -> None:
        self._task, self._positions = task, positions
        self.split, self.batch = split, batch
        self.index = index  # in its batch
        self.number = number  # in its task
        self.path = MANY_FILES if batch.is_mixed else split.path
        self.awaitable: Any = None  # that the map has returned for it, if that call was not on the event loop
        self.error: BaseException | None = None
        self.is_done = False
        self.held_bytes = 0  # that its effects took when it was done
        self.has_crashed_workers = False
        self.begin_try()

    def begin_try(self) -> None:
        """Start with no effects."""
        self.target = self._task.new_pending_effects(_HELD_BYTES)  # which `emit` and `count` look for

    def value(self) -> Any:
        """Return the map's argument. It is a copy if there may be a second try, since the map may change it."""
        record = self.batch.records[self.index]
        if self._task.job.retry_on:
            with suppress(TypeError):  # which only a source of the user's can cause
                return copy.deepcopy(record)
        return record

    def position(self) -> tuple[Any, ...]:
        """Return the value of `context().position`."""
        return self.split.input, self.split.number, self._positions.of(self.batch)[self.index]


class ConcurrentMap:
    """Maps one input's records for a task, with up to `concurrency` of them running at once."""

    def __init__(
        self,
        task: Task,
        skipper: Skipper,
        source: Source,
        *,
        is_async: bool,
        on_oldest: Callable[[ConcurrentRecord | None], object],
    ) -> None:
        """`on_oldest` is told of the record that is being waited for, and of None when that is done with."""
        self._task, self._skipper, self._on_oldest = task, skipper, on_oldest
        self._rngs = RecordRngs(task.rngs)
        # The user's code on the task's thread must not draw from the streams of a record whose step is under way.
        self._source_may_draw = source._runs_user_code
        shuffle_may_draw = task.job.combine not in (None, sum, min, max) or callable(task.job.partitioner)
        self._shuffle_lock = self._rngs.lock if shuffle_may_draw else nullcontext()
        self._concurrency = task.job.concurrency or DEFAULT_CONCURRENCY
        self._threads: ThreadPoolExecutor | None = None
        self._coroutines: CoroutinePool | None = None
        if is_async:
            from . import coroutine_pool

            self._coroutines = coroutine_pool.CoroutinePool(self._concurrency)
        else:
            self._threads = ThreadPoolExecutor(self._concurrency, "mapreduce-map")
        # In input order: records, and calls that reject what the source could not read.
        self._queue: deque[ConcurrentRecord | Callable[[], None]] = deque()
        self._started_numbers: deque[int] = deque()  # of the records in the queue that are being mapped
        self._numbers_per_record = 1  # more for a `RowGroup`, whose rows have numbers too
        self._positions = _BatchPositions()
        self._given_up = threading.Event()
        self._lock = threading.Lock()  # guards the three fields after the next
        self._changed = threading.Condition(self._lock)
        self._running = 0
        self._held_bytes = 0
        self._failed_record: ConcurrentRecord | None = None  # whose error need not wait for earlier records

    # On the task's thread.

    def reject(self, *bad: Any) -> None:
        """Queue a record that the source could not read, so that it is skipped or raised in its turn."""
        self._queue.append(partial(self._skipper.reject, *bad))

    def run(
        self,
        batches: Iterable[tuple[InputSplit, Batch, Callback]],
        records_before: int,
        first_index: int,
        awaitable: Any,
    ) -> None:
        """Map the batches, from `first_index` in the first one, which follows `records_before` records of the task.

        If the map has been called on that first record already, `awaitable` is what it returned.
        """
        if self._source_may_draw:
            batches = self._rngs.between_steps(batches)
        try:
            for split, batch, call in batches:
                self._drain_until(self._has_room)
                reserved = batch.records.row_count if isinstance(batch.records, RowGroup) else 0
                self._numbers_per_record = max(self._numbers_per_record, 1 + reserved)
                self._admit_batch(split, batch, call, records_before, first_index=first_index, awaitable=awaitable)
                records_before += len(batch.records) + reserved
                first_index, awaitable = 0, None
            self._drain_until(self._is_empty)
            if self._threads is None:
                _refuse_stray_emitters()
        finally:
            self._shut_down()

    def _admit_batch(
        self,
        split: InputSplit,
        batch: Batch,
        call: Callback,
        records_before: int,
        *,
        first_index: int = 0,
        awaitable: Any = None,
    ) -> None:
        """Start a batch's records, each as soon as there is room for it."""
        if batch.records:
            self._positions.add(batch)
        for index in range(first_index, len(batch.records)):
            if self._task.has_enough_pairs():
                break
            number = records_before + index
            record = ConcurrentRecord(self._task, self._positions, split, batch, index=index, number=number)
            record.call = call
            record.awaitable, awaitable = awaitable, None
            self._admit(record, call)
            self._drain_until(self._has_room)

    def _admit(self, record: ConcurrentRecord, call: Callback) -> None:
        """Start a record: alone if it may have crashed an earlier attempt, and not at all if it is known to."""
        if record.number in self._task.assignment.fatal_records:
            record.is_done = record.has_crashed_workers = True
            self._queue.append(record)
        elif self._is_suspect(record.number):
            self._drain_until(self._is_empty)
            self._start(record, call)
            self._drain_until(self._is_empty)
        else:
            self._start(record, call)

    def _is_suspect(self, number: int) -> bool:
        suspects = self._task.assignment.suspects
        if not suspects:
            return False
        backlog = _BACKLOG * self._concurrency * self._numbers_per_record
        return number in suspects or 0 <= number - suspects[-1] < backlog

    def _is_empty(self) -> bool:
        return not self._queue

    def _has_room(self) -> bool:
        if not self._queue:
            return True
        is_backed_up = len(self._queue) >= _BACKLOG * self._concurrency or self._held_bytes > self._task.memory // 2
        return self._running < _AHEAD * self._concurrency and not is_backed_up

    def _start(self, record: ConcurrentRecord, call: Callback) -> None:
        self._started_numbers.append(record.number)
        self._mark_oldest()
        with self._lock:
            self._running += 1
        variables = contextvars.copy_context()
        variables.run(RECORD.set, record)
        self._queue.append(record)
        if self._threads is not None:
            self._threads.submit(variables.run, self._map_on_thread, record, call)
        elif self._coroutines is not None:
            self._coroutines.submit(variables, partial(self._map_on_loop, record, call))

    def _mark_oldest(self) -> None:
        """Leave the oldest running record's number where the caller will find it after a crash."""
        if (marker := self._task.record_marker) is not None:
            marker[0] = self._started_numbers[0] + 1 if self._started_numbers else 0

    def _drain_until(self, is_enough: Callable[[], bool]) -> None:
        """Pass on what the oldest records gave, and wait for more of them until `is_enough()`."""
        queue = self._queue
        while True:
            while queue and (not isinstance(queue[0], ConcurrentRecord) or queue[0].is_done):
                entry = queue.popleft()
                if isinstance(entry, ConcurrentRecord):
                    self._pass_on(entry)
                else:
                    entry()
            if self._failed_record is not None:
                self._pass_on(self._failed_record)
            with self._lock:
                if is_enough():
                    return
                oldest = queue[0]
                if isinstance(oldest, ConcurrentRecord) and not oldest.is_done and self._failed_record is None:
                    self._on_oldest(oldest)
                    self._changed.wait(_LONGEST_SLEEP)

    def _pass_on(self, record: ConcurrentRecord) -> None:
        """Release a finished record's effects, or skip it, or raise its error."""
        with self._lock:
            self._held_bytes -= record.held_bytes
        self._on_oldest(record)
        if record.has_crashed_workers:
            self._skipper.reject_fatal(record.batch, record.index)
        else:
            self._started_numbers.popleft()
            self._mark_oldest()
            error = record.error
            if error is None:
                with self._shuffle_lock:
                    record.target.release()
            elif isinstance(error, KeyboardInterrupt) or not self._skipper.skip_failed(
                record.batch, record.index, error
            ):
                self._task.exhausted_error = error
                raise error
        self._on_oldest(None)
        if isinstance(record.batch.records, RowGroup) and (rows := record.batch.records.take_rows_to_retry()):
            self._retry_rows(record, rows)
        if record.index == len(record.batch.records) - 1:
            self._positions.forget(record.batch)

    def _retry_rows(self, group: ConcurrentRecord, batches: Iterable[tuple[InputSplit, Batch]]) -> None:
        """Map the rows of a group that has failed, and pass them on ahead of all that is in the queue."""
        with self._lock:
            while self._running:  # or a crash of a later record would be blamed on one of the rows
                self._changed.wait(_LONGEST_SLEEP)
        later = self._queue, self._started_numbers
        self._queue, self._started_numbers = deque(), deque()
        records_before = group.number + 1
        for split, batch in batches:
            self._admit_batch(split, batch, group.call, records_before)
            records_before += len(batch.records)
        self._drain_until(self._is_empty)
        self._queue, self._started_numbers = later
        self._mark_oldest()

    def _shut_down(self) -> None:
        self._given_up.set()
        if self._threads is not None:
            self._threads.shutdown(wait=not self._queue, cancel_futures=True)
        elif self._coroutines is not None:
            self._coroutines.cancel()
        self._rngs.close()

    # On the pool's threads, or on the event loop.

    def _pauses(self, record: ConcurrentRecord) -> Iterator[float]:
        """Yield the seconds to wait before each try, for as long as the record needs and may have another."""
        job = self._task.job
        yield 0
        for number in range(job.max_attempts - 1):
            if not isinstance(record.error, job.retry_on) or isinstance(record.error, MapReduceError | CallbackError):
                return
            record.begin_try()
            yield pause_before_retry(number + 1)

    def _map_on_thread(self, record: ConcurrentRecord, call: Callback) -> None:
        for pause in self._pauses(record):
            if self._given_up.wait(pause):
                break
            try:
                if (result := call(record.value())) is not None:
                    emit_returned(result)
                record.error = None
            except AsyncResult as signal:
                from . import event_loop

                record.awaitable = signal.result
                event_loop.start(self._try_on_loop(record, call)).result()
            except BaseException as error:
                record.error = error
        self._finish(record)

    async def _map_on_loop(self, record: ConcurrentRecord, call: Callback) -> None:
        for pause in self._pauses(record):
            if self._given_up.is_set():
                break
            if pause:
                import asyncio

                await asyncio.sleep(pause)
            await self._try_on_loop(record, call)
        self._finish(record)

    async def _try_on_loop(self, record: ConcurrentRecord, call: Callback) -> None:
        """Make one try at a record. Each try draws the same random numbers."""
        try:
            await self._rngs.for_record(record.number, _map_record(record, call))
            record.error = None
        except BaseException as error:  # SystemExit too, which would end the loop
            record.error = error

    def _finish(self, record: ConcurrentRecord) -> None:
        with self._lock:
            self._running -= 1
            record.held_bytes = record.target.size
            self._held_bytes += record.held_bytes
            record.is_done = record.target.is_closed = True
            may_go_on = self._task.assignment.skips_left or self._skipper.can_retry_rows(record.batch)
            if record.error is not None and not may_go_on and self._failed_record is None:
                self._failed_record = record
            if record.error is not None or self._running <= _LOW_WATER * self._concurrency:
                self._changed.notify()


async def _map_record(record: ConcurrentRecord, call: Callback) -> None:
    """Call the map, await what it returns until that is pairs or nothing, and emit those."""
    result, record.awaitable = record.awaitable, None
    if result is None:
        result = call(record.value())
    while type(result) is CoroutineType or (isinstance(result, Awaitable) and not isinstance(result, AsyncIterable)):
        result = await result
        if result is None:
            return
    if isinstance(result, AsyncIterable):
        async for pair in result:
            loops.emit_pairs([pair])
    elif result is not None:
        emit_returned(result)


def _refuse_stray_emitters() -> None:
    """Raise if the map has left a coroutine running that could still emit."""
    from . import event_loop

    if names := event_loop.cancel_emitters():
        raise TaskError(f"{names[0]} is still running after map has returned; wait for what map starts")
