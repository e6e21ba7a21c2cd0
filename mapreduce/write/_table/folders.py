"""Name the Hive folder that a row goes to under `partition_by`."""

import re
from collections.abc import Hashable
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from ..._native.table_rows import folder_key_of, is_own_folder_key
from ..._types import hive
from .._sink import Row, convert_cells
from .._text_cells import render_table_cell

if TYPE_CHECKING:
    from ..._types.schema import DeclaredType

_MAX_FOLDER_NAME_BYTES = 255
_MAX_FOLDER_PATH_BYTES = 1000
_MAX_REMEMBERED_FOLDERS = 16_384


class FolderNames:
    """Gives each row's folder, and remembers the recent ones in `known`, where the compiled collector finds them."""

    def __init__(self, columns: tuple[str, ...], schema: dict[str, "DeclaredType"]) -> None:
        self._columns = columns
        self._schema = schema
        self.known: dict[Hashable, str] = {}  # by the key of a row's one cell, or by a tuple of such keys
        self.values: dict[str, tuple[Any, ...]] = {}  # for each folder, the cells of one of its rows

    def of_row(self, row: Row) -> str:
        """Return the path of a row's folder, such as `year=2024/month=5`. Raise if it can have none."""
        keys = tuple(folder_key_of(row.get(name, ...)) for name in self._columns)
        key = keys[0] if len(keys) == 1 else keys
        if key not in self.known:
            if len(self.known) >= _MAX_REMEMBERED_FOLDERS:
                self.known.clear()
            self.known[key] = _folder_of(row, self._columns)
            self.values[self.known[key]] = tuple(row[name] for name in self._columns)
        return self.known[key]

    def of_columns(self, columns: list[list[Any]]) -> list[str]:
        """Return each row's folder, given a list of cells for each column of `partition_by`."""
        key_columns = list(map(_folder_keys, columns))
        keys = key_columns[0] if len(columns) == 1 else list(zip(*key_columns, strict=True))
        some_row_of = {key: row for row, key in enumerate(keys)}
        folders = {key: self._of_cells([cells[row] for cells in columns]) for key, row in some_row_of.items()}
        return list(map(folders.__getitem__, keys))

    def _of_cells(self, cells: list[Any]) -> str:
        row = dict(zip(self._columns, cells, strict=True))
        if self._schema:
            from .declared import fitted_cell

            row = {name: fitted_cell(cell, self._schema[name]) for name, cell in row.items()}
        return self.of_row(row)


def _folder_keys(cells: list[Any]) -> list[Hashable]:
    if all(map(is_own_folder_key, set(map(type, cells)))):
        return cells
    return list(map(folder_key_of, cells))


def _folder_of(row: Row, columns: tuple[str, ...]) -> str:
    """Return the path of a row's Hive folder, such as `year=2024/month=5`."""
    missing = [name for name in columns if name not in row]
    if missing:
        present = ", ".join(map(str, row))[:300]
        raise ValueError(f"`partition_by` names the column {missing[0]!r}, and this row has only {present}")
    texts = convert_cells(_folder_text, {name: row[name] for name in columns})
    names = list(map(hive.folder_name, texts, texts.values()))
    longest = max(names, key=len)
    if len(longest) > _MAX_FOLDER_NAME_BYTES or sum(map(len, names)) + len(names) > _MAX_FOLDER_PATH_BYTES:
        raise ValueError(
            f"the value of the column {columns[names.index(longest)]} is too long for a folder's name, which may "
            f"take {_MAX_FOLDER_NAME_BYTES} bytes once it is escaped, and all of a row's together "
            f"{_MAX_FOLDER_PATH_BYTES:,}"
        )
    return "/".join(names)


def _folder_text(value: Any) -> bytes | None:
    """Return a value's text for a folder's name, not yet escaped. Equal numbers, such as 1 and 1.0, get the same."""
    if isinstance(value, list | tuple | dict | set | frozenset):
        raise TypeError(f"a {type(value).__name__} cannot name a folder")
    text = render_table_cell(value, "strict")
    if text is not None and isinstance(value, float | Decimal) and re.fullmatch(rb"-?\d+\.\d+", text):
        if not value:  # also -0.0
            return b"0"
        return text.rstrip(b"0").rstrip(b".")
    return text
