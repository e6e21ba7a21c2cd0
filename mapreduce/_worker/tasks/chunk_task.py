"""One attempt of a chunk of `imap`: make its calls, and report their results while it runs.

The calls are taken from one iterator, `_unstarted`. A timer's thread sends on what has been finished and printed. If
the chunk outlasts its time, that thread also empties the iterator, and tells the caller to give those calls to other
workers. Taking from an iterator over a list is atomic, so each call is either started here or given back, and the loop
needs no lock and no clock.

Calls that are made in turn note their positions in the record marker, so the caller knows which one killed a worker.
"""

import contextvars
import os
import threading
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ..._encoding.class_table import ClassTable
from ..._os import activity, user_code
from ..._plan.chunks import SCALARS, Packer, Raised
from ..._plan.messages import Assignment, Progress, Returned
from ..._plan.outcomes import ChunkReport, Outcome
from ...errors import MapReduceError, StorageError
from .base import Task, TaskEnvironment
from .context import AttemptState, Context
from .timer import every

ACTIVITY = activity.STAGE  # for the report

_REPORT_SECONDS = 0.05
_MOST_RESULT_BYTES = 4 << 20  # after so many, a chunk gives back the rest of its calls


class ChunkServices(NamedTuple):
    """What the task runner does for a chunk, beyond what it does for every task."""

    classes: ClassTable
    send: Callable[[Returned], None]  # to the caller, from any thread
    extras_so_far: Callable[[], tuple[object, ...]]  # of a `Returned`. It raises if no result may be trusted
    setup_seeds: Callable[[], set[int]]


class ChunkTask(Task):
    """Makes the calls of one chunk: in turn, on threads, or on the event loop."""

    def __init__(
        self,
        environment: TaskEnvironment,
        assignment: Assignment,
        context: Context,
        state: AttemptState,
        services: ChunkServices,
    ) -> None:
        super().__init__(environment, assignment, context, state)
        assert assignment.chunk is not None and self.job.per_item is not None
        self._chunk, self._options, self._services = assignment.chunk, self.job.per_item, services
        self._function: Any = self.job.maps[0]
        self._indexes, self._arguments = self._chunk.calls
        self._kept = len(self._arguments)
        self._unstarted: Iterator[Any] = iter(())
        self._results: list[Any] = []  # in the order in which the calls ended
        self._marker = self.record_marker or memoryview(bytearray(8)).cast("q")
        self._has_errors = False
        self._failure: BaseException | None = None  # of the engine, on another thread
        self._lock = threading.RLock()  # guards `_kept`, the packer, and the next three
        self._unreported_retries = 0
        self._positions: list[int] = []  # of the results, if the calls are concurrent
        self._running_since: dict[int, float] = {}  # by position, the oldest first
        # What the caller has been told.
        self._results_reported = 0
        self._kept_reported = self._kept
        self._size_reported = 0
        self._printed_reported = 0

    def run(self) -> Outcome:
        self._add_late_classes()
        workspace = self.workspace
        self._packer = Packer(
            self._services.classes, workspace.runs_dir, workspace.option, expects_large=self._chunk.expects_large
        )
        is_plain = self._options.batch is None and self._options.seed is None and not self.job.retry_on
        if self.job.is_concurrent:
            make_calls = self._call_on_loop if self.job.map_is_async[0] else self._call_on_threads
        else:
            make_calls = self._call_plainly if is_plain else self._call_in_turn
        is_by_position = self.job.is_concurrent or not is_plain
        self._unstarted = iter(list(range(self._kept)) if is_by_position else self._arguments)
        self._began = time.monotonic()
        try:
            with every(_REPORT_SECONDS, self._report_early):
                make_calls()
        finally:
            self._marker[0] = 0
            self._give_back()  # after Ctrl-C in an inline job, this stops its threads
        if self._failure is not None:
            raise self._failure
        self.call_finish_callbacks()
        with user_code.suspended():
            report = self._take_report(self._take_printed(whole_lines=False))
        self.prints.cut(0)
        return Outcome(report, records=len(self._results))

    def _add_late_classes(self) -> None:
        classes = self._services.classes
        for number, late in self._chunk.late_classes:
            if number == len(classes.classes):
                classes.add(classes.loads(late) if isinstance(late, bytes) else late)

    # Making the calls.

    def _call_plainly(self) -> None:
        """Make the calls in turn, in a loop that does no more than a job without options needs."""
        function, pack, results, marker = self._function, self._pack, self._results, self._marker
        items = map(self._packer.unpack, self._unstarted) if self._chunk.is_encoded else self._unstarted
        while True:
            try:
                for marker[0], item in enumerate(items, len(results) + 1):
                    result = function(item)
                    results.append(result if type(result) in SCALARS else pack(result))
                return
            except BaseException as error:
                results.append(self._raised(error, position=len(results)))

    def _call_in_turn(self) -> None:
        for position in self._unstarted:
            self._marker[0] = position + 1
            self._results.append(self._call(position))

    def _call_on_threads(self) -> None:
        def make_calls() -> None:
            try:
                for position in self._unstarted:
                    self._note_start(position)
                    self._note_end(position, self._call(position))
            except BaseException as error:
                self._fail(error)

        threads = [
            threading.Thread(
                target=contextvars.copy_context().run, args=[make_calls], daemon=True, name="mapreduce-map"
            )
            for _ in range(min(self.job.calls_at_once, self._kept))
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    def _call_on_loop(self) -> None:
        import asyncio

        from . import event_loop
        from .record_rng import RecordRngs

        streams = None
        if self._options.seed is not None:
            self.rngs.rename_task("calls")
            streams = RecordRngs(self.rngs)

        async def make_calls() -> None:
            try:
                for position in self._unstarted:
                    self._note_start(position)
                    call = self._call_async(position)
                    if streams is not None:
                        call = streams.for_record(self._indexes[position], call)
                    self._note_end(position, await call)
            except (Exception, KeyboardInterrupt) as error:
                self._fail(error)

        async def make_all_calls() -> None:
            await asyncio.gather(*(make_calls() for _ in range(min(self.job.calls_at_once, self._kept))))

        future = event_loop.start(make_all_calls())
        try:
            future.result()
        finally:
            self._give_back()
            future.cancel()
            if streams is not None:
                streams.close()

    def _call(self, position: int) -> Any:
        """Make one call, with its retries, and return its packed result or exception."""
        failures = 0
        while True:
            if self._options.seed is not None:
                self.rngs.rename_task(f"call {self._indexes[position]}")
            try:
                return self._pack_result(self._function(self._argument(position)), position)
            except BaseException as error:
                failures += 1
                if not self._may_retry(error, failures):
                    return self._raised(error, position)
            time.sleep(self._note_retry(failures))

    async def _call_async(self, position: int) -> Any:
        """Do as `_call` does, for an async function."""
        import asyncio

        failures = 0
        while True:
            try:
                return self._pack_result(await _awaited(self._function(self._argument(position))), position)
            except BaseException as error:
                failures += 1
                if not self._may_retry(error, failures):
                    return self._raised(error, position)
            await asyncio.sleep(self._note_retry(failures))

    def _may_retry(self, error: BaseException, failures: int) -> bool:
        is_retried = isinstance(error, self.job.retry_on) and not isinstance(error, MapReduceError | KeyboardInterrupt)
        return is_retried and failures < self.job.max_attempts

    def _note_retry(self, failures: int) -> float:
        """Count a retry, and return the seconds to pause before it."""
        from .concurrent_map import pause_before_retry

        with self._lock:
            self._unreported_retries += 1
        return pause_before_retry(failures)

    def _argument(self, position: int) -> Any:
        """Return a new copy of a call's item or batch, since an earlier try may have changed the last one."""
        if self._options.batch is None:
            return self._packer.unpack(self._arguments[position])
        return list(map(self._packer.unpack, self._arguments[position]))

    def _note_start(self, position: int) -> None:
        with self._lock:
            self._running_since[position] = time.monotonic()

    def _note_end(self, position: int, result: Any) -> None:
        with self._lock:
            del self._running_since[position]
            self._positions.append(position)
            self._results.append(result)

    # Packing what they give.

    def _pack_result(self, result: Any, position: int) -> Any:
        if self._options.batch is None:
            return self._pack(result)
        results = _resolved(result)
        if not isinstance(results, Iterable) or isinstance(results, str | bytes | Mapping | set):
            raise TypeError(f"with `batch`, the function must return a list of results, not a {type(results).__name__}")
        packed = [self._pack(each) for each in results]
        if len(packed) != len(self._arguments[position]):
            raise ValueError(
                f"the function returned {len(packed):,} results for a batch of {len(self._arguments[position]):,} "
                "items; it must return one for each"
            )
        return packed

    def _pack(self, result: Any) -> Any:
        try:
            with self._lock:
                packed = self._packer.pack(result)
                if self._packer.size - self._size_reported > _MOST_RESULT_BYTES:
                    self._give_back()
                return packed
        except TypeError as error:
            if not isinstance(result, Awaitable):
                raise TypeError(f"the function's result cannot be sent to the caller: {error}") from None
        return self._pack(_resolved(result))

    def _raised(self, error: BaseException, position: int) -> Raised:
        """Return a call's exception in packed form, or raise it if it is not the call's own failure."""
        from .raised import pack_exception

        if isinstance(error, KeyboardInterrupt | StorageError):
            raise error
        self._has_errors = True
        if not self._options.return_exceptions:
            self._give_back()
        with self._lock, user_code.suspended():  # what a traceback reads is no dependency of the other results
            return pack_exception(error, self._options.place_of(self._indexes[position]), self._services.classes)

    # Reporting.

    def _give_back(self) -> None:
        with self._lock:
            self._kept -= len(list(self._unstarted))

    def _fail(self, error: BaseException) -> None:
        self._failure = self._failure or error
        self._give_back()

    def _report_early(self) -> None:
        """Tell the caller what is new, if anything is. The timer's thread calls this."""
        if self._failure is not None:
            return
        try:
            with user_code.suspended():
                if time.monotonic() - self._began >= self._chunk.seconds:
                    self._give_back()
                printed = self._take_printed(whole_lines=True)
                if printed or self._kept != self._kept_reported or len(self._results) > self._results_reported:
                    report = self._take_report(printed)
                    extras = self._services.extras_so_far() if report.results else ()
                    self._services.send(Returned(self.attempt, report, extras))
        except Exception as error:
            self._fail(error)

    def _take_printed(self, *, whole_lines: bool) -> bytes:
        unreported = max(0, self.prints.size() - self._printed_reported)
        printed = os.pread(self.prints.descriptor, unreported, self._printed_reported)
        if whole_lines:
            printed = printed[: max(printed.rfind(b"\n"), printed.rfind(b"\r")) + 1]
        self._printed_reported += len(printed)
        return printed

    def _take_report(self, printed: bytes) -> ChunkReport:
        with self._lock:
            start, stop = self._results_reported, len(self._results)
            positions: Sequence[int] = self._positions[start:stop] if self.job.is_concurrent else range(start, stop)
            size = self._packer.size - self._size_reported
            now = time.monotonic()
            oldest_start = next(iter(self._running_since.values()), now)
            self._results_reported, self._kept_reported = stop, self._kept
            self._size_reported += size
            retries, self._unreported_retries = self._unreported_retries, 0
        return ChunkReport(
            positions,
            self._results[start:stop],
            kept=self._kept_reported,
            seconds=now - self._began,
            oldest_call_seconds=now - oldest_start,
            size=size,
            is_encoded=self._packer.has_encoded or self._has_errors,
            has_errors=self._has_errors,
            retries=retries,
            expects_large=self._packer.expects_large,
            printed=printed,
            classes_cited=self._services.classes.cited,
            seeds_drawn=tuple(self.rngs.used_seeds()),
            setup_seeds=tuple(self._services.setup_seeds()),
        )

    # Where the task is.

    def where(self) -> str:
        with self._lock:
            position = next(iter(self._running_since), len(self._results))
        return self._options.place_of(self._indexes[min(position, len(self._indexes) - 1)])

    def progress(self, exact: bool) -> Progress:
        return Progress(self.attempt, done=0, total=0, records=len(self._results), place=self.where())


async def _awaited(result: Any) -> Any:
    while isinstance(result, Awaitable):
        result = await result
    return result


def _resolved(result: Any) -> Any:
    """Return a result, after waiting for it if a function that looked plain has returned an awaitable."""
    if not isinstance(result, Awaitable):
        return result
    from . import event_loop

    return event_loop.start(_awaited(result)).result()
