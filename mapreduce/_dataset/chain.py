"""Pass one task's rows through a list of operators, one at a time or in blocks."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from .._native import loops
from .._os import activity
from .._plan.task_code import OpenCode
from . import advice
from .blocks import Block, cells_of, has_containers
from .fusion import FusedFunction, step_at
from .steps import Function, FunctionStep, Key, Step, describe

_DEEPEST_FUSION = 16  # Python allows 20 loops within each other

# Takes some records, and a function for their indexes in the current batch. Gives an iterator over the records that
# keeps track of the current one, for errors and for `context()`.
Visit = Callable[[Sequence[Any], Callable[[], Sequence[int]]], AbstractContextManager[Iterator[Any]]]


class Surroundings(NamedTuple):
    """What operators need of their task."""

    codec: loops.Codec
    target: loops.Target
    visiting: Visit
    can_undo_rows: bool = False  # a row that has passed an operator may yet be skipped


class Operator:
    """Carries out one step in one task."""

    step: Step | None = None  # to blame for an error
    # The chain sets these two.
    surroundings: Surroundings
    push_on: Callable[[Any], Any]  # gives a row to the next operator

    def write(self, code: FusedFunction) -> None:
        """Add the lines that do the step for one row."""
        raise NotImplementedError

    def line_for_list(self, code: FusedFunction) -> str | None:
        """Return a line that emits all of the list `rows` at once, if it has one."""
        return None

    def on_block(self, block: Block) -> Iterable[Block] | None:
        """Return the blocks that the step makes of one. Return None, with nothing done, to get it as rows."""
        return None

    def finish(self) -> None:
        """Pass on any rows that it has held back."""

    def notes(self) -> Any:
        """Return what the reduces must know of the rows that it has seen."""

    def evaluate(self, block: Block, function: Function) -> list[Any]:
        """Return a function's result for each row of a block. It must be proven to use only some fields."""
        assert function.fields is not None
        for name in function.fields & block.columns.keys():
            if has_containers(block.columns[name]):  # so that the block keeps any change that the function makes
                block.columns[name] = cells_of(block.columns[name])
        call = function.call
        with self.surroundings.visiting(block.rows(function.fields), block.origins) as rows:
            return [call(row) for row in rows]

    def key_columns(self, block: Block, keys: Sequence[Key]) -> list[Any] | None:
        """Return a column for each key, or None if the rows lack one of the fields."""
        if not all(isinstance(key, Function) or key in block.columns for key in keys):
            return None
        return [self.evaluate(block, key) if isinstance(key, Function) else block.columns[key] for key in keys]


class Chain:
    """Holds a task's operators, of which the last one emits."""

    def __init__(self, operators: Sequence[Operator], surroundings: Surroundings, *, counts_rows: bool) -> None:
        self._operators = operators
        self._surroundings = surroundings
        self._functions: dict[int, Callable[[Any], Any]] = {}
        self._loops: dict[int, Callable[[Iterable[Any]], Any]] = {}
        self.counts = [0] * len(operators) if counts_rows else None  # of the rows that went into each operator
        for index, operator in enumerate(operators):
            operator.surroundings = surroundings
            operator.push_on = self.pusher_to(index + 1)

    def pusher_to(self, start: int) -> Callable[[Any], Any]:
        """Return a function that does what `fused(start)` does, but is written only if it is called."""
        return lambda row: self.fused(start)(row)

    def fused(self, start: int = 0) -> Callable[[Any], Any]:
        """Return the function that passes one row through the operators from this index on."""
        if start not in self._functions:
            self._functions[start] = self.fuse_into(FusedFunction(), start)
        return self._functions[start]

    def fused_loop(self, start: int = 0) -> Callable[[Iterable[Any]], Any]:
        """Return the function that does the same for each of some rows, which spares a call for each."""
        if start not in self._loops:
            code = FusedFunction("records")
            code.open("for row in records:")
            self._loops[start] = self.fuse_into(code, start)
        return self._loops[start]

    def fuse_into(self, code: FusedFunction, start: int = 0) -> Callable[..., Any]:
        """Finish a function whose lines so far have set `row`, with those of the operators from this index on."""
        has_many = False  # whether the last operator has left an iterable in `rows`
        for index in range(start, len(self._operators)):
            operator = self._operators[index]
            if has_many:
                self._write_loop(code, operator)
            if code.depth >= _DEEPEST_FUSION:
                code.add(f"{code.name(self.fused(index))}(row)")
                break
            code.step = operator.step
            if self.counts is not None:
                code.add(f"{code.name(self.counts)}[{index}] += 1")
            operator.write(code)
            has_many = isinstance(operator, Multiplier)
        return code.finish()

    def _write_loop(self, code: FusedFunction, operator: Operator) -> None:
        """Open the loop that gives each of `rows` to an operator."""
        line = operator.line_for_list(code) if self.counts is None else None
        if line is not None:
            multiplier, code.step = code.step, operator.step
            code.add(f"if type(rows) is list: {line}")
            code.step = multiplier
            code.open("else:")
        code.open("for row in rows:")

    def push_block(self, block: Block, start: int = 0) -> None:
        """Pass a block through the operators from this index on."""
        if not block.length:
            return
        results = self._operators[start].on_block(block)
        if results is None:
            self.push_rows(block.rows(), block.origins, start)
            return
        if self.counts is not None:
            self.counts[start] += block.length
        for result in results:
            self.push_block(result, start + 1)

    def push_rows(self, rows: Sequence[Any], origins: Callable[[], Sequence[int]], start: int = 0) -> None:
        """Pass some rows through the operators from this index on, one at a time."""
        with self._surroundings.visiting(rows, origins) as visited:
            self.fused_loop(start)(visited)

    def finish(self) -> None:
        """Have each operator in turn pass on what it has held back."""
        for operator in self._operators:
            operator.finish()

    def notes(self) -> dict[str, Any]:
        """Return the counts of rows, and what the last operator has to tell."""
        return {"counts": self.counts, "emitter": self._operators[-1].notes()}

    def release(self) -> None:
        """Break the reference cycles, so that the task's buffers are freed as soon as it ends."""
        self._functions.clear()
        self._loops.clear()
        self._operators = []


class ChainCode(OpenCode):
    """The part of a task's map or reduce that is a chain."""

    _chain: Chain

    def finish(self) -> None:
        self._chain.finish()

    def notes(self) -> Any:
        return self._chain.notes()

    def culprit(self, error: BaseException) -> str | None:
        step = _culprit_of(error)
        return None if step is None else f"the step {describe(step)}"

    def advice(self, error: BaseException) -> str:
        from traceback import walk_tb

        *_, (frame, line) = walk_tb(error.__traceback__)
        step = step_at(frame, line)
        if not isinstance(error, KeyError) or step is None or isinstance(step, FunctionStep):
            return advice.for_function(_culprit_of(error), error)
        return advice.for_missing_field(next(iter(error.args), None))

    def release(self) -> None:
        self._chain.release()
        vars(self).clear()


class Multiplier(Operator):
    """An operator whose lines leave any number of rows in the iterable `rows`."""


def _culprit_of(error: BaseException) -> Step | None:
    """Return the innermost step that was running when an error was raised."""
    from traceback import walk_tb

    culprit = None
    for frame, line in walk_tb(error.__traceback__):
        if activity.is_ours(frame):
            step = step_at(frame, line)
            if step is None:
                step = getattr(frame.f_locals.get("self"), "step", None)  # of an operator or a reducer
            if isinstance(step, Step):
                culprit = step
    return culprit
