"""`skip_bad_records`: pass over a record, and undo what it did."""

import pickle
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

from .._messages import Skipped
from .._shuffle import loops
from .._storage import files
from ..errors import CallbackError, InputError, MapReduceError, redact
from ..read._place import Place
from ..read._source import Batch
from .failure import summarize
from .task import Task

_HELD_BYTES = 1 << 20


class _HeldPairs:
    """One record's pairs, kept back until map has returned. Many of them overflow to a file."""

    def __init__(self, codec: loops.Codec) -> None:
        self._codec = codec
        self._pairs: list[bytes] = []
        self._size = 0
        self._overflow: BinaryIO | None = None

    def add(self, key: Any, value: Any) -> None:
        pair = self._codec.encode((key, value))
        self._pairs.append(pair)
        self._size += len(pair) + 48
        if self._size > _HELD_BYTES:
            import tempfile

            from .._storage.scratch import default_parent

            with files.writing_to(default_parent(), "TMPDIR"):
                self._overflow = self._overflow or tempfile.TemporaryFile(dir=default_parent())
                pickle.dump(self._pairs, self._overflow)
            self._pairs, self._size = [], 0

    def release(self) -> None:
        if self._overflow is not None:
            end = self._overflow.tell()
            self._overflow.seek(0)
            while self._overflow.tell() < end:
                loops.emit_pairs(map(self._codec.decode, pickle.load(self._overflow)))
        loops.emit_pairs(map(self._codec.decode, self._pairs))
        self.drop()

    def drop(self) -> None:
        if self._overflow is not None:
            self._overflow.close()
        self._pairs, self._size, self._overflow = [], 0, None


class Skipper:
    def __init__(self, task: Task) -> None:
        self._task = task
        self.skipped: list[Skipped] = []
        self._held = _HeldPairs(task.codec)
        self._holder = loops.CallTarget(task.codec, self._held.add)

    def _skip(self, place: Place, reason: str) -> bool:
        if len(self.skipped) >= self._task.assignment.skips_left:
            return False
        place = place.exact()
        path, line = place.path and redact(place.path), None if place.start else place.line
        self.skipped.append(Skipped(path, line, str(place), redact(reason)))
        return True

    def reject(self, place: Place, reason: str) -> None:
        if not self._skip(place, reason):
            raise InputError(f"{place.exact()}: {reason}{self._task.job.skips_spent()}")

    def feed(self, apply: Callable[[Any], None], batch: Batch, records: Iterator[Any], before: int) -> None:
        task, held = self._task, self._held
        marker, counters = task.record_marker or [0], task.context._counters
        fatal = task.assignment.fatal_records
        for index, record in enumerate(records):
            if before + index in fatal:
                self.reject(batch.locate(index), "it crashed its worker twice")
                continue
            counted = counters.copy() if counters else None
            loops.set_target(self._holder)
            marker[0] = before + index + 1
            try:
                apply((record,))
            except (MapReduceError, CallbackError):
                raise
            except (Exception, SystemExit) as error:
                retried = isinstance(error, task.job.retry_on) and not task.assignment.last_chance
                if retried or self._holder.broken or not self._skip(batch.locate(index), summarize(error)):
                    raise
                held.drop()
                counters.clear()
                counters.update(counted or ())
            finally:
                marker[0] = 0
                loops.set_target(task.target)
            if self._holder.broken:
                raise self._holder.broken
            held.release()
