"""Convert common types to simpler values and back, so that they, and the rows that hold them, need no pickle.

A converted value is the tag CONVERTED, a reference to its class, and the simpler value. For example, `{1, 2}` is
written as `builtins:set` and `[1, 2]`. The simpler values are written to disk, so they are part of the format of runs.
"""

import collections
import copyreg
import enum
import operator
import sys
import types
from collections.abc import Callable
from typing import Any, NamedTuple

from .sentinels import PICKLING_HOOKS
from .tags import LARGE_VALUE

ACTIVITY = "encoding"  # for the report


class Conversion(NamedTuple):
    """Says how the instances of one class become simpler values, and how those become instances again."""

    simplify: Callable[[Any], Any]  # It returns None for an instance that must be pickled.
    restore: Callable[[Any], Any]
    is_scalar: bool = False  # An instance is small and cannot change, so one that occurs twice may be written twice.


def conversion_of(cls: Any) -> Conversion | None:
    """Return the conversion for the instances of exactly this class, or None if there is none."""
    if issubclass(cls, enum.Enum):
        return _enum_conversion(cls)
    module = str(cls.__module__)
    make_conversion = _LIBRARY_CLASSES.get((module.partition(".")[0], cls.__name__))
    if make_conversion is not None and cls is getattr(sys.modules.get(module), cls.__name__, ()):
        return make_conversion(cls)
    if cls.__new__ is not object.__new__ or cls in copyreg.dispatch_table:
        return None
    hooks = {name for base in cls.__mro__[:-1] for name in PICKLING_HOOKS & vars(base).keys()}
    if hooks == {"__getstate__", "__setstate__"}:
        return _state_conversion(cls)
    return None if hooks else _slots_conversion(cls)


def _state_conversion(cls: Any) -> Conversion:
    """Convert an instance to what its `__getstate__` returns, as pickle does. This suits pydantic and attrs."""

    def state_of(instance: Any) -> Any:
        try:
            return instance.__getstate__()
        except TypeError:  # Pickle will report it.
            return None

    def instance_of(state: Any) -> object:
        instance: Any = object.__new__(cls)
        instance.__setstate__(state)
        return instance

    return Conversion(state_of, instance_of)


def _enum_conversion(cls: Any) -> Conversion:
    """Convert a member to its name, or a combination of flags to its value."""
    if issubclass(cls, enum.Flag):
        return Conversion(operator.attrgetter("_value_"), cls, is_scalar=True)
    members = dict(cls.__members__)

    def name_of(member: enum.Enum) -> str | None:
        return member._name_ if members.get(member._name_) is member else None  # `_missing_` can make others

    return Conversion(name_of, members.__getitem__, is_scalar=True)


def _slots_conversion(cls: Any) -> Conversion | None:
    """Convert an instance that consists of nothing but its slots to a list of their values."""
    bodies = [vars(base) for base in cls.__mro__[:-1]]
    slots = [member for body in bodies for member in body.values() if type(member) is types.MemberDescriptorType]
    if not slots or cls.__dictoffset__ or any("__slots__" not in body for body in bodies):
        return None
    getters = [slot.__get__ for slot in slots]
    setters = [slot.__set__ for slot in slots]

    def values_of(instance: object) -> list[Any] | None:
        try:
            return [get(instance) for get in getters]
        except AttributeError:  # a slot is not set
            return None

    def instance_of(values: list[Any]) -> object:
        instance = object.__new__(cls)
        for set_slot, value in zip(setters, values, strict=True):
            set_slot(instance, value)
        return instance

    return Conversion(values_of, instance_of)


def _int_to_bytes(number: int) -> bytes:
    return number.to_bytes(number.bit_length() // 8 + 1, signed=True)


def _int_conversion(cls: Any) -> Conversion:
    """Convert an integer that does not fit in 64 bits to its bytes. A huge one is left to pickle."""
    return Conversion(
        lambda number: _int_to_bytes(number) if number.bit_length() <= 512 else None,
        lambda data: int.from_bytes(data, signed=True),
        is_scalar=True,
    )


def _counter_conversion(cls: Any) -> Conversion:
    def counter_of(entries: dict[Any, int]) -> Any:
        counter = dict.__new__(cls)  # Its own constructor is ten times as slow.
        dict.update(counter, entries)
        return counter

    return Conversion(dict, counter_of)


_FACTORIES = (int, float, str, list, set, dict, collections.Counter)


def _defaultdict_conversion(cls: Any) -> Conversion:
    def simplify(entries: "collections.defaultdict[Any, Any]") -> tuple[int, dict[Any, Any]] | None:
        for number, factory in enumerate(_FACTORIES):
            if entries.default_factory is factory:
                return number, dict(entries)
        return None

    return Conversion(simplify, lambda parts: cls(_FACTORIES[parts[0]], parts[1]))


def _array_conversion(cls: Any) -> Conversion:
    """Convert a small NumPy array of numbers or times. Pickle is as quick for a large one."""

    def simplify(array: Any) -> tuple[Any, ...] | None:
        dtype, flags = array.dtype, array.flags
        if dtype.kind not in "biufcmM" or dtype.metadata or not flags.c_contiguous or array.nbytes > LARGE_VALUE:
            return None
        return (dtype.str, flags.writeable, array.tobytes(), *array.shape)

    def restore(parts: tuple[Any, ...]) -> Any:
        dtype, is_writeable, data = parts[:3]
        if dtype[1] not in "biufcmM":  # An array of objects would take the bytes for addresses.
            raise ValueError("malformed shuffle data")
        return cls(parts[3:], dtype, bytearray(data) if is_writeable else data)

    return Conversion(simplify, restore)


def _nanosecond_conversion(cls: Any) -> Conversion:
    from .._types import nanos

    return Conversion(nanos.split, lambda parts: nanos.join(*parts), is_scalar=True)


def _pandas_time_conversion(cls: Any) -> Conversion:
    """Convert a time of pandas to the arguments that its pickle has. One with a time zone is pickled after all."""
    rebuild, _ = cls(0).__reduce__()
    return Conversion(lambda time: time.__reduce__()[1], lambda parts: rebuild(*parts), is_scalar=True)


def _from_parts(*names: str) -> Callable[[Any], Conversion]:
    """Return a maker of conversions for a number whose constructor takes these attributes."""
    return lambda cls: Conversion(operator.attrgetter(*names), lambda parts: cls(*parts), is_scalar=True)


# By the class's top-level package and name, so that no library is imported for the sake of this table.
_LIBRARY_CLASSES: dict[tuple[str, str], Callable[[Any], Conversion]] = {
    ("builtins", "int"): _int_conversion,
    ("builtins", "complex"): _from_parts("real", "imag"),
    ("builtins", "bytearray"): lambda cls: Conversion(bytes, cls),
    ("builtins", "set"): lambda cls: Conversion(list, cls),
    ("builtins", "frozenset"): lambda cls: Conversion(list, cls),
    ("collections", "Counter"): _counter_conversion,
    ("collections", "defaultdict"): _defaultdict_conversion,
    ("collections", "OrderedDict"): lambda cls: Conversion(lambda value: None if vars(value) else dict(value), cls),
    ("collections", "deque"): lambda cls: Conversion(
        lambda value: (list(value), value.maxlen), lambda parts: cls(*parts)
    ),
    ("fractions", "Fraction"): _from_parts("numerator", "denominator"),
    ("pathlib", "PosixPath"): lambda cls: Conversion(str, cls, is_scalar=True),
    ("pathlib", "PurePosixPath"): lambda cls: Conversion(str, cls, is_scalar=True),
    ("numpy", "ndarray"): _array_conversion,
    ("pandas", "Timestamp"): _pandas_time_conversion,
    ("pandas", "Timedelta"): _pandas_time_conversion,
    ("mapreduce", "MapEntries"): lambda cls: Conversion(list, cls),
    ("mapreduce", "NanoDatetime"): _nanosecond_conversion,
    ("mapreduce", "NanoTime"): _nanosecond_conversion,
    ("mapreduce", "NanoTimedelta"): _nanosecond_conversion,
}
