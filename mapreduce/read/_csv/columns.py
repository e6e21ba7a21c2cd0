"""Make records from a CSV file's rows of text: choose the columns, convert their cells, and add those of folders."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from operator import attrgetter
from typing import TYPE_CHECKING, Any, cast

from ..._native import loops
from ...errors import InputError
from .._converters import Converter, RefuseCell, convert_cells
from .._location import RecordLocation
from .._spelling import NUMBER_TYPES
from .._splits import USUAL_SHARD, InputSplit
from . import ambiguous_points
from .layout import CsvLayout
from .options import COMPILED_TYPES, ColumnType, ColumnTypes, matching_name
from .split_numbers import NumberColumn
from .text_rows import ParsedRows, ScannedRows, TextRows

if TYPE_CHECKING:
    from ..._types.stated_columns import StatedColumns
    from .._folders import FolderColumn

_FEW_DELETIONS = 200  # up to so many items are quicker to delete from a list than the rest are to copy in Python


class CellColumn:
    """Converts the cells at one position of the rows. Compiled code takes those it can, and Python takes the rest."""

    def __init__(self, label: str, position: int, kind: ColumnType, cache: Any, *, doubts_points: bool) -> None:
        """`cache` is the compiled `CellCache` of the split. With `doubts_points`, a float like 1.250 is an error."""
        self.label = label
        self.position = position
        self.kind = kind
        self.can_refuse = kind.converter not in (None, str) and not kind.is_inferred
        self._cache = cache
        self._doubts_points = doubts_points and self.can_refuse and kind.name in ambiguous_points.FRACTION_TYPES

    @cached_property
    def _parser(self) -> Any:
        kind = self.kind
        if kind.name not in COMPILED_TYPES or _needs_locale(kind.spelling.format):
            return None
        return loops.CellParser("raw" if kind.converter is None else kind.name, kind.spelling, self._doubts_points)

    def parser_for(self, rows: TextRows) -> tuple[Any, Any]:
        """Return the compiled `CellParser` and the rows' `CsvCells`, or two Nones if Python must convert every cell."""
        if isinstance(rows, ScannedRows) and self._parser is not None:
            return self._parser, rows.cells
        return None, None

    def values(self, rows: TextRows, refuse: RefuseCell) -> list[Any]:
        """Return the column's values. A cell that does not convert is None, and is reported to `refuse`."""
        parser, cells = self.parser_for(rows)
        if parser is not None:
            values, misses = parser.values(cells, self.position, self._cache)
            if misses:
                for index, value in zip(misses, self.convert(rows, misses, refuse), strict=True):
                    values[index] = value
            return cast("list[Any]", values)
        if self.kind.converter is None:
            return rows.texts(self.position)
        if self.kind.converter is str:
            is_marker = self.kind.spelling.is_null_marker
            texts = cast(ParsedRows, rows).nullable_texts(self.position)
            return [None if text is None or is_marker(text) else text for text in texts]
        return self.convert(rows, range(len(rows.numbers)), refuse)

    def check(self, rows: TextRows, refuse: RefuseCell) -> None:
        """Report the cells that do not convert to `refuse`, and make as few objects as possible."""
        if not self.can_refuse:
            return
        parser, cells = self.parser_for(rows)
        indexes = range(len(rows.numbers)) if parser is None else parser.check(cells, self.position)
        if indexes:
            self.convert(rows, indexes, refuse)

    def convert(self, rows: TextRows, indexes: Sequence[int], refuse: RefuseCell) -> list[Any]:
        """Convert the cells of the rows with these indexes in Python."""

        def refuse_cell(index: int, reason: str) -> None:
            refuse(indexes[index], f"the column {self.label!r} {reason}")

        texts = rows.texts(self.position, indexes)
        if self._doubts_points:
            self._refuse_ambiguous(texts, rows, indexes)
        return convert_cells(texts, self.kind.converter or str, refuse_cell, self.kind.spelling)

    def _refuse_ambiguous(self, texts: Sequence[str], rows: TextRows, indexes: Sequence[int]) -> None:
        is_marker = self.kind.spelling.is_null_marker
        first = ambiguous_points.first_ambiguous(["" if is_marker(text) else text for text in texts])
        if first is not None:
            location = rows.origin._replace(line=rows.numbers[indexes[first]])
            raise ambiguous_points.ambiguity_error(location, self.label, texts[first])


def _needs_locale(time_format: str | None) -> bool:
    """Return whether a format has names of months, or AM and PM, and those may not be English in this process."""
    if time_format is None or not any(code in time_format for code in ("%b", "%B", "%p")):
        return False
    import locale

    return not locale.setlocale(locale.LC_TIME).startswith(("C", "POSIX", "en_US"))


class ConstantColumn:
    """Holds the value that a folder such as `year=2024/` gives to every row of a file."""

    can_refuse = False

    def __init__(self, label: str, folder: "FolderColumn", kind: ColumnType, path: str | None) -> None:
        """Raise if the folder's text does not convert."""

        def refuse(index: int, reason: str) -> None:
            raise InputError(f"{RecordLocation(path)}: its folder for the column {label!r} {reason}")

        self.label = label
        self.text = folder.text
        self.kind = kind
        self.value = folder.value
        if kind.converter is None:
            self.kind = ColumnType(folder.kind)
        elif kind.converter is str:
            is_null = folder.text is None or kind.spelling.is_null_marker(folder.text)
            self.value = None if is_null else folder.text
        else:
            [self.value] = convert_cells([folder.text or ""], kind.converter, refuse, kind.spelling)

    def values(self, rows: TextRows, refuse: RefuseCell) -> list[Any]:
        """Return the value once for each row."""
        return [self.value] * len(rows.numbers)

    def check(self, rows: TextRows, refuse: RefuseCell) -> None:
        """Do nothing, since the value has been converted."""


Column = CellColumn | ConstantColumn


class CsvColumns:
    """Knows where each column of one file's records comes from, and how to convert it."""

    def __init__(
        self,
        split: InputSplit,
        layout: CsvLayout,
        chosen: Sequence[str] | None,
        types: ColumnTypes,
        inferred: Mapping[str, Converter],
        *,
        has_names: bool,
        decimal_was_given: bool,
    ) -> None:
        """Raise if the file lacks a column that is chosen or has a type.

        `inferred` has the converters that a survey has found, by label.
        """
        self._split = split
        self._types = types
        self._inferred = inferred
        self._cache = loops.CellCache and loops.CellCache(split.weight or USUAL_SHARD)
        self.declared = types.declared
        self.has_names = has_names
        self.is_open_ended = not has_names and chosen is None  # each row has as many columns as it has cells
        self._least_width = 0
        self._columns: list[Column] = []
        has_default_marks = not decimal_was_given and types.others.spelling.thousands is None
        self._doubts_points = (
            layout.dialect.delimiter == ";" and has_default_marks and not self._shows_decimal_points(layout)
        )
        if layout.names is not None:
            self._columns = self._named_columns(layout.names, chosen)
        elif not has_names and chosen is not None:
            self._columns = [self._column_at(int(label)) for label in chosen]
            self._least_width = 1 + max(map(int, chosen))

    def _shows_decimal_points(self, layout: CsvLayout) -> bool:
        """Return whether the file's first rows have a decimal point in a column that is declared to hold fractions."""
        names = layout.names or ()
        for position in layout.decimal_point_columns:
            label = names[position] if position < len(names) else str(position)
            declared = matching_name(label, list(self._types.by_label))
            kind = self._types.others if declared is None else self._types.by_label[declared]
            if kind.name in ambiguous_points.FRACTION_TYPES:
                return True
        return False

    def _named_columns(self, header: Sequence[str], chosen: Sequence[str] | None) -> list[Column]:
        """Return the columns, each labelled as the user spells its name, if the user does."""
        positions = {name: position for position, name in enumerate(header)}
        folders = self._split.detail.folders
        present = dict.fromkeys([*header, *folders])
        kinds = {}
        labels = {}
        for label, kind in self._types.by_label.items():
            name = self._find(label, present, header)
            if name in kinds:
                raise InputError(f"{RecordLocation(self._split.path)}: `types` names the column {name!r} twice")
            kinds[name] = kind
            labels[name] = label
        names = {labels.get(name) or self._shared_label(name): name for name in present}
        if chosen is not None:
            names = {label: self._find(label, present, header) for label in chosen}
        columns: list[Column] = []
        for label, name in names.items():
            kind = self._with_inferred(label, kinds.get(name, self._types.others))
            if name in positions:
                columns.append(CellColumn(label, positions[name], kind, self._cache, doubts_points=self._doubts_points))
            else:
                columns.append(ConstantColumn(label, folders[name], kind, self._split.path))
        return columns

    def _shared_label(self, name: str) -> str:
        """Return the label of a column that the user does not name. If it is inferred, all files spell it alike."""
        if not self._types.others.is_inferred or name in self._inferred:
            return name
        return matching_name(name, list(self._inferred)) or name

    def _find(self, label: str, present: Mapping[str, None], header: Sequence[str]) -> str:
        """Return the file's name for a column that the user names, or raise."""
        name = label if label in present else matching_name(label, list(present))
        if name is not None:
            return name
        advice = ""
        if len(header) == 1:
            advice = ". If that is several columns, set `delimiter`"
        listed = ", ".join(present)[:500]
        raise InputError(f"{RecordLocation(self._split.path)} has no column {label!r}; it has {listed}{advice}")

    def _column_at(self, position: int) -> CellColumn:
        label = str(position)
        kind = self._with_inferred(label, self._types.by_label.get(label, self._types.others))
        return CellColumn(label, position, kind, self._cache, doubts_points=self._doubts_points)

    def _with_inferred(self, label: str, kind: ColumnType) -> ColumnType:
        if kind.is_inferred:
            return kind._replace(converter=self._inferred.get(label, str))
        return kind

    def known(self) -> list[Column]:
        """Return the columns that are known before any row is read."""
        return [] if self.is_open_ended else self._columns

    def stated(self) -> "StatedColumns":
        """Return the columns' names, and the types to give them in an output where they have only nulls."""
        from ..._types.stated_columns import StatedColumn

        return {
            column.label: StatedColumn(column.kind.name if column.kind.name in COMPILED_TYPES else "")
            for column in self.known()
        }

    def of(self, rows: TextRows) -> list[Column]:
        """Return the columns that these rows have."""
        if not self.is_open_ended:
            return self._columns
        return self._first_columns(max(rows.widths(), default=0))

    def _first_columns(self, count: int) -> list[Column]:
        self._columns += map(self._column_at, range(len(self._columns), count))
        return self._columns[:count]

    def number_columns(self) -> list[NumberColumn]:
        """Return the named columns that the user has declared to hold numbers."""
        return [
            NumberColumn(column.label, column.position, is_int=column.kind.converter is int)
            for column in self._columns
            if self.has_names and isinstance(column, CellColumn)
            if column.can_refuse and column.kind.name in NUMBER_TYPES
        ]

    def check_widths(self, rows: TextRows, refuse: RefuseCell) -> None:
        """Report the rows that lack a column which is chosen by its index."""
        widths = rows.widths() if self._least_width else []
        if min(widths, default=self._least_width) < self._least_width:
            for index, width in enumerate(widths):
                if width < self._least_width:
                    refuse(index, f"this row has {width} columns, but `columns` has the index {self._least_width - 1}")

    def records(self, rows: TextRows, bad: dict[int, str], fields: frozenset[str] | None) -> Sequence[Any]:
        """Return a dict or a list for each good row, and add the index of each other row to `bad`, with the reason.

        If there are `fields`, a dict has only those of them that it would have had. The other cells are only checked.
        """
        if not self.has_names:
            return _without(self._lists(rows, bad.setdefault), bad)
        built: dict[str, list[Any]] = {
            column.label: [] for column in self._columns if fields is None or column.label in fields
        }
        for column in in_checking_order(self._columns):
            if column.label in built:
                built[column.label] = column.values(rows, bad.setdefault)
            elif column.can_refuse:
                column.check(rows, bad.setdefault)
        cells = [_without(values, bad) for values in built.values()]
        return loops.rows_of(list(built), cells, len(rows.numbers) - len(bad))

    def _lists(self, rows: TextRows, refuse: RefuseCell) -> list[list[Any]]:
        if not self.is_open_ended:
            self.check_widths(rows, refuse)
            return list(map(list, zip(*_values_of(self._columns, rows, refuse), strict=True)))
        columns = self.of(rows)
        while columns and columns[-1].kind.converter is None:
            columns.pop()
        return rows.lists(_values_of(columns, rows, refuse))


def in_checking_order(columns: list[Column]) -> list[Column]:
    """Return the columns with the inferred ones last, since a row has the reason of the first cell that is refused.

    An inferred type may not fit a row that is bad already, but it is never the cause.
    """
    return sorted(columns, key=attrgetter("kind.is_inferred"))


def _values_of(columns: list[Column], rows: TextRows, refuse: RefuseCell) -> list[list[Any]]:
    values = {column.label: column.values(rows, refuse) for column in in_checking_order(columns)}
    return [values[column.label] for column in columns]


def _without(items: list[Any], indexes: Collection[int]) -> list[Any]:
    """Return the items that do not have these indexes."""
    if len(indexes) > _FEW_DELETIONS:
        return [item for index, item in enumerate(items) if index not in indexes]
    remaining = items.copy() if indexes else items
    for index in sorted(indexes, reverse=True):
        del remaining[index]
    return remaining
