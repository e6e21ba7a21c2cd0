"""Another source's rows as pyarrow RecordBatches, which have one schema in every shard.

Parquet, and CSV of plain types, know their schemas and make their own batches; a survey is needed only to unite
those of several files. Any other source is read as rows twice: once by the survey, to find their types.
"""

import json
from base64 import b64decode, b64encode
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial, reduce
from importlib.util import find_spec
from itertools import chain
from typing import TYPE_CHECKING, Any

from .._types import column_types
from .._types.column_types import MOST_COLUMNS, Columns, SchemaConflict
from .._types.schema import ANY, DeclaredType, columns_of, fitted_fields
from ..errors import InputError, how_to_install
from ._batches import Wrapper, locate_first, mark_of_first
from ._converters import converted, kinds_by_name
from ._head import in_record_batches
from ._source import ArrowCapability, Batch, Batched, InputSplit, Reject, SchemaCapability, Source

if TYPE_CHECKING:
    from .._types.tables import Tabulator

_ADVICE = "Read it as rows, or give read.columns a `schema`"


def columnar(source: Source, schema: Any) -> Source:
    if find_spec("pyarrow") is None:
        raise ImportError(f"read.columns needs pyarrow; {how_to_install('parquet')}")
    if schema is None and source._arrow_capability is not None:
        return _OfBatches(in_record_batches(source))
    return _OfRows(source, schema)


class _OfBatches(Wrapper):
    @property
    def _schema_capability(self) -> SchemaCapability:
        return SchemaCapability(
            is_needed=self._needs_survey,
            infer=self._types_in,
            merge=self._merged_types,
            identity=str,
            reads_records=False,
        )

    @property
    def _arrow(self) -> ArrowCapability:
        arrow = self._source._arrow_capability
        assert arrow is not None
        return arrow

    def _needs_survey(self, wholes: Sequence[InputSplit]) -> bool:
        return len(wholes) > 1

    def _types_in(self, piece: InputSplit) -> str:
        return _as_text(self._arrow.schema(piece))

    def _merged_types(self, found: Sequence[str]) -> str:
        if len(distinct := list(dict.fromkeys(found))) == 1:
            return distinct[0]
        from ._unify import unified

        return _as_text(unified(list(map(_as_schema, distinct))))

    def _read(self, piece: InputSplit, reject: Reject) -> Iterator[Batch]:
        from ._unify import conformed

        for batch in self._arrow.read(piece, reject):
            if piece.types:
                batch = batch._replace(records=[conformed(batch.records[0], _as_schema(piece.types), piece.path)])
            yield batch._replace(locate=partial(locate_first, batch.locate(0)))


def _as_text(schema: Any) -> str:
    return b64encode(schema.serialize()).decode()


@lru_cache(maxsize=16)
def _as_schema(text: str) -> Any:
    import pyarrow

    return pyarrow.ipc.read_schema(pyarrow.py_buffer(b64decode(text)))


def _is_settled(declared: DeclaredType) -> bool:
    """Whether its values have no say in its Arrow type."""
    if declared.field is not None or declared.name in ("bool", "int", "float", "str", "bytes", "date", "UUID"):
        return True
    return bool(declared.parts) and all(map(_is_settled, declared.parts.values()))


def _parsed(column: str, cell: Any, wanted: str) -> Any:
    """CSV has only text, and JSON has no dates or Decimals."""

    def refuse(index: int, why: str) -> None:
        raise ValueError(f"the column {column!r} {why.partition('. To take it')[0]}")

    if type(cell) is float and wanted == "Decimal":
        cell = repr(cell)
    is_text = type(cell) is str and wanted != "str" and wanted in kinds_by_name()
    return converted([cell], kinds_by_name()[wanted], refuse)[0] if is_text else cell


def _narrow_decimals(columns: Columns, declared: dict[str, DeclaredType]) -> dict[str, DeclaredType]:
    """Arrow refuses arithmetic whose result could have over 38 digits."""
    import pyarrow

    small = {name: kind for name, kind in columns.items() if kind.name == "Decimal" and kind.digits <= 18}
    types = {
        name: pyarrow.decimal128(18, it.detail) for name, it in small.items() if declared.get(name, ANY).field is None
    }
    return declared | (columns_of(types) if types else {})


class _OfRows(Wrapper):
    def __init__(self, source: Source, schema: Any) -> None:
        self._declared = {} if schema is None else columns_of(schema)
        if self._declared:
            texts = [name for name, declared in self._declared.items() if declared.name == "str"]
            source = source._narrowed_to(list(self._declared))._with_text_columns(texts)
        super().__init__(source)

    @property
    def _schema_capability(self) -> SchemaCapability:
        return SchemaCapability(
            is_needed=self._needs_survey,
            infer=self._types_in,
            merge=self._merged_types,
            identity=self._essence_of,
            reads_records=True,
        )

    def _needs_survey(self, wholes: Sequence[InputSplit]) -> bool:
        return not self._declared or not all(map(_is_settled, self._declared.values()))

    def _row(self, record: Any) -> dict[str, Any]:
        if not isinstance(record, dict) or not all(type(name) is str for name in record):
            raise TypeError(f"read.columns needs rows, as dicts with text keys, and this is a {type(record).__name__}")
        if not self._declared:
            return column_types.captured(record)  # type: ignore[no-any-return]
        cells = {
            name: _parsed(name, column_types.captured(record.get(name)), it.name) for name, it in self._declared.items()
        }
        return fitted_fields(cells, self._declared)

    def _lists(self, piece: InputSplit, reject: Reject) -> Iterator[Batch]:
        """Each one's record is a list of captured rows."""
        rows: list[dict[str, Any]] = []
        most = 16 if isinstance(self._source, Batched) else 1024  # whose batches are single records
        for count, batch in enumerate(self._source._read(piece, reject), 1):
            for at, record in enumerate(batch.records):
                if not rows:
                    place = partial(locate_first, batch.locate(at)), partial(mark_of_first, batch.marks, at)
                try:
                    rows.append(self._row(record))
                except (TypeError, ValueError, OverflowError, RecursionError) as error:
                    reject(batch.locate(at), str(error), batch.text_of(at))
            if rows and not count % most:
                yield Batch([rows], *place, batch.done)
                rows = []
        if rows:
            yield Batch([rows], *place, 1.0)

    def _with_rows(self, found: Columns, batch: Batch) -> Columns:
        names = dict.fromkeys(chain.from_iterable(rows := batch.records[0]))
        if len(found.keys() | names.keys()) > MOST_COLUMNS:
            raise InputError(f"{batch.locate(0).exact()}: the rows have over {MOST_COLUMNS:,} columns. {_ADVICE}")
        try:
            return column_types.merged_columns(found, column_types.columns_of(rows, names))
        except SchemaConflict as misfit:
            raise InputError(f"{batch.locate(0).exact()}: {misfit}. {_ADVICE}") from None

    def _types_in(self, piece: InputSplit) -> str:
        return json.dumps(reduce(self._with_rows, self._lists(piece, lambda *bad: None), Columns()))

    def _merged_types(self, found: Sequence[str]) -> str:
        try:
            return json.dumps(reduce(column_types.merged_columns, map(column_types.columns_from_json, found)))
        except SchemaConflict as misfit:
            raise InputError(f"the rows of read.columns do not fit one schema: {misfit}. {_ADVICE}") from None

    def _columns_of(self, types: str) -> Columns:
        return dict.fromkeys(self._declared, column_types.NULL) | column_types.columns_from_json(types or "{}")

    def _tabulator(self, columns: Columns) -> "Tabulator":
        from .._types.tables import Tabulator

        return Tabulator(columns, _narrow_decimals(columns, self._declared))

    def _essence_of(self, types: str) -> str:
        return _as_text(self._tabulator(self._columns_of(types)).schema)

    def _read(self, piece: InputSplit, reject: Reject) -> Iterator[Batch]:
        known = self._columns_of(piece.types)
        is_settled = piece.types or not self._needs_survey([])  # or else the batches are only being counted
        settled = self._tabulator(known) if is_settled else None
        for batch in self._lists(piece, reject):
            table = (settled or self._tabulator(self._with_rows(known, batch))).table(batch.records[0])
            for made in table.to_batches():
                yield batch._replace(records=[made])
