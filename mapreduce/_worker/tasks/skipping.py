"""`skip_bad_records`: pass over a record, and undo what it did."""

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
from .pending_pairs import HELD_BYTES, PendingPairs, holder_for

ACTIVITY = activity.STAGE  # for the report

_LONGEST_RECORD = 100_000  # characters of a skipped record that are kept


class Skipper:
    def __init__(self, task: Task) -> None:
        self._task = task
        self.skipped = PackedRows()
        self._held = PendingPairs(task.codec)
        self._holder = holder_for(task.target, task.codec, self._held.add)
        self._aside = PendingPairs(task.codec)  # of emit_to, each under its output's name
        self.to_sides = loops.CallTarget(task.codec, lambda output, pair: task.emit_aside(output, *pair))

    def _hold_aside(self, output: str, key: Any, value: Any) -> None:
        if self._holder.busy or (self._task.target is not None and self._task.target.busy):
            raise misuse.nested_emit()
        self._aside.add(output, (self._task.codec.checked_key(key), value))

    def _skip(self, place: RecordLocation, reason: str, text: str | None) -> bool:
        if len(self.skipped) >= self._task.assignment.skips_left:
            return False
        with user_code.suspended():
            place = place.exact()
        path, line = place.path and redact(place.path), None if place.start else place.line
        self.skipped.append(Skipped(path, line, str(place), redact(reason), text and text[:_LONGEST_RECORD]))
        return True

    def reject(
        self, place: RecordLocation, reason: str, text: str | None = None, kind: type[MapReduceError] = InputError
    ) -> None:
        if not self._skip(place, reason, text):
            raise kind(f"{place.exact()}: {reason}{self._task.job.skips_spent()}")

    def reject_fatal(self, batch: Batch, index: int) -> None:
        self.reject(batch.locate(index), "it crashed its worker twice", batch.text_of(index), WorkerLostError)

    def passes_over(self, batch: Batch, index: int, error: BaseException) -> bool:
        """Skips the record that map failed on, if that is allowed."""
        is_disk_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
        if is_disk_full or isinstance(error, MapReduceError | CallbackError):
            return False
        with user_code.suspended():
            return self._skip(batch.locate(index), summarize(error), batch.text_of(index))

    @activity.counts_as(activity.CALLS_MAP)
    def feed(self, call: Callback, batch: Batch, records: Iterator[Any], before: int) -> None:
        task, held, aside = self._task, self._held, self._aside
        marker, context, size_printed = task.record_marker or [0], task.context, task.prints.size
        attributes, finishers, undo = vars(context), context._finishers, dict[str, float | None]()
        context._undo, context._emit_aside = undo, self._hold_aside
        fatal, kept, pending = task.assignment.fatal_records, held.kept, held.pending
        most = HELD_BYTES if task.job.reduce else 0  # a sink's error must come while its record is in hand
        loops.set_target(self._holder)
        handover: AsyncResult | None = None
        for number, record in enumerate(records, before):
            if number in fatal:
                self.reject_fatal(batch, number - before)
                continue
            printed, callbacks, had = size_printed(), len(finishers), attributes.copy() if attributes else ()
            undo.clear()
            marker[0] = number + 1
            try:
                if (result := call(record)) is not None:
                    emit_returned(result)
            except AsyncResult as signal:
                handover = signal
                aside.release(self.to_sides)
                break
            except (Exception, SystemExit) as error:
                retried = isinstance(error, task.job.retry_on) and not task.assignment.last_chance
                if retried or not self.passes_over(batch, number - before, error):
                    raise
                held.drop_pending()
                aside.drop_pending()
                size_printed()
                task.prints.cut(printed)
                # With a callback goes any attribute that says it has been registered.
                del finishers[callbacks:]
                attributes.clear()
                attributes.update(had)
                _restore(context._counters, undo)
            finally:
                marker[0] = 0
            if aside.size:
                aside.release(self.to_sides)
            if held.size > most:
                held.release(task.target)
            else:
                kept += pending
                pending.clear()
        context._undo, context._emit_aside = None, task.emit_aside
        held.release(task.target)
        loops.set_target(task.target)
        if self._holder.broken:
            raise self._holder.broken
        if handover is not None:
            raise handover


def _restore(counters: dict[str, float], undo: dict[str, float | None]) -> None:
    for name, amount in undo.items():
        if amount is None:
            del counters[name]
        else:
            counters[name] = amount
