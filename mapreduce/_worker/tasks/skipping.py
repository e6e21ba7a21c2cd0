"""Implement `skip_bad_records`: skip a record that cannot be read or mapped, and undo what it did."""

import errno
import heapq
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from operator import itemgetter
from typing import Any

from ..._native import loops
from ..._os import activity, user_code
from ..._plan.outcomes import Skipped
from ..._plan.packed_rows import PackedRows
from ...errors import CallbackError, InputError, MapReduceError, UnattributedPrintError, WorkerLostError, redact
from ...read._batches import RowGroup
from ...read._location import RecordLocation
from ...read._source import Batch, InputSplit, with_advice_to_skip
from .base import AsyncResult, Task
from .failure import summarize

ACTIVITY = activity.STAGE  # for the report

_LONGEST_RECORD = 100_000  # characters of a skipped record that are kept
_HELD_BYTES = 4 << 20  # of one record's effects, beyond which they wait on disk


def _count_lines_above(location: str, start: int, only_line_feeds: bool) -> int | None:
    """Return the number of lines above a byte of a file, or None if it would take long to count them."""
    with user_code.suspended():
        exact = RecordLocation(None, 1, location, start, only_line_feeds=only_line_feeds).exact()
    return None if exact.start or exact.line is None else exact.line - 1


class Skipper:
    """Decides whether a map task may skip a bad record, and lists those that it has skipped.

    A `RowGroup` that fails is undone like any record, but is not listed. It is marked, so that its rows are retried.
    """

    def __init__(self, task: Task) -> None:
        self._task = task
        self._skipped = PackedRows()  # of the inputs that are finished
        # Those of the current input, each after its position. There are two lists, since a source reads ahead.
        self._unreadable = PackedRows()
        self._failed = PackedRows()
        self._file_numbers: dict[str | None, int] = {}
        self.has_transient_skip = False  # a record was skipped for one of `retry_on`, and so may do better another day
        self.failed_records = 0  # the skipped records that were read without a problem
        self.first_skipped: Skipped | None = None  # of the current input
        self._lines_above = lru_cache(maxsize=1)(_count_lines_above)
        self.guard: loops.RecordGuard | None = None  # for the cursors over batches, inside `guarding`

    def begin_input(self, splits: Sequence[InputSplit]) -> None:
        """Get ready for the records of one input."""
        self._finish_input()
        self.first_skipped = None
        self._file_numbers = {path: number for number, path in enumerate(dict.fromkeys(split.path for split in splits))}

    def _finish_input(self) -> None:
        for _, *skipped in heapq.merge(self._unreadable, self._failed, key=itemgetter(0)):
            self._skipped.append(tuple(skipped))
        self._unreadable, self._failed = PackedRows(), PackedRows()

    def all_skipped(self) -> PackedRows:
        """Return the task's skipped records, in input order."""
        self._finish_input()
        return self._skipped.packed()

    def reject(self, place: RecordLocation, reason: str, text: str | None = None) -> None:
        """Skip a record that its source could not read. Raise if no more may be skipped."""
        if not self._try_to_skip(self._unreadable, place, reason, text):
            raise InputError(self._why_not_skipped(place, reason))

    def _why_not_skipped(self, place: RecordLocation, reason: str) -> str:
        job = self._task.job
        if job.skip_bad_records:
            return f"{place.exact()}: {reason}{job.skip_limit_note()}"
        return f"{place.exact()}: {with_advice_to_skip(reason)}"

    def reject_fatal(self, batch: Batch, index: int) -> None:
        """Skip a record that crashed earlier attempts. Raise if no more may be skipped."""
        if isinstance(batch.records, RowGroup):
            batch.records.has_failed = True
            return
        place, reason = batch.locate(index), "it crashed its worker twice"
        if not self._try_to_skip(self._failed, place, reason, batch.text_of(index)):
            raise WorkerLostError(self._why_not_skipped(place, reason))
        self.failed_records += 1

    def skip_failed(self, batch: Batch, index: int, error: BaseException) -> bool:
        """Skip a record that the map failed on. Return False if that is not allowed, or the record is not to blame."""
        is_disk_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
        if is_disk_full or isinstance(error, MapReduceError | CallbackError):
            return False
        if self.can_retry_rows(batch):
            assert isinstance(batch.records, RowGroup)
            batch.records.has_failed = True
            return True
        self.failed_records += 1
        self.has_transient_skip |= isinstance(error, self._task.job.retry_on)
        with user_code.suspended():
            return self._try_to_skip(self._failed, batch.locate(index), summarize(error), batch.text_of(index))

    def can_retry_rows(self, batch: Batch) -> bool:
        """Return whether a batch's record is a group, whose rows are mapped one at a time if it fails."""
        return isinstance(batch.records, RowGroup) and bool(self._task.job.skip_bad_records)

    def _try_to_skip(self, listed: PackedRows, place: RecordLocation, reason: str, text: str | None) -> bool:
        if len(self._skipped) + len(self._unreadable) + len(self._failed) >= self._task.assignment.skips_left:
            return False
        position = self._file_numbers.get(place.path, 0), place.start, place.line or 0
        if place.line and place.start:
            lines_above = self._lines_above(place.location, place.start, place.only_line_feeds)
            if lines_above is not None:
                place = place._replace(line=place.line + lines_above, start=0)
        path = place.path and redact(place.path)
        line = None if place.start else place.line
        skipped = Skipped(path, line, str(place), redact(reason), text and text[:_LONGEST_RECORD])
        listed.append((position, *skipped))
        self.first_skipped = self.first_skipped or skipped
        return True

    @contextmanager
    def guarding(self) -> Iterator[None]:
        """Make it possible to undo each record that `map_batch` maps in the block, if the job skips any."""
        task = self._task
        if not task.job.skip_bad_records:
            yield
            return
        self._effects = task.new_pending_effects(_HELD_BYTES)
        marker = task.record_marker or memoryview(bytearray(8)).cast("q")
        may_estimate = task.attempt.number == 0 and not task.assignment.last_chance
        self.guard = loops.RecordGuard(
            self._effects, marker, task.prints, vars(task.context), task.state.finish_callbacks, may_estimate
        )
        try:
            with task.prints.flagging_all():
                yield
        finally:
            marker[0] = 0
            self.guard = None

    def map_batch(
        self, map_all: Callable[[Iterator[Any]], None], batch: Batch, cursor: loops.RecordCursor, first_number: int
    ) -> None:
        """Have `map_all` map a batch's records, and go on after each that may be skipped.

        The cursor must have `guard`. `first_number` is the number, in the task, of the batch's first record.
        """
        task, guard = self._task, self.guard
        assert guard is not None
        records: Iterator[Any] = cursor
        if task.assignment.fatal_records:
            records = self._without_fatal(batch, cursor, first_number)
        loops.set_target(self._effects)
        try:
            while not self._map_until_bad(map_all, records, batch, cursor):
                self._undo(guard)
        except AsyncResult:
            guard.end()
            raise
        finally:
            loops.set_target(task.target)
        self._effects.release()  # what another thread has counted since the last record
        if self._effects.broken:
            raise self._effects.broken

    def _without_fatal(self, batch: Batch, cursor: loops.RecordCursor, first_number: int) -> Iterator[Any]:
        for record in cursor:
            if first_number + cursor.index in self._task.assignment.fatal_records:
                self.reject_fatal(batch, cursor.index)
            else:
                yield record

    def _map_until_bad(
        self, map_all: Callable[[Iterator[Any]], None], records: Iterator[Any], batch: Batch, cursor: loops.RecordCursor
    ) -> bool:
        """Map records until one has been skipped. Return True if they ran out first."""
        task = self._task
        assert self.guard is not None
        try:
            map_all(records)
        except (Exception, SystemExit) as error:
            will_retry = isinstance(error, task.job.retry_on) and not task.assignment.last_chance
            if will_retry or not self.guard.is_mapping or not self.skip_failed(batch, cursor.index, error):
                raise
            return False
        return True

    def _undo(self, guard: loops.RecordGuard) -> None:
        """Undo all that the current record did."""
        task = self._task
        self._effects.discard()
        if guard.is_estimate and task.prints.flushed_size():
            raise UnattributedPrintError("it is not known whether a bad record, or one before it, wrote to stdout")
        if task.prints.size() > guard.printed_before:
            task.prints.cut(guard.printed_before)
        # With a callback goes any attribute that says it has been registered.
        del task.state.finish_callbacks[guard.callbacks_before :]
        attributes = vars(task.context)
        attributes.clear()
        attributes.update(guard.attributes_before or ())
