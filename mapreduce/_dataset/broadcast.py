"""Join each left row with a right side that every worker holds in memory."""

from array import array
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain, islice, repeat
from operator import is_, is_not
from typing import Any

from .._native import loops
from ..errors import UnwritableError
from .blocks import Block, Columns, cells_of, packed, take
from .chain import Multiplier
from .fusion import FusedFunction
from .joins import JoinRules, KeyKinds, Row, SideFacts, check_kinds, copies_of
from .operators import write_as_dict
from .steps import Join

_MOST_JOINED_ROWS = 1 << 14  # in one block, where a row may have many matches
_EQUAL_AS_KEYS = frozenset((int, bool, str, bytes))  # for these, a dict finds just the keys that a shuffle would
_IMMUTABLE = frozenset(("NoneType", "int", "float", "bool", "str", "bytes", "date", "datetime", "time", "Decimal"))


class BroadcastTable:
    """Holds the right side of a broadcast join, which travels with the job's code. A worker indexes it once."""

    def __init__(self, step: Join, pairs: Iterable[tuple[Any, Row]], facts: SideFacts) -> None:
        """`pairs` are those of the side's `JoinEmitter`."""
        self.fields = facts.fields
        self.kinds = list(map(sorted, facts.kinds))
        self.keys: list[tuple[Any, ...]] = []
        self.cells: dict[Any, list[Any]] = {name: [] for name in self.fields if name not in step.right_on}
        for key, row in pairs:
            values = key if len(step.right_on) > 1 else (key,)
            if None not in values:
                self.keys.append(values)
                for name, cells in self.cells.items():
                    cells.append(row.get(name))
        for cells in self.cells.values():
            cells.append(None)  # the filler, whose index is the number of keys
        self.has_plain_keys = len(step.right_on) == 1 and all(type(key) in _EQUAL_AS_KEYS for (key,) in self.keys)
        self._matches: dict[Any, Any] | None = None
        self.has_repeated_keys = False

    def matches(self, codec: loops.Codec) -> dict[Any, Any]:
        """Return the index of each key's row or, if the table `has_repeated_keys`, the list of its rows' indexes."""
        if self._matches is None:
            if self.has_plain_keys:
                keys = [key for (key,) in self.keys]
            else:
                keys = [loops.sort_key(values, (False,) * len(values), codec) for values in self.keys]
            self._matches = dict(zip(keys, range(len(keys)), strict=True))
            if len(self._matches) < len(keys):
                self.has_repeated_keys = True
                self._matches = {key: [] for key in self._matches}
                for index, key in enumerate(keys):
                    self._matches[key].append(index)
        return self._matches

    @cached_property
    def changeable(self) -> list[Any]:
        """The fields whose cells a later step could change, so that each joined row needs copies."""
        return [
            name
            for name, cells in self.cells.items()
            if not _IMMUTABLE.issuperset(cell_type.__name__ for cell_type in set(map(type, cells)))
        ]

    @cached_property
    def columns(self) -> Columns:
        return {name: packed(cells) for name, cells in self.cells.items()}


class BroadcastJoiner(Multiplier):
    """Looks each left row up in the table of the right side."""

    step: Join

    def __init__(self, step: Join) -> None:
        assert step.table is not None
        self.step = step
        self._table = step.table
        self._kinds = KeyKinds(len(step.left_on))
        self._directions = (False,) * len(step.left_on)
        self._filler = len(self._table.keys)

    @cached_property
    def _matches(self) -> dict[Any, Any]:
        return self._table.matches(self.surroundings.codec)

    @cached_property
    def _rules(self) -> JoinRules:
        return JoinRules(self.step, (), self._table.fields, self.surroundings.codec)

    def _check_kind(self, position: int, cell: Any) -> None:
        self._kinds.add(position, cell, self.surroundings.codec)
        check_kinds(self.step, self._kinds.kinds, list(map(set, self._table.kinds)))

    def _copy(self, cell: Any) -> Any:
        return self.surroundings.codec.decode(self.surroundings.codec.encode(cell))

    def write(self, code: FusedFunction) -> None:
        write_as_dict(code)
        cells = [f"key{position}" for position in range(len(self.step.left_on))]
        for position, (cell, name, seen) in enumerate(zip(cells, self.step.left_on, self._kinds.types, strict=True)):
            code.add(f"{cell} = row[{code.name(name)}]")
            code.add(f"if type({cell}) not in {code.name(seen)}: {code.name(self._check_kind)}({position}, {cell})")
        key = cells[0]
        if not self._table.has_plain_keys:
            arguments = f"({', '.join(cells)},), {code.name(self._directions)}, {code.name(self.surroundings.codec)}"
            key = f"{code.name(loops.sort_key)}({arguments})"
        code.add(f"rows = {code.name(self._joined_rows)}(row, {code.name(self._matches.get)}({key}))")

    def _joined_rows(self, left: Row, match: Any) -> Iterable[Row]:
        """Return the rows for a left row, given its entry in `_matches`."""
        if not self.step.merges_rows:
            return (left,) if (match is None) == (self.step.how == "anti") else ()
        if match is None:
            return (self._merged(left, self._filler),) if self.step.how == "left" else ()
        if not self._table.has_repeated_keys:
            return (self._merged(left, match),)
        return map(self._merged, copies_of(left, len(match), self.surroundings.codec), match)

    def _merged(self, left: Row, index: int) -> Row:
        row, cells, changeable = left.copy(), self._table.cells, self._table.changeable
        for name, new_name in self._rules.names_after(left):
            cell = cells[name][index]
            row[new_name] = self._copy(cell) if name in changeable else cell
        return row

    def on_block(self, block: Block) -> Iterable[Block] | None:
        columns = self.key_columns(block, self.step.left_on)
        if columns is None:
            return None
        try:
            matches = self._look_up(columns, block.length)
        except (TypeError, ValueError, OverflowError, UnwritableError):  # which one of its rows will raise again
            self._kinds.forget()
            return None
        how = self.step.how
        if not self.step.merges_rows:
            return [block.where(map(is_ if how == "anti" else is_not, matches, repeat(None)))]
        if self._table.has_repeated_keys:
            if any(isinstance(column, list) for column in block.columns.values()):  # whose cells must not be shared
                return None
            return self._multiplied(block, matches)
        if None in matches:
            if how == "left":
                matches = [self._filler if match is None else match for match in matches]
            else:
                block = block.where(map(is_not, matches, repeat(None)))
                matches = [match for match in matches if match is not None]
        return [self._merged_block(block, array("I", matches))] if matches else []

    def _look_up(self, columns: list[Any], length: int) -> list[Any]:
        """Return each row's entry in `_matches`, or None."""
        for position, column in enumerate(columns):
            for cell in self._kinds.new_cells(position, column):
                self._check_kind(position, cell)
        if self._table.has_plain_keys:
            keys = cells_of(columns[0])
        else:
            keys = loops.sort_keys_of_columns(columns, self._directions, length, self.surroundings.codec)
        return list(map(self._matches.get, keys))

    def _multiplied(self, block: Block, matches: list[Any]) -> Iterator[Block]:
        unmatched = [self._filler] if self.step.how == "left" else []
        groups = [match or unmatched for match in matches]
        lefts = chain.from_iterable(map(repeat, range(block.length), map(len, groups)))
        rights = chain.from_iterable(groups)
        while some_lefts := array("I", islice(lefts, _MOST_JOINED_ROWS)):
            yield self._merged_block(block.take(some_lefts), array("I", islice(rights, _MOST_JOINED_ROWS)))

    def _merged_block(self, block: Block, indexes: "array[int]") -> Block:
        right = take(self._table.columns, indexes)
        for name in self._table.changeable:
            right[name] = list(map(self._copy, right[name]))
        return block.with_columns(self._rules.merged_columns(block.columns, right, block.length))
