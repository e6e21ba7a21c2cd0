"""The schema of a Parquet part, which is in its footer."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, Self

import pyarrow
from pyarrow.parquet import ParquetFile, ParquetWriter

from ..._fs import files
from ..._fs.streams import open_planned
from ..._types import hive
from ..._types.column_types import Columns
from ..._types.from_arrow import types_within
from ..._types.kept_fields import INT96_KEY, KeptField, uses_int96
from .._table.sinks import Table
from .kept_schema import KeptSchema

_HOLD_INTS = ("float", "Decimal")


def read_footer(location: str, table: Table) -> KeptSchema:
    """Read a part's footer, and return its schema."""
    with _opened(location) as parquet:
        return _Footer(table, parquet)


@contextmanager
def _opened(location: str) -> Iterator[Any]:
    with open_planned(location, files.version_of(location), end=0) as file:
        yield ParquetFile(file, pre_buffer=False)


class _Footer(KeptSchema):
    """Holds the fields of a Parquet file, and the types that it notes for the columns in its folders' names."""

    def __init__(self, table: Table, parquet: Any) -> None:
        super().__init__(table, has_rows=parquet.metadata.num_rows > 0)
        self._schema = _with_int96_marked(parquet)
        self._fields = {field.name: KeptField(field, table.directory) for field in self._schema}
        self._folder_types = json.loads((parquet.metadata.metadata or {}).get(hive.FOLDER_TYPES_KEY, "{}"))
        # pyarrow reads these as plain bytes, and would write them as such.
        self._intervals = [leaf.path for leaf in parquet.schema if leaf.converted_type == "INTERVAL"]

    def fit(self, columns: Columns) -> Columns:
        if self._intervals:
            raise self._misfit(f"the column {self._intervals[0]} is an INTERVAL, which pyarrow cannot write")
        fitted = {
            name: kind._replace(kept_field=self._fields[name].to_text())
            for name, kind in self._in_kept_order(columns, self._schema.names).items()
        }
        for name in self._table._partition_by:
            kind = columns[name]
            if kind.name == "int" and self._folder_types.get(name) in _HOLD_INTS:
                kind = kind._replace(name=self._folder_types[name], detail=64)
            fitted.setdefault(name, kind)
        return fitted

    def accepts(self, new: Self) -> bool:
        self._check_names(new._schema.names, self._schema.names)
        for name, given in new._folder_types.items():
            kept = self._folder_types.get(name, "null")
            if "null" not in (kept, given) and kept != given and not (given == "int" and kept in _HOLD_INTS):
                raise self._misfit(f"the column {name} is {kept} in their folders, and {given} in the rows")
        return bool(new._schema.equals(self._schema))

    def rewrite(self, location: str, file: BinaryIO) -> None:
        options = {
            "compression": self._table._compression or "snappy",
            "use_deprecated_int96_timestamps": uses_int96(self._schema),
            "write_page_checksum": True,
        }
        with _opened(location) as parquet:
            schema = self._schema.with_metadata(parquet.schema_arrow.metadata or {})
            with ParquetWriter(file, schema, **options) as writer:
                for number in range(parquet.num_row_groups):
                    rows = parquet.read_row_group(number, use_threads=False)
                    columns = dict(zip(rows.column_names, rows.columns, strict=True))
                    absent = pyarrow.nulls(len(rows))
                    arrays = [field.cast(columns.get(name, absent)) for name, field in self._fields.items()]
                    writer.write_table(pyarrow.Table.from_arrays(arrays, schema=schema))


def _with_int96_marked(parquet: Any) -> Any:
    """Return a file's Arrow schema, with a mark on the fields that have INT96 times.

    pyarrow writes all of a file's times as INT96 or none, so a file that has both sorts gets no marks.
    """
    schema = parquet.schema_arrow
    leaves = zip(parquet.reader.column_paths, parquet.schema, strict=True)
    int96_columns = [path[0] for path, leaf in leaves if leaf.physical_type == "INT96"]
    times = [inner for field in schema for inner in types_within(field.type) if pyarrow.types.is_timestamp(inner)]
    if len(times) > len(int96_columns):
        return schema
    return pyarrow.schema(
        field.with_metadata({INT96_KEY: b""}) if field.name in int96_columns else field for field in schema
    )
