"""Pickles of values, in which the classes of a table go by number."""

import io
import pickle
import types
from typing import Any, Protocol

import cloudpickle

from .._os import activity
from .sentinels import ModuleSentinels, module_sentinel

ACTIVITY = "encoding"  # for the report


class Table(Protocol):
    classes: list[type]
    modules: set[str]
    module_sentinels: ModuleSentinels

    def number_of(self, cls: type) -> int | None: ...

    def sentinel_number(self, value: object) -> int | None: ...

    def sentinel(self, number: int) -> object: ...


def numbered_class(number: int) -> type:
    """Only a name in pickles: `_Unpickler` swaps it for a look-up in its table."""
    raise pickle.UnpicklingError(f"class {number} can be loaded only with its job's table")


def numbered_sentinel(number: int) -> object:
    """Only a name in pickles, like `numbered_class`."""
    raise pickle.UnpicklingError(f"sentinel {number} can be loaded only with its job's table")


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    table: Table

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, type | types.FunctionType):
            if obj is numbered_class or obj is numbered_sentinel:
                return NotImplemented
            if isinstance(obj, type) and (number := self.table.number_of(obj)) is not None:
                return numbered_class, (number,)
            if (reduced := super().reducer_override(obj)) is NotImplemented:
                self.table.modules.add(obj.__module__)
            return reduced
        if isinstance(obj, types.ModuleType):
            self.table.modules.add(obj.__name__)
        elif (number := self.table.sentinel_number(obj)) is not None:
            return numbered_sentinel, (number,)
        elif type(obj) is object and (name := self.table.module_sentinels.name_of(obj)):
            self.table.modules.add(name[0])
            return module_sentinel, name
        return NotImplemented


class _Unpickler(pickle.Unpickler):
    table: Table

    def using(self, table: Table) -> "_Unpickler":
        self.table = table
        return self

    def find_class(self, module: str, name: str) -> Any:
        if name == numbered_class.__name__ and module == __name__:
            return self.table.classes.__getitem__
        if name == numbered_sentinel.__name__ and module == __name__:
            return self.table.sentinel
        return super().find_class(module, name)


@activity.counts_as(activity.PICKLES)
def dumps(value: Any, table: Table) -> bytes:
    file = io.BytesIO()
    pickler = _Pickler(file, protocol=5)
    pickler.table = table
    try:
        pickler.dump(value)
    except (TypeError, RecursionError, pickle.PicklingError) as error:
        deep = isinstance(error, RecursionError) or "recursion" in str(error)
        why = "it is nested deeper than Python's recursion limit allows" if deep else str(error)
        raise TypeError(f"the value cannot be pickled: {why}") from None
    return file.getvalue()


def loads(data: bytes, table: Table) -> Any:
    # In no variable: a loaded traceback can hold this frame, and the collector cannot see into an unpickler.
    return _Unpickler(io.BytesIO(data)).using(table).load()
