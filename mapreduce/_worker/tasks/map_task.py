"""One attempt of a map task."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, groupby
from operator import attrgetter, length_hint
from types import GeneratorType
from typing import TYPE_CHECKING, Any

from ..._encoding.runfile import Run, RunWriter
from ..._native import loops
from ..._os import activity, user_code
from ..._plan.job import Callback
from ..._plan.messages import BadFile, Progress
from ..._plan.outcomes import MapPayload, Outcome
from ..._shuffle import ranges
from ...errors import BadFileError, CallbackError, MapReduceError
from ...read._files import may_be_garbled
from ...read._growth import collecting_unterminated_ends
from ...read._location import RecordLocation
from ...read._source import Batch, InputSplit, Reject, Source
from .base import AsyncResult, Task, emit_returned
from .context import MANY_FILES
from .skipping import Skipper
from .timer import every

if TYPE_CHECKING:
    from .concurrent_map import Record

ACTIVITY = activity.STAGE  # for the report

_SECONDS_TO_CHECK = 3  # for which a failure waits, since it is more often the map's own


class MapTask(Task):
    _position: tuple[InputSplit, Batch, Iterator[Any]] | None = None
    _marked: tuple[Batch | None, Sequence[Any]] = None, ()
    _piece: InputSplit | None = None  # that is being read
    _records = _done = _pieces_read = 0
    _share = 0.0  # of the piece that is being read, before the batch in hand

    def run(self) -> Outcome:
        self._samples: ranges.WeightedKeys = []
        self.open_outputs(None, has_results=self.job.reduce is None)
        if self.job.reduce is None:
            return self._with_reading(self.close_outputs)
        self._runs: list[Run] = []
        buffer = self.target = self._new_buffer()

        @activity.counts_as("shuffle")
        def complete_runs() -> Outcome:
            buffer.finish()
            outcome = self.close_outputs()
            return outcome._replace(files=outcome.files._replace(runs=tuple(self._runs)))

        with every(self.workspace.flush_interval, buffer.expire):
            return self._with_reading(complete_runs)

    def _new_buffer(self) -> loops.Buffer:
        job = self.job
        partitions = 1 if job.partitioner == "range" else job.n_reducers

        def new_run() -> RunWriter:
            return RunWriter(self.new_file("run"), partitions, self.attempt.task, on_finish=self._note_spill)

        partitioner = job.partitioner if callable(job.partitioner) else None
        if job.aggregates is not None:
            return loops.AggregatingBuffer(self.codec, self.memory, partitions, new_run, partitioner, job.aggregates)
        # reduce=sum is not folded: another shard may hold a float, and adding to it in steps rounds differently.
        exact = job.reduce in (min, max) and job.combine is None and not job.sort_values
        fold: Any = job.reduce if exact else job.combine if job.combine in (sum, min, max) else None
        return loops.Buffer(self.codec, self.memory, partitions, new_run, partitioner, job.combine, fold)

    def _note_spill(self, writer: RunWriter, run: Run) -> None:
        name = self.context._input
        self._runs.append(run._replace(side=self.job.sides.index(name)) if name in self.job.sides else run)
        if self.job.partitioner == "range":
            seed = 31 * self.attempt.task + len(self._runs)
            self._samples += ranges.sample(writer.weighted_keys(), self.workspace.samples_per_run, seed)

    def _with_reading(self, complete: Callable[[], Outcome]) -> Outcome:
        assert self.target is not None
        skipper = Skipper(self)
        loops.set_target(self.target)
        self.context._get_position = self._exact_position
        with collecting_unterminated_ends() as ends:
            for index, pieces in groupby(self.assignment.shard, attrgetter("input")):
                self._map(index, self._in_turn(pieces), skipper)
        locations = {piece.location for piece in self.assignment.shard}  # map itself may have read other files
        self._piece = None
        self.call_finishers()
        outcome = complete()
        payload = MapPayload(
            skipped=skipper.skipped.packed(),
            key_samples=tuple(self._samples),
            has_next_slice=self.has_next_slice(),
            lacks_bad_file=self.assignment.is_partial,
            unterminated=tuple(sorted((location, size) for location, size in ends if location in locations)),
        )
        return outcome._replace(payload=payload, records=self._records, size=self._done)

    def _in_turn(self, pieces: Iterator[InputSplit]) -> Iterator[InputSplit]:
        for piece in pieces:
            self._piece, self._share = piece, 0.0
            self.context._input, self.context._path = self.job.input_names[piece.input], piece.path
            yield piece
            self._done, self._pieces_read, self._share = self._done + piece.weight, self._pieces_read + 1, 0.0

    def _batches(
        self, index: int, pieces: Iterator[InputSplit], reject: Reject
    ) -> Iterator[tuple[InputSplit, Batch, Callback]]:
        """Each with the function to call on its records."""
        source, function, takes_two = self.job.sources[index], self.job.maps[index], self.job.map_takes_two[index]
        # A map that takes a path gets no batch that has two.
        read = partial(Source._read_all, source) if takes_two else source._read_all
        for piece, batch in user_code.iterate(read(pieces, reject), is_user=False):
            call = function
            if takes_two:
                call = (lambda pair: function(*pair)) if source._gives_pairs else partial(function, piece.path)
            yield piece, batch, call
            self._share = batch.done

    def _map(self, index: int, pieces: Iterator[InputSplit], skipper: Skipper) -> None:
        job, source = self.job, self.job.sources[index]
        reject: Reject = skipper.reject  # which a flight replaces
        batches = self._batches(index, pieces, lambda *bad: reject(*bad))
        is_async, first = job.map_is_async[index], 0
        started = None
        if not (job.concurrency or is_async):
            for piece, batch, call in batches:
                records = iter(batch.records)
                try:
                    self._map_batch(piece, batch, call, records, skipper)
                except AsyncResult as signal:  # the event loop takes over, from this record on
                    is_async, started = True, signal.result
                    first = len(batch.records) - length_hint(records) - 1
                    self._position, self.context._path = None, piece.path
                    batches = chain([(piece, batch, call)], batches)
                    break
            else:
                return
        from .concurrent_map import ConcurrentMap

        flight = ConcurrentMap(self, skipper, is_async, self._note_oldest, source)
        reject = flight.reject
        flight.run(batches, self._records, first, started)

    def _map_batch(
        self, piece: InputSplit, batch: Batch, call: Callback, records: Iterator[Any], skipper: Skipper
    ) -> None:
        job = self.job
        self._position = piece, batch, records
        self.context._path = MANY_FILES if batch.is_mixed else piece.path
        if job.skip_bad_records:
            skipper.feed(call, batch, records, self._records)
        elif job.sources[piece.input]._gives_pairs and job.map_takes_two[piece.input]:
            _apply_to_pairs(job.maps[piece.input], records)
        else:
            _apply(call, records)
        self._position, self.context._path = None, self._piece and self._piece.path
        self._records += len(batch.records)

    def _note_oldest(self, record: "Record | None") -> None:
        """None says that the last one noted is done with."""
        if record is not None:
            self._position = record.piece, record.batch, iter(range(record.index + 1, len(record.batch.records)))
        elif self._position is not None:
            _, batch, rest = self._position
            self._position, self._records = None, self._records + (0 if length_hint(rest) else len(batch.records))

    def _exact_position(self) -> tuple[Any, ...] | None:
        if self._position is None:
            return None
        piece, batch, rest = self._position
        if self._marked[0] is not batch:
            with user_code.suspended():
                self._marked = batch, batch.marks()
        return piece.input, piece.number, self._marked[1][-1 - length_hint(rest)]

    def function(self, role: str) -> Any:
        return (
            self.job.maps[self._position[0].input if self._position else 0] if role == "map" else super().function(role)
        )

    def hint(self) -> str:
        return self.job.sources[self._position[0].input]._map_error_hint(self._position[0]) if self._position else ""

    def bad_files(self, error: BaseException) -> tuple[BadFile, ...]:
        """A damaged file can give records that map fails on, before the damage shows. Finding all saves attempts."""
        found = []
        for piece in self.assignment.shard[self._pieces_read :] if self.job.skip_bad_files and self._piece else ():
            trouble = error if isinstance(error, BadFileError) and piece is self._piece else self._trouble_with(piece)
            if trouble is not None and piece.path is not None:
                found.append(BadFile(piece.input, piece.path, str(trouble)))
            elif not found:
                break
        return tuple(found)

    def damage(self) -> BadFileError | None:
        piece = self._piece
        return self._trouble_with(piece, _SECONDS_TO_CHECK) if piece and may_be_garbled(piece) else None

    def _trouble_with(self, piece: InputSplit, seconds: float = math.inf) -> BadFileError | None:
        rest, deadline = piece._replace(slice=None), time.monotonic() + seconds  # a checksum is at the file's end
        try:
            for _ in self.job.sources[piece.input]._read(rest, lambda *bad: None) if piece.location else ():
                if time.monotonic() > deadline:
                    break
        except BadFileError as error:
            return error
        except (MapReduceError, CallbackError):  # which another attempt will meet, and report
            pass
        return None

    def _place(self) -> tuple[RecordLocation | None, int, float]:
        """The record in hand, its index in its batch, and how much of the piece lies before it."""
        position, piece, share = self._position, self._piece, self._share
        if position is None or not position[1].records:
            return piece and RecordLocation(piece.path), 0, share
        _, batch, rest = position
        index = max(0, len(batch.records) - length_hint(rest) - 1)
        return batch.locate(index), index, share + (batch.done - share) * index / len(batch.records)

    def where(self) -> str:
        place = self._place()[0]
        text, name = str(place.exact()) if place else "", self.context._input
        return f"{text} of the input {name!r}" if text and place and not place.path and isinstance(name, str) else text

    def progress(self, exact: bool) -> Progress:
        piece = self._piece
        place, index, share = self._place()
        done = self._done + int(share * piece.weight if piece else 0)
        total = sum(piece.weight for piece in self.assignment.shard)
        text = "" if place is None else str(place.exact() if exact else place)
        return Progress(self.attempt, min(done, total), total, self._records + index, text)


@activity.counts_as(activity.CALLS_MAP)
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


@activity.counts_as(activity.CALLS_MAP)
def _apply_to_pairs(function: Callback, pairs: Any) -> None:
    for key, value in pairs:
        if (result := function(key, value)) is not None:
            emit_returned(result)
