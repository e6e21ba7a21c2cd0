"""Join rows: the rules of which rows pair up and how they merge, and each side's emitter."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import repeat
from types import NoneType
from typing import Any, Literal

from .._encoding import tags
from .._native import loops
from .._shuffle.aggregates.choices import type_name_of
from ..errors import UnwritableError
from .blocks import Block, Columns, cells_of, packed
from .emitters import Emitter
from .fusion import FusedFunction
from .operators import write_as_dict
from .steps import Join, describe

Row = dict[Any, Any]
Side = Literal["left", "right"]


class KeyKinds:
    """Collects the kinds of value, such as "number" and "str", that each of one side's key fields has."""

    def __init__(self, keys: int) -> None:
        self.types: list[set[type]] = [{NoneType} for _ in range(keys)]  # that have been seen
        self.kinds: list[set[str]] = [set() for _ in range(keys)]

    def add(self, position: int, cell: Any, codec: loops.Codec) -> None:
        key = codec.encode_key(cell)
        if key[0] == tags.KEY_NONE:  # as NumPy's NaT is
            return
        # One type has both naive and aware datetimes, so those cannot be told apart here.
        self.kinds[position].add(type_name_of(key).removeprefix("naive ").removeprefix("aware "))
        self.types[position].add(type(cell))

    def forget(self) -> None:
        """Start again, as if no cell had been seen."""
        for types, kinds in zip(self.types, self.kinds, strict=True):
            types.intersection_update({NoneType})
            kinds.clear()

    def new_cells(self, position: int, column: Any) -> list[Any]:
        """Return a cell of each type in a column that has not been seen."""
        if not isinstance(column, list):
            column = cells_of(column if column.null_count else column[:1])
        new_types = set(map(type, column)) - self.types[position]
        return [next(cell for cell in column if type(cell) is new_type) for new_type in new_types]


class SideFacts:
    """What all the rows of one side have, gathered from the notes of its maps."""

    def __init__(self, step: Join, side: Side, notes: Iterable[dict[str, Any]], codec: loops.Codec) -> None:
        known = step.left_fields if side == "left" else step.right_fields
        fields = dict.fromkeys(known or ())
        self.kinds: list[set[str]] = [set() for _ in step.left_on]
        for note in (note["emitter"] for note in notes):
            if note["side"] == side:
                fields |= dict.fromkeys(codec.decode(bytes.fromhex(note["fields"])))
                for kinds, more in zip(self.kinds, note["kinds"], strict=True):
                    kinds.update(more)
        if_empty = step.left_fields_if_empty if side == "left" else step.right_fields_if_empty
        self.fields = list(fields or if_empty or ())  # in the order in which they first appear


def check_kinds(step: Join, left: Sequence[set[str]], right: Sequence[set[str]]) -> None:
    """Raise if some left key is of another kind than some right key, which it could never equal."""
    for left_name, right_name, left_kinds, right_kinds in zip(step.left_on, step.right_on, left, right, strict=True):
        if left_kinds and right_kinds and len(left_kinds | right_kinds) > 1:
            raise UnwritableError(
                f"{describe(step)} compares keys that cannot be equal: {left_name!r} on the left has "
                f"{_in_words(left_kinds)}, and {right_name!r} on the right has {_in_words(right_kinds)}. "
                "Give them one type, with `types` in read.csv or with assign()"
            )


def _in_words(kinds: Collection[str]) -> str:
    return " and ".join("text" if kind == "str" else f"{kind.removesuffix('s')}s" for kind in sorted(kinds))


def copies_of(row: Row, count: int, codec: loops.Codec) -> Iterable[Row]:
    """Return a row so many times. Each shares nothing with the others, since a later step may change what is in it."""
    if count == 1:
        return (row,)
    return map(codec.decode, repeat(codec.encode(row), count))


class JoinRules:
    """Defines the rows of a join, given all the fields that the rows of each side have."""

    def __init__(self, step: Join, left_fields: Sequence[Any], right_fields: Sequence[Any], codec: loops.Codec) -> None:
        self.step = step
        self._codec = codec
        # A filler stands in for the missing row of a pair. It is None if the join drops such pairs.
        self.left_filler = dict.fromkeys([*left_fields, *step.left_on]) if step.how == "full" else None
        no_right_row = dict.fromkeys(right_fields or step.right_on)
        self.right_filler = no_right_row if step.how in ("left", "full", "anti") else None
        self.match_filler = no_right_row if step.how == "semi" else None  # stands in for all of a row's matches
        self._added = [name for name in right_fields if name not in step.right_on]
        self._unchanged = [(name, name) for name in self._added]
        self._renamed: dict[tuple[Any, ...], list[tuple[Any, Any]]] = {}

    def pairs(self, key: Any, lefts: Sequence[Row], rights: Sequence[Row]) -> Iterator[tuple[Row, Row]]:
        """Yield the pairs of rows for one key."""
        has_null = key is None or (len(self.step.left_on) > 1 and None in key)
        if has_null or not lefts or not rights:
            if self.right_filler is not None:
                yield from zip(lefts, repeat(self.right_filler))
            if self.left_filler is not None:
                yield from zip(repeat(self.left_filler), rights)
        elif self.match_filler is not None:
            yield from zip(lefts, repeat(self.match_filler))
        elif self.step.merges_rows:
            for left in lefts:
                yield from zip(copies_of(left, len(rights), self._codec), rights, strict=True)

    def merged(self, left: Row, right: Row) -> Row:
        """Return the row for a pair."""
        if not self.step.merges_rows:
            return left
        row = left.copy()
        for name, new_name in self.names_after(left):
            row[new_name] = right.get(name)
        if self.left_filler is not None:
            for left_name, right_name in zip(self.step.left_on, self.step.right_on, strict=True):
                if row[left_name] is None:
                    row[left_name] = right.get(right_name)
        return row

    def merged_columns(self, left: Columns, right: Columns, length: int) -> Columns:
        """Return the columns of the rows for some pairs, as `merged` would give those."""
        if not self.step.merges_rows:
            return left
        columns = left.copy()
        for name, new_name in self.names_after(left):
            columns[new_name] = right[name] if name in right else [None] * length
        if self.left_filler is not None:
            for left_name, right_name in zip(self.step.left_on, self.step.right_on, strict=True):
                if right_name in right and getattr(left[left_name], "null_count", True):
                    both = zip(cells_of(left[left_name]), cells_of(right[right_name]), strict=True)
                    columns[left_name] = packed([other if cell is None else cell for cell, other in both])
        return columns

    def names_after(self, left: Row) -> list[tuple[Any, Any]]:
        """Return each right field that is added to a left row, with the name that it has there."""
        if left.keys().isdisjoint(self._added):
            return self._unchanged
        names = tuple(left)
        if names not in self._renamed:
            self._renamed = {names: [(name, self._free_name(name, left)) for name in self._added]}
        return self._renamed[names]

    def _free_name(self, name: Any, left: Row) -> Any:
        if name not in left:
            return name
        problem = f"in {describe(self.step)}, both sides have the field {name!r}"
        if self.step.suffix is None:
            raise UnwritableError(f'{problem}. Give a `suffix`, such as "_right", or drop or rename one with select()')
        new_name = f"{name}{self.step.suffix}"
        if new_name in left or new_name in self._added:
            raise UnwritableError(f"{problem}, and {new_name!r} is taken too. Give another `suffix`")
        return new_name


class JoinEmitter(Emitter):
    """Emits the rows of one side under their keys, and notes their fields and the kinds of their keys."""

    step: Join

    def __init__(self, step: Join, side: Side) -> None:
        self.step = step
        self._side = side
        self._keys = step.left_on if side == "left" else step.right_on
        self._kinds = KeyKinds(len(self._keys))
        self._fields: dict[Any, None] = {}
        self._notes_fields = step.merges_rows and (side == "right" or step.how == "full")
        self._needs_only_keys = side == "right" and not step.merges_rows

    def write(self, code: FusedFunction) -> None:
        write_as_dict(code)
        cells = [f"key{position}" for position in range(len(self._keys))]
        for cell, name in zip(cells, self._keys, strict=True):
            code.add(f"{cell} = row[{code.name(name)}]")
        code.add(f"{code.name(loops.forward)}(({', '.join(cells)}), {'{}' if self._needs_only_keys else 'row'})")
        add_kind, codec = code.name(self._kinds.add), code.name(self.surroundings.codec)
        for position, (cell, seen) in enumerate(zip(cells, self._kinds.types, strict=True)):
            code.add(f"if type({cell}) not in {code.name(seen)}: {add_kind}({position}, {cell}, {codec})")
        if self._notes_fields:
            fields = code.name(self._fields)
            code.add(f"if not row.keys() <= {fields}.keys(): {fields}.update(dict.fromkeys(row))")

    def on_block(self, block: Block) -> Iterable[Block] | None:
        keys = self.group_key_column(block, self._keys)
        if keys is None:
            return None
        self.emit_columns(keys, {} if self._needs_only_keys else block.columns, block)
        for position, name in enumerate(self._keys):
            for cell in self._kinds.new_cells(position, block.columns[name]):
                self._kinds.add(position, cell, self.surroundings.codec)
        if self._notes_fields:
            self._fields.update(dict.fromkeys(block.columns))
        return ()

    def notes(self) -> dict[str, Any]:
        fields = self.surroundings.codec.encode(list(self._fields)).hex()
        return {"side": self._side, "fields": fields, "kinds": list(map(sorted, self._kinds.kinds))}
