"""The operators of `distinct`, which takes two jobs.

The first job groups the rows by their keys, and keeps the first of each group together with its position. The second
sorts the kept rows by those positions, which restores their order.
"""

from collections.abc import Hashable, Iterable, Mapping
from functools import lru_cache
from itertools import count, islice
from typing import Any

from .._encoding.columns import Constant
from .._native import loops
from .blocks import SCALAR_TYPES, Block, cells_of, has_containers, packed
from .emitters import Emitter
from .fusion import FusedFunction
from .operators import as_dict
from .positions import NUMBER, ROW, TASK, can_add_positions, without_position
from .steps import Distinct, Reorder

_MOST_INPUTS = 1 << 20  # of one job


class DistinctEmitter(Emitter):
    """Emits each row under its key, with its position."""

    step: Distinct

    def __init__(self, step: Distinct, input_index: int) -> None:
        self.step = step
        self._task = loops.context().task * _MOST_INPUTS + input_index
        self._numbers = count()

    def write(self, code: FusedFunction) -> None:
        key = code.group_key(self.step.keys) if self.step.keys else f"{code.name(whole_row_key)}(row)"
        position = f"{code.name(TASK)}: {code.name(self._task)}, {code.name(NUMBER)}: next({code.name(self._numbers)})"
        code.add(f"{code.name(loops.forward)}({key}, {{{position}, {code.name(ROW)}: row}})")

    def on_block(self, block: Block) -> Iterable[Block] | None:
        if not block.columns or not can_add_positions(block.columns):
            return None
        keys = self.group_key_column(block, self.step.keys) if self.step.keys else _whole_row_key_column(block)
        if keys is None:
            return None
        positions = {
            TASK: packed([self._task] * block.length, {int}),
            NUMBER: packed(list(islice(self._numbers, block.length)), {int}),
        }
        return self.emit_columns(keys, positions | block.columns, block)


class ReorderEmitter(Emitter):
    """Emits the rows that `DistinctEmitter` gave their positions, under those."""

    def __init__(self, step: Reorder) -> None:
        self.step = step

    def write(self, code: FusedFunction) -> None:
        position = f"(row[{code.name(TASK)}], row[{code.name(NUMBER)}])"
        code.add(f"{code.name(loops.forward)}({position}, {code.name(without_position)}(row))")

    def on_block(self, block: Block) -> Iterable[Block]:
        columns = block.columns
        return self.emit_columns((columns[TASK], columns[NUMBER]), without_position(columns), block)


def whole_row_key(value: Any) -> Any:
    """Return a key that is equal for equal values, which may have dicts, lists and sets in them."""
    if type(value) in SCALAR_TYPES:
        return value
    if type(value) is dict or isinstance(value, Mapping):
        return _key_of_mapping(value)
    if isinstance(value, list | tuple):
        return "list" if isinstance(value, list) else "tuple", *map(whole_row_key, value)
    if isinstance(value, set):
        return frozenset(value)
    if hasattr(type(value), "__dataclass_fields__") and not isinstance(value, Hashable):
        return "dataclass", type(value).__qualname__, whole_row_key(as_dict(value))
    return value


def _key_of_mapping(value: Mapping[Any, Any]) -> Any:
    order = _sorted_names(tuple(value))
    if order is None:
        return "mixed dict", frozenset((name, whole_row_key(cell)) for name, cell in value.items())
    names, label = order
    cells = [value[name] for name in names]
    if SCALAR_TYPES.issuperset(map(type, cells)):
        return "dict", *cells, label
    return "dict", *map(whole_row_key, cells), label


def _whole_row_key_column(block: Block) -> tuple[Any, ...] | None:
    """Return the column of what `whole_row_key` gives for each row, or None if a field's name is not text."""
    order = _sorted_names(tuple(block.columns))
    if order is None:
        return None
    names, label = order
    parts = []
    for column in map(block.columns.__getitem__, names):
        if isinstance(column, list) or has_containers(column):
            column = list(map(whole_row_key, cells_of(column)))
        parts.append(column)
    return Constant("dict"), *parts, Constant(label)


@lru_cache(maxsize=256)
def _sorted_names(names: tuple[Any, ...]) -> tuple[list[str], str] | None:
    """Return a dict's keys in order, and one text that stands for them all. Return None unless all are text.

    That text comes last in a row's key, since keys that begin alike are slow to sort.
    """
    if not all(isinstance(name, str) for name in names):
        return None
    ordered = sorted(map(str.__str__, names))
    return ordered, "".join(map(repr, ordered))
