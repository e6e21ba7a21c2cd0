"""Gather a table's rows into columns, and turn those into CSV lines or the buffers of Arrow arrays."""

from array import array
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from ..._encoding.columns import as_list
from .. import table_rows
from .codec import Codec
from .targets import Target

if TYPE_CHECKING:
    from ..._types.plain_cells import PlainCells
    from .targets import HasEncodedKey


class Stager(Protocol):
    """What a `RowCollector` calls. `write/_table/staging.py` has the class, and the attributes for the fast path."""

    partition_by: tuple[str, ...]

    def check_row(self, key: Any, value: Any) -> tuple[dict[str, Any], str]: ...

    def write_rows(self, cells: dict[str, list[Any]], keys: list[Any], labels: list[Any]) -> None: ...


class CellCopier:
    """Recognises the cells that a `PlainCells` describes. This version recognises none, which is always allowed."""

    def __init__(self, plain: "PlainCells") -> None:
        self._plain = plain

    def accepts(self, cell: Any) -> bool:
        """Return True only if a cell is plain, and a scalar."""
        return False


class RowCollector(Target):
    """Gathers rows into a list of cells for each column, and passes them to its stager in batches.

    Each row may have a *label*, by which it is put in order later. With a `merger`, that is the current encoded key,
    and with `partition_by` it is the row's folder.

    The compiled version also offers each chunk of `emit_many` to the stager's `write_columns`.
    """

    # The stager sets these.
    max_rows = 0
    max_bytes = 0
    widths: object = None  # of the pending rows; see `_types/widths.py`

    def __init__(self, codec: Codec, stager: Stager, merger: "HasEncodedKey | None" = None) -> None:
        self._codec = codec
        self._stager = stager
        self._merger = merger
        self._converters: dict[str, Callable[[Any], Any]] = {}
        self._rows: list[dict[str, Any]] = []
        self._keys: list[Any] = []
        self._labels: list[Any] = []
        self._size = 0

    @property
    def rows(self) -> int:
        """The number of pending rows."""
        return len(self._rows)

    def add_column(self, name: str, plain: "PlainCells", convert: Callable[[Any], Any]) -> None:
        """Add a column, for which `convert` returns what to stage for a cell. It would not change a `plain` one."""
        self._converters[name] = convert

    def staged_cells(self, name: str, cells: list[Any]) -> list[Any]:
        """Return what to stage for each of some cells of a column."""
        return list(map(self._converters[name], cells))

    def flush(self) -> None:
        """Pass the pending rows to the stager."""
        self._guarded(self._finish)

    def _add(self, key: Any, value: Any) -> None:
        key = self._codec.checked_key(key)
        cells, folder = self._stager.check_row(key, value)
        self._rows.append(cells)
        self._keys.append(key)
        self._size += sum(map(table_rows.cell_size, cells.values()))
        if self._merger is not None:
            self._labels.append(self._merger.encoded_key)
            self._size += len(self._merger.encoded_key)
        elif self._stager.partition_by:
            self._labels.append(folder)
        if self.rows >= self.max_rows or self._size >= self.max_bytes:
            self.flush()

    def _finish(self) -> None:
        if not self._rows:
            return
        cells = {name: [row.get(name) for row in self._rows] for name in self._converters}
        keys, labels = self._keys, self._labels
        self._rows, self._keys, self._labels = [], [], []
        self._size = 0
        self._stager.write_rows(cells, keys, labels)


def rows_by_label(labels: list[str]) -> dict[str, bytes]:
    """Return the indexes at which each label occurs, as native 32-bit integers."""
    rows: dict[str, array[int]] = {label: array("I") for label in labels}
    for row, label in enumerate(labels):
        rows[label].append(row)
    return {label: indexes.tobytes() for label, indexes in rows.items()}


def csv_lines(
    columns: Sequence[Any], count: int, delimiter: bytes, render: Callable[[Any], bytes]
) -> tuple[bytes, bytes]:
    """Return `count` rows as lines of CSV, and the length of each line as a native 32-bit integer.

    A column is a list or an array. A cell that is bytes has been rendered already, and `render` renders any other.
    """
    rendered = [[cell if type(cell) is bytes else render(cell) for cell in as_list(column)] for column in columns]
    lines = [delimiter.join(cells[row] for cells in rendered) + b"\n" for row in range(count)]
    return b"".join(lines), array("I", map(len, lines)).tobytes()


def pack_cells(cells: list[Any]) -> tuple[str, int, list[bytes | None]] | None:
    """Lay out captured scalars of one kind as an Arrow array, or return None, as this version always does.

    The result has the kind's name, a Decimal's places, and the array's buffers. Times are in microseconds.
    """
    return None
