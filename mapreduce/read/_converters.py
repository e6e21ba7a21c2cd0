"""Text as a typed value: exactly, or else an error that says what was expected."""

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
_Known = tuple[Converter, str, int | None]  # with what it expects, and its tag in the compiled loops

_TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "1"), True) | dict.fromkeys(("false", "f", "no", "n", "0"), False)
_GROUPED = r"\d[,' \xa0\u202f]\d|\d\.\d+\.\d"


def _number(kind: Converter) -> Converter:
    def convert(text: str) -> Any:
        if "_" in text:  # which Python takes for nothing, so that 2024_01 would be a number
            raise ValueError
        return kind(text)

    return convert


def _json(kind: type) -> Converter:
    def convert(text: str) -> Any:
        import json

        if not isinstance(value := json.loads(text), kind):
            raise ValueError
        return value

    return convert


def _uuid(text: str) -> Any:
    import uuid  # which is slow to load

    return uuid.UUID(text.strip())


_PLAIN: dict[Any, _Known] = {
    str: (str, "text", None),
    int: (_number(int), "an int", tags.SIGNED),
    float: (_number(float), "a float", tags.REALS),
    bool: (lambda text: _TRUTHS[text.strip().lower()], "true or false", None),
    _uuid: (_uuid, "a UUID", None),
    list: (_json(list), "a JSON array", None),
    dict: (_json(dict), "a JSON object", None),
}


@cache
def _every_kind() -> dict[Any, _Known]:
    from decimal import Decimal

    from ._decimals_and_times import TIMES, strict_decimal

    return _PLAIN | {Decimal: (_number(strict_decimal), "a Decimal", tags.DECIMALS)} | TIMES


def _known(kind: Converter) -> _Known:
    found = (_PLAIN.get(kind) or _every_kind().get(kind)) if isinstance(kind, type) or kind is _uuid else None
    return found or (kind, "", None)


@cache
def kinds_by_name() -> dict[str, Converter]:
    return {"UUID" if kind is _uuid else kind.__name__: kind for kind in _every_kind()}


def compiled_tag(kind: Converter) -> int | None:
    return _known(kind)[2]


def is_number(kind: Converter) -> bool:
    return compiled_tag(kind) in (tags.SIGNED, tags.REALS, tags.DECIMALS)


def checked_converter(column: str, given: Any) -> Converter:
    """It also takes a type as a schema spells it, such as `int | None` or `list[str]`."""
    origin, inner = typing.get_origin(given), set(typing.get_args(given)) - {type(None)}
    if origin in (types.UnionType, typing.Union) and len(inner) == 1:
        return checked_converter(column, inner.pop())
    kind = origin or given
    if not callable(kind) or kind in (tuple, set, frozenset, bytes, types.UnionType, typing.Union):
        raise TypeError(
            f"`types` has {given!r} for the column {column!r}; "
            f"give one of {', '.join(kinds_by_name())}, or a function of the text"
        )
    return _uuid if kind is getattr(sys.modules.get("uuid"), "UUID", None) else kind


def converted(cells: Sequence[str], kind: Converter, refuse: Callable[[int, str], object]) -> list[Any]:
    """`refuse` takes the index of each cell that does not convert, and why. An empty cell is None."""
    convert, expected, _ = _known(kind)
    if (kind is int or kind is float) and "_" not in "".join(cells):
        with suppress(ValueError):
            return list(map(kind, cells))
    values = []
    with user_code.Region(is_user=not expected):  # a function of the user's may read files
        for text in cells:
            try:
                values.append(convert(text) if text.strip() else None)
            except Exception as error:
                refuse(len(values), _why(text, kind, expected, error))
                values.append(None)
    return values


def _why(text: str, kind: Converter, expected: str, error: Exception) -> str:
    if not expected:
        name = getattr(kind, "__name__", "its converter")
        return f"holds {short_repr(text)}, on which {name} raised {type(error).__name__}: {str(error)[:200]}"
    advice = "To take it, give `types` a function of your own"
    if is_number(kind) and re.search(_GROUPED, text):
        advice = f"It has a decimal comma or a thousands separator, and only you know which. {advice}"
    return f"holds {short_repr(text)}, which is not {expected}. {advice}"
