"""One attempt of a map task."""

import _thread
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from operator import length_hint
from types import GeneratorType
from typing import Any

from .._plan.job import Callback
from .._plan.messages import Outcome, Progress
from .._shuffle import loops, ranges
from .._shuffle.runfile import Run, RunWriter
from ..read._place import Place
from ..read._source import Batch, Piece
from .skipping import Skipper
from .task import Task, emit_returned


class MapTask(Task):
    _position: tuple[Batch, Iterator[Any]] | None = None
    _piece: Piece | None = None
    _records = _done = 0
    _share = 0.0  # of the piece in hand, before the batch in hand

    def run(self) -> Outcome:
        if self.job.reduce is None:
            return self._with_reading(self.open_output(None))
        self._runs: list[Run] = []
        self._samples: ranges.WeightedKeys = []
        buffer = self.target = self._new_buffer()

        def complete_runs() -> Outcome:
            buffer.finish()
            return Outcome(runs=tuple(self._runs), samples=tuple(self._samples))

        with _every(self.workspace.flush_interval, buffer.expire):
            return self._with_reading(complete_runs)

    def _new_buffer(self) -> loops.Buffer:
        job = self.job
        partitions = 1 if job.partitioner == "range" else job.n_reducers
        # reduce=sum is not folded: another shard may hold a float, and adding to it in steps rounds differently.
        exact = job.reduce in (min, max) and job.combine is None and not job.sort_values
        fold = job.reduce if exact else job.combine if job.combine in (sum, min, max) else None

        def new_run() -> RunWriter:
            return RunWriter(self.new_file("run"), partitions, self.attempt.task, on_finish=self._note_spill)

        partitioner = job.partitioner if callable(job.partitioner) else None
        return loops.Buffer(self.codec, self.workspace.memory, partitions, new_run, partitioner, job.combine, fold)

    def _note_spill(self, writer: RunWriter, run: Run) -> None:
        self._runs.append(run)
        if self.job.partitioner == "range":
            seed = 31 * self.attempt.task + len(self._runs)
            self._samples += ranges.sample(writer.weighted_keys(), self.workspace.samples_per_run, seed)

    def _with_reading(self, complete: Callable[[], Outcome]) -> Outcome:
        assert self.target is not None
        skipper = Skipper(self)
        loops.set_target(self.target)
        for piece in self.assignment.shard:
            self._piece, self._share = piece, 0.0
            self.context.input, self.context.path = piece.input, piece.path
            source = self.job.sources[piece.input]
            call = self._caller(piece.path, source._gives_pairs)
            for batch in source._read(piece, skipper.reject):
                records = iter(batch.records)
                self._position = batch, records
                if self.job.skip_bad_records:
                    skipper.feed(call, batch, records, self._records)
                elif source._gives_pairs and self.job.map_takes_two:
                    _apply_to_pairs(self.job.map, records)
                else:
                    _apply(call, records)
                self._position, self._share = None, batch.done
                self._records += len(batch.records)
            self._done += piece.weight
        self._piece = None
        self.call_finishers()
        return complete()._replace(records=self._records, size=self._done, skipped=skipper.skipped.packed())

    def _caller(self, path: str | None, gives_pairs: bool) -> Callback:
        function = self.job.map
        if not self.job.map_takes_two:
            return function
        return (lambda pair: function(*pair)) if gives_pairs else partial(function, path)

    def _place(self) -> tuple[Place | None, int, float]:
        """The record in hand, its index in its batch, and how much of the piece lies before it."""
        position, piece, share = self._position, self._piece, self._share
        if position is None or not position[0].records:
            return piece and Place(piece.path), 0, share
        batch, rest = position
        index = max(0, len(batch.records) - length_hint(rest) - 1)
        return batch.locate(index), index, share + (batch.done - share) * index / len(batch.records)

    def where(self) -> str:
        place = self._place()[0]
        return str(place.exact()) if place else ""

    def progress(self, exact: bool) -> Progress:
        piece = self._piece
        place, index, share = self._place()
        done = self._done + int(share * piece.weight if piece else 0)
        total = sum(piece.weight for piece in self.assignment.shard)
        text = "" if place is None else str(place.exact() if exact else place)
        return Progress(self.attempt, min(done, total), total, self._records + index, text)


def _apply(call: Callback, records: Any) -> None:
    """The loop is in Python, since Python calls its own functions faster than C can."""
    emit_pairs = loops.emit_pairs
    for record in records:
        result = call(record)
        if result is not None:
            if type(result) is GeneratorType:
                emit_pairs(result)
            else:
                emit_returned(result)


def _apply_to_pairs(function: Callback, pairs: Any) -> None:
    for key, value in pairs:
        if (result := function(key, value)) is not None:
            emit_returned(result)


@contextmanager
def _every(seconds: float | None, action: Callable[[], None]) -> Iterator[None]:
    running = _thread.allocate_lock()
    running.acquire()

    def repeat() -> None:
        while not running.acquire(timeout=seconds or -1):
            action()

    _thread.start_new_thread(repeat, ())  # a Thread waits for it to start and to end, which a short task feels
    try:
        yield
    finally:
        running.release()
