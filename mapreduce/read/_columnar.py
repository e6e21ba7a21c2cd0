"""The sources behind `read.columns`: another source's rows as pyarrow RecordBatches, with one schema in every shard.

Parquet, and CSV of plain types, know their schemas and make their own batches. Schema inference is then needed only to
unify the schemas of several files. Any other source is read twice: first to infer its types. JSON Lines is scanned
as columns for that, and the rest are read as rows.
"""

import json
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial, reduce
from importlib.util import find_spec
from itertools import chain
from typing import TYPE_CHECKING, Any

from .._types import column_types
from .._types.column_types import MAX_COLUMNS, Columns, SchemaConflict
from .._types.schema import ANY, DeclaredType, parse_schema
from ..errors import InputError, how_to_install
from ._batches import locate_group, marks_of_group
from ._checked_rows import UNFIT_ERRORS, checked_row, checked_rows
from ._head import counting_arrow_rows
from ._json_columns import JsonColumns, scan_columns
from ._lines import JsonLinesSource
from ._source import ArrowCapability, BuiltinSource, SchemaCapability, Source, WrapperSource
from ._splits import Batch, InputSplit, Reject, ignore_bad_record
from ._whole_text import with_whole_text

if TYPE_CHECKING:
    from .._types.tables import TableBuilder

_ADVICE = "Read it as rows, or give read.columns a `schema`"
_BATCHES_IN_GROUP = 16  # of rows, or chunks of text, for one RecordBatch
_ROWS_IN_GROUP = 1 << 15  # which end a group of fewer batches


def columnar(source: Source, schema: Any) -> Source:
    """Return a source of RecordBatches with the rows of `source`. `schema` is the user's, or None."""
    if find_spec("pyarrow") is None:
        raise ImportError(f"read.columns needs pyarrow; {how_to_install('parquet')}")
    if schema is not None:
        source = source._with_schema(parse_schema(schema))
    arrow = source._arrow_capability
    if arrow is not None and (schema is None or arrow.follows_schema):
        return _OfBatches(counting_arrow_rows(source))
    return _OfRows(source, schema)


class _Columnar(WrapperSource):
    """Base class of the sources of RecordBatches. With `_fields`, a batch may lack all other columns."""

    def _read(self, split: InputSplit, reject: Reject) -> Iterator[Batch]:
        batches = self._read_batches(split, reject)
        if self._fields is None:
            return batches
        return with_whole_text(batches, partial(self._with_fields(None)._read_batches, split, ignore_bad_record))

    def _read_batches(self, split: InputSplit, reject: Reject) -> Iterator[Batch]:
        raise NotImplementedError


class _OfBatches(_Columnar):
    """Takes the RecordBatches that a source makes itself, and casts them to one schema.

    A split's `types` is that Arrow schema, serialized.
    """

    @property
    def _inner_arrow(self) -> ArrowCapability:
        arrow = self._source._arrow_capability
        assert arrow is not None
        return arrow

    @property
    def _schema_capability(self) -> SchemaCapability:
        return self._inner_arrow.inference or SchemaCapability(
            is_needed=lambda input_files: len(input_files) > 1,
            infer=lambda split: _serialize_schema(self._inner_arrow.schema(split)),
            merge=_merge_arrow_schemas,
            identity=lambda schema: schema,
            reads_records=False,
        )

    def _building_only(self, fields: frozenset[str]) -> Source:
        return self._with_fields(fields)

    def _read_batches(self, split: InputSplit, reject: Reject) -> Iterator[Batch]:
        source = self._source if self._fields is None else self._source._building_only(self._fields)
        arrow = source._arrow_capability
        assert arrow is not None
        for batch in arrow.read(split, reject):
            if split.types and arrow.inference is None:
                from ._unify import cast_batch

                schema = _parse_schema(split.types, self._fields)
                batch = batch._replace(records=[cast_batch(batch.records[0], schema, split.path)])
            yield batch._replace(locate=partial(locate_group, batch.locate(0)))


def _serialize_schema(schema: Any) -> str:
    return b64encode(schema.serialize()).decode()


@lru_cache(maxsize=16)
def _parse_schema(text: str, names: frozenset[str] | None = None) -> Any:
    """Return a serialized schema, with only the named columns if any are given."""
    import pyarrow

    schema = pyarrow.ipc.read_schema(pyarrow.py_buffer(b64decode(text)))
    if names is None:
        return schema
    return pyarrow.schema([field for field in schema if field.name in names])


def _merge_arrow_schemas(schemas: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(schemas))
    if len(distinct) == 1:
        return distinct[0]
    from ._unify import unify_schemas

    return _serialize_schema(unify_schemas(list(map(_parse_schema, distinct))))


class _OfRows(_Columnar):
    """Builds RecordBatches from the dicts of any source.

    A split's `types` is the types of the values in each column, as JSON.
    """

    def __init__(self, source: Source, schema: Any) -> None:
        self._declared = {} if schema is None else parse_schema(schema)
        if self._declared:
            source = source._narrowed_to(list(self._declared))
        super().__init__(source)

    @property
    def _schema_capability(self) -> SchemaCapability:
        return SchemaCapability(
            is_needed=lambda input_files: self._needs_inference(),
            infer=self._infer_types,
            merge=_merge_column_types,
            identity=self._arrow_schema_of,
            reads_records=True,
        )

    def _needs_inference(self) -> bool:
        return not self._declared or not all(map(_is_fully_declared, self._declared.values()))

    def _infer_types(self, split: InputSplit) -> str:
        return json.dumps(reduce(_widened_for_rows, self._row_groups(split, ignore_bad_record), Columns()))

    def _arrow_schema_of(self, types: str) -> str:
        """Return the serialized Arrow schema that these inferred types lead to."""
        return _serialize_schema(self._tabulator(self._parse_types(types)).schema)

    def _building_only(self, fields: frozenset[str]) -> Source:
        if self._declared or not self._is_scanned:  # each declared column can make a bad record
            return self
        return self._with_fields(fields)

    @property
    def _is_scanned(self) -> bool:
        return isinstance(self._source, JsonLinesSource) and self._source._can_scan

    def _read_batches(self, split: InputSplit, reject: Reject) -> Iterator[Batch]:
        known = self._parse_types(split.types)
        # The types are missing only while `read.head` counts the batches. Each batch then gets a schema of its own.
        has_final_types = split.types or not self._needs_inference()
        shared = self._tabulator(known) if has_final_types else None
        for group in self._row_groups(split, reject):
            tabulator = shared or self._tabulator(_widened_for_rows(known, group))
            rows = group.records[0]
            if not isinstance(rows, JsonColumns):
                for record_batch in tabulator.table(rows).to_batches():
                    yield group._replace(records=[record_batch])
            elif len(tabulator.schema):
                fields = [field for field in tabulator.schema if self._fields is None or field.name in self._fields]
                yield group._replace(records=[rows.record_batch(tabulator, fields)])

    def _row_groups(self, split: InputSplit, reject: Reject) -> Iterator[Batch]:
        """Yield batches whose one record is enough rows for a RecordBatch: a list of checked ones, or `JsonColumns`."""
        if not self._is_scanned:
            # The batches of a user's source are single records.
            batches_in_group = _BATCHES_IN_GROUP if isinstance(self._source, BuiltinSource) else 1024
            yield from self._checked_groups(self._source._read(split, reject), reject, batches_in_group)
            return
        assert isinstance(self._source, JsonLinesSource)
        for batch in self._source._read_bytes(split, reject, partial(self._scan, split), _BATCHES_IN_GROUP):
            if isinstance(batch.records, list):
                yield from self._checked_groups([batch], reject, batches_in_group=1)
            else:
                locate = partial(locate_group, batch.locate(0))
                yield Batch([batch.records], locate, partial(marks_of_group, batch.marks, 0), batch.done)

    def _scan(self, split: InputSplit, data: bytes) -> JsonColumns | None:
        """Return the columns of a block of JSON Lines, or None if it may have a bad record."""
        constants = {name: column.value for name, column in split.detail.folders.items()}
        columns = scan_columns(data, self._declared or self._fields, constants)
        if columns is not None and self._declared:
            try:
                columns.fit(self._declared)
            except UNFIT_ERRORS:
                return None
        return columns

    def _checked_groups(self, batches: Iterable[Batch], reject: Reject, batches_in_group: int) -> Iterator[Batch]:
        """Yield batches whose one record is a list of the checked rows of so many of these."""
        rows: list[dict[str, Any]] = []
        for count, batch in enumerate(batches, 1):
            first_index, good_rows = self._good_rows(batch, reject)
            if good_rows and not rows:
                locate = partial(locate_group, batch.locate(first_index))
                marks = partial(marks_of_group, batch.marks, first_index)
            rows += good_rows
            if rows and (count % batches_in_group == 0 or len(rows) >= _ROWS_IN_GROUP):
                yield Batch([rows], locate, marks, batch.done)
                rows = []
        if rows:
            yield Batch([rows], locate, marks, done=1.0)

    def _good_rows(self, batch: Batch, reject: Reject) -> tuple[int, list[dict[str, Any]]]:
        """Reject a batch's bad records. Return the index of the first good one, and all good ones as checked rows."""
        if len(batch.records) > 1:  # a lone record may be an object that its source goes on to change
            rows = checked_rows(batch.records, self._declared)
            if rows is not None:
                return 0, rows
        by_index = {}
        for index, record in enumerate(batch.records):
            try:
                by_index[index] = checked_row(record, self._declared)
            except UNFIT_ERRORS as error:
                reject(batch.locate(index), str(error), batch.text_of(index))
        return min(by_index, default=0), list(by_index.values())

    def _parse_types(self, types: str) -> Columns:
        """Return the columns of a split's `types`, with a null column for each declared one that it lacks."""
        return dict.fromkeys(self._declared, column_types.NULL) | column_types.columns_from_json(types or "{}")

    def _tabulator(self, columns: Columns) -> "TableBuilder":
        from .._types.tables import TableBuilder

        return TableBuilder(columns, _with_narrow_decimals(columns, self._declared))


def _is_fully_declared(declared: DeclaredType) -> bool:
    """Return whether a column's Arrow type follows from its declaration, whatever its values are."""
    if declared.field is not None or declared.name in ("bool", "int", "float", "str", "bytes", "date", "UUID"):
        return True
    return bool(declared.parts) and all(map(_is_fully_declared, declared.parts.values()))


def _widened_for_rows(columns: Columns, group: Batch) -> Columns:
    """Return column types that hold both what `columns` do and a group's rows."""
    rows = group.records[0]
    names = dict.fromkeys(rows.names if isinstance(rows, JsonColumns) else chain.from_iterable(rows))
    if len(columns.keys() | names.keys()) > MAX_COLUMNS:
        raise InputError(f"{group.locate(0).exact()}: the rows have over {MAX_COLUMNS:,} columns. {_ADVICE}")
    try:
        kinds = rows.kinds() if isinstance(rows, JsonColumns) else column_types.infer_columns(rows, names)
        return column_types.merge_columns(columns, kinds)
    except SchemaConflict as conflict:
        raise InputError(f"{group.locate(0).exact()}: {conflict}. {_ADVICE}") from None


def _merge_column_types(schemas: Sequence[str]) -> str:
    try:
        return json.dumps(reduce(column_types.merge_columns, map(column_types.columns_from_json, schemas)))
    except SchemaConflict as conflict:
        raise InputError(f"the rows of read.columns do not fit one schema: {conflict}. {_ADVICE}") from None


def _with_narrow_decimals(columns: Columns, declared: dict[str, DeclaredType]) -> dict[str, DeclaredType]:
    """Declare 18 digits for each Decimal column that fits them, unless the user gave it an Arrow type.

    Arrow refuses arithmetic whose result could have over 38 digits.
    """
    import pyarrow

    narrow = {
        name: pyarrow.decimal128(18, kind.detail)
        for name, kind in columns.items()
        if kind.name == "Decimal" and kind.digits <= 18 and declared.get(name, ANY).field is None
    }
    if not narrow:
        return declared
    return declared | parse_schema(narrow)
