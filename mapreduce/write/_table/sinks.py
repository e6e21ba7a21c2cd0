"""The sinks that write rows, `write.table` and `write.parquet`, with the checks of their options.

The package's docstring tells how rows become parts.
"""

import copy
import os
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, BinaryIO, Self

from ... import _checks
from ..._compression import compressors
from ...errors import how_to_install
from .._sink import DEFAULT_NAME, FORMATS, Overwrite, PartWriter, Row, Sink, refusing_table_options
from .rows import PairShape, RowShape, as_tuple, checked_column_names

if TYPE_CHECKING:
    from ..._types.schema import DeclaredType
    from .format import TableFormat

_MAX_SHEET_NAME = 31
_PARQUET_CODECS = ("snappy", "gzip", "zstd", "brotli", "lz4")
# The formats that are not text, each with the library that writes it. They are compressed inside, not as a whole.
_BINARY_FORMATS = {"parquet": "pyarrow", "xlsx": "xlsxwriter"}


def format_of_file(path: str) -> str | None:
    """Return the table format that a file's name shows, such as "jsonl" for out.jsonl.gz, or None."""
    stem = path.rpartition(".")[0] if compressors.by_name(path) else path
    extension = os.path.splitext(stem)[1][1:].lower().replace("ndjson", "jsonl")
    if extension in FORMATS:
        return extension
    return None


class Table(Sink):
    """`write.table`: a sink that writes rows as CSV, TSV, JSON Lines, Parquet or Excel, in one file or a directory.

    Each pair becomes a row, with the key's columns and then the value's. A dict, dataclass or named tuple gives a
    column for each of its fields. Parquet needs the `parquet` extra, and Excel the `xlsx` extra.

    Args:
        path: The path or URL to write. Without `format` it is one file, whose name ends in .csv, .tsv, .jsonl, .ndjson,
            .parquet or .xlsx. A compression's extension may follow for a text format, as in "out.csv.gz".
        format: "csv", "tsv", "jsonl" or "parquet", to make `path` a directory of files in that format.
        key: The name of the key's column, or a tuple of names for a key that is a tuple. `()` leaves the key out. By
            default the column is named "key", and a key of None adds no column.
        value: The name of the value's column, or a tuple of names. `()` leaves the value out.
        schema: All columns in order, with their types: a dict such as `{"id": int, "tags": list[str]}`, or a pyarrow
            schema. A row that does not fit fails the job. By default, the columns and types come from the rows.
        partition_by: One or more columns whose values become Hive-style folders, such as `day=2024-03-01/`. It needs a
            `format`.
        part_size: The largest size of a file, in bytes or as text such as "256MB". It needs a `format`.
        overwrite: True replaces the whole earlier output, once this job has succeeded. "partitions" replaces only the
            folders that this job has rows for, and keeps the others.
        compression: "gzip", "bz2", "xz" or "zstd" for a text format. For Parquet it is "snappy", which is the default,
            "gzip", "zstd", "brotli" or "lz4".
        sheet: The name of the sheet in an Excel file.

    Example:
        >>> from mapreduce import read, run, write
        >>> sales = read.items([("mon", 2), ("tue", 5), ("mon", 4)])
        >>> table = write.table("sales", "csv", key="day", value="units", partition_by="day")
        >>> run(lambda sale: [sale], sum, inputs=sales, output=table).paths
        ['sales/day=mon/part-00000.csv', 'sales/day=tue/part-00000.csv']
        >>> list(read.csv("sales"))
        [{'day': 'mon', 'units': '6'}, {'day': 'tue', 'units': '5'}]
    """

    _has_empty_parts = False
    _label = "write.table"  # what messages call this sink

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
        overwrite: Overwrite = False,
        compression: str | None = None,
        sheet: str | None = None,
    ) -> None:
        path_text = os.fspath(path)
        format_in_name = format_of_file(path_text)
        self._is_one_file = format is None or format == format_in_name == "xlsx"
        self._format = _checked_format(path_text, format, format_in_name)
        self._compression = self._checked_compression(path_text, compression)
        file_compression = None if self._format in _BINARY_FORMATS else self._compression
        self._partition_by = as_tuple(checked_column_names("partition_by", partition_by))
        super().__init__(path, overwrite, f"{DEFAULT_NAME}.{self._format}", file_compression)
        if self._is_one_file and file_compression and not compressors.by_name(self.directory):
            self.directory += compressors.EXTENSIONS[file_compression]

        self._shape = RowShape(key, value)
        self._schema: dict[str, DeclaredType] = {}
        if schema is not None:
            from ..._types.schema import parse_schema

            self._schema = parse_schema(schema)
        self._part_size = _checks.size("part_size", part_size)
        self._check_partitioning()
        self._sheet = _checked_sheet(sheet, self._format)
        self._errors = "strict"

        regroups_rows = bool(self._is_one_file or self._partition_by or self._part_size)
        self._stages_rows = regroups_rows or self._format != "jsonl"

    def _checked_compression(self, path: str, given: str | None) -> str | None:
        """Return the compression that the option or the file's name asks for. Raise if the format cannot have it."""
        in_name = compressors.by_name(path) if self._is_one_file else None
        if in_name and self._format in _BINARY_FORMATS:
            raise ValueError(f"{self._format} is compressed inside, so {path} must end in .{self._format}")
        allowed = _compressions_for(self._format)
        if given is not None and given not in allowed:
            raise ValueError(f"compression must be one of {', '.join(allowed) or 'None'}, not {given!r}")
        if in_name and given not in (None, in_name):
            raise ValueError(f"compression is {given!r}, but the name {path} says {in_name}")
        return given or in_name

    def _check_partitioning(self) -> None:
        """Raise if `partition_by` or `part_size` does not agree with the other options."""
        if self._is_one_file and (self._partition_by or self._part_size):
            raise ValueError("`partition_by` and `part_size` make many files; give a directory, and its `format`")
        for name in self._partition_by:
            if name.startswith((".", "_")):
                raise ValueError(f"readers skip a folder whose name starts with {name[0]}; rename the column {name}")
            if self._schema and name not in self._schema:
                raise ValueError(f"`partition_by` names the column {name!r}, which is not in the schema")

    def _for_job_inputs(self, escapes_bytes: bool) -> Self:
        sink = copy.copy(self)
        sink._errors = "surrogateescape" if escapes_bytes else "strict"
        return sink

    def _row_maker(self) -> Callable[[Any, Any], Row]:
        """Return a function that makes a pair's row, fitted to the schema if there is one.

        Without a schema, the row may be the user's own dict.
        """
        if not self._schema:
            return self._shape.make_row
        from .declared import RowFitter

        return RowFitter(self._shape, self._schema).make_row

    @property
    def _keeps_widths(self) -> bool:
        """Whether its column types follow those of the arrays that `emit_many` is given."""
        return self._format == "parquet" and not self._schema

    def _new_format(self) -> "TableFormat":
        """Return a new object that writes this table's format. Each is imported on demand, to keep start-up short."""
        if self._format == "parquet":
            from .parquet import ParquetFormat

            return ParquetFormat(self._compression or "snappy", self._schema, self._partition_by)
        if self._format == "xlsx":
            from .xlsx import XlsxFormat

            return XlsxFormat(self._sheet)
        from .line_formats import CsvFormat, JsonLinesFormat

        if self._format == "jsonl":
            return JsonLinesFormat(self._compression)
        delimiter = b"," if self._format == "csv" else b"\t"
        return CsvFormat(self._compression, delimiter, self._errors)

    def open(self, file: BinaryIO) -> PartWriter:
        if self._format == "jsonl":
            from .._json_encoding import open_json_lines

            return open_json_lines(
                file,
                self._label,
                self._row_maker(),
                takes_dicts=self._shape.takes_dicts and not self._schema,
                drops_keys=self._shape.drops_keys,
            )
        from .assembly import SingleFileWriter

        one_file = copy.copy(self)
        one_file._partition_by = ()
        one_file._part_size = None
        return SingleFileWriter(one_file, file)


def _checked_format(path: str, given: str | None, in_name: str | None) -> str:
    """Return the format that the option or the file's name asks for. Raise if there is none that can be written."""
    if given is not None and given not in FORMATS:
        raise ValueError(f"format must be one of {', '.join(FORMATS)}, not {given!r}")
    if given == "xlsx" and in_name != "xlsx":
        raise ValueError(f"xlsx is one file, whose name must end in .xlsx; got {path}")
    chosen = given or in_name
    if chosen is None:
        endings = ", ".join(f".{name}" for name in FORMATS)
        raise ValueError(f"give a `format` to write the directory {path}, or a file's name that ends in {endings}")
    library = _BINARY_FORMATS.get(chosen)
    if library is not None and find_spec(library) is None:
        raise ImportError(f"writing {chosen} needs {library}; {how_to_install(chosen)}")
    return chosen


def _checked_sheet(name: object, format: str) -> str | None:
    """Return the `sheet` option. Raise unless Excel would take it as the name of a sheet."""
    if name is None:
        return None
    if not isinstance(name, str):
        raise TypeError(f"sheet must be a name, such as 'Sales', not {name!r}")
    if format != "xlsx":
        raise ValueError(f"`sheet` is for an xlsx file, and this table is {format}")
    has_forbidden_character = not name.isprintable() or any(character in name for character in "[]:*?/\\")
    is_too_long = len(name.encode("utf-16-le", "replace")) > 2 * _MAX_SHEET_NAME
    if not name or is_too_long or has_forbidden_character or name != name.strip("'") or name.lower() == "history":
        raise ValueError(
            f"Excel would refuse the sheet name {name!r}. A name has 1 to {_MAX_SHEET_NAME} printable characters, none "
            "of [ ] : * ? / \\, and no apostrophe at either end, and it is not 'History'"
        )
    return name


def _compressions_for(format: str) -> tuple[str, ...]:
    if format == "parquet":
        return _PARQUET_CODECS
    if format == "xlsx":
        return ()
    return tuple(compressors.EXTENSIONS)


class Pairs(Table):
    """`write.parquet`: a sink that writes a directory of Parquet files with the two columns `key` and `value`.

    It needs the `parquet` extra. For named columns, or for a single file, use `write.table`.

    Args:
        dir: The directory or URL to write. It must be new or empty, unless `overwrite` is True.
        overwrite: True replaces an earlier job's output, once this job has succeeded.
        name: The template for the name of each file, which is formatted with the file's number.
        compression: Parquet's own codec: "snappy", which is the default, "gzip", "zstd", "brotli" or "lz4".

    Example:
        >>> from mapreduce import read, run, write
        >>> result = run(lambda pair: [pair], inputs=read.items([("a", [1, 2])]), output=write.parquet("out"))
        >>> list(read.parquet("out"))
        [{'key': 'a', 'value': [1, 2]}]
    """

    _has_empty_parts = True
    _label = "write.parquet"

    @refusing_table_options
    def __init__(
        self,
        dir: str | os.PathLike[str],
        overwrite: bool = False,
        name: str = DEFAULT_NAME + ".parquet",
        compression: str | None = None,
    ) -> None:
        super().__init__(dir, "parquet", key="key", compression=compression)
        Sink.__init__(self, dir, overwrite, name)  # a table has no option for its parts' names
        self._shape = PairShape()
