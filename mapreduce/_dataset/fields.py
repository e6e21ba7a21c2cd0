"""Work out which fields of its rows a step needs, which it gives, and whether it can work on columns.

A set of *needed* fields is None if all of them may be. A source builds only those that its job needs. That changes no
row that anybody sees, since a function gets fewer fields only if it is proven not to look at the others.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from .._encoding import tags
from .._shuffle.aggregates import Aggregator
from .steps import (
    Aggregate,
    Assign,
    Concat,
    Distinct,
    Filter,
    FlatMap,
    Function,
    Join,
    Key,
    Limit,
    Map,
    MapGroups,
    Read,
    Reorder,
    Select,
    Shuffle,
    Sort,
    Step,
)

Needed = frozenset[str] | None
Names = tuple[Any, ...] | None  # all the fields of some rows, in order, or None if they are not known


def union(*sets: Needed) -> Needed:
    """Return the fields that any of some steps needs."""
    if None in sets:
        return None
    return frozenset(name for names in sets if names for name in names)


def _needed_by_keys(keys: Iterable[Key]) -> Needed:
    return union(*map(_needed_by_key, keys))


def _needed_by_key(key: Key) -> Needed:
    if isinstance(key, Function):
        return key.fields
    return frozenset([key]) if isinstance(key, str) else None


def counts_only(step: Aggregate) -> bool:
    """Return whether all of a step's aggregates just count rows."""
    return aggregated_fields(step) == frozenset()


def collected_field(step: Aggregate) -> str | int | None:
    """Return the field whose values a step lists, if that is its only aggregate."""
    (_, aggregate), *others = step.aggregates
    if others or not isinstance(aggregate, Aggregator) or aggregate.kind != tags.COLLECT:
        return None
    return aggregate.field


def aggregated_fields(step: Aggregate) -> Needed:
    """Return the fields that a step's aggregates need."""
    needed: list[Any] = []
    for _, aggregate in step.aggregates:
        if not isinstance(aggregate, Aggregator):
            return None
        if aggregate.kind != tags.COUNT or aggregate.field is not None:
            needed.append(aggregate.field)
        if (rank := getattr(aggregate, "by", None)) is not None:
            needed.append(rank)
    return frozenset(needed) if all(isinstance(name, str) for name in needed) else None


def needed_before(step: Step, needed: Needed) -> Needed:
    """Return the fields that a step needs, given those that are needed of its own rows. It must not be a join."""
    match step:
        case Map(function) | FlatMap(function):
            return function.fields
        case Filter(function):
            return union(needed, function.fields)
        case Assign(function, name):
            return union(needed and needed - {name}, function.fields)
        case Select(names):
            return _needed_by_keys(old for _, old in names)
        case Aggregate(keys):
            return union(_needed_by_keys(key for _, key in keys), aggregated_fields(step))
        case Sort(keys) if keys:
            return union(needed, _needed_by_keys(key for key, _ in keys))
        case Distinct(keys) if keys:
            return union(needed, _needed_by_keys(keys))
        case Reorder() | Shuffle():
            return needed
    return None


def needed_by_join(step: Join, needed: Needed, left: Names, right: Names) -> tuple[Needed, Needed]:
    """Return the fields that a join needs of each side, whose rows have at most the fields `left` and `right`.

    A field that both sides have is kept if it decides another's name, or is an error.
    """
    left_keys, right_keys = frozenset(step.left_on), frozenset(step.right_on)
    if not step.merges_rows:
        return union(needed, left_keys), right_keys
    if needed is None or left is None or right is None:
        return None, None
    clashes = set(left).intersection(right) - right_keys
    if step.suffix is not None:
        renamed = {f"{name}{step.suffix}": name for name in clashes}
        taken = renamed.keys() & {*left, *right}
        clashes = taken | {name for new_name, name in renamed.items() if new_name in needed or new_name in taken}
    return needed | clashes | left_keys, needed | clashes | right_keys


def names_after(step: Step, inputs: Sequence[Names]) -> Names:
    """Return the fields of a step's rows, given those of its inputs' rows."""
    match step:
        case Read():
            return step.names
        case Select(names):
            return tuple(new for new, _ in names)
        case Aggregate(keys, aggregates):
            return tuple(name for name, _ in (*keys, *aggregates))
        case Filter() | Sort() | Limit() | Distinct() | Shuffle():
            return inputs[0]
        case Assign(_, name) if inputs[0] is not None:
            return tuple(dict.fromkeys([*inputs[0], name]))
        case Concat() if len(set(inputs)) == 1:
            return inputs[0]
        case Join():
            return _names_after_join(step, *inputs)
    return None


def _names_after_join(step: Join, left: Names, right: Names) -> Names:
    if not step.merges_rows:
        return left
    if left is None or right is None:
        return None
    added = (f"{name}{step.suffix or ''}" if name in left else name for name in right if name not in step.right_on)
    return (*left, *added)


def takes_columns(step: Step) -> bool:
    """Return whether a step's operator has a form for blocks."""
    match step:
        case Filter(function) | Assign(function):
            return function.fields is not None
        case Select() | Join() | Reorder() | Shuffle():
            return True
        case Aggregate(keys):
            return _needed_by_keys(key for _, key in keys) is not None
        case MapGroups(_, keys) | Distinct(keys):
            return _needed_by_keys(keys) is not None
        case Sort(keys) if keys:
            return _needed_by_keys(key for key, _ in keys) is not None
    return False


def has_function(step: Step) -> bool:
    """Return whether a step runs any of the user's code."""
    if isinstance(step, Aggregate) and aggregated_fields(step) is None:  # as with a custom aggregate
        return True

    def holds_function(value: object) -> bool:
        return isinstance(value, Function) or (isinstance(value, tuple) and any(map(holds_function, value)))

    return holds_function(step)
