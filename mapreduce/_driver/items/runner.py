"""Run one `imap` in the caller: start its workers, coordinate them on a thread, and yield the results."""

import contextvars
import os
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import TYPE_CHECKING, Any

from ..._backends.base import Launch
from ..._encoding.class_table import ClassTable
from ..._fs import files
from ..._native import loops
from ..._os.cleanup import exits
from ..._plan.chunks import Packer, Raised, Spilled
from ..._plan.stages import make_plan
from ..._report.status import ItemTracker
from ...errors import MapReduceError
from ...read._source import InputSplit
from ..job_runner import JobRunner
from ..options import Options
from .feeder import ItemFeeder
from .results import END, Block, ResultBuffer

if TYPE_CHECKING:
    from ..._report.history import History
    from ..._serialize.bundling import Bundle
    from .coordinator import ItemCoordinator

# Stands for the items where the cache wants input files, by which it finds a job's earlier runs.
_ITEMS = InputSplit(0, "the items of imap", location="", start=0, end=0, weight=0)
_WAIT_SECONDS = 0.1  # at a time, since Python may put off a signal's handler until a wait has ended
_WAIT_TO_READ_SECONDS = 0.002
_CHUNK_TO_START_COST = 50  # a chunk should take this many times as long as it takes to start one


class ItemRunner(JobRunner):
    """The life of one `imap`. It has the steps of any job, but the generator `results` takes them in its own order."""

    def __init__(self, options: Options, feeder: ItemFeeder, *, ordered: bool) -> None:
        super().__init__(options)
        self._feeder = feeder
        self._buffer = ResultBuffer(ordered=ordered)
        self._item_coordinator: ItemCoordinator | None = None
        self._thread: threading.Thread | None = None  # the coordinator's, unless the job is inline
        self._engine_error: BaseException | None = None  # that the coordinator raised on that thread
        self._has_ended = False
        self._owner_pid = os.getpid()
        self._stopwatch: AbstractContextManager[None] = nullcontext()  # of the consumer, for the report
        if self._history is not None and ordered:
            self._history.facts = self._history.facts.with_traits("ordered")

    def results(self) -> Generator[Any, None, None]:
        """Start the job, and yield its results. However the generator ends, the job has ended too."""
        with self._ending_on_error():
            coordinator = self._start()
            while (block := self._next_block(coordinator)) is not END:
                with self._stopwatch:
                    yield from self._unpacked(block.values) if self._buffer.has_encoded else block.values
                self._buffer.note_consumed(block)
                if coordinator.is_paused:
                    self._backend.wake()
            self._raise_any_error(coordinator)
        self._end(None)

    # The start.

    def _start(self) -> "ItemCoordinator":
        options, resources, feeder = self._options, self._resources, self._feeder
        exits.register(self._stop_at_exit)
        workers = self._connect_backend()
        self._job = options.job
        if not options.stores_tasks:
            self._start_workers_early(workers if feeder.total is None else min(workers, feeder.total), workers)

        assert self._job.per_item is not None
        self._job = self._job._replace(per_item=self._job.per_item._replace(classes=_classes_in(feeder.peek())))
        if options.stores_tasks:
            from ..job_cache import JobCache

            self._cache = JobCache(options, resources, [_ITEMS], workers, self._backend)
        bundle = self._bundle = self._make_bundle()
        bundle.classes.growing = False  # the numbers that follow are for the classes of later items
        most = self._backend.max_workers(workers)
        memory = self._backend.default_memory()
        self._plan = make_plan(self._job, [], {}, options.n_mappers, most, memory=memory, backups=False)
        workspace = self._make_workspace()
        local_dir = resources.scratch().local
        self._backend.open(Launch(self._job, bundle, workspace, self._plan.workers, [], local_dir, resources.janitor))
        coordinator = self._item_coordinator = self._make_item_coordinator(bundle, workspace.runs_dir, workspace.option)
        if not self._backend.in_caller:
            context = contextvars.copy_context()
            arguments = self._coordinate, coordinator
            with exits.uninterrupted():
                self._thread = threading.Thread(
                    target=context.run, args=arguments, daemon=True, name="mapreduce-coordinator"
                )
                self._thread.start()
        return coordinator

    def _make_item_coordinator(self, bundle: "Bundle", directory: str, option: str) -> "ItemCoordinator":
        from ..coordinator import Observer
        from .coordinator import ItemCoordinator, LateClasses
        from .scheduler import ChunkStage, ItemScheduler

        job, options, backend = self._job, self._options, self._backend
        assert job.per_item is not None
        classes = LateClasses(bundle.classes, is_inline=backend.in_caller)
        self._classes = classes.table
        self._unpack: Callable[[Any], Any] = Packer(classes.table, directory, option).unpack
        packer = Packer(classes.table, directory, option)
        tracker = self._item_tracker = ItemTracker(self._feeder.total)
        self.monitor.begin(tracker)
        observers: list[Observer] = [self.monitor.observe]
        cache = None
        if self._cache is not None:
            cache = self._cache.begin_items(job.per_item, bundle, classes.table)
            observers.append(cache.observe)
        self._feeder.begin(packer, cache.digest_of if cache else None, backend.wake)
        if self._history is not None:
            self._begin_history(self._history)
            observers.append(self._history.observe)
        chunk_seconds = _CHUNK_TO_START_COST * backend.start_cost
        queue = ChunkStage(options.n_mappers, job.calls_at_once, chunk_seconds, streams=not backend.in_caller)
        return ItemCoordinator(
            job.per_item,
            backend,
            feeder=self._feeder,
            scheduler=ItemScheduler(options.policy, job.per_item, queue),
            results=self._buffer,
            cache=cache,
            classes=classes,
            packer=packer,
            tracker=tracker,
            observers=observers,
        )

    def _begin_history(self, history: "History") -> None:
        """Start the record for the report, which for `imap` includes the time of the iterator and of the consumer."""
        history.begin(self._job, self._plan, {}, self._cache.miss_reasons if self._cache else [])
        self._feeder.measure(history.caller_times)
        self._stopwatch = history.caller_times.yielding
        self._unpack = history.caller_times.unpacking.timed_calls(self._unpack)

    # The middle.

    def _coordinate(self, coordinator: "ItemCoordinator") -> None:
        """Run the job on the coordinator's thread, and let the workers go as soon as it needs no more of them."""
        try:
            while not coordinator.is_done and not self._has_ended:
                coordinator.step()
            self._stop_workers(coordinator)
        except BaseException as error:
            self._engine_error = error
            with suppress(Exception):
                self._resources.stop_workers(failed=True)
        self._buffer.end()
        if self._thread is None:  # the garbage collector has closed the generator on this very thread
            self._release(GeneratorExit())

    def _stop_workers(self, coordinator: "ItemCoordinator") -> None:
        if self._history is not None:
            self._history.close()  # now, since the consumer may go on for long
            self._history.item_counts = self._item_tracker.item_counts()
            if coordinator.was_backed_up:
                self._history.facts = self._history.facts.with_traits("held results")
        has_failed = coordinator.scheduler.error is not None or coordinator.raised is not None
        self._resources.stop_workers(failed=has_failed or not coordinator.is_done)

    def _next_block(self, coordinator: "ItemCoordinator") -> Block:
        """Wait for results. Meanwhile, do the work of the feeder or the coordinator if it has no thread."""
        if self._backend.in_caller:
            while (block := self._buffer.next_block(0)) is None:
                if coordinator.is_done or self._has_ended:
                    self._stop_workers(coordinator)
                    return END
                self._feeder.read()
                coordinator.step()
            return block
        while True:
            if not self._feeder.has_thread:
                self._feeder.read()
            block = self._buffer.next_block(_WAIT_SECONDS if self._feeder.has_thread else _WAIT_TO_READ_SECONDS)
            if block is not None:
                return block

    def _unpacked(self, values: list[Any]) -> Iterator[Any]:
        unpack = self._unpack
        for value in values:
            kind = type(value)
            if kind is Raised:
                yield self._exception_of(value)
            elif kind is Spilled:
                yield unpack(value)
                files.remove(value.location)
            else:
                yield unpack(value)

    def _exception_of(self, raised: Raised) -> BaseException:
        error: BaseException = self._classes.loads(raised.pickled)
        if raised.note:
            error.add_note(raised.note)
        return error

    # The end.

    def _raise_any_error(self, coordinator: "ItemCoordinator") -> None:
        if self._engine_error is not None:
            raise self._engine_error
        if coordinator.scheduler.error is not None:
            from ..results import load_cause

            fatal = coordinator.fatal
            raise coordinator.scheduler.error from (load_cause(fatal.cause, self._classes) if fatal else None)
        if coordinator.raised is not None:
            error = self._exception_of(coordinator.raised)
            if isinstance(error, StopIteration):
                assert self._job.per_item is not None
                raise RuntimeError(
                    f"the function raised StopIteration on {self._job.per_item.place_of(coordinator.error_index)}. "
                    "It is raised as a RuntimeError, since your loop would take it for the end of the results"
                ) from error
            raise error
        if self._feeder.error is not None:
            raise self._feeder.error
        if not coordinator.is_done:
            raise MapReduceError("the job was cancelled, since its program is ending")

    def _stop_at_exit(self) -> None:
        self._end(GeneratorExit())

    def _end(self, error: BaseException | None) -> None:
        """Stop the threads, and then end the job as any other. A second call, or one in a fork, does nothing."""
        if self._has_ended or self._owner_pid != os.getpid():
            return
        with exits.uninterrupted():
            self._has_ended = True
            exits.unregister(self._stop_at_exit)
            if self._thread is threading.current_thread():
                self._thread = None  # which has it release the job once it is out of its step
                return
            if self._thread is not None:
                self._backend.wake()
                self._thread.join()
            self._release(error)

    def _release(self, error: BaseException | None) -> None:
        self._feeder.stop()
        if isinstance(error, GeneratorExit):
            maps = self.monitor.tracker.status().maps
            if maps.items_done == maps.items:
                error = None  # as after `zip`, which asks for nothing beyond the last result
            else:
                self.cancelled.set()
        if self._item_coordinator is not None:
            self._seeds_drawn = self._item_coordinator.seeds_drawn
        try:
            super()._end(error)
        finally:
            self.advance_rngs()


def _classes_in(items: list[Any]) -> tuple[type, ...]:
    """Return the classes that these items are made of, which the bundle then sends as it does the function's."""
    classes = ClassTable(growing=True)
    for item in items:
        with suppress(Exception):  # the feeder will say what is wrong with it
            loops.Codec(classes).encode(item)
    return tuple(classes.classes)
