"""The operators of the steps that take one row at a time, apart from joins."""

from collections.abc import AsyncIterable, Callable, Iterable, Mapping
from types import CoroutineType, GeneratorType
from typing import Any, NoReturn

from .._encoding.misuse import short_repr
from .._native import loops
from ..errors import UnwritableError
from .blocks import Block, packed
from .chain import Multiplier, Operator
from .fusion import FusedFunction
from .steps import Assign, Filter, FlatMap, Map, MapBatches, MapGroups, Select, Step, describe
from .unsharing import unshared


def as_dict(row: Any) -> dict[Any, Any]:
    """Return the fields of a mapping, a named tuple or a dataclass as a new dict. Raise for any other row."""
    from ..write._table.rows import record_fields

    fields = record_fields(row)
    if fields is None:
        raise TypeError(f"it needs rows with named fields, such as dicts, and got {short_repr(row)}")
    return fields


def write_as_dict(code: FusedFunction) -> None:
    """Add the line that makes `row` a dict."""
    code.add(f"if type(row) is not dict: row = {code.name(as_dict)}(row)")


def rows_in(result: Any) -> Iterable[Any]:
    """Return the rows that a function gave for a row, batch or group. Raise if it plainly gave one row instead."""
    if result is None:
        return ()
    problem = "it must yield its rows or return a list of them, and it returned"
    if hasattr(result, "columns"):
        raise TypeError(
            f"{problem} a {type(result).__name__}. Return its rows as dicts, with to_dict('records') in pandas, "
            "to_dicts() in Polars or to_pylist() in pyarrow"
        )
    is_named_tuple = isinstance(result, tuple) and hasattr(result, "_fields")
    if is_named_tuple or isinstance(result, Mapping | str | bytes) or not isinstance(result, Iterable):
        if isinstance(result, AsyncIterable | CoroutineType):
            raise not_awaited("a step", result)
        raise TypeError(f"{problem} {short_repr(result)}, a {type(result).__name__}")
    return result


def not_awaited(step: str, *results: Any) -> UnwritableError:
    """Return the error for a plain function whose results would have to be awaited, and close those."""
    for result in results:
        if type(result) is CoroutineType:
            result.close()
    return UnwritableError(
        f"the function of {step} returned a coroutine or an async generator, but is not async. "
        "Define it with `async def`, or give `concurrency`"
    )


class _Caller(Operator):
    """An operator that calls a function on each row, for one result."""

    step: Map | Filter | Assign

    def __init__(self, step: Map | Filter | Assign) -> None:
        self.step = step

    def _write_call(self, code: FusedFunction, variable: str) -> None:
        code.add(f"{variable} = {code.name(self.step.function.call)}(row)")
        code.add(f"if type({variable}) is {code.name(CoroutineType)}: {code.name(self._refuse)}({variable})")

    def _results(self, block: Block) -> tuple[list[Any], set[type]]:
        """Return the function's result for each row, and the types of those."""
        results = self.evaluate(block, self.step.function)
        types = loops.types_of(results)
        if CoroutineType in types:
            self._refuse(*results)
        return results, types

    def _refuse(self, *results: Any) -> NoReturn:
        raise not_awaited(describe(self.step), *results)


class _Mapper(_Caller):
    def write(self, code: FusedFunction) -> None:
        self._write_call(code, "row")


class _Filterer(_Caller):
    def write(self, code: FusedFunction) -> None:
        self._write_call(code, "is_kept")
        code.open("if is_kept:")

    def on_block(self, block: Block) -> Iterable[Block]:
        results, types = self._results(block)
        if types == {bool}:
            return [block.where(results)]
        with self.surroundings.visiting(results, block.origins) as visited:  # since a test for truth can fail
            mask = list(map(bool, visited))
        return [block.where(mask)]


class _Assigner(_Caller):
    step: Assign

    def write(self, code: FusedFunction) -> None:
        self._write_call(code, "cell")
        code.add(f"row = row.copy() if type(row) is dict else {code.name(as_dict)}(row)")
        code.add(f"row[{code.name(self.step.name)}] = cell")

    def on_block(self, block: Block) -> Iterable[Block]:
        cells = packed(*self._results(block))
        return [block.with_columns(block.columns | {self.step.name: cells})]


class _Selector(Operator):
    step: Select

    def __init__(self, step: Select) -> None:
        self.step = step

    def write(self, code: FusedFunction) -> None:
        cells = ", ".join(f"{code.name(new)}: {code.key(old)}" for new, old in self.step.names)
        code.add(f"row = {{{cells}}}")

    def on_block(self, block: Block) -> Iterable[Block] | None:
        if not all(old in block.columns for _, old in self.step.names):
            return None
        return [block.with_columns({new: block.columns[old] for new, old in self.step.names})]


class _FlatMapper(Multiplier):
    step: FlatMap

    def __init__(self, step: FlatMap) -> None:
        self.step = step

    def write(self, code: FusedFunction) -> None:
        code.add(f"rows = {code.name(self.step.function.call)}(row)")
        code.add(f"if type(rows) is not list and type(rows) is not {code.name(GeneratorType)}:")
        code.add(f"    rows = {code.name(rows_in)}(rows)")


class _BatchMapper(Multiplier):
    """Holds rows back until there are enough for a batch.

    It copies each dict, since an earlier function may fill one dict again and again. Rows that were made from one row
    may also share lists or dicts. Those are copied too, or a change to one would show in others of the same batch.
    """

    step: MapBatches

    def __init__(self, step: MapBatches, *, rows_may_share: bool) -> None:
        self.step = step
        self._rows_may_share = rows_may_share
        self._pending: list[Any] = []

    def write(self, code: FusedFunction) -> None:
        pending = code.name(self._pending)
        if self._rows_may_share:
            code.add(f"{pending}.append({code.name(unshared)}(row))")
        else:
            code.add(f"{pending}.append(row.copy() if type(row) is dict else row)")
        code.open(f"if len({pending}) == {code.name(self.step.size)}:")
        code.add(f"rows = {code.name(self._map_pending)}()")

    def _map_pending(self) -> Iterable[Any]:
        batch = self._pending.copy()
        self._pending.clear()
        return rows_in(self.step.function.call(batch))

    def finish(self) -> None:
        if self._pending:
            for row in self._map_pending():
                self.push_on(row)


_OPERATORS: dict[type, Callable[[Any], Operator]] = {
    Map: _Mapper,
    Filter: _Filterer,
    Assign: _Assigner,
    Select: _Selector,
    FlatMap: _FlatMapper,
}


def operator_for(step: Step, earlier_steps: Iterable[Step]) -> Operator:
    """Return the operator of a step other than a join, given the steps before it in the same task."""
    if isinstance(step, MapBatches):
        rows_may_share = any(isinstance(earlier, FlatMap | MapBatches | MapGroups) for earlier in earlier_steps)
        return _BatchMapper(step, rows_may_share=rows_may_share)
    return _OPERATORS[type(step)](step)
