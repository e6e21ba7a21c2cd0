"""Ship the user's classes once, and refer to them by number after that.

A class from a script or notebook cannot be imported, so cloudpickle sends its whole definition
with every instance, and loading that in the caller rewrites the caller's own class. Instead,
the job's bundle lists the user's classes, the list travels with the job, and encoded pairs refer to a
position in it. Sentinels are numbered in the same way, so that `value is MISSING` holds in every process.
"""

import copyreg
import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from . import tags
from .conversions import Conversion, conversion_of
from .sentinels import HEAP_TYPE, PICKLING_HOOKS, ModuleSentinels, is_sentinel

ACTIVITY = "encoding"  # for the report


def is_found_by_name(definition: Any) -> bool:
    """Return whether a class or function is what a look-up by its module and qualified name finds."""
    named = sys.modules.get(definition.__module__) if isinstance(definition.__module__, str) else None
    for step in definition.__qualname__.split("."):
        named = getattr(named, step, None)
    return named is definition


class Layout(NamedTuple):
    """Says how the instances of a class are encoded as values."""

    tag: int
    reference: bytes  # to the class
    conversion: Conversion | None  # for the tag CONVERTED


class _Plain:
    """Has the size of an instance that no compiled base class adds to."""


def _plain_tag(cls: Any) -> int | None:
    """Return the value tag of a named tuple, or of a class whose instances are nothing but their attributes."""
    bases = [base for base in cls.__mro__[:-1] if base is not tuple]
    if (
        any(not base.__flags__ & HEAP_TYPE for base in bases)
        or any(PICKLING_HOOKS & names.keys() or names.get("__slots__") for names in map(vars, bases))
        or cls in copyreg.dispatch_table
    ):
        return None
    if issubclass(cls, tuple) and hasattr(cls, "_make") and not cls.__dictoffset__:
        return tags.NAMED_TUPLE
    if cls.__new__ is object.__new__ and cls.__dictoffset__ and cls.__basicsize__ <= _Plain.__basicsize__:
        return tags.INSTANCE
    return None


@functools.cache
def _import_pickling() -> Any:
    """Import the `pickling` module on first use.

    Most jobs pickle no value, and their workers start sooner without cloudpickle.
    """
    from . import pickling

    return pickling


class ClassTable:
    """Holds the numbered classes and sentinels to which a job's encoded keys and values can refer.

    With `growing`, a class is added when it is first met. That is safe only until the table has been sent to another
    process.
    """

    def __init__(
        self, classes: list[type] | None = None, sentinels: Sequence[object] = (), growing: bool = False
    ) -> None:
        self.classes = list(classes or ())
        self.growing = growing
        self.modules: set[str] = set()  # the modules to which encoded values refer by name
        self.cited = 0  # Encoded values refer only to `classes[:cited]`.
        self._numbers = {cls: number for number, cls in enumerate(self.classes)}
        self._labels: dict[type, str] = {}
        self.sentinels = list(sentinels)
        self.module_sentinels = ModuleSentinels()
        self._sentinel_numbers = {id(sentinel): number for number, sentinel in enumerate(self.sentinels)}
        # A job's table may be set to grow later, but it already has every sentinel that the job can reach.
        self._collects_sentinels = growing

    def __reduce__(self) -> tuple[object, ...]:
        return ClassTable, (self.classes, self.sentinels)

    def sentinel_number(self, value: object) -> int | None:
        """Return a sentinel's number, or None if the value is not a listed sentinel or has gained state.

        A table that was created as `growing` lists a new sentinel first.
        """
        if not (self._collects_sentinels or id(value) in self._sentinel_numbers) or not is_sentinel(value):
            return None
        if id(value) not in self._sentinel_numbers:
            self._sentinel_numbers[id(value)] = len(self.sentinels)
            self.sentinels.append(value)
        return self._sentinel_numbers[id(value)]

    def sentinel(self, number: int) -> object:
        """Return the sentinel with this number, or an empty instance of its class if it has since gained state."""
        value = self.sentinels[number]
        return value if is_sentinel(value) else object.__new__(type(value))

    def add(self, cls: type) -> None:
        """Give a class the next number."""
        self.classes.append(cls)
        self._numbers[cls] = len(self.classes) - 1

    def number_of(self, cls: type) -> int | None:
        """Return a class's number, or None if it is not listed. A growing table first adds any heap type."""
        if self.growing and cls not in self._numbers and cls.__flags__ & HEAP_TYPE:
            self.add(cls)
        number = self._numbers.get(cls)
        if number is not None:
            self.cited = max(self.cited, number + 1)
        return number

    def label(self, cls: type) -> str:
        """Return the text that tells this class from others inside an encoded key.

        It counts the earlier classes of the same name, since a class can be defined more than once.
        """
        if cls not in self._labels:
            earlier = self.classes[: self._numbers.get(cls, 0)]
            namesakes = sum((c.__module__, c.__name__) == (cls.__module__, cls.__name__) for c in earlier)
            self._labels[cls] = f"{cls.__qualname__} {cls.__module__} {namesakes}"
        return self._labels[cls]

    def dumps(self, value: Any) -> bytes:
        """Pickle a value, with this table's classes and sentinels as numbers."""
        return _import_pickling().dumps(value, self)  # type: ignore[no-any-return]

    def loads(self, data: bytes) -> Any:
        """Unpickle the output of `dumps`."""
        return _import_pickling().loads(data, self)

    def layout(self, cls: Any) -> Layout | None:
        """Return how to encode the instances of `cls`, or None if they need pickle."""
        tag = _plain_tag(cls)
        conversion = None
        if tag is None:
            tag, conversion = tags.CONVERTED, conversion_of(cls)
            if conversion is None:
                return None
        number = self.number_of(cls)
        if number is not None:
            return Layout(tag, str(number).encode(), conversion)
        if cls.__module__ == "__main__" or not is_found_by_name(cls):
            return None
        self.modules.add(cls.__module__)
        return Layout(tag, f"{cls.__module__}:{cls.__qualname__}".encode(), conversion)

    def restorer(self, reference: bytes) -> Callable[[Any], Any]:
        """Return the function that makes an instance of the referenced class from its converted value."""
        conversion = conversion_of(self.resolve(reference))
        if conversion is None:
            raise ValueError("malformed shuffle data")
        return conversion.restore

    def resolve(self, reference: bytes) -> type:
        """Return the class for a reference from `layout`, which is a number or `module:qualified.name`."""
        module, _, name = reference.decode().partition(":")
        if not name:
            return self.classes[int(module)]
        __import__(module)
        named: Any = sys.modules[module]
        for step in name.split("."):
            named = getattr(named, step)
        return named  # type: ignore[no-any-return]
