"""Say how to mend a step that has failed in a way that is common."""

from collections.abc import Collection
from keyword import iskeyword

from .steps import Aggregate, MapBatches, Step

_USED_AS_A_TABLE = "list indices must be integers", "'list' object has no attribute"


def for_missing_field(name: object) -> str:
    """Return what to add to the error of a step that names a field which a row lacks."""
    needs = f". The step needs the field {name!r} in every row"
    if not isinstance(name, str):
        return needs
    parts = name.split(".")
    if len(parts) > 1 and all(parts):
        lookup = "".join(f"[{part!r}]" for part in parts)
        return f"{needs}. A dot does not reach into a nested field. For that, first add {_assign(name, f'row{lookup}')}"
    return f"{needs}. Check its spelling or, if it is optional, first add {_assign(name, f'row.get({name!r})')}"


def _assign(name: str, expression: str) -> str:
    """Return the code of a call of `assign` that sets a field."""
    if name.isascii() and name.isidentifier() and not iskeyword(name):
        return f"assign({name}=lambda row: {expression})"
    return f"assign(**{{{name!r}: lambda row: {expression}}})"


def for_function(step: Step | None, error: BaseException) -> str:
    """Return what to add to the error of a step's function, which is usually nothing."""
    if not isinstance(error, TypeError | AttributeError | ValueError):
        return ""
    message = str(error)
    if isinstance(step, MapBatches) and message.startswith(_USED_AS_A_TABLE):
        return ". A batch is a list of rows, not a table of columns. For one field, use [row['name'] for row in batch]"
    if message.startswith("'dict' object has no attribute"):
        return ". Use row['name'] for a dict. assign(), select() and join() make dicts of dataclasses and named tuples"
    if isinstance(step, Aggregate) and "has no field" in message:
        return (
            ". Check its spelling or, if it is optional, first add it with assign() and row.get(). "
            "Fields that no step names are not read, and so are not shown"
        )
    return ""


def for_ignored_options(names: Collection[str]) -> str:
    """Return what to add to the error of a pipeline in which a later Dataset had options that the first lacks."""
    listed = " and ".join(f"`{name}`" for name in sorted(names))
    return f"A later Dataset has {listed}, but only the first Dataset's options count in join, concat and write_all"
