"""A value as the nearest plain one, which is where every sink starts."""

import enum
import os
import sys
from typing import Any

from . import nanos


def simpler(value: Any) -> Any:
    """One step nearer; the value itself if there is none. Raises where a step would lose something."""
    kind, numpy = type(value), sys.modules.get("numpy")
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
        import dataclasses

        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, set | frozenset):
        try:
            return sorted(value)
        except TypeError:
            return sorted(value, key=repr)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value


def simplest(value: Any) -> Any:
    """Every step, up to a text or a number."""
    while not isinstance(value, str | int | float) and (plainer := simpler(value)) is not value:
        value = plainer
    return value


def cells_of_series(column: Any) -> list[Any]:
    """Of a pandas Series, with None for what is missing."""
    values = [None if missing else value for value, missing in zip(column.tolist(), column.isna(), strict=True)]
    if column.dtype.kind in "Mm":
        return [nanos.join(*nanos.split(value)) if hasattr(value, "asm8") else value for value in values]
    return values


def _from_numpy(value: Any, numpy: Any) -> Any:
    if value is getattr(sys.modules.get("numpy.ma"), "masked", None):
        return None
    if value.dtype.names and not value.ndim:
        return {name: value[name] for name in value.dtype.names}
    if isinstance(value, numpy.generic):
        return value if isinstance(item := nanos.from_numpy(value), numpy.generic) else item
    if value.dtype.kind in "MmV":  # of which tolist() makes integers or tuples
        return [value[at] for at in range(len(value))] if value.ndim else value[()]
    return value.tolist()
