"""Pickle the values that have no tag of their own, with a `ClassTable`'s classes and sentinels as numbers."""

import io
import pickle
import types
from typing import Any, BinaryIO, Protocol

import cloudpickle

from .._os import activity
from .sentinels import ModuleSentinels, module_sentinel

ACTIVITY = "encoding"  # for the report


class ClassNumbering(Protocol):
    """The part of `ClassTable` that pickling needs."""

    classes: list[type]
    modules: set[str]
    module_sentinels: ModuleSentinels

    def number_of(self, cls: type) -> int | None: ...

    def sentinel_number(self, value: object) -> int | None: ...

    def sentinel(self, number: int) -> object: ...


def numbered_class(number: int) -> type:
    """Stand for a numbered class in a pickle. `_ValueUnpickler` replaces it with a look-up in its table."""
    raise pickle.UnpicklingError(f"class {number} can be loaded only with its job's table")


def numbered_sentinel(number: int) -> object:
    """Stand for a numbered sentinel in a pickle, as `numbered_class` does for a class."""
    raise pickle.UnpicklingError(f"sentinel {number} can be loaded only with its job's table")


class _ValuePickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles listed classes and sentinels as numbers, and records the modules that a pickle names."""

    table: ClassNumbering

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, type | types.FunctionType):
            if obj is numbered_class or obj is numbered_sentinel:
                return NotImplemented
            if isinstance(obj, type):
                number = self.table.number_of(obj)
                if number is not None:
                    return numbered_class, (number,)
            reduced = super().reducer_override(obj)
            if reduced is NotImplemented:  # It will be pickled by name.
                self.table.modules.add(obj.__module__)
            return reduced
        if isinstance(obj, types.ModuleType):
            self.table.modules.add(obj.__name__)
            return NotImplemented
        number = self.table.sentinel_number(obj)
        if number is not None:
            return numbered_sentinel, (number,)
        if type(obj) is object:
            module_and_name = self.table.module_sentinels.name_of(obj)
            if module_and_name:
                self.table.modules.add(module_and_name[0])
                return module_sentinel, module_and_name
        return NotImplemented


class _ValueUnpickler(pickle.Unpickler):
    """Looks up numbered classes and sentinels in a table."""

    table: ClassNumbering

    def using(self, table: ClassNumbering) -> "_ValueUnpickler":
        """Set the table, and return this unpickler."""
        self.table = table
        return self

    def find_class(self, module: str, name: str) -> Any:
        if name == numbered_class.__name__ and module == __name__:
            return self.table.classes.__getitem__
        if name == numbered_sentinel.__name__ and module == __name__:
            return self.table.sentinel
        return super().find_class(module, name)


def dumps(value: Any, table: ClassNumbering) -> bytes:
    """Pickle a value. Raise TypeError if it cannot be pickled."""
    file = io.BytesIO()
    dump(value, file, table)
    return file.getvalue()


@activity.counts_as(activity.PICKLES)
def dump(value: Any, file: io.BufferedIOBase, table: ClassNumbering) -> None:
    """Pickle a value into a file, to which large buffers go without a copy."""
    pickler = _ValuePickler(file, protocol=5)
    pickler.table = table
    try:
        pickler.dump(value)
    except (TypeError, RecursionError, pickle.PicklingError) as error:
        deep = isinstance(error, RecursionError) or "recursion" in str(error)
        why = "it is nested deeper than Python's recursion limit allows" if deep else str(error)
        raise TypeError(f"the value cannot be pickled: {why}") from None


def loads(data: bytes, table: ClassNumbering) -> Any:
    """Unpickle the output of `dumps`."""
    return load(io.BytesIO(data), table)


def load(file: BinaryIO, table: ClassNumbering) -> Any:
    """Unpickle what `dump` wrote."""
    # Keep the unpickler out of any variable. A loaded traceback can hold this frame, and the garbage collector cannot
    # see into an unpickler to break that cycle.
    return _ValueUnpickler(file).using(table).load()
