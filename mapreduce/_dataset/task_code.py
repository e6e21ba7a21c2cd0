"""The map and the reduce of a planned job, as they travel to workers and are opened in each task."""

from collections.abc import AsyncIterable, Awaitable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from .._native import loops
from .._plan.task_code import MapCode, OpenMap, OpenReduce, ReduceCode
from ..read._column_rows import ColumnRows
from . import advice, emitters, reducers
from .blocks import Block
from .broadcast import BroadcastJoiner
from .chain import Chain, ChainCode, Operator, Surroundings
from .distinct import DistinctEmitter, ReorderEmitter
from .fields import collected_field
from .joins import JoinEmitter, Side
from .operators import as_dict, operator_for, rows_in
from .steps import (
    Aggregate,
    Assign,
    Distinct,
    Filter,
    FlatMap,
    FunctionStep,
    Join,
    Map,
    MapBatches,
    MapGroups,
    Reorder,
    Shuffle,
    ShuffleStep,
    Sort,
    Step,
    describe,
)

if TYPE_CHECKING:
    from .._shuffle.aggregates import Aggregates
    from .._worker.tasks.base import Task
    from .._worker.tasks.map_task import MapTask
    from .._worker.tasks.reduce_task import ReduceTask
    from ..read._source import Batch


def _operators_for(steps: Sequence[Step], before: Sequence[Step] = ()) -> list[Operator]:
    return [
        BroadcastJoiner(step) if isinstance(step, Join) else operator_for(step, [*before, *steps[:index]])
        for index, step in enumerate(steps)
    ]


def _joined_tables(steps: Sequence[Step]) -> list[tuple[str, object]]:
    return [(f"the table joined on {', '.join(step.left_on)}", step.table) for step in steps if isinstance(step, Join)]


def _restrict_emits(task: "Task", dropped_outputs: Sequence[str]) -> None:
    """Make `emit` fail, and `emit_to` drop its pairs for these side outputs, which the action does not write."""
    task.state.refuses_emit = True
    open_side_output = task.state.open_side_output
    if dropped_outputs and open_side_output is not None:
        nowhere = loops.CallTarget(task.codec, lambda key, value: None)
        task.state.open_side_output = lambda name: nowhere if name in dropped_outputs else open_side_output(name)


class FusedMap(MapCode):
    """Some fused steps, and then the first half of the step `shuffle`. Without one, the rows are the job's."""

    def __init__(
        self,
        steps: Sequence[Step],
        shuffle: ShuffleStep | None,
        *,
        side: Side,
        fields: frozenset[str] | None,
        takes_columns: bool,
        dropped_outputs: Sequence[str],
    ) -> None:
        self._steps = tuple(steps)
        self._shuffle = shuffle
        self._side = side  # if that step is a join
        self.fields = fields
        self.takes_columns = takes_columns
        self._dropped_outputs = tuple(dropped_outputs)

    @property
    def label(self) -> str:
        steps = self._steps if self._shuffle is None else (*self._steps, self._shuffle)
        return ".".join(describe(step, with_lines=False) for step in steps) or "a Dataset's rows"

    def joined_tables(self) -> list[tuple[str, object]]:
        return _joined_tables(self._steps)

    def open(self, task: "MapTask", input_index: int) -> OpenMap:
        _restrict_emits(task, self._dropped_outputs)
        operators = [*_operators_for(self._steps), self._new_emitter(task, input_index)]
        return _OpenChain(operators, task, takes_columns=self.takes_columns)

    def _new_emitter(self, task: "MapTask", input_index: int) -> Operator:
        match self._shuffle:
            case None:
                return emitters.RowEmitter()
            case Aggregate() if task.job.aggregates is None:
                field = collected_field(self._shuffle)
                if field is None:
                    return emitters.CountEmitter(self._shuffle)
                return emitters.ValueEmitter(self._shuffle, field)
            case Aggregate() | MapGroups():
                return emitters.GroupEmitter(self._shuffle)
            case Join():
                return JoinEmitter(self._shuffle, self._side)
            case Sort():
                return emitters.SortEmitter(self._shuffle)
            case Distinct():
                return DistinctEmitter(self._shuffle, input_index)
            case Reorder():
                return ReorderEmitter(self._shuffle)
            case Shuffle():
                return emitters.ShuffleEmitter(self._shuffle)


class _OpenChain(ChainCode, OpenMap):
    def __init__(self, operators: Sequence[Operator], task: "MapTask", *, takes_columns: bool) -> None:
        assert task.target is not None
        surroundings = Surroundings(task.codec, task.target, task.visiting, bool(task.job.skip_bad_records))
        self._chain = Chain(operators, surroundings, counts_rows=task.workspace.is_sampled)
        self.call = self._chain.pusher_to(0)
        self.call_on_all = self._chain.fused_loop()
        if takes_columns:
            self.call_on_columns = self._push_columns

    def _push_columns(self, batch: "Batch") -> None:
        assert isinstance(batch.records, ColumnRows)
        self._chain.push_block(Block.of(batch.records.columns, len(batch.records)))


class LoneMap(MapCode):
    """One step that has a job to itself, whose records are its rows or batches. Its function may be async."""

    def __init__(self, step: FunctionStep, dropped_outputs: Sequence[str]) -> None:
        self._step = step
        self._dropped_outputs = tuple(dropped_outputs)
        if isinstance(step, Map | FlatMap):
            self.fields = step.function.fields

    @property
    def label(self) -> str:
        return describe(self._step, with_lines=False)

    def open(self, task: "MapTask", input_index: int) -> OpenMap:
        _restrict_emits(task, self._dropped_outputs)
        return _OpenStep(self._step)


class _OpenStep(OpenMap):
    """Calls a step's function on a record, from any thread, and emits its rows."""

    def __init__(self, step: FunctionStep) -> None:
        self._step = step

    def call(self, record: Any) -> Awaitable[None] | None:
        result = self._step.function.call(record)
        if isinstance(result, Awaitable | AsyncIterable):
            return self._emit_awaited(record, result)
        self._emit(record, result)
        return None

    async def _emit_awaited(self, record: Any, result: Any) -> None:
        if isinstance(result, Awaitable):
            result = await result
        if isinstance(result, AsyncIterable) and isinstance(self._step, FlatMap | MapBatches):
            async for row in result:
                loops.forward(None, row)
        else:
            self._emit(record, result)

    def _emit(self, record: Any, result: Any) -> None:
        rows: Iterable[Any]
        match self._step:
            case Map():
                rows = [result]
            case Filter():
                rows = [record] if result else []
            case Assign(_, name):
                rows = [as_dict(record) | {name: result}]
            case FlatMap() | MapBatches():
                rows = rows_in(result)
        for row in rows:
            loops.forward(None, row)

    def culprit(self, error: BaseException) -> str:
        return f"the step {describe(self._step)}"

    def advice(self, error: BaseException) -> str:
        return advice.for_function(self._step, error)


class FusedReduce(ReduceCode):
    """The second half of the step `shuffle`, and then some fused steps."""

    def __init__(
        self,
        shuffle: ShuffleStep,
        steps: Sequence[Step],
        *,
        aggregates: "Aggregates | None",
        passes_results: bool,
        takes_columns: bool,
        dropped_outputs: Sequence[str],
    ) -> None:
        """With `passes_results`, the job's sink makes the rows of its keys and aggregates."""
        self._shuffle = shuffle
        self._steps = tuple(steps)
        self.aggregates = aggregates
        self._passes_results = passes_results
        self._takes_columns = takes_columns
        self._dropped_outputs = tuple(dropped_outputs)

    def joined_tables(self) -> list[tuple[str, object]]:
        return _joined_tables(self._steps)

    def open(self, task: "ReduceTask", map_notes: Sequence[Any]) -> OpenReduce:
        _restrict_emits(task, self._dropped_outputs)
        step, operators = self._shuffle, [*_operators_for(self._steps, [self._shuffle]), emitters.RowEmitter()]
        match step:
            case Aggregate():
                reducer = reducers.AggregateReducer(step, operators, task)
                reducer.passes_results = self._passes_results
                return reducer
            case Distinct():
                return reducers.FirstRowReducer(step, operators, task)
            case MapGroups():
                return reducers.GroupReducer(step, operators, task)
            case Join():
                return reducers.JoinReducer(step, operators, task, map_notes, as_blocks=self._takes_columns)
            case Sort() | Reorder() | Shuffle():
                return reducers.OrderReducer(step, operators, task, as_blocks=self._takes_columns)
