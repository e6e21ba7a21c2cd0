"""Move the items of `imap` from the feeder to the scheduler, and their results from the workers to the consumer.

Two limits keep memory flat. The feeder reads only enough to keep the workers busy. No chunk starts while too many
results are ready, and only the one that the consumer waits for while too many are held behind it.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..._backends.base import Backend
from ..._encoding.class_table import ClassTable
from ..._os.clock import AwakeClock
from ..._plan.chunks import Calls, Chunk, Packer, Raised, remove_spilled
from ..._plan.job import PerItem
from ..._plan.messages import Assignment, Capacity, Event, Failed, StartAttempt, StopAttempt, Tick
from ..._report.status import ItemTracker
from .. import task_prints
from ..coordinator import POLL_SECONDS, Observer
from .feeder import Fed, ItemFeeder
from .results import ResultBuffer
from .scheduler import NO_LIMIT, Delivery, ItemScheduler

if TYPE_CHECKING:
    from ..._cache.item_cache import ItemCache

_CHUNKS_AHEAD = 2  # for each worker
_LEAST_READY = 64  # results that may always wait for the consumer
_MOST_READY_BYTES = 16 << 20
_MOST_HELD_BYTES = 64 << 20
_MOST_HITS_AHEAD = 8192


class LateClasses:
    """The job's classes, followed by those that its items bring after the bundle has been written."""

    def __init__(self, bundled: ClassTable, *, is_inline: bool) -> None:
        self.table = ClassTable(bundled.classes, bundled.sentinels)
        self.table.growing = True
        self._sent = ClassTable(bundled.classes, bundled.sentinels)
        self._is_inline = is_inline
        self._late: tuple[tuple[int, bytes | type], ...] = ()

    def for_chunk(self) -> tuple[tuple[int, bytes | type], ...]:
        """Return the late classes, as a `Chunk` has them."""
        for cls in self.table.classes[len(self._sent.classes) :]:
            self._late += ((len(self._sent.classes), cls if self._is_inline else self._sent.dumps(cls)),)
            self._sent.add(cls)
        return self._late


class ItemCoordinator:
    """Does the work of one `imap` in steps, until `is_done`."""

    def __init__(
        self,
        per_item: PerItem,
        backend: Backend,
        *,
        feeder: ItemFeeder,
        scheduler: ItemScheduler,
        results: ResultBuffer,
        cache: "ItemCache | None",
        classes: LateClasses,
        packer: Packer,
        tracker: ItemTracker,
        observers: Sequence[Observer],
    ) -> None:
        self._per_item, self._backend, self._feeder, self._results = per_item, backend, feeder, results
        self._cache, self._classes, self._tracker, self._observers = cache, classes, tracker, observers
        self._packer = packer  # the feeder's
        self._clock = AwakeClock()
        self._workers = 1
        self._items_taken = 0
        self._has_all_items = False
        self._recent_hits = 0
        self._unbatched = Calls((), [])  # items that wait for their batch to fill
        self._batches: dict[int, Sequence[int]] = {}  # the indexes of each batch's items, by the first
        self._expects_large = False
        self.error_index = NO_LIMIT  # of the first item that is known to have raised
        self.scheduler = scheduler
        self.raised: Raised | None = None  # by that item
        self.fatal: Failed | None = None  # the attempt whose error is the job's
        self.seeds_drawn: set[int] = set()
        self.was_backed_up = False  # too many results have been held behind an earlier one, at some time
        self.is_paused = False  # until the consumer has taken some results

    @property
    def is_done(self) -> bool:
        """Whether the consumer has been given all that it will get."""
        if self.scheduler.error is not None:
            return True
        unread = NO_LIMIT if self._has_all_items else self._items_taken
        return unread >= self.error_index and not self.scheduler.has_work_before(self.error_index)

    def step(self) -> None:
        """Take in new items, start what can start, and then wait briefly for the workers."""
        self._feeder.is_awaited = not self.scheduler.queue.waiting  # first, so that no item slips in unannounced
        self._admit(self._feeder.take())
        self._regulate()
        self._handle(Tick(self._clock.now()))
        self._regulate()  # the chunks that have started leave room for more items
        self._results.flush()
        if self.is_done:
            return
        self._backend.want(self.scheduler.demand)
        for event in self._backend.poll(POLL_SECONDS):
            self._handle(event)
        self._results.flush()

    # Items.

    def _admit(self, fed: Fed) -> None:
        self._items_taken = fed.indexes.stop
        self._has_all_items = fed.is_last
        if fed.is_last and self._feeder.error is None:
            self._tracker.items = self._items_taken
        items = Calls(fed.indexes, fed.values)
        if fed.values:
            self.scheduler.queue.bytes_per_call = fed.size * (self._per_item.batch or 1) // len(fed.values)
        if self._cache is not None and (fed.values or fed.is_last):
            items = self._recall(self._cache, fed)
        if self._per_item.batch is not None:
            self._unbatched = self._unbatched.followed_by(items) if items.indexes else self._unbatched
            self._queue_batches(self._per_item.batch, may_be_short=fed.is_last)
        elif items.indexes:
            self.scheduler.queue.add(items)

    def _recall(self, cache: "ItemCache", fed: Fed) -> Calls:
        """Pass on the results that the cache has, and return the other items."""
        recalled = cache.recall(Calls(fed.indexes, fed.values), fed.digests, is_last=fed.is_last)
        hits = len(recalled.results)
        self._results.add(recalled.hits.indexes, recalled.results, recalled.size, is_encoded=True)
        self._tracker.add_items(hits, are_reused=True)
        if self._packer.has_spilled:
            remove_spilled(recalled.hits.arguments)
        self._recent_hits = min(hits, _MOST_HITS_AHEAD, hits * _MOST_READY_BYTES // max(1, recalled.size))
        return recalled.misses

    def _queue_batches(self, size: int, *, may_be_short: bool) -> None:
        indexes, values = self._unbatched
        count = len(values) if may_be_short else len(values) - len(values) % size
        if count:
            starts = range(0, count, size)
            self._batches.update((indexes[start], indexes[start : start + size]) for start in starts)
            self.scheduler.queue.add(Calls(indexes[:count:size], [values[start : start + size] for start in starts]))
            self._unbatched = Calls(indexes[count:], values[count:])

    def _regulate(self) -> None:
        """Tell the scheduler how far it may go, and the feeder how much it may read."""
        queue, results, batch = self.scheduler.queue, self._results, self._per_item.batch or 1
        calls_ahead = _CHUNKS_AHEAD * self._workers * queue.chunk_size
        if self._backend.in_caller and not self._feeder.is_in_memory:
            calls_ahead = (
                0 if queue.chunks else queue.calls_at_once
            )  # reading may block, and nothing else runs meanwhile
        items_ahead = max(calls_ahead * batch, 2 * self._recent_hits)

        self.is_paused = True  # first, so that the consumer cannot make room unnoticed
        self.is_paused = results.ready_count > max(_LEAST_READY, items_ahead) or results.ready_size > _MOST_READY_BYTES
        is_backed_up = results.held_size > _MOST_HELD_BYTES
        if self.is_paused:
            queue.limit = 0
        elif is_backed_up:
            self.was_backed_up = True
            queue.limit = results.next_index + 1
            if results.next_index in self._unbatched.indexes[:1]:  # its batch cannot fill, behind so many cache hits
                self._queue_batches(batch, may_be_short=True)
        else:
            queue.limit = NO_LIMIT
        queue.limit = min(queue.limit, self.error_index)

        if self.is_paused or is_backed_up or self.error_index != NO_LIMIT:
            self._feeder.allow(0)
        else:
            self._feeder.allow(items_ahead - queue.waiting * batch)

    # Events and results.

    def _handle(self, event: Event) -> None:
        for observer in self._observers:
            observer(event)
        commands = self.scheduler.handle(event)
        for command in commands:
            for observer in self._observers:
                observer(command)
            if isinstance(command, StartAttempt):
                state = self.scheduler.queue.chunks[command.attempt.task]
                chunk = Chunk(
                    state.calls,
                    state.seconds,
                    is_encoded=self._packer.has_encoded,
                    expects_large=self._expects_large,
                    late_classes=self._classes.for_chunk(),
                )
                self._backend.start(Assignment(command.attempt, chunk=chunk))
            elif isinstance(command, StopAttempt):
                self._backend.stop(command.attempt)
        deliveries, self.scheduler.deliveries = self.scheduler.deliveries, []
        for delivery in deliveries:
            self._deliver(delivery)
        if isinstance(event, Capacity):
            self._workers = max(1, min(event.workers, self.scheduler.queue.stage.at_once or event.workers))
        elif isinstance(event, Failed) and self.scheduler.error is event.error:
            self.fatal = event

    def _deliver(self, delivery: Delivery) -> None:
        calls, report, extras = delivery
        if report.printed:
            task_prints.show(report.printed.decode("utf-8", "surrogateescape"))
        self._tracker.add_retries(report.retries)
        if not report.results:
            return
        self.seeds_drawn.update(report.seeds_drawn, report.setup_seeds)
        self._expects_large = report.expects_large
        if self._packer.has_spilled:
            remove_spilled(calls.arguments)
        indexes, values = calls.indexes, report.results
        if self._per_item.batch is not None:
            indexes, values = self._by_item(indexes, values)
        if self._cache is not None:
            self._cache.keep(indexes, values, report, extras)
        if report.has_errors:
            self._tracker.items_failed += sum(type(value) is Raised for value in values)
            if not self._per_item.return_exceptions:
                indexes, values = self._without_errors(indexes, values)
        self._tracker.add_items(len(values), are_reused=False)
        self._results.add(indexes, values, report.size, is_encoded=report.is_encoded)

    def _by_item(self, firsts: Sequence[int], batches: list[Any]) -> tuple[Sequence[int], list[Any]]:
        """Return the index and result of each item of these batches. A batch's exception is that of all its items."""
        indexes: list[int] = []
        values: list[Any] = []
        for first, batch in zip(firsts, batches, strict=True):
            members = self._batches.pop(first)
            indexes += members
            values += [batch] * len(members) if type(batch) is Raised else batch
        if isinstance(firsts, range) and indexes[-1] - indexes[0] == len(indexes) - 1:
            return range(indexes[0], indexes[-1] + 1), values
        return indexes, values

    def _without_errors(self, indexes: Sequence[int], values: list[Any]) -> tuple[list[int], list[Any]]:
        """Note the earliest exception, and return the other results."""
        good_indexes, good_values = [], []
        for index, value in zip(indexes, values, strict=True):
            if type(value) is not Raised:
                good_indexes.append(index)
                good_values.append(value)
            elif index < self.error_index:
                self.error_index, self.raised = index, value
        return good_indexes, good_values
