"""Implement `skip_bad_records`: skip a record that cannot be read or mapped, and undo what it did."""

import errno
from collections.abc import Iterator
from typing import Any

from ..._encoding import misuse
from ..._native import loops
from ..._os import activity, user_code
from ..._plan.job import Callback
from ..._plan.outcomes import Skipped
from ..._plan.packed_rows import PackedRows
from ...errors import CallbackError, InputError, MapReduceError, WorkerLostError, redact
from ...read._location import RecordLocation
from ...read._source import Batch
from .base import AsyncResult, Task, emit_returned
from .failure import summarize
from .record_effects import HELD_BYTES, RecordEffects

ACTIVITY = activity.STAGE  # for the report

_LONGEST_RECORD = 100_000  # characters of a skipped record that are kept


class Skipper:
    """Decides whether a map task may skip a bad record, and lists those that it has skipped."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._effects = RecordEffects(task, can_close=False)
        self.skipped = PackedRows()

    def reject(
        self, place: RecordLocation, reason: str, text: str | None = None, kind: type[MapReduceError] = InputError
    ) -> None:
        """Skip a record that its source could not read. Raise `kind` if no more may be skipped."""
        if not self._try_to_skip(place, reason, text):
            raise kind(f"{place.exact()}: {reason}{self._task.job.skip_limit_note()}")

    def reject_fatal(self, batch: Batch, index: int) -> None:
        """Skip a record that crashed earlier attempts. Raise if no more may be skipped."""
        self.reject(batch.locate(index), "it crashed its worker twice", batch.text_of(index), WorkerLostError)

    def skip_failed(self, batch: Batch, index: int, error: BaseException) -> bool:
        """Skip a record that the map failed on. Return False if that is not allowed, or the record is not to blame."""
        is_disk_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
        if is_disk_full or isinstance(error, MapReduceError | CallbackError):
            return False
        with user_code.suspended():
            return self._try_to_skip(batch.locate(index), summarize(error), batch.text_of(index))

    def _try_to_skip(self, place: RecordLocation, reason: str, text: str | None) -> bool:
        if len(self.skipped) >= self._task.assignment.skips_left:
            return False
        with user_code.suspended():
            place = place.exact()
        path = place.path and redact(place.path)
        line = None if place.start else place.line
        self.skipped.append(Skipped(path, line, str(place), redact(reason), text and text[:_LONGEST_RECORD]))
        return True

    @activity.counts_as(activity.CALLS_MAP)
    def map_batch(self, call: Callback, batch: Batch, records: Iterator[Any], first_number: int) -> None:
        """Map a batch's records one by one, and skip those that fail. `first_number` counts from the task's start."""
        task, effects = self._task, self._effects
        # This loop runs for every record, so what it needs is looked up once.
        pairs, side_pairs, counters = effects.pairs, effects.side_pairs, effects.counters
        accepted_pairs, current_pairs = pairs.accepted, pairs.current
        marker = task.record_marker or [0]
        size_printed = task.prints.size
        attributes, callbacks = vars(task.context), task.state.finish_callbacks
        fatal_records = task.assignment.fatal_records
        most_held = HELD_BYTES if task.job.reduce else 0  # a sink's error must come while its record is current
        async_result: AsyncResult | None = None

        self._start_holding()
        for number, record in enumerate(records, first_number):
            if number in fatal_records:
                self.reject_fatal(batch, number - first_number)
                continue
            printed_before = size_printed()
            callbacks_before = len(callbacks)
            attributes_before = attributes.copy() if attributes else ()
            marker[0] = number + 1
            try:
                if (result := call(record)) is not None:
                    emit_returned(result)
            except AsyncResult as signal:
                async_result = signal
                break
            except (Exception, SystemExit) as error:
                will_retry = isinstance(error, task.job.retry_on) and not task.assignment.last_chance
                if will_retry or not self.skip_failed(batch, number - first_number, error):
                    raise
                effects.discard()
                size_printed()  # which flushes
                task.prints.cut(printed_before)
                # With a callback goes any attribute that says it has been registered.
                del callbacks[callbacks_before:]
                attributes.clear()
                attributes.update(attributes_before)
            finally:
                marker[0] = 0
            if side_pairs.size or counters:
                effects.release_side_pairs_and_counts()
            if pairs.size > most_held:
                pairs.release(task.target)
            else:
                accepted_pairs += current_pairs
                current_pairs.clear()
        self._stop_holding()
        if async_result is not None:
            raise async_result

    def _start_holding(self) -> None:
        state = self._task.state
        state.current_counters = self._effects.counters
        state.emit_to = self._hold_side_pair
        loops.set_target(self._effects.target)

    def _stop_holding(self) -> None:
        task = self._task
        task.state.current_counters = task.state.counters
        task.state.emit_to = task.emit_to
        self._effects.release()
        loops.set_target(task.target)
        if self._effects.target.broken:
            raise self._effects.target.broken

    def _hold_side_pair(self, output: str, key: Any, value: Any) -> None:
        if self._effects.target.busy or (self._task.target is not None and self._task.target.busy):
            raise misuse.nested_emit()
        self._effects.add_side_pair(output, key, value)
