"""Convert the text of cells to typed values: exactly, or else with a reason that says what was expected.

A converter is what the user gives in `types`: a type such as `int` or `date`, or any function of the text. Each type
that we know stands for a stricter function of ours.
"""

import sys
import types
import typing
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

from .._encoding.misuse import short_repr
from .._os import user_code
from ._spelling import NUMBER_TYPES, PLAIN, Spelling, advice_for

Converter = Callable[[str], Any]
RefuseCell = Callable[[int, str], object]  # takes the index of a cell that does not convert, and the reason
_Conversion = tuple[Converter, str]  # the function to call, and a description of the text that it expects

_BOOLEANS = dict.fromkeys(("true", "t", "yes", "y", "1"), True) | dict.fromkeys(("false", "f", "no", "n", "0"), False)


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
    str: (str, "text"),
    int: (_without_underscores(int), "an int"),
    float: (_without_underscores(float), "a float"),
    bool: (lambda text: _BOOLEANS[text.strip().lower()], "true or false"),
    _uuid: (_uuid, "a UUID"),
    list: (_from_json(list), "a JSON array"),
    dict: (_from_json(dict), "a JSON object"),
}


@cache
def _all_conversions() -> dict[Any, _Conversion]:
    """Return the basic conversions, and those that need slow imports."""
    from decimal import Decimal

    from ._decimals_and_times import TIME_CONVERSIONS, strict_decimal

    decimal_conversion = _without_underscores(strict_decimal), "a Decimal"
    return {**_BASIC_CONVERSIONS, Decimal: decimal_conversion, **TIME_CONVERSIONS}


def type_name_of(converter: Converter) -> str:
    """Return the name in Python of a type that we know, and "" for any other converter."""
    if converter is _uuid:
        return "UUID"
    if isinstance(converter, type) and (converter in _BASIC_CONVERSIONS or converter in _all_conversions()):
        return converter.__name__
    return ""


@cache
def converters_by_name() -> dict[str, Converter]:
    """Return the types that we know, by their names in Python."""
    return {type_name_of(converter): converter for converter in _all_conversions()}


def _conversion_of(converter: Converter, spelling: Spelling) -> _Conversion:
    """Return our conversion for a type that we know. Anything else is called as it is, and has no description."""
    type_name = type_name_of(converter)
    if not type_name:
        return converter, ""
    if spelling.format:
        from ._decimals_and_times import by_format

        return by_format(type_name, spelling.format), f"a {type_name} in the format {spelling.format}"
    convert, expected = _BASIC_CONVERSIONS.get(converter) or _all_conversions()[converter]
    if type_name in NUMBER_TYPES and not spelling.has_plain_numbers:
        return lambda text: convert(spelling.plain_number(text)), expected
    return convert, expected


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


def convert_cells(
    cells: Sequence[str], converter: Converter, refuse: RefuseCell, spelling: Spelling = PLAIN
) -> list[Any]:
    """Return the value of each cell. An empty cell or a null marker is None, and so is one that goes to `refuse`."""
    convert, expected = _conversion_of(converter, spelling)
    if (converter is int or converter is float) and spelling == PLAIN and "_" not in "".join(cells):
        with suppress(ValueError):
            return list(map(converter, cells))
    if spelling.null:
        cells = ["" if spelling.is_null_marker(text) else text for text in cells]
    values = []
    with user_code.Region(is_user=not expected):  # a function of the user's may read files
        for text in cells:
            try:
                values.append(convert(text) if text.strip() else None)
            except Exception as error:
                if expected:
                    reason = f"which is not {expected}. {_advice(text[:100], converter, spelling)}"
                else:
                    name = getattr(converter, "__name__", "its converter")
                    reason = f"on which {name} raised {type(error).__name__}: {str(error)[:200]}"
                refuse(len(values), f"holds {short_repr(text)}, {reason}")
                values.append(None)
    return values


@lru_cache(maxsize=256)
def _advice(text: str, converter: Converter, spelling: Spelling) -> str:
    """Return the sentences that say how a cell which does not convert could be taken."""

    def converts(other_spelling: Spelling) -> bool:
        convert, _ = _conversion_of(converter, other_spelling)
        try:
            convert(text)
        except (ValueError, ArithmeticError):
            return False
        return True

    return advice_for(text, type_name_of(converter), spelling, converts)
