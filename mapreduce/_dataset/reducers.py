"""Make rows of what a shuffle has brought together, and give them to the chain of the steps that follow it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import starmap
from types import GeneratorType
from typing import TYPE_CHECKING, Any

from .._encoding.misuse import short_repr
from .._native import loops
from .._plan.task_code import OpenReduce
from .blocks import Block, can_decode_columns, decode_columns
from .chain import Chain, ChainCode, Operator, Surroundings
from .emitters import write_sort_key
from .fields import counts_only
from .fusion import FusedFunction
from .joins import JoinRules, Row, SideFacts, check_kinds
from .operators import rows_in
from .steps import Aggregate, Join, MapGroups, ShuffleStep

if TYPE_CHECKING:
    from .._worker.tasks.reduce_task import ReduceTask


class Reducer(ChainCode, OpenReduce):
    """Carries out the second half of a step that needs a shuffle, in one task."""

    def __init__(self, step: ShuffleStep, operators: Sequence[Operator], task: "ReduceTask") -> None:
        assert task.target is not None
        self.step = step
        self._codec = task.codec
        surroundings = Surroundings(task.codec, task.target, self._visiting)
        self._chain = Chain(operators, surroundings, counts_rows=task.workspace.is_sampled)
        self._push = self._chain.pusher_to(0)
        self._visited: tuple[Sequence[Any], loops.RecordCursor] | None = None
        self._knows_key = True  # whether the rows in the chain are those of the merger's current key

    @contextmanager
    def _visiting(self, records: Sequence[Any], indexes: Callable[[], Sequence[int]]) -> Iterator[Iterator[Any]]:
        cursor = loops.RecordCursor(records, 0, None)
        self._visited = records, cursor
        yield cursor
        self._visited = None

    def _push_rows(self, rows: Sequence[Any]) -> None:
        self._chain.push_rows(rows, partial(range, len(rows)))

    def _push_chunks(self, next_chunk: Callable[[], tuple[bytes, int]]) -> None:
        """Pass on the rows of all chunks of encoded `(None, row)` pairs, as blocks where they are alike."""
        for chunk, count in iter(next_chunk, (b"", 0)):
            _, columns = decode_columns(chunk, count, self._codec)
            if columns is None:
                self._push_rows([row for _, row in loops.pairs_of_chunk(chunk, self._codec)])
            else:
                self._chain.push_block(Block.of(columns, count))

    def where(self) -> str | None:
        if self._visited is not None:
            records, cursor = self._visited
            return f"the row {short_repr(records[max(0, cursor.index)])}"
        return None if self._knows_key else ""


class AggregateReducer(Reducer):
    """Makes a row of each key and its aggregates. In a job that only counts or lists, it does that itself."""

    def __init__(self, step: Aggregate, operators: Sequence[Operator], task: "ReduceTask") -> None:
        super().__init__(step, operators, task)
        code = FusedFunction("key, results")
        keys = ["key"] if len(step.keys) == 1 else [f"key[{index}]" for index in range(len(step.keys))]
        cells = [f"{code.name(name)}: {key}" for (name, _), key in zip(step.keys, keys, strict=True)]
        if task.job.aggregates is None:
            code.add("result = sum(results)" if counts_only(step) else "result = list(results)")
            cells += [f"{code.name(name)}: result" for name, _ in step.aggregates]
        else:
            cells.append("**results")
        code.add(f"row = {{{', '.join(cells)}}}")
        self.call = self._chain.fuse_into(code)


class FirstRowReducer(Reducer):
    """Passes on the one value that the job's aggregate, `agg.first`, has chosen for each key."""

    def __init__(self, step: ShuffleStep, operators: Sequence[Operator], task: "ReduceTask") -> None:
        super().__init__(step, operators, task)
        if can_decode_columns(task.input_size):
            self._knows_key = False
            self.read_all = lambda merger: self._push_chunks(partial(loops.next_chunk_of_firsts, merger))

    def call(self, key: Any, value: Any) -> None:
        self._push(value)


class GroupReducer(Reducer):
    """Calls the function of `map_groups` on each group."""

    step: MapGroups

    def __init__(self, step: MapGroups, operators: Sequence[Operator], task: "ReduceTask") -> None:
        super().__init__(step, operators, task)
        self._push_all = self._chain.fused_loop()
        if step.sort_by:
            code = FusedFunction()
            code.step = step
            code.add(f"return {write_sort_key(code, step.sort_by, task.codec)}")
            self.sort_values_by = code.finish()

    def call(self, key: Any, rows: Iterator[Any]) -> None:
        result = self.step.function.call(key, rows)
        self._push_all(result if type(result) is list or type(result) is GeneratorType else rows_in(result))


class OrderReducer(Reducer):
    """Passes on all rows in the order of their keys."""

    def __init__(self, step: ShuffleStep, operators: Sequence[Operator], task: "ReduceTask", *, as_blocks: bool):
        super().__init__(step, operators, task)
        self._knows_key = False
        self.read_all = self._read_blocks if as_blocks and can_decode_columns(task.input_size) else self._read_rows

    def _read_rows(self, merger: loops.Merger) -> None:
        while rows := merger.next_batch():
            self._push_rows(rows)

    def _read_blocks(self, merger: loops.Merger) -> None:
        self._push_chunks(partial(loops.next_pair_chunk, merger, False))


class JoinReducer(Reducer):
    """Merges the left and the right rows of each key."""

    def __init__(
        self, step: Join, operators: Sequence[Operator], task: "ReduceTask", notes: Sequence[Any], *, as_blocks: bool
    ) -> None:
        super().__init__(step, operators, task)
        left, right = (SideFacts(step, side, notes, task.codec) for side in ("left", "right"))
        check_kinds(step, left.kinds, right.kinds)
        rules = self._rules = JoinRules(step, left.fields, right.fields, task.codec)
        self._pairer = None
        self.call = self._join_rows
        if not loops.COMPILED:
            return

        def encoded(filler: Row | None) -> bytes | None:
            return None if filler is None else task.codec.encode(filler)

        self._decodes_columns = as_blocks and can_decode_columns(task.input_size)
        self._knows_key = False
        self._pairer = loops.JoinPairer(
            self._join_chunk,
            left_filler=encoded(rules.left_filler),
            right_filler=encoded(rules.right_filler),
            match_filler=encoded(rules.match_filler),
            gives_matches=step.merges_rows,
            has_several_keys=len(step.left_on) > 1,
        )
        self.call = self._pairer.reduce

    def _join_rows(self, key: Any, lefts: Sequence[Row], rights: Sequence[Row]) -> None:
        self._chain.fused_loop()(starmap(self._rules.merged, self._rules.pairs(key, lefts, rights)))

    def _join_chunk(self, chunk: bytes, count: int) -> None:
        left, right = decode_columns(chunk, count, self._codec) if self._decodes_columns else (None, None)
        if left is not None and right is not None:
            self._chain.push_block(Block.of(self._rules.merged_columns(left, right, count), count))
        else:
            merged = self._rules.merged
            self._push_rows([merged(*pair) for pair in loops.pairs_of_chunk(chunk, self._codec)])

    def finish(self) -> None:
        if self._pairer is not None:
            self._pairer.flush()
        super().finish()
