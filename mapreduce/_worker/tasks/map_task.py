"""One attempt of a map task: read a shard's records, call the map on each, and spill or write its pairs."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, groupby, takewhile
from operator import attrgetter
from types import GeneratorType
from typing import TYPE_CHECKING, Any, cast

from ..._encoding.runfile import Run, RunWriter
from ..._native import loops
from ..._native.effect_rules import MANY_FILES
from ..._os import activity, user_code
from ..._plan.job import Callback
from ..._plan.messages import BadFile, Progress
from ..._plan.outcomes import MapPayload, Outcome
from ..._plan.task_code import MapCode, OpenMap
from ..._shuffle import ranges
from ...errors import BadFileError, CallbackError, MapReduceError
from ...read._batches import RowGroup
from ...read._column_rows import ColumnRows
from ...read._files import may_be_garbled
from ...read._growth import collecting_unterminated_ends
from ...read._location import RecordLocation
from ...read._source import Batch, InputSplit, Reject, Source
from ...read._stated_columns import collecting_stated_columns
from ...read._streamed import in_turn
from .base import AsyncResult, Task, emit_returned
from .narrowing import source_for_map
from .skipping import Skipper
from .timer import every

if TYPE_CHECKING:
    from .concurrent_map import ConcurrentRecord

ACTIVITY = activity.STAGE  # for the report

_MEMORY_FOR_COLUMNS = 32 << 20  # a batch of columns, and the copies that steps make of it
_SECONDS_TO_CHECK = 3  # the longest search for damage after a failure, which is more often the map's own


class MapTask(Task):
    """Maps one shard.

    Only an index is updated for each record. Its location and its position are worked out when somebody asks.
    """

    # The current batch, and something with the `index` of its current record.
    _cursor: "tuple[InputSplit, Batch, loops.RecordCursor | ConcurrentRecord] | None" = None
    _split: InputSplit | None = None  # that is being read
    _fraction_done = 0.0  # of that split, before the current batch
    _records_done = 0  # before the current batch. A `RowGroup` counts once, and so does each of its rows
    _groups_done = 0
    _bytes_done = 0  # before the current split
    _splits_done = 0
    open_code: OpenMap | None

    def run(self) -> Outcome:
        self._key_samples: ranges.WeightedKeys = []
        self.open_outputs(None, has_results=self.job.reduce is None)
        if self.job.reduce is None:
            return self._map_shard(self.close_outputs)
        self._runs: list[Run] = []
        if any(isinstance(function, MapCode) and function.takes_columns for function in self.job.maps):
            self.memory -= min(self.memory // 4, _MEMORY_FOR_COLUMNS)
        buffer = self.target = self._new_buffer()

        @activity.counts_as("shuffle")
        def complete_runs() -> Outcome:
            buffer.finish()
            outcome = self.close_outputs()
            return outcome._replace(files=outcome.files._replace(runs=tuple(self._runs)))

        with every(self.workspace.flush_interval, buffer.expire):
            return self._map_shard(complete_runs)

    def _new_buffer(self) -> loops.Buffer:
        """Return the shuffle's buffer, which sorts pairs and spills them as runs."""
        job = self.job
        partitions = 1 if job.partitioner == "range" else job.n_reducers

        def new_run() -> RunWriter:
            return RunWriter(self.new_file("run"), partitions, self.attempt.task, on_finish=self._note_spill)

        partitioner = job.partitioner if callable(job.partitioner) else None
        if job.aggregates is not None:
            return loops.AggregatingBuffer(self.codec, self.memory, partitions, new_run, partitioner, job.aggregates)
        fold: Any = None  # a built-in that the buffer applies as pairs arrive
        # reduce=sum is not folded: another shard may hold a float, and adding to it in steps rounds differently.
        if job.reduce in (min, max) and job.combine is None and not job.sort_values:
            fold = job.reduce
        elif job.combine in (sum, min, max):
            fold = job.combine
        return loops.Buffer(self.codec, self.memory, partitions, new_run, partitioner, job.combine, fold)

    def _note_spill(self, writer: RunWriter, run: Run) -> None:
        if self.state.input in self.job.join_inputs:
            run = run._replace(join_input=self.job.join_inputs.index(self.state.input))
        self._runs.append(run)
        if self.job.partitioner == "range":
            seed = 31 * self.attempt.task + len(self._runs)
            self._key_samples += ranges.sample(writer.weighted_keys(), self.workspace.samples_per_run, seed)

    def _map_shard(self, complete_files: Callable[[], Outcome]) -> Outcome:
        assert self.target is not None
        skipper = Skipper(self)
        loops.set_target(self.target)
        self.state.find_positions = self._find_positions
        notes = []
        with collecting_unterminated_ends() as ends:
            for index, splits in groupby(self.assignment.shard, attrgetter("input")):
                note = self._map_and_note_input(index, list(splits), skipper)
                if note is not None:
                    notes.append((index, note))
                if self.has_enough_pairs():
                    break
        locations = {split.location for split in self.assignment.shard}  # map itself may have read other files
        self._split = None
        self.call_finish_callbacks()
        outcome = complete_files()
        payload = MapPayload(
            skipped=skipper.all_skipped(),
            has_transient_skip=skipper.has_transient_skip,
            key_samples=tuple(self._key_samples),
            has_next_slice=self.has_next_slice(),
            lacks_bad_file=self.assignment.is_partial,
            unterminated=tuple(sorted((location, size) for location, size in ends if location in locations)),
        )
        return outcome._replace(payload=payload, records=self._rows_done, size=self._bytes_done, notes=notes)

    def _map_and_note_input(self, index: int, splits: list[InputSplit], skipper: Skipper) -> dict[str, Any] | None:
        """Map the splits of one input, and return what the reduces or the caller should learn of it, if anything."""
        function = self.job.maps[index]
        self.open_code = function.open(self, index) if isinstance(function, MapCode) else None
        good_before = self._rows_done - skipper.failed_records
        skipper.begin_input(splits)
        with collecting_stated_columns(splits if self.open_code else ()) as stated:
            self._map_input(index, self._track_splits(splits), skipper)
        note: dict[str, Any] = self._finish_code() or {}
        if (columns := stated.text()) is not None:
            note["columns"] = columns
        if self.job.skip_bad_records:
            has_good = self._rows_done - skipper.failed_records > good_before or self.has_enough_pairs()
            note |= _note_on_skipping(skipper, has_good_record=has_good)
        return note or None

    @property
    def _rows_done(self) -> int:
        """The records before the current batch, with the rows of each `RowGroup` in place of the group."""
        return self._records_done - self._groups_done

    def _finish_code(self) -> Any:
        """Finish the current input's open code, if it has any, and return its notes."""
        if self.open_code is None:
            return None
        self.open_code.finish()
        notes = self.open_code.notes()
        self.open_code.release()
        self.open_code = None
        return notes

    def _track_splits(self, splits: Sequence[InputSplit]) -> Iterator[InputSplit]:
        """Yield the splits, and note which one is being read."""
        for split in splits:
            self._split, self._fraction_done = split, 0.0
            self.state.input = self.job.input_names[split.input]
            self.state.path = split.path
            yield split
            self._bytes_done, self._fraction_done = self._bytes_done + split.weight, 0.0
            self._splits_done += 1

    def _read_batches(
        self, index: int, splits: Iterator[InputSplit], reject: Reject
    ) -> Iterator[tuple[InputSplit, Batch, Callback]]:
        """Yield each batch of one input, with its split and the function to call on its records."""
        source, takes_two = source_for_map(self.job, index), self.job.map_takes_two[index]
        function: Any = self.job.maps[index] if self.open_code is None else self.open_code.call

        def call_with_pair(pair: Any) -> Any:
            return function(*pair)

        # A map that takes a path must get no batch that spans files, which the base class's method never makes.
        read = partial(Source._read_all, source) if takes_two else source._read_all
        for split, batch in user_code.iterate(read(splits, reject), is_user=False):
            if isinstance(batch.records, RowGroup) and self.job.skip_bad_records:
                batch.records.save_rows(self.codec)
                yield split, batch, function
                # A concurrent map has read on by the time a group fails, so it takes the rows itself.
                for rows_split, rows in batch.records.take_rows_to_retry():
                    yield rows_split, rows, function
            elif not takes_two:
                yield split, batch, function
            elif source._gives_pairs:
                yield split, batch, call_with_pair
            else:
                yield split, batch, partial(function, split.path)
            self._fraction_done = batch.done
            if self.has_enough_pairs():
                return

    def _map_input(self, index: int, splits: Iterator[InputSplit], skipper: Skipper) -> None:
        """Map the splits of one input: in a plain loop if possible, and else concurrently."""
        job = self.job
        reject: Reject = skipper.reject  # which a concurrent map replaces with its own
        batches = self._read_batches(index, splits, lambda *bad: reject(*bad))
        is_async = job.map_is_async[index]
        first_index, awaitable = 0, None
        if not (job.concurrency or is_async):
            with skipper.guarding():
                for split, batch, call in batches:
                    records = () if self._takes_whole(batch) else in_turn(batch.records)
                    cursor = loops.RecordCursor(records, self._records_done, skipper.guard)
                    try:
                        self._map_batch(split, batch, call, cursor, skipper)
                    except AsyncResult as signal:  # the event loop takes over, from this record on
                        is_async, awaitable, first_index = True, signal.result, cursor.index
                        self._cursor = self.state.cursor = None
                        self.state.path = split.path
                        batches = chain([(split, batch, call)], batches)
                        break
                else:
                    return
        from .concurrent_map import ConcurrentMap

        concurrent = ConcurrentMap(self, skipper, job.sources[index], is_async=is_async, on_oldest=self._note_oldest)
        reject = concurrent.reject
        concurrent.run(batches, self._records_done, first_index, awaitable)

    def _takes_whole(self, batch: Batch) -> bool:
        """Return whether the map takes a batch as its columns, so that no cell need become a Python object."""
        code = self.open_code
        return isinstance(batch.records, ColumnRows) and code is not None and code.call_on_columns is not None

    def _map_batch(
        self, split: InputSplit, batch: Batch, call: Callback, cursor: loops.RecordCursor, skipper: Skipper
    ) -> None:
        job = self.job
        self._cursor = split, batch, cursor
        self.state.cursor = cursor
        self.state.path = MANY_FILES if batch.is_mixed else split.path
        if self._takes_whole(batch):
            assert self.open_code is not None and self.open_code.call_on_columns is not None
            self.open_code.call_on_columns(batch)
        elif job.skip_bad_records:
            skipper.map_batch(self._loop_for(split.input, call), batch, cursor, self._records_done)
        else:
            self._loop_for(split.input, call)(cursor)
        self._cursor = self.state.cursor = None
        self.state.path = self._split.path if self._split else None
        self._count_done(batch)

    def _count_done(self, batch: Batch) -> None:
        self._records_done += len(batch.records)
        if isinstance(batch.records, RowGroup):
            self._groups_done += 1
            if not batch.records.has_failed:  # or else they are counted as they are retried
                self._records_done += batch.records.row_count

    def _loop_for(self, index: int, call: Callback) -> Callable[[Iterator[Any]], None]:
        """Return the function that maps all the records of a cursor over one input, or as many as are needed."""
        job = self.job
        if job.sources[index]._gives_pairs and job.map_takes_two[index]:
            return partial(_map_pairs, cast(Callback, job.maps[index]))
        loop = (self.open_code and self.open_code.call_on_all) or partial(_map_records, call)
        if job.pair_limit is None:
            return loop
        return lambda records: loop(takewhile(lambda record: not self.has_enough_pairs(), records))

    @contextmanager
    def visiting(self, records: Sequence[Any], indexes: Callable[[], Sequence[int]]) -> Iterator[Iterator[Any]]:
        """Give an iterator over records that were made from the current batch, each of which becomes the current one.

        `indexes()` returns the index in the batch of the record that each was made from.
        """
        outer = self._cursor
        assert outer is not None
        split, batch, _ = outer
        part = batch._replace(
            records=records,
            locate=lambda index: batch.locate(indexes()[index]),
            marks=lambda: list(map(batch.marks().__getitem__, indexes())),
        )
        outer_cursor = self.state.cursor
        cursor = self.state.cursor = loops.RecordCursor(records, 0, None)
        self._cursor = split, part, cursor
        yield cursor
        self._cursor, self.state.cursor = outer, outer_cursor  # not after an error, which needs the record's place

    def _note_oldest(self, record: "ConcurrentRecord | None") -> None:
        """Make a concurrent map's oldest record the current one. None says that the last one is done with."""
        if record is not None:
            self._cursor = record.split, record.batch, record
        elif self._cursor is not None:
            _, batch, last = self._cursor
            self._cursor = None
            if last.index == len(batch.records) - 1:
                self._count_done(batch)

    # Where the task is.

    def _find_positions(self) -> tuple[int, int, Sequence[Any]]:
        """Return the current batch's input, the number of its file, and the marks of its records."""
        assert self._cursor is not None
        split, batch, _ = self._cursor
        with user_code.suspended():
            return split.input, split.number, batch.marks()

    def _locate(self) -> tuple[RecordLocation | None, int, float]:
        """Return where the current record is, its index in its batch, and the fraction of its split before it."""
        cursor, split, fraction = self._cursor, self._split, self._fraction_done
        if cursor is None or not cursor[1].records:
            return RecordLocation(split.path) if split else None, 0, fraction
        _, batch, current = cursor
        index = max(0, current.index)
        return batch.locate(index), index, fraction + (batch.done - fraction) * index / len(batch.records)

    def where(self) -> str:
        location, _, _ = self._locate()
        if not location:
            return ""
        text = str(location.exact())
        if text and not location.path and isinstance(self.state.input, str):
            return f"{text} of the input {self.state.input!r}"
        return text

    def progress(self, exact: bool) -> Progress:
        split = self._split
        location, index, fraction = self._locate()
        done = self._bytes_done
        if split is not None:
            done += int(fraction * split.weight)
        total = sum(split.weight for split in self.assignment.shard)
        place = ""
        if location is not None:
            place = str(location.exact() if exact else location)
        return Progress(self.attempt, min(done, total), total, self._rows_done + index, place)

    # Why the task failed.

    def user_function(self, role: str) -> object:
        if role != "map":
            return super().user_function(role)
        return self.job.maps[self._cursor[0].input if self._cursor else 0]

    def map_error_hint(self) -> str:
        if self._cursor is None:
            return ""
        split = self._cursor[0]
        return self.job.sources[split.input]._map_error_hint(split)

    def bad_files(self, error: BaseException) -> tuple[BadFile, ...]:
        """Return the current file if it is bad, along with any later bad ones, which saves an attempt for each.

        The file is read to its end, since it can give records that the map fails on before its damage shows.
        """
        if not self.job.skip_bad_files or self._split is None:
            return ()
        bad_files = []
        for split in self.assignment.shard[self._splits_done :]:
            is_known = isinstance(error, BadFileError) and split is self._split
            file_error = error if is_known else self._read_error(split)
            if file_error is not None and split.path is not None:
                bad_files.append(BadFile(split.input, split.path, str(file_error)))
            elif not bad_files:
                break
        return tuple(bad_files)

    def find_damage(self) -> BadFileError | None:
        split = self._split
        if split is None or not may_be_garbled(split):
            return None
        return self._read_error(split, _SECONDS_TO_CHECK)

    def _read_error(self, split: InputSplit, seconds: float = math.inf) -> BadFileError | None:
        """Read a split without mapping it, for at most so many seconds. Return its error if its file is bad."""
        if not split.location:
            return None
        unsliced = split._replace(slice=None)  # a checksum is at the file's end
        deadline = time.monotonic() + seconds
        try:
            for _ in self.job.sources[split.input]._read(unsliced, lambda *bad: None):
                if time.monotonic() > deadline:
                    break
        except BadFileError as error:
            return error
        except (MapReduceError, CallbackError):  # which another attempt will meet, and report
            pass
        return None


def _note_on_skipping(skipper: Skipper, *, has_good_record: bool) -> dict[str, Any]:
    """Return what the caller needs to tell whether all of an input's records were skipped."""
    first = None if has_good_record else skipper.first_skipped
    return {"has_good_record": has_good_record, "first_skipped": first and [first.place, first.reason]}


@activity.counts_as(activity.CALLS_MAP)
def _map_records(call: Callback, records: Iterator[Any]) -> None:
    """Call the map on each record. The loop is in Python, since Python calls its own functions faster than C can."""
    emit_pairs = loops.emit_pairs
    for record in records:
        result = call(record)
        if result is not None:
            if type(result) is GeneratorType:
                emit_pairs(result)
            else:
                emit_returned(result)


@activity.counts_as(activity.CALLS_MAP)
def _map_pairs(call: Callback, records: Iterator[Any]) -> None:
    """Call a map that takes a key and a value on each pair."""
    for key, value in records:
        if (result := call(key, value)) is not None:
            emit_returned(result)
