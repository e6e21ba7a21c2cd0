"""Convert enums, dataclasses, sets, paths and NumPy's and pandas' values to plain ones. Every sink starts with this."""

import enum
import os
import sys
from functools import lru_cache
from types import ModuleType
from typing import Any


def simplify_once(value: Any) -> Any:
    """Return a value one step nearer to a plain one, or the value itself if there is no such step.

    Raise TypeError or ValueError where the step would lose something.
    """
    kind = type(value)
    numpy = sys.modules.get("numpy")
    if isinstance(value, enum.Enum):
        return value.value
    if kind.__module__.startswith("pandas"):
        if kind.__name__ in ("NAType", "NaTType"):
            return None
        if kind.__name__ in ("Series", "DataFrame"):
            raise TypeError(f"a pandas {kind.__name__} would lose its index; emit its .to_dict(), or its values")
    if numpy is not None and isinstance(value, numpy.generic | numpy.ndarray):
        return _from_numpy(value, numpy)
    if hasattr(kind, "__dataclass_fields__"):
        return dataclass_fields(value)
    if isinstance(value, set | frozenset):
        try:
            return sorted(value)
        except TypeError:
            return sorted(value, key=repr)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    return value


def dataclass_fields(instance: Any) -> dict[str, Any]:
    """Return the fields of a dataclass instance by name."""
    cls: type = type(instance)
    return {name: getattr(instance, name) for name in _field_names(cls)}


@lru_cache(maxsize=256)
def _field_names(cls: type) -> list[str]:
    import dataclasses

    return [field.name for field in dataclasses.fields(cls)]


def simplify(value: Any) -> Any:
    """Simplify a value step by step, until it is text or a number, or no step is left."""
    while not isinstance(value, str | int | float):
        plainer = simplify_once(value)
        if plainer is value:
            break
        value = plainer
    return value


def cells_of_series(column: Any) -> list[Any]:
    """Return the cells of a pandas Series as Python values, with None for those that are missing."""
    from . import nanos

    values = [None if missing else value for value, missing in zip(column.tolist(), column.isna(), strict=True)]
    if column.dtype.kind in "Mm":
        return [nanos.join(*nanos.split(value)) if hasattr(value, "asm8") else value for value in values]
    return values


def _from_numpy(value: Any, numpy: ModuleType) -> Any:
    """Take a NumPy scalar or array one step nearer to plain values."""
    from . import nanos

    if value is getattr(sys.modules.get("numpy.ma"), "masked", None):
        return None
    if value.dtype.names and not value.ndim:
        return {name: value[name] for name in value.dtype.names}
    if isinstance(value, numpy.generic):
        item = nanos.from_numpy(value)
        return value if isinstance(item, numpy.generic) else item
    if value.dtype.kind in "MmV":  # `tolist` would turn times into integers, and records into tuples.
        if not value.ndim:
            return value[()]
        return [value[index] for index in range(len(value))]
    return value.tolist()
