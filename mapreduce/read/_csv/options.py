"""Check the options of `read.csv` that name columns and give them types.

A column goes by a *label*: its name or, in a file with no names, its index as text.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from .._converters import Converter, checked_converter, converters_by_name, type_name_of
from .._spelling import NUMBER_TYPES, PLAIN, TIME_TYPES, Spelling

if TYPE_CHECKING:
    from ..._types.schema import DeclaredType

_INFER = "infer"
_DIRECTIVES = "A whole date and time is %Y-%m-%d %H:%M:%S"
COMPILED_TYPES = "str", "bool", *NUMBER_TYPES, *TIME_TYPES
FIXED_ARROW_TYPES = "str", "int", "float", "bool", "date"  # the types whose Arrow types need no look at the values


class ColumnType(NamedTuple):
    """Says how the cells of one column become values."""

    converter: Converter | None  # None for text in which an empty cell stays empty
    spelling: Spelling = PLAIN
    is_inferred: bool = False  # if so, the converter is `str` until a survey has found the column's own

    @property
    def name(self) -> str:
        """The name of the values' type, or "" if a function of the user's makes them."""
        return type_name_of(self.converter or str)


class ColumnTypes(NamedTuple):
    """Holds the type of every column."""

    by_label: Mapping[str, ColumnType]
    others: ColumnType
    declared: Mapping[str, "DeclaredType"] = {}  # a schema, if Arrow batches are to follow one

    @property
    def has_inferred(self) -> bool:
        """Whether any column's type is to be inferred."""
        return any(kind.is_inferred for kind in (*self.by_label.values(), self.others))

    @property
    def settle_arrow_types(self) -> bool:
        """Whether every column's Arrow type is known without a look at its values."""
        if self.declared:
            return all(kind.field is not None or kind.name in FIXED_ARROW_TYPES for kind in self.declared.values())
        kinds = *self.by_label.values(), self.others
        return not self.has_inferred and all(kind.name in FIXED_ARROW_TYPES for kind in kinds)

    def for_schema(self, declared: Mapping[str, "DeclaredType"], chosen: Sequence[str]) -> "ColumnTypes":
        """Return the types under a schema, whose own apply to the `chosen` columns that have none. Nothing is inferred.

        Arrow batches can follow the schema only if compiled code converts each of its columns to the declared type.
        """
        by_label = {label: kind._replace(is_inferred=False) for label, kind in self.by_label.items()}
        can_follow = all(name in chosen for name in declared)
        for name in filter(declared.__contains__, chosen):
            type_name = declared[name].name
            label = matching_name(name, list(self.by_label)) or name
            kind = self.by_label.get(label, self.others)
            if (kind.converter is None or kind.is_inferred) and type_name in converters_by_name():
                kind = by_label[label] = ColumnType(converters_by_name()[type_name], kind.spelling)
            can_follow = can_follow and kind.name == type_name and type_name in COMPILED_TYPES
        return ColumnTypes(by_label, self.others._replace(is_inferred=False), declared if can_follow else {})


def matching_name(wanted: str, names: Sequence[str]) -> str | None:
    """Return the wanted name if it is there, or else the only one that differs from it in letter case, or None."""
    if wanted in names:
        return wanted
    alike = [name for name in names if name.casefold() == wanted.casefold()]
    return alike[0] if len(alike) == 1 else None


def checked_names(given: Any) -> tuple[str, ...] | None:
    """Return the user's `names`. Raise unless they are distinct strings."""
    if given is None:
        return None
    return _checked_labels("names", _as_tuple("names", given), None, has_header=True)


def checked_columns(given: Any, names: Sequence[str] | None, *, has_header: bool) -> tuple[str, ...] | None:
    """Return the labels of the user's `columns`. Raise unless they are distinct."""
    if given is None:
        return None
    return _checked_labels("columns", _as_tuple("columns", given), names, has_header=has_header)


def _as_tuple(option: str, given: Any) -> tuple[object, ...]:
    items = () if isinstance(given, str) or not hasattr(given, "__iter__") else tuple(given)
    if not items:
        raise TypeError(f"{option} must be a list of names, such as ['id', 'amount']; got {given!r}")
    return items


def _checked_labels(
    option: str, given: Iterable[object], names: Sequence[str] | None, *, has_header: bool
) -> tuple[str, ...]:
    """Return the labels of the names or indexes in an option. `names` are the user's, for a file with no header."""
    labels = []
    for item in given:
        if isinstance(item, str):
            if not has_header and names is None:
                raise ValueError(
                    f"`{option}` has {item!r}, but the file has no header. Give `names`, or indexes from 0"
                )
            labels.append(item)
        elif has_header or not isinstance(item, int) or isinstance(item, bool):
            raise TypeError(f"{option} takes the names of columns, and indexes only with `header=False`; got {item!r}")
        elif item < 0 or (names is not None and item >= len(names)):
            raise ValueError(f"`{option}` has the index {item}, which no column has. They count from 0")
        else:
            labels.append(str(item) if names is None else names[item])
    _check_distinct(option, labels)
    return tuple(labels)


def _check_distinct(option: str, labels: Iterable[str]) -> None:
    for label, count in Counter(labels).items():
        if count > 1:
            raise ValueError(f"{option} names a column twice: {label!r}")


def checked_types(
    types: object,
    formats: object,
    spelling: Spelling,
    chosen: Sequence[str] | None,
    names: Sequence[str] | None,
    *,
    has_header: bool,
) -> ColumnTypes:
    """Return the type of each column from the user's `types` and `formats`. `chosen` has the labels of `columns`."""

    def by_label(option: str, entries: Mapping[Any, Any], known: Sequence[str]) -> dict[str, Any]:
        labels = _checked_labels(option, entries, names, has_header=has_header)
        labels = tuple(matching_name(label, known) or label for label in labels)
        _check_distinct(option, labels)
        for label in labels:
            if chosen is not None and label not in chosen:
                raise ValueError(f"`{option}` names the column {label!r}, which `columns` leaves out")
        return dict(zip(labels, entries.values(), strict=True))

    if isinstance(types, str) and types == _INFER:
        types = {...: _INFER}
    if not isinstance(types, Mapping | None):
        raise TypeError(
            f"types must be 'infer', or a dict of names and converters such as {{'amount': float}}; got {types!r}"
        )
    if not isinstance(formats, Mapping | None):
        raise TypeError(f"formats must be a dict of names and formats, such as {{'day': '%d/%m/%Y'}}; got {formats!r}")
    if spelling != PLAIN and not types and not formats:
        raise ValueError("`null`, `decimal` and `thousands` apply to typed columns. Give `types`, which may be 'infer'")
    named = dict(types or {})
    others = ColumnType(None, spelling)
    if ... in named:
        others = _column_type("...", named.pop(...), spelling)
    kinds = {
        label: _column_type(label, given, spelling) for label, given in by_label("types", named, chosen or ()).items()
    }
    for label, time_format in by_label("formats", formats or {}, chosen or list(kinds)).items():
        kinds[label] = _with_format(label, kinds.get(label, ColumnType(None, spelling)), time_format)
    return ColumnTypes(kinds, others)


def _column_type(label: str, given: object, spelling: Spelling) -> ColumnType:
    if isinstance(given, str) and given == _INFER:
        return ColumnType(str, spelling, is_inferred=True)
    return ColumnType(checked_converter(label, given), spelling)


def _mistake_in(time_format: str) -> str | None:
    """Return what is wrong with a format that would give wrong values, and the directive that was likely meant."""
    time_format = time_format.replace("%%", " ")
    counts = Counter(re.findall("%(.)", time_format))

    def has(codes: str) -> bool:
        return any(code in counts for code in codes)

    month_or_minute = "The month is %m, and the minute is %M"
    for code, count in counts.items():
        if count > 1:
            return f"%{code} twice. {month_or_minute}" if code in "mM" else f"%{code} twice. {_DIRECTIVES}"
    if re.search("%[HI][:.]?%m", time_format):
        return f"the month right after the hour. {month_or_minute}"
    if has("M") and not has("HI") and has("YyGmbBdj"):  # %M:%S alone is a time within an hour
        return f"a minute but no hour. {month_or_minute}"
    if has("d") and not has("mbBj"):
        return "a day but no month. The month is %m, or %b or %B for its name"
    if has("S") and not has("M") and has("HIYyGmbBdj"):
        return "a second but no minute. The minute is %M"
    if has("I") and not has("p"):
        return "an hour from 1 to 12 but no AM or PM. Add %p, or use %H for an hour from 0 to 23"
    if has("p") and not has("I"):
        return "AM or PM, which counts only for an hour from 1 to 12. That hour is %I"
    return None


def _with_format(label: str, kind: ColumnType, time_format: object) -> ColumnType:
    """Return the type of a column that has a format. Unless the user gave it a type, the format shows which."""
    import datetime

    problem = f"`formats` has {time_format!r} for the column {label!r}"
    if not isinstance(time_format, str) or "%" not in time_format:
        raise TypeError(f"{problem}; give a format of strptime, such as '%d/%m/%Y'")
    if mistake := _mistake_in(time_format):
        raise ValueError(f"{problem}, which has {mistake}")
    codes = set(re.findall("%(.)", time_format))
    has_date = not codes.isdisjoint("YyGmbBdjcx")
    if has_date and codes.isdisjoint("YyGcx"):
        raise ValueError(f"{problem}, which has no year. Give `types` a function of your own for it")
    example = datetime.datetime(2024, 12, 31, tzinfo=datetime.UTC)
    try:
        datetime.datetime.strptime(example.strftime(time_format), time_format)
    except (ValueError, re.error) as error:
        raise ValueError(f"{problem}, which strptime does not take: {error}") from None
    converter = kind.converter
    if converter is None or kind.is_inferred:
        converter = datetime.date if codes.isdisjoint("HIMSfzcX") else datetime.datetime  # type: ignore[assignment]
        if not has_date:
            converter = datetime.time  # type: ignore[assignment]
    elif kind.name not in TIME_TYPES:
        raise ValueError(f"{problem}, whose type is not date, datetime or time")
    elif kind.name != "time" and not has_date:
        raise ValueError(f"{problem}, which has no date")
    return ColumnType(converter, kind.spelling._replace(format=time_format))
