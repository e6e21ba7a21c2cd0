"""Convert the text of cells to typed values: exactly, or else with a reason that says what was expected.

A converter is what the user gives in `types`: a type such as `int` or `date`, or any function of the text. Each type
that we know stands for a stricter function of ours.
"""

import re
import sys
import types
import typing
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from .._encoding import tags
from .._encoding.misuse import short_repr
from .._os import user_code

Converter = Callable[[str], Any]
RefuseCell = Callable[[int, str], object]  # takes the index of a cell that does not convert, and the reason
# The function to call, a description of the text that it expects, and the type's tag if compiled code converts it.
_Conversion = tuple[Converter, str, int | None]

_BOOLEANS = dict.fromkeys(("true", "t", "yes", "y", "1"), True) | dict.fromkeys(("false", "f", "no", "n", "0"), False)
_GROUPED_DIGITS = r"\d[,' \xa0\u202f]\d|\d\.\d+\.\d"


def _without_underscores(number_type: Converter) -> Converter:
    """Return a converter that refuses underscores. Python ignores them, so that 2024_01 would be a number."""

    def convert(text: str) -> Any:
        if "_" in text:
            raise ValueError
        return number_type(text)

    return convert


def _from_json(container: type) -> Converter:
    def convert(text: str) -> object:
        import json

        value = json.loads(text)
        if not isinstance(value, container):
            raise ValueError
        return value

    return convert


def _uuid(text: str) -> object:
    """Convert to a UUID. This function also stands for that type, whose module is slow to load."""
    import uuid

    return uuid.UUID(text.strip())


_BASIC_CONVERSIONS: dict[Any, _Conversion] = {
    str: (str, "text", None),
    int: (_without_underscores(int), "an int", tags.SIGNED),
    float: (_without_underscores(float), "a float", tags.REALS),
    bool: (lambda text: _BOOLEANS[text.strip().lower()], "true or false", None),
    _uuid: (_uuid, "a UUID", None),
    list: (_from_json(list), "a JSON array", None),
    dict: (_from_json(dict), "a JSON object", None),
}


@cache
def _all_conversions() -> dict[Any, _Conversion]:
    """Return the basic conversions, and those that need slow imports."""
    from decimal import Decimal

    from ._decimals_and_times import TIME_CONVERSIONS, strict_decimal

    decimal_conversion = _without_underscores(strict_decimal), "a Decimal", tags.DECIMALS
    return {**_BASIC_CONVERSIONS, Decimal: decimal_conversion, **TIME_CONVERSIONS}


def _conversion_of(converter: Converter) -> _Conversion:
    """Return our conversion for a type that we know. Anything else is called as it is, and has no description."""
    if isinstance(converter, type) or converter is _uuid:
        conversion = _BASIC_CONVERSIONS.get(converter) or _all_conversions().get(converter)
        if conversion is not None:
            return conversion
    return converter, "", None


@cache
def converters_by_name() -> dict[str, Converter]:
    """Return the types that we know, by their names in Python."""
    return {"UUID" if converter is _uuid else converter.__name__: converter for converter in _all_conversions()}


def compiled_tag(converter: Converter) -> int | None:
    """Return the tag by which compiled code does this conversion, or None if it does not."""
    _, _, tag = _conversion_of(converter)
    return tag


def is_number(converter: Converter) -> bool:
    """Return whether the converter is `int`, `float` or `Decimal`."""
    return compiled_tag(converter) in (tags.SIGNED, tags.REALS, tags.DECIMALS)


def checked_converter(column: str, given: Any) -> Converter:
    """Return the converter for a value in the user's `types`, or raise if it is none.

    A type may be spelled as in a schema, such as `int | None` or `list[str]`.
    """
    origin = typing.get_origin(given)
    arguments = set(typing.get_args(given)) - {type(None)}
    if origin in (types.UnionType, typing.Union) and len(arguments) == 1:
        return checked_converter(column, arguments.pop())
    converter: Converter = origin or given
    if not callable(converter) or converter in (tuple, set, frozenset, bytes, types.UnionType, typing.Union):
        raise TypeError(
            f"`types` has {given!r} for the column {column!r}; "
            f"give one of {', '.join(converters_by_name())}, or a function of the text"
        )
    if converter is getattr(sys.modules.get("uuid"), "UUID", None):
        return _uuid
    return converter


def convert_cells(cells: Sequence[str], converter: Converter, refuse: RefuseCell) -> list[Any]:
    """Return the value of each cell. An empty cell is None, and so is one that is reported to `refuse`."""
    convert, expected, _ = _conversion_of(converter)
    if (converter is int or converter is float) and "_" not in "".join(cells):
        with suppress(ValueError):
            return list(map(converter, cells))
    values = []
    with user_code.Region(is_user=not expected):  # a function of the user's may read files
        for text in cells:
            try:
                values.append(convert(text) if text.strip() else None)
            except Exception as error:
                refuse(len(values), _why_not_converted(text, converter, expected, error))
                values.append(None)
    return values


def _why_not_converted(text: str, converter: Converter, expected: str, error: Exception) -> str:
    if not expected:
        name = getattr(converter, "__name__", "its converter")
        return f"holds {short_repr(text)}, on which {name} raised {type(error).__name__}: {str(error)[:200]}"
    advice = "To take it, give `types` a function of your own"
    if is_number(converter) and re.search(_GROUPED_DIGITS, text):
        advice = f"It has a decimal comma or a thousands separator, and only you know which. {advice}"
    return f"holds {short_repr(text)}, which is not {expected}. {advice}"
