"""The steps of a `Dataset`, as small values, and the words that describe them."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:
    from .._shuffle.aggregates import AnyAggregate
    from ..read._source import Source
    from .broadcast import BroadcastTable

How = Literal["inner", "left", "full", "semi", "anti"]


class Function(NamedTuple):
    """One of the user's functions."""

    call: Callable[..., Any]
    fields: frozenset[str] | None = None  # the only ones of its row that it uses, once the planner has proven that
    is_async: bool = False
    concurrency: int | None = None

    @property
    def is_concurrent(self) -> bool:
        """Whether it runs on many rows at once."""
        return self.is_async or self.concurrency is not None


Key = str | int | Function


class SortKey(NamedTuple):
    """A key to sort by, with its direction."""

    key: Key
    is_descending: bool = False


class Read(NamedTuple):
    """Gives the records of some sources, one after another."""

    sources: "tuple[Source, ...]"
    names: tuple[str, ...] | None = None  # of the fields of stored rows, where their steps named them all


class Concat(NamedTuple):
    """Gives the rows of its inputs, one after another."""


class Limit(NamedTuple):
    rows: int


# The steps that take one row at a time, and so can be fused.


class Map(NamedTuple):
    function: Function


class Filter(NamedTuple):
    function: Function


class FlatMap(NamedTuple):
    function: Function


class MapBatches(NamedTuple):
    function: Function
    size: int


class Assign(NamedTuple):
    function: Function
    name: str


class Select(NamedTuple):
    names: tuple[tuple[str, str | int], ...]  # each new name, with the field that it takes


# The steps that need a shuffle.


class Aggregate(NamedTuple):
    keys: tuple[tuple[str, Key], ...]  # each after its name
    aggregates: "tuple[tuple[str, AnyAggregate], ...]"


class MapGroups(NamedTuple):
    function: Function
    keys: tuple[Key, ...]
    sort_by: tuple[SortKey, ...]


class Join(NamedTuple):
    left_on: tuple[str, ...]
    right_on: tuple[str, ...]
    how: How
    suffix: str | None
    broadcast: bool  # it then needs no shuffle, and is fused
    # The planner sets these to the fields of each side's rows, where its steps name them all.
    left_fields: tuple[str, ...] | None = None
    right_fields: tuple[str, ...] | None = None
    # It sets these to the fields that the files' headers promise, which an outer join gives to a side with no rows.
    left_fields_if_empty: tuple[str, ...] | None = None
    right_fields_if_empty: tuple[str, ...] | None = None
    table: "BroadcastTable | None" = None  # the right side of a broadcast join, once that has been computed

    @property
    def merges_rows(self) -> bool:
        """Whether its rows have fields from the right side."""
        return self.how not in ("semi", "anti")


class Sort(NamedTuple):
    keys: tuple[SortKey, ...]  # none, to sort by the whole row
    limit: int | None = None  # the planner sets it if only so many of the first rows are needed


class Distinct(NamedTuple):
    """Gives the first row of each key after its position. The planner adds the `Reorder` that must follow."""

    keys: tuple[Key, ...]  # none, to compare whole rows


class Reorder(NamedTuple):
    """Puts the rows that `Distinct` gives back in the order of their positions."""


class Shuffle(NamedTuple):
    seed: int


FunctionStep = Map | Filter | FlatMap | MapBatches | Assign
ShuffleStep = Aggregate | MapGroups | Join | Sort | Distinct | Reorder | Shuffle
Step = Read | Concat | Limit | Select | FunctionStep | ShuffleStep


class Node:
    """A step, with the nodes that give it its rows. Datasets that share a node share its work."""

    def __init__(self, step: Step, *inputs: "Node") -> None:
        self.step = step
        self.inputs = inputs


def describe(step: Step, *, with_lines: bool = True) -> str:
    """Return a step much as the user wrote it. `with_lines` says where each lambda is."""

    def word(key: Key | SortKey) -> str:
        if isinstance(key, SortKey):
            return f"desc({word(key.key)})" if key.is_descending else word(key.key)
        return _name_of(key.call, with_lines) if isinstance(key, Function) else repr(key)

    def named(name: str, key: Key) -> str:
        return repr(name) if key == name else f"{name}={word(key)}"

    match step:
        case Read(sources):
            return "read " + ", ".join(map(describe_source, sources))
        case Map(function) | Filter(function) | FlatMap(function):
            method = {Map: "map", Filter: "filter", FlatMap: "flat_map"}[type(step)]
            return f"{method}({word(function)})"
        case MapBatches(function, size):
            return f"map_batches({word(function)}, {size})"
        case Assign(function, name):
            return f"assign({name}={word(function)})"
        case Select(names):
            return f"select({', '.join(named(*pair) for pair in names)})"
        case Aggregate(keys, aggregates):
            groups = f"group_by({', '.join(named(*pair) for pair in keys)})." if keys else ""
            return f"{groups}agg({', '.join(name for name, _ in aggregates)})"
        case MapGroups(function, keys):
            return f"group_by({', '.join(map(word, keys))}).map_groups({word(function)})"
        case Join(left_on, right_on, how):
            on = (left if left == right else f"{left} = {right}" for left, right in zip(left_on, right_on, strict=True))
            return f"join(on {', '.join(on)}; {how}{'; broadcast' if step.broadcast else ''})"
        case Sort(keys, limit):
            return f"sort({', '.join(map(word, keys))})" + ("" if limit is None else f".limit({limit})")
        case Distinct(keys):
            return f"distinct({', '.join(map(word, keys))})"
        case Reorder():
            return "restoring the row order after distinct"
        case Shuffle(seed):
            return f"shuffle({seed})"
        case Limit(rows):
            return f"limit({rows})"
        case Concat():
            return "concat()"


def describe_source(source: "Source") -> str:
    """Return a source's repr, or its class if that would only show an address."""
    if type(source).__repr__ is object.__repr__:
        return f"<{type(source).__name__}>"
    return repr(source)


def _name_of(function: Callable[..., Any], with_lines: bool) -> str:
    function = getattr(function, "func", function)  # a functools.partial
    name = str(getattr(function, "__name__", type(function).__name__))
    if name != "<lambda>":
        return name
    code = getattr(function, "__code__", None)
    if code is None or not with_lines:
        return "lambda"
    return f"lambda at {os.path.basename(code.co_filename)}:{code.co_firstlineno}"
