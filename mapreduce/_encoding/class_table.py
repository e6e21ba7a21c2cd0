"""Ship the user's classes once, and refer to them by number after that.

A class from a script or notebook cannot be imported, so cloudpickle sends its whole definition
with every instance, and loading that in the caller rewrites the caller's own class. Instead,
the job's bundle lists the user's classes, the list travels with the job, and pairs cite a position in it.
Sentinels are listed and cited in the same way, so that `value is MISSING` holds in every process.
"""

import copyreg
import functools
import sys
from collections.abc import Sequence
from typing import Any

from . import tags
from .sentinels import PICKLING_HOOKS, ModuleSentinels, is_sentinel

ACTIVITY = "encoding"  # for the report

_HEAP_TYPE = 1 << 9


def is_at_its_name(definition: Any) -> bool:
    """Whether looking a class or function up by its module and name finds it."""
    found = sys.modules.get(definition.__module__) if isinstance(definition.__module__, str) else None
    for step in definition.__qualname__.split("."):
        found = getattr(found, step, None)
    return found is definition


@functools.cache
def _pickling() -> Any:
    """Most jobs pickle no value, and their workers start sooner without cloudpickle."""
    from . import pickling

    return pickling


class ClassTable:
    """With `growing`, classes join as they are met, which is safe until the table has been shipped."""

    def __init__(self, classes: list[type] | None = None, sentinels: Sequence[Any] = (), growing: bool = False) -> None:
        self.classes = list(classes or ())
        self.growing = growing
        self.modules: set[str] = set()  # that values cite by name
        self.cited = 0  # values cite none but the first so many classes
        self._numbers = {cls: number for number, cls in enumerate(self.classes)}
        self._labels: dict[type, str] = {}
        self.sentinels = list(sentinels)
        self.module_sentinels = ModuleSentinels()
        self._sentinel_numbers = {id(sentinel): number for number, sentinel in enumerate(self.sentinels)}
        self._collects_sentinels = growing  # a job's table, which may grow later, has all that the job can reach

    def __reduce__(self) -> tuple[Any, ...]:
        return ClassTable, (self.classes, self.sentinels)

    def sentinel_number(self, value: object) -> int | None:
        """Return the number by which a value is cited, unless it is not a listed sentinel or has gained state."""
        if not (self._collects_sentinels or id(value) in self._sentinel_numbers) or not is_sentinel(value):
            return None
        if id(value) not in self._sentinel_numbers:
            self._sentinel_numbers[id(value)] = len(self.sentinels)
            self.sentinels.append(value)
        return self._sentinel_numbers[id(value)]

    def sentinel(self, number: int) -> object:
        """Return a cited sentinel, or an empty instance of its class if it has gained state since it was cited."""
        value = self.sentinels[number]
        return value if is_sentinel(value) else object.__new__(type(value))

    def number_of(self, cls: type) -> int | None:
        if self.growing and cls not in self._numbers and cls.__flags__ & _HEAP_TYPE:
            self._numbers[cls] = len(self.classes)
            self.classes.append(cls)
        if (number := self._numbers.get(cls)) is not None:
            self.cited = max(self.cited, number + 1)
        return number

    def label(self, cls: type) -> str:
        """What tells this class from others inside a key."""
        if cls not in self._labels:
            earlier = self.classes[: self._numbers.get(cls, 0)]
            namesakes = sum((c.__module__, c.__name__) == (cls.__module__, cls.__name__) for c in earlier)
            self._labels[cls] = f"{cls.__qualname__} {cls.__module__} {namesakes}"
        return self._labels[cls]

    def dumps(self, value: Any) -> bytes:
        return _pickling().dumps(value, self)  # type: ignore[no-any-return]

    def loads(self, data: bytes) -> Any:
        return _pickling().loads(data, self)

    def layout(self, cls: Any) -> tuple[int, bytes] | None:
        """A tag and a reference, if an instance of `cls` is nothing but its items or attributes."""
        own = [vars(base) for base in cls.__mro__[:-1] if base is not tuple]
        if (
            any(not base.__flags__ & _HEAP_TYPE for base in cls.__mro__[:-1] if base is not tuple)
            or any(PICKLING_HOOKS & names.keys() or names.get("__slots__") for names in own)
            or cls in copyreg.dispatch_table
            or (cls.__eq__ is object.__eq__ and not getattr(cls, "__dataclass_fields__", None))  # maybe a sentinel
        ):
            return None
        if issubclass(cls, tuple) and hasattr(cls, "_make") and not cls.__dictoffset__:
            tag = tags.NAMED_TUPLE
        elif cls.__new__ is object.__new__ and hasattr(cls, "__dataclass_fields__") and cls.__dictoffset__:
            tag = tags.INSTANCE
        else:
            return None
        number = self.number_of(cls)
        if number is not None:
            return tag, str(number).encode()
        if cls.__module__ == "__main__" or not is_at_its_name(cls):
            return None
        self.modules.add(cls.__module__)
        return tag, f"{cls.__module__}:{cls.__qualname__}".encode()

    def resolve(self, reference: bytes) -> type:
        module, _, name = reference.decode().partition(":")
        if not name:
            return self.classes[int(module)]
        __import__(module)
        found: Any = sys.modules[module]
        for step in name.split("."):
            found = getattr(found, step)
        return found  # type: ignore[no-any-return]
