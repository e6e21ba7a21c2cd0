"""The operators that end a chain, and emit its rows: as a job's results, or under their keys for a shuffle."""

from array import array
from bisect import insort
from collections.abc import Callable, Iterable, Sequence
from itertools import compress, repeat
from typing import Any

from .._encoding.columns import Constant, as_list
from .._native import loops
from .blocks import Block, cells_of, packed
from .chain import Operator
from .fields import aggregated_fields, counts_only
from .fusion import FusedFunction, is_identity
from .positions import NUMBER, without_position
from .steps import Aggregate, Key, MapGroups, Shuffle, Sort, SortKey

_LARGEST_TOP = 20_000  # a task remembers the keys of up to so many of the first rows of a sort


class Emitter(Operator):
    """An operator that passes no rows on."""

    def emit_columns(self, keys: Any, values: Any, block: Block) -> Iterable[Block]:
        """Emit a pair for each row of a block."""
        try:
            loops.forward_many(keys, values)
        except Exception:
            if self.surroundings.target.broken is None:
                self.raise_at_row(block, (keys, values), loops.forward)
            raise
        return ()

    def raise_at_row(self, block: Block, columns: tuple[Any, ...], attempt: Callable[..., object]) -> None:
        """Repeat for one row at a time what has failed for a block, so that the error has the place of its row."""
        with self.surroundings.visiting(as_list(columns, block.length), block.origins) as rows:
            for cells in rows:
                attempt(*cells)

    def group_key_column(self, block: Block, keys: Sequence[Key]) -> Any:
        """Return the column of the rows' keys as `emit_many` takes it, or None if the rows lack one of the fields."""
        columns = self.key_columns(block, keys)
        if columns is None:
            return None
        return columns[0] if len(columns) == 1 else tuple(columns)


class RowEmitter(Emitter):
    """Emits the rows of a job's result or output."""

    def write(self, code: FusedFunction) -> None:
        code.add(f"{code.name(loops.forward)}(None, row)")

    def on_block(self, block: Block) -> Iterable[Block] | None:
        if not block.columns:
            return None
        return self.emit_columns(Constant(None), block.columns, block)


class GroupEmitter(Emitter):
    """Emits each row under the key of its group."""

    def __init__(self, step: Aggregate | MapGroups) -> None:
        self.step = step
        self._keys = step.keys if isinstance(step, MapGroups) else tuple(key for _, key in step.keys)
        self._fields = aggregated_fields(step) if isinstance(step, Aggregate) else None

    def write(self, code: FusedFunction) -> None:
        code.add(f"{code.name(loops.forward)}({code.group_key(self._keys)}, row)")

    def on_block(self, block: Block) -> Iterable[Block] | None:
        names = block.columns.keys() if self._fields is None else self._fields
        if not block.columns or not names <= block.columns.keys():
            return None
        keys = self.group_key_column(block, self._keys)
        if keys is None:
            return None
        return self.emit_columns(keys, {name: block.columns[name] for name in names}, block)


class CountEmitter(Emitter):
    """Emits the number 1 under the key of each row, for a job that only counts."""

    def __init__(self, step: Aggregate) -> None:
        assert counts_only(step)
        self.step = step
        self._keys = tuple(key for _, key in step.keys)

    def write(self, code: FusedFunction) -> None:
        code.add(f"{code.name(loops.forward)}({code.group_key(self._keys)}, 1)")

    def line_for_list(self, code: FusedFunction) -> str | None:
        if len(self._keys) != 1 or not is_identity(self._keys[0]):
            return None
        return f"{code.name(loops.forward_keys)}(rows, 1)"

    def on_block(self, block: Block) -> Iterable[Block] | None:
        if not self._keys:
            loops.forward((), block.length)
            return ()
        keys = self.group_key_column(block, self._keys)
        return None if keys is None else self.emit_columns(keys, Constant(1), block)


class ValueEmitter(Emitter):
    """Emits one field of each row under the key of its group, for a job that only lists that field's values."""

    def __init__(self, step: Aggregate, field: str | int) -> None:
        self.step = step
        self._keys = tuple(key for _, key in step.keys)
        self._field = field

    def write(self, code: FusedFunction) -> None:
        code.add(f"{code.name(loops.forward)}({code.group_key(self._keys)}, {code.key(self._field)})")

    def on_block(self, block: Block) -> Iterable[Block] | None:
        keys = self.group_key_column(block, self._keys) if self._field in block.columns else None
        return None if keys is None else self.emit_columns(keys, block.columns[self._field], block)


def write_sort_key(code: FusedFunction, keys: Sequence[SortKey], codec: loops.Codec) -> str:
    """Return the expression for the bytes by which a row is sorted. With no keys, that is by the whole row."""
    values = code.keys(tuple(key for key, _ in keys)) if keys else "(row,)"
    directions = tuple(is_descending for _, is_descending in keys) or (False,)
    return f"{code.name(loops.sort_key)}({values}, {code.name(directions)}, {code.name(codec)})"


class SortEmitter(Emitter):
    """Emits each row under its sort key. For a top N, it leaves out a row once N of the task's rows come before it."""

    step: Sort

    def __init__(self, step: Sort) -> None:
        self.step = step
        self._first_keys: list[bytes] = []  # the lowest so far, in order

    @property
    def _limit(self) -> int | None:
        limit = self.step.limit
        if not limit or limit > _LARGEST_TOP or self.surroundings.can_undo_rows:
            return None
        return limit

    def write(self, code: FusedFunction) -> None:
        code.add(f"key = {write_sort_key(code, self.step.keys, self.surroundings.codec)}")
        if self._limit is not None:
            first_keys = code.name(self._first_keys)
            code.open(f"if len({first_keys}) < {self._limit} or key < {first_keys}[-1]:")
            code.add(f"{code.name(insort)}({first_keys}, key)")
            code.add(f"del {first_keys}[{self._limit}:]")
        code.add(f"{code.name(loops.forward)}(key, row)")

    def on_block(self, block: Block) -> Iterable[Block] | None:
        columns = self.key_columns(block, [key for key, _ in self.step.keys]) if block.columns else None
        if not columns:
            return None
        directions, codec = tuple(is_descending for _, is_descending in self.step.keys), self.surroundings.codec
        try:
            keys = loops.sort_keys_of_columns(columns, directions, block.length, codec)
        except Exception:
            self.raise_at_row(block, tuple(columns), lambda *values: loops.sort_key(values, directions, codec))
            raise
        if (limit := self._limit) is not None:
            indexes = self._among_first(keys, limit)
            if not indexes:
                return ()
            keys, block = [keys[index] for index in indexes], block.take(indexes)
        return self.emit_columns(keys, block.columns, block)

    def _among_first(self, keys: list[bytes], limit: int) -> "array[int]":
        """Return the indexes of the keys that may be among the task's lowest, and remember those keys."""
        first_keys = self._first_keys
        indexes: Iterable[int] = range(len(keys))
        if len(first_keys) == limit:
            indexes = compress(indexes, map(first_keys[-1].__gt__, keys))
        lowest = sorted(indexes, key=keys.__getitem__)[:limit]
        first_keys[:] = sorted([*first_keys, *map(keys.__getitem__, lowest)])[:limit]
        return array("I", sorted(lowest))


class ShuffleEmitter(Emitter):
    """Takes each row with its number in the whole dataset, and emits it under a hash of that and the seed."""

    step: Shuffle

    def __init__(self, step: Shuffle) -> None:
        from hashlib import blake2b

        self.step = step
        self._state = int.from_bytes(blake2b(b"%d" % step.seed, digest_size=8).digest())

    def write(self, code: FusedFunction) -> None:
        key = f"{code.name(loops.random_key)}({code.name(self._state)}, row[{code.name(NUMBER)}])"
        code.add(f"{code.name(loops.forward)}({key}, {code.name(without_position)}(row))")

    def on_block(self, block: Block) -> Iterable[Block]:
        keys = list(map(loops.random_key, repeat(self._state), cells_of(block.columns[NUMBER])))
        return self.emit_columns(packed(keys, {int}), without_position(block.columns), block)
