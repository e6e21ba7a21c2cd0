"""The sinks that write rows. `_drafts.py` tells how rows become parts."""

import copy
import os
from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, BinaryIO, Self

from ... import _checks
from ..._compression import compressors
from ...errors import how_to_install
from .._sink import DEFAULT_NAME, FORMATS, PartWriter, Sink
from .._text import JsonPart, key_and_value
from .rows import Row, Shape, checked_names, each_cell

if TYPE_CHECKING:
    from ..._types.column_types import Columns, Kind
    from ..._types.schema import DeclaredType
    from .format import Format

_PARQUET_CODECS = ("snappy", "gzip", "zstd", "brotli", "lz4")
_NEEDS = {"parquet": "pyarrow", "xlsx": "xlsxwriter"}


def format_of_file(path: str) -> str | None:
    """By its name, such as out.jsonl.gz."""
    stem = path.rpartition(".")[0] if compressors.by_name(path) else path
    extension = os.path.splitext(stem)[1][1:].lower().replace("ndjson", "jsonl")
    return extension if extension in FORMATS else None


class Table(Sink):
    """Rows, as "parquet", "csv", "tsv", "jsonl" or "xlsx": a directory of parts or, with no `format`, one file.

    A row is the key's columns and then the value's. A dict, dataclass or named tuple gives its fields, and `key` and
    `value` name the rest; `key=()` leaves the key out. `schema` is a dict of types, or a pyarrow schema.
    `partition_by` names the columns that become folders, and `part_size` caps each file.
    """

    _has_empty_parts = False
    _label = "write.table"

    def __init__(
        self,
        path: str | os.PathLike[str],
        format: str | None = None,
        *,
        key: Any = ...,
        value: str | Sequence[str] = "value",
        schema: Any = None,
        partition_by: str | Sequence[str] = (),
        part_size: int | str | None = None,
        overwrite: bool = False,
        compression: str | None = None,
    ) -> None:
        named = format_of_file(os.fspath(path))
        self._is_one_file = format is None or format == named == "xlsx"
        self._format = _checked_format(os.fspath(path), format, named)
        self._codec = self._checked_codec(os.fspath(path), compression)
        is_text = self._format not in _NEEDS
        super().__init__(path, overwrite, f"{DEFAULT_NAME}.{self._format}", self._codec if is_text else None)
        if self._is_one_file and is_text and self._codec and not compressors.by_name(self.directory):
            self.directory += compressors.EXTENSIONS[self._codec]
        self._shape = Shape(key, value)
        self._schema: dict[str, DeclaredType] = {}
        if schema is not None:
            from ..._types.schema import columns_of

            self._schema = columns_of(schema)
        self._part_size = _checks.size("part_size", part_size)
        names = checked_names("partition_by", partition_by)
        self._partition_by = (names,) if isinstance(names, str) else names
        self._check_parts()
        self._errors = "strict"
        self._stages_rows = self._format != "jsonl" or bool(self._is_one_file or self._partition_by or self._part_size)

    def _checked_codec(self, path: str, given: str | None) -> str | None:
        by_name = compressors.by_name(path) if self._is_one_file else None
        allowed = {"parquet": _PARQUET_CODECS, "xlsx": ()}.get(self._format, tuple(compressors.EXTENSIONS))
        if by_name and self._format in _NEEDS:
            raise ValueError(f"{self._format} is compressed inside, so {path} must end in .{self._format}")
        if given is not None and given not in allowed:
            raise ValueError(f"compression must be one of {', '.join(allowed) or 'None'}, not {given!r}")
        if by_name and given not in (None, by_name):
            raise ValueError(f"compression is {given!r}, but the name {path} says {by_name}")
        return given or by_name

    def _check_parts(self) -> None:
        if self._is_one_file and (self._partition_by or self._part_size):
            raise ValueError("`partition_by` and `part_size` make many files; give a directory, and its `format`")
        for name in self._partition_by:
            if name.startswith((".", "_")):
                raise ValueError(
                    f"readers pass over a folder whose name starts with {name[0]}; rename the column {name}"
                )
            if self._schema and name not in self._schema:
                raise ValueError(f"`partition_by` names the column {name!r}, which is not in the schema")

    def _after(self, escapes_bytes: bool) -> Self:
        sink = copy.copy(self)
        sink._errors = "surrogateescape" if escapes_bytes else "strict"
        return sink

    def _row(self, key: Any, value: Any) -> Row:
        row = self._shape.row(key, value)
        if not self._schema:
            return row
        from ..._types import column_types, schema

        return schema.fitted_fields(each_cell(column_types.captured, row), self._schema)

    @property
    def _keeps_widths(self) -> bool:
        """Whether its column types follow those of the arrays that `emit_many` is given."""
        return self._format == "parquet" and not self._schema

    def _column_kinds(self, of_keys: "Kind", of_values: "Kind") -> "Columns":
        """Lay out the kinds of keys and of values as `_row` lays out a key and a value."""
        return self._shape.column_kinds(of_keys, of_values)

    def _new_format(self) -> "Format":
        """Only workers need these, and each has imports of its own."""
        if self._format == "parquet":
            from .parquet import Parquet

            return Parquet(self._codec or "snappy", self._schema, self._partition_by)
        if self._format == "xlsx":
            from .xlsx import Xlsx

            return Xlsx()
        from .delimited import Delimited, JsonLines

        if self._format == "jsonl":
            return JsonLines(self._codec)
        return Delimited(self._codec, b"," if self._format == "csv" else b"\t", self._errors)

    def open(self, file: BinaryIO) -> PartWriter:
        if self._format == "jsonl":
            return JsonPart(
                file, self._label, self._row, self._shape.takes_dicts and not self._schema, self._shape.drops_keys
            )
        from .assembly import WholeFile

        return WholeFile(self, file)


def _checked_format(path: str, given: str | None, named: str | None) -> str:
    if given is not None and given not in FORMATS:
        raise ValueError(f"format must be one of {', '.join(FORMATS)}, not {given!r}")
    if given == "xlsx" and named != "xlsx":
        raise ValueError(f"xlsx is one file, whose name must end in .xlsx; got {path}")
    if (chosen := given or named) is None:
        endings = ", ".join(f".{name}" for name in FORMATS)
        raise ValueError(f"give a `format` to write the directory {path}, or a file's name that ends in {endings}")
    if chosen in _NEEDS and find_spec(_NEEDS[chosen]) is None:
        raise ImportError(f"writing {chosen} needs {_NEEDS[chosen]}; {how_to_install(chosen)}")
    return chosen


class Pairs(Table):
    """Parquet with the columns `key` and `value`. `compression` names Parquet's own codec, by default snappy."""

    _has_empty_parts = True
    _label = "write.parquet"

    def __init__(
        self,
        dir: str | os.PathLike[str],
        overwrite: bool = False,
        name: str = DEFAULT_NAME + ".parquet",
        compression: str | None = None,
    ) -> None:
        super().__init__(dir, "parquet", key="key", compression=compression)
        Sink.__init__(self, dir, overwrite, name)

    def _row(self, key: Any, value: Any) -> Row:
        return key_and_value(key, value)

    def _column_kinds(self, of_keys: "Kind", of_values: "Kind") -> "Columns":
        return key_and_value(of_keys, of_values)
