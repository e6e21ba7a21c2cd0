"""Ship the user's classes once, and refer to them by number after that.

A class from a script or notebook cannot be imported, so cloudpickle sends its whole definition
with every instance, and loading that in the caller rewrites the caller's own class. Instead,
pickling the job lists such classes, the list travels with the job, and pairs cite a position in it.
"""

import io
import pickle
import sys
from typing import Any

import cloudpickle

from . import tags
from .pickling import JobPickler, NeedsModules

_HEAP_TYPE = 1 << 9
_PICKLING_HOOKS = frozenset(
    ("__reduce__", "__reduce_ex__", "__getstate__", "__setstate__", "__getnewargs_ex__", "__getattribute__")
)


def numbered_class(number: int) -> type:
    """Only a name in pickles: `_ValueUnpickler` swaps it for a look-up in its table."""
    raise pickle.UnpicklingError(f"class {number} can be loaded only with its job's table")


class _ValuePickler(cloudpickle.Pickler):  # type: ignore[misc]
    table: "ClassTable"

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, type):
            number = self.table.number_of(obj)
            if number is not None:
                return numbered_class, (number,)
            if self.table.is_importable(obj):
                return NotImplemented
        elif obj is numbered_class:
            return NotImplemented
        return super().reducer_override(obj)


class _ValueUnpickler(pickle.Unpickler):
    table: "ClassTable"

    def using(self, table: "ClassTable") -> "_ValueUnpickler":
        self.table = table
        return self

    def find_class(self, module: str, name: str) -> Any:
        if name == "numbered_class" and module == __name__:
            return self.table.classes.__getitem__
        return super().find_class(module, name)


class ClassTable(NeedsModules):
    """With `growing`, classes join as they are met, which is safe until the table has been shipped."""

    def __init__(self, classes: list[type] | None = None, growing: bool = False) -> None:
        self.classes = list(classes or ())
        self.growing = growing
        self.modules = set()
        self._numbers = {cls: number for number, cls in enumerate(self.classes)}
        self._importable: set[type] = set()
        self._labels: dict[type, str] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return ClassTable, (self.classes,)

    def is_importable(self, cls: type) -> bool:
        if cls not in self._importable and JobPickler().reducer_override(cls) is NotImplemented:
            self._importable.add(cls)
            self.modules.add(cls.__module__)
        return cls in self._importable

    def number_of(self, cls: type) -> int | None:
        if self.growing and cls not in self._numbers and not self.is_importable(cls):
            self._numbers[cls] = len(self.classes)
            self.classes.append(cls)
        return self._numbers.get(cls)

    def label(self, cls: type) -> str:
        """What tells this class from others inside a key."""
        if cls not in self._labels:
            earlier = self.classes[: self._numbers.get(cls, 0)]
            namesakes = sum((c.__module__, c.__name__) == (cls.__module__, cls.__name__) for c in earlier)
            name = cls.__qualname__ if self.is_importable(cls) else cls.__name__  # cloudpickle keeps no more
            self._labels[cls] = f"{name} {cls.__module__} {namesakes}"
        return self._labels[cls]

    def dumps(self, value: Any) -> bytes:
        file = io.BytesIO()
        pickler = _ValuePickler(file, protocol=5)
        pickler.table = self
        try:
            pickler.dump(value)
        except (TypeError, RecursionError, pickle.PicklingError) as error:
            deep = isinstance(error, RecursionError) or "recursion" in str(error)
            why = "it is nested deeper than Python's recursion limit allows" if deep else str(error)
            raise TypeError(f"the value cannot be pickled: {why}") from None
        return file.getvalue()

    def loads(self, data: bytes) -> Any:
        # In no variable: a loaded traceback can hold this frame, and the collector cannot see into an unpickler.
        return _ValueUnpickler(io.BytesIO(data)).using(self).load()

    def layout(self, cls: Any) -> tuple[int, bytes] | None:
        """A tag and a reference, if an instance of `cls` is nothing but its items or attributes."""
        own = [vars(base) for base in cls.__mro__[:-1] if base is not tuple]
        if (
            any(not base.__flags__ & _HEAP_TYPE for base in cls.__mro__[:-1] if base is not tuple)
            or any(_PICKLING_HOOKS & names.keys() or names.get("__slots__") for names in own)
            or cls in cloudpickle.Pickler.dispatch_table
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
        return (tag, f"{cls.__module__}:{cls.__qualname__}".encode()) if self.is_importable(cls) else None

    def resolve(self, reference: bytes) -> type:
        module, _, name = reference.decode().partition(":")
        if not name:
            return self.classes[int(module)]
        __import__(module)
        found: Any = sys.modules[module]
        for step in name.split("."):
            found = getattr(found, step)
        return found  # type: ignore[no-any-return]
